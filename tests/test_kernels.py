"""Each image kernel agrees with a slow and obvious implementation."""

import itertools

import numpy as np
import pytest
from scipy import ndimage

from voxopf.core.parallel import Runner
from voxopf.features import filters
from voxopf.geometry import boxes, coarse, interpolation, morphology, transposing
from voxopf.io.images import open_volume
from voxopf.opf import metric
from voxopf.products import fractions
from voxopf.segment import counting
from voxopf.survey import reduction, watershed
from voxopf.survey.masks import NonZero, Outline, narrow_to


@pytest.fixture(params=range(4))
def rng(request):
    return np.random.default_rng(request.param)


def make_image_with_holes(rng):
    values = rng.random((5, 6, 21), np.float32)
    values[rng.random(values.shape) < 0.2] = values[2, 2] = filters.OUTSIDE
    return values


def test_weighted_mean(rng):
    values, weights = make_image_with_holes(rng), rng.random(27)
    guide = np.where(values == filters.OUTSIDE, values, rng.random(values.shape, np.float32))
    found = filters.weighted_mean(values, guide, weights, 0.6)
    for x, y, z in np.ndindex(found.shape):
        near = np.s_[x : x + 3, y : y + 3, z : z + 3]
        seen, centre = values[near].ravel() != filters.OUTSIDE, guide[near][1, 1, 1]
        like = weights * (1 - ((guide[near].ravel() - centre) / 0.6) ** 2).clip(0) ** 4
        if seen[13]:
            expected = np.average(values[near].ravel()[seen], weights=like[seen])
            assert found[x, y, z] == pytest.approx(expected, abs=1e-5)
        else:
            assert found[x, y, z] == filters.OUTSIDE


def test_extremes(rng):
    values, reach = make_image_with_holes(rng), rng.random(3)
    inside = values[1:-1, 1:-1, 1:-1] != filters.OUTSIDE
    expected = []
    for index in np.argwhere(inside) + 1:
        centre = values[tuple(index)]
        seen = [centre]
        for axis, side in itertools.product(range(3), (-1, 1)):
            other = values[tuple(index + side * np.eye(3, dtype=int)[axis])]
            if other != filters.OUTSIDE:
                seen.append(centre + reach[axis] * (other - centre))
        expected.append([centre, min(seen), max(seen)])
    assert np.allclose(filters.extremes(values, inside, reach), expected, atol=1e-6)


def test_interpolation(rng):
    field = rng.random((4, 1 + rng.integers(5), 6), np.float32)
    coordinates = [np.sort([0, *rng.uniform(0, n - 1, 7), n - 1]) for n in field.shape]
    points = np.array(np.meshgrid(*coordinates, indexing="ij"))
    expected = ndimage.map_coordinates(field, points, order=1, mode="nearest")
    assert np.allclose(interpolation.trilinear(field, coordinates), expected, atol=1e-6)
    points = rng.uniform(-2, 7, (50, 3))
    expected = ndimage.map_coordinates(field, points.T, order=1, mode="nearest")
    assert np.allclose(interpolation.sample(field[..., None], points)[:, 0], expected, atol=1e-6)


def test_interpolation_inside_a_mask(rng):
    grid = coarse.CoarseGrid(rng.random(3), rng.uniform(1, 3, 3), (4, 3, 5), np.ones(3))
    fields, inside = rng.random((2, 4, 3, 5), np.float32), rng.random((7, 8, 9)) < 0.4
    coordinates = grid.locate(np.argwhere(inside) + np.array([2, 0, 3])).T
    expected = [ndimage.map_coordinates(f, coordinates, order=1, mode="nearest") for f in fields]
    found = grid.interpolate_inside(fields, np.s_[2:9, 0:8, 3:12], inside)
    assert np.allclose(found, expected, atol=1e-6)


def test_a_cell_of_two_voxels_has_its_centre_between_them():
    grid = coarse.CoarseGrid(np.array([4, 0, 1]), np.array([2, 1, 3]), (3, 3, 3), np.ones(3))
    assert np.array_equal(grid.to_voxels @ [1, 1, 1, 1], [6.5, 1, 5, 1])


@pytest.mark.parametrize(
    "box", [np.s_[1:3, 0:4, 2:3], np.s_[-2:3, 1:6, 0:5], np.s_[4:6, 0:2, -2:0]]
)
def test_a_box_past_the_edge(rng, box):
    values = rng.integers(9, size=(3, 4, 5), dtype="u1")
    found = boxes.padded(values.__getitem__, values.shape, box, 77)
    expected = np.pad(values, 3, constant_values=77)[boxes.shift(box, np.full(3, 3))]
    assert np.array_equal(found, expected) and found.dtype == "u1"


@pytest.mark.parametrize("order", ["C", "F"])
def test_reduction(rng, order):
    values = rng.integers(0, 4, (9, 7, 140)).astype(float, order)
    step = rng.integers(1, 4, 3)
    cells = coarse.CoarseGrid(
        np.ones(3, int), step, tuple(-((1 - np.array(values.shape)) // step)), step
    )
    means, shares = reduction.reduce_to_cells(
        open_volume((values, np.eye(4))), NonZero(), cells, Runner()
    )
    for cell in np.ndindex(cells.shape):
        block = values[
            tuple(slice(1 + c * s, 1 + c * s + s) for c, s in zip(cell, step, strict=True))
        ]
        assert shares[cell] == pytest.approx(np.count_nonzero(block) / step.prod())
        assert means[cell] == pytest.approx(block.sum() / max(np.count_nonzero(block), 1))


def test_distance(rng):
    targets, spacing = rng.random((9, 12, 7)) < 0.01, rng.uniform(0.7, 3, 3)
    expected = ndimage.distance_transform_edt(~targets, spacing)
    found = np.sqrt(morphology.squared_distance(targets, spacing, 6.0))
    assert np.allclose(found.clip(max=6), expected.clip(max=6), atol=1e-4)


def test_components(rng):
    mask = (rng.random((9, 12, 7)) < 0.35).T
    assert np.array_equal(morphology.components(mask), ndimage.label(mask)[0])


def test_watershed(rng):
    relief = rng.random((5, 6, 7), np.float32)
    domain, inside, suspect = (rng.random(relief.shape) < share for share in (0.8, 0.03, 0.1))
    sides, flooded = np.zeros(relief.shape, int), np.zeros(relief.shape, bool)
    for cell in sorted(map(tuple, np.argwhere(domain)), key=lambda cell: -relief[cell]):
        flooded[cell] = True
        alone = np.zeros_like(flooded)
        alone[cell] = True
        decided = ndimage.binary_dilation(alone) & (sides > 0)
        side = sides[decided][relief[decided].argmax()] if decided.any() else 2 * suspect[cell]
        basins, _ = ndimage.label(flooded & (sides == 0))
        sides[basins == basins[cell]] = 1 if inside[cell] else side
    assert np.array_equal(watershed.watershed(relief, domain, inside, suspect), sides)


def test_embedding(rng):
    samples = rng.normal(size=(40, 5))
    first, second = (rng.normal(size=shape).astype(np.float32) for shape in ((6, 9), (10, 2)))
    expected = (samples @ first[:-1] + first[-1]).clip(0) @ second[:-1] + second[-1]
    assert np.allclose(metric.embed(samples, (first, second)), expected, atol=1e-4)


def test_the_metrics_gradient(rng):
    layers = [rng.normal(size=shape) for shape in ((5, 6), (7, 3), (4, 3))]
    batch, labels = rng.normal(size=(9, 4)), rng.integers(3, size=9)

    def loss():
        hidden = (batch @ layers[0][:-1] + layers[0][-1]).clip(0)
        logits = (hidden @ layers[1][:-1] + layers[1][-1]) @ layers[2][:-1] + layers[2][-1]
        return (np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(9), labels]).sum()

    for layer, slope in zip(layers, metric._gradients(layers, batch, labels), strict=True):
        for place in np.ndindex(layer.shape):
            before = loss()
            layer[place] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(slope[place], abs=1e-2, rel=1e-3)
            layer[place] -= 1e-6


def test_the_gradient_of_the_clusters(rng):
    first, second, centres = (rng.normal(size=shape) for shape in ((5, 6), (7, 2), (3, 2)))
    batch, labels = rng.normal(size=(9, 4)), rng.integers(3, size=9)

    def loss():
        points = (batch @ first[:-1] + first[-1]).clip(0) @ second[:-1] + second[-1]
        halves = np.square(points[:, None] - centres).sum(axis=2) / 2
        own = halves[np.arange(9), labels]
        return (np.log(np.exp(-halves).sum(axis=1)) + (1 + metric._PULL) * own).sum()

    slopes = metric._cluster_gradients([first, second], centres, batch, labels)
    for array, slope in zip((first, second, centres), slopes, strict=True):
        for place in np.ndindex(array.shape):
            before = loss()
            array[place] += 1e-6
            assert (loss() - before) / 1e-6 == pytest.approx(slope[place], abs=1e-2, rel=1e-3)
            array[place] -= 1e-6


def test_fractions(rng):
    tissues, image = rng.integers(4, size=(5, 6, 7)), rng.random((5, 6, 7), np.float32)
    means, borders = rng.permutation([0.2, 0.6, 1]), rng.random((3, 3))
    found = fractions.mix(tissues, image, means, borders)
    faces = ndimage.generate_binary_structure(3, 1)
    for x, y, z in np.ndindex(found.shape[1:]):
        near, expected = np.s_[x : x + 3, y : y + 3, z : z + 3], np.zeros(4)
        own, value = tissues[near][1, 1, 1], image[near][1, 1, 1]
        if own < 3:
            parts = [
                (0.5 + (value - borders[own, other]) / (means[other] - means[own]), other)
                for other in {*tissues[near][faces]} - {own, 3}
            ]
            part, other = max(parts, default=(0, 3))
            expected[other] = np.clip(part, 0, 0.499)
            expected[own] = 1 - expected[other]
        assert found[:, x, y, z] == pytest.approx(expected[:3], abs=1e-6)


@pytest.mark.parametrize("order", [*itertools.permutations(range(3))])
def test_transposing(rng, order):
    source = rng.integers(0, 255, (50, 64, 47), np.uint8).transpose(order)[::-1]
    copy = transposing.in_c_order(source, np.float32)
    assert copy.flags.c_contiguous and np.array_equal(copy, source)
    transposing.assign(back := np.empty_like(source), copy)
    assert np.array_equal(back, source)


def test_counting_pairs(rng):
    true, found = np.repeat(rng.integers(0, 5, (2, 80), np.uint16), rng.integers(1, 9, 80), axis=1)
    rows, columns = rng.integers(0, 3, (2, 5), np.uint16)
    counting._count_pairs(true, found, rows, columns, counts := np.zeros((3, 3), np.int64))
    for row, column in np.ndindex(3, 3):
        assert counts[row, column] == np.sum((rows[true] == row) & (columns[found] == column))


def test_narrowing_a_box_loses_no_voxel_of_an_outline(rng):
    grid = coarse.CoarseGrid(np.array([2, 0, 5]), np.array([3, 2, 4]), (8, 9, 7), np.ones(3))
    outline = Outline(grid, np.where(rng.random(grid.shape) < 0.02, 5.0, -0.1), 0)
    skipped = 0
    for box in boxes.tiles(boxes.whole((30, 20, 36)), 7):
        inside = outline.inside(box, np.ones(boxes.size(box)))
        part = narrow_to(outline, box)
        kept = inside[boxes.shift(part, -boxes.corner(box))] if part else inside[:0]
        assert kept.sum() == inside.sum()
        skipped += inside.size - kept.size
    assert skipped > 30 * 20 * 36 / 4
