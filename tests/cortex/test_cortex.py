"""The kernels against slow twins, and the thickness of folded phantoms whose ribbon is known."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from voxopf.cortex import filling, ribbon, surfaces, thickness, vote
from voxopf.geometry.cells import MaskCells, normalise

MEANS = np.array([0.25, 0.7, 1.0])


@pytest.fixture(params=range(3))
def shell(request):
    """A smooth field, and the cells in which it lies just under 0."""
    rng = np.random.default_rng(request.param)
    field = ndimage.gaussian_filter(rng.normal(size=(16, 14, 15)), 2.5).astype("f4")
    field = (field - field.mean()) / field.std()
    mask = np.pad(((field < 0) & (field > -1.5))[1:-1, 1:-1, 1:-1], 1)
    return field, MaskCells(mask, rng.uniform(0.8, 1.3, 3)), rng


def test_cells_and_their_slopes(shell):
    field, cells, _ = shell
    at = np.nonzero(cells.numbers >= 0)
    assert np.allclose(cells.coordinates, np.transpose(at) * cells.spacing)
    for face, step in enumerate(np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]):
        assert np.array_equal(
            cells.neighbours[:, face], np.roll(cells.numbers, -step, (0, 1, 2))[at]
        )
    assert np.allclose(
        cells.gradient(field), np.stack(np.gradient(field, *cells.spacing), -1)[at], atol=1e-5
    )


def test_crossings_and_distances(shell):
    field, cells, _ = shell
    inner, outer = (surfaces.find_crossings(cells, f, f > 0) for f in (field, -1.5 - field))
    assert (
        np.abs(ndimage.map_coordinates(field, (inner.points / cells.spacing).T, order=1)).max()
        < 1e-3
    )
    nearest, tree = surfaces.nearest(cells, inner), KDTree(inner.points)
    found = np.linalg.norm(cells.coordinates - inner.points[nearest], axis=1)[nearest >= 0]
    excess = found - tree.query(cells.coordinates)[0][nearest >= 0]
    assert (nearest >= 0).mean() > 0.98 and excess.mean() < 0.04 and excess.max() < 0.6
    excess = surfaces.distances(cells, outer, inner, nearest) - tree.query(outer.points)[0]
    assert excess.min() > -1e-4 and excess.mean() < 0.1


def test_two_banks_meet_half_way(rng):
    x = np.indices((14, 6, 6))[0] * 1.1
    low, high = rng.uniform(2, 3), rng.uniform(9, 11)
    field = np.maximum(low - x, x - high).astype("f4")
    cells = MaskCells(np.pad(field[1:-1, 1:-1, 1:-1] < 0, 1), np.array([1.1, 1, 1]))
    white = surfaces.find_crossings(cells, field, field > 0)
    middle = thickness.find_between_banks(cells, white, surfaces.nearest(cells, white))
    assert len(middle.points) == 2 * 16 and np.allclose(middle.points[:, 0], (low + high) / 2)


def test_the_vote(shell):
    _, cells, rng = shell
    labels = rng.integers(4, size=len(cells.flat))
    vectors = rng.normal(size=(len(labels), 3)).astype("f4") / 2
    far = np.linalg.norm(cells.coordinates[:, None] - cells.coordinates, axis=2) > vote._RADIUS_MM
    weights = ~far / (1 + np.square(vectors[:, None] - vectors).sum(axis=2)) ** 2
    beside = np.where(cells.neighbours < 0, labels[:, None], labels[cells.neighbours])
    winners = (weights @ np.eye(4)[labels]).argmax(axis=1)
    expected = np.where((beside != labels[:, None]).any(axis=1), winners, labels)
    assert (expected != labels).any()
    assert np.array_equal(vote.vote_on_borders(cells, labels, vectors), expected)


def test_labels_fill_the_ribbon_by_the_shortest_paths(shell):
    _, cells, rng = shell
    count, normals = (
        len(cells.flat),
        normalise(rng.normal(size=(len(cells.flat), 3)).astype("f4") + 0.7),
    )
    is_right, seeds = cells.coordinates[:, 0] > 7, rng.choice(count, 6, replace=False)
    lengths = np.zeros((count, count))
    for cell, face in np.argwhere(cells.neighbours >= 0):
        other = cells.neighbours[cell, face]
        toll = filling._ACROSS if normals[cell] @ normals[other] < filling._OPPOSED else 1
        lengths[cell, other] = toll * cells.spacing[face % 3] * (is_right[cell] == is_right[other])
    paths, labels = dijkstra(lengths, indices=seeds), np.full(count, filling.UNDECIDED)
    labels[seeds] = range(6)
    found = filling.fill_ribbon(cells, labels, normals, is_right)
    assert np.array_equal(found == filling.UNDECIDED, np.isinf(paths.min(axis=0)))
    assert np.allclose(paths[found, range(count)], paths.min(axis=0))


def folded(ribbon_mm, gap_mm, blade_mm=3.0):
    """Blades of white matter under an even ribbon, oblique to 1 mm voxels. Its image and kinds."""
    points = (np.indices((108,) * 3, "f4").reshape(3, -1).T + 0.5) / 3 - 18
    x, y, _ = (points @ Rotation.from_euler("xyz", [20, 30, 15], degrees=True).as_matrix()).T
    half = blade_mm / 2 + ribbon_mm + gap_mm / 2
    off = np.abs((x + half) % (2 * half) - half)
    crown, fundus = (
        np.hypot(off, y - 4) - blade_mm / 2,
        half - blade_mm / 2 - np.hypot(half - off, y + 3),
    )
    from_white = np.select([y > 4, y > -3], [crown, off - blade_mm / 2], fundus)
    image = MEANS[np.digitize(-from_white, [-ribbon_mm, 0])].reshape((36, 3) * 3).mean((1, 3, 5))
    image += np.random.default_rng(0).normal(0, 0.02, image.shape)
    kinds = np.abs(image[..., None] - MEANS).argmin(axis=-1) + ribbon.FLUID
    return np.pad(image, 1, "edge").astype("f4"), np.pad(kinds, 1).astype("u1")


@pytest.mark.parametrize("gap_mm", [2, 0], ids=["open", "closed"])
@pytest.mark.parametrize("ribbon_mm", [1.5, 2.5, 4])
def test_a_known_ribbon(ribbon_mm, gap_mm):
    image, kinds = folded(ribbon_mm, gap_mm)
    cells = MaskCells(kinds == ribbon.CORTEX, np.ones(3))
    found = thickness.measure(
        ribbon.restore_ribbon(kinds, image, MEANS, kinds < 0, np.ones(3)), cells
    )
    inner = (np.abs(cells.coordinates[found.cells] - 18.5) < 13).all(axis=1)
    mean = np.average(found.millimetres[inner], weights=found.areas[inner])
    assert mean == pytest.approx(ribbon_mm, abs=0.2)


def test_a_balls_area_in_uneven_voxels():
    spacing = np.array([1, 0.8, 1.4])
    radii = np.linalg.norm(np.indices((40, 50, 30)).T * spacing - 20, axis=-1).T
    image = np.interp(radii, [11.5, 12.5, 14.5, 15.5], MEANS[[2, 1, 1, 0]]).astype("f4")
    kinds = (ribbon.WHITE - np.digitize(radii, [12, 15])).astype("u1")
    restored = ribbon.restore_ribbon(kinds, image, MEANS, kinds < 0, spacing)
    found = thickness.measure(restored, MaskCells(kinds == ribbon.CORTEX, spacing))
    assert found.areas.sum() == pytest.approx(4 * np.pi * 12**2, rel=0.02)
    assert np.allclose(np.quantile(found.by_cell, [0.05, 0.5, 0.95]), 3, atol=0.33)


def test_a_faint_blade_is_restored_unless_it_was_painted():
    image, kinds = np.full((24, 15, 15), 0.7, "f4"), np.full((24, 15, 15), ribbon.CORTEX, "u1")
    image[:5], kinds[:5], image[5:18, 6:8] = 1, ribbon.WHITE, 0.84
    for fixed, expected in ((kinds < 0, ribbon.WHITE), (kinds > 0, ribbon.CORTEX)):
        assert (
            ribbon.restore_ribbon(kinds, image, MEANS, fixed, np.ones(3)).kinds[9:16, 6:8]
            == expected
        ).all()
