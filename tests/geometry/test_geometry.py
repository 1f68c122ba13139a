"""The blur, the transforms and the resampler, each against a slow and obvious twin."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from voxopf.geometry import boxes, resampling
from voxopf.geometry.blur import blur
from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import Affine, DisplacementField


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def random_affine(rng):
    linear = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix() * rng.uniform(0.8, 1.2)
    return nib.affines.from_matvec(linear, rng.normal(0, 1, 3))


@pytest.mark.parametrize(
    ("ours", "theirs"), [("symmetric", "reflect"), ("constant", "constant"), ("edge", "nearest")]
)
def test_blur(rng, ours, theirs):
    values, sigmas = rng.random((9, 2, 7, 3)), rng.uniform(0.1, 4, 3)
    expected = ndimage.gaussian_filter(values, (*sigmas, 0), mode=theirs, truncate=2.5)
    assert np.allclose(blur(values, sigmas, ours, 2.5), expected, atol=1e-6)
    assert np.allclose(blur(values[..., 1], sigmas, ours, 2.5), expected[..., 1], atol=1e-6)


def test_transforms_compose_and_invert(rng):
    displacement = ndimage.gaussian_filter(rng.normal(0, 8, (9, 7, 8, 3)), (2, 2, 2, 0))
    field = DisplacementField(displacement.astype("f4"), Lattice((-3, 0, 1), 2.0, (9, 7, 8)))
    first, last = random_affine(rng), random_affine(rng)
    points = rng.uniform(-5, 15, (4, 50, 3)).astype("f4")
    moved = nib.affines.apply_affine(first, points)
    cells = np.moveaxis((moved - (-3, 0, 1)) / 2, -1, 0)
    for axis in range(3):
        own = displacement[..., axis]
        moved[..., axis] += ndimage.map_coordinates(own, cells, order=1, mode="nearest")
    chain = Affine(first).then(field).then(Affine(last))
    assert np.allclose(chain(points), nib.affines.apply_affine(last, moved), atol=1e-4)
    assert np.allclose(chain.inverse()(chain(points)), points, atol=0.1)
    assert np.allclose(Affine(first).then(Affine(last)).matrix, last @ first)


@pytest.mark.parametrize(("interpolation", "order"), [("nearest", 0), ("linear", 1)])
def test_resampling(rng, interpolation, order):
    values, affine = rng.integers(1, 99, (6, 7, 8)).astype("f4"), random_affine(rng)
    indices = np.moveaxis(np.indices((9, 9, 9)), 0, -1)
    coordinates = nib.affines.apply_affine(affine, indices) + 0.001 * (order == 0)
    is_inside = ((coordinates > -0.5) & (coordinates < np.array(values.shape) - 0.5)).all(axis=-1)
    expected = ndimage.map_coordinates(values, coordinates.T, order=order, mode="nearest").T
    whole = boxes.whole((9, 9, 9))
    found = resampling.resample(
        values.__getitem__, values.shape, Affine(affine), whole, interpolation
    )
    assert np.allclose(found, expected * is_inside, atol=1e-3)


@pytest.mark.parametrize("interpolation", ["nearest", "linear", "cubic"])
def test_how_a_box_is_cut_changes_no_value(rng, interpolation, monkeypatch):
    values, transform = rng.random((12, 11, 13), "f4"), Affine(random_affine(rng))
    arguments = values.__getitem__, values.shape, transform, np.s_[-4:18, 0:9, 2:20], interpolation
    at_once = resampling.resample(*arguments)
    monkeypatch.setattr(resampling, "_MOST_VOXELS", 200)
    assert np.array_equal(resampling.resample(*arguments), at_once) and at_once.any()
