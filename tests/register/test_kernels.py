"""Each kernel of registration, against a slow and obvious twin."""

import itertools

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from voxopf.geometry.grids import Lattice
from voxopf.geometry.transforms import Affine, cell_centres
from voxopf.register import affine, demons, jacobians, maps

SHAPE = (9, 7, 8)
CELLS = np.moveaxis(np.indices(SHAPE), 0, -1)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


def noise(rng, channels, sigma=1.0):
    return ndimage.gaussian_filter(
        rng.normal(0, 4, (*SHAPE, channels)), (sigma,) * 3 + (0,)
    ).astype("f4")


def read(field, places):
    along = np.moveaxis(places, -1, 0)
    each = np.moveaxis(field, -1, 0)
    return np.stack([ndimage.map_coordinates(f, along, order=1, mode="nearest") for f in each], -1)


def turn(rng):
    linear = Rotation.random(random_state=rng).as_matrix() * rng.uniform(0.8, 1.2)
    return nib.affines.from_matvec(linear, rng.normal(0, 2, 3))


def corner_jacobians(shifts):
    places, inner = CELLS + shifts, (slice(1, -1),) * 3
    for signs in itertools.product((-1, 1), repeat=3):
        edges = [sign * (np.roll(places, -sign, axis) - places) for axis, sign in enumerate(signs)]
        yield np.linalg.det(np.stack(edges, -1))[inner]


def test_painting(rng):
    labels, signatures = (
        maps.Labels(rng.integers(5, size=(12, 11, 13)), turn(rng)),
        rng.random((5, 4)),
    )
    signatures[0], lattice, move = 0, Lattice((-3, 0, 1), 1.7, SHAPE), turn(rng)
    expected, to_voxels = 0, np.linalg.inv(labels.affine) @ move @ lattice.affine
    for corner in itertools.product((-0.25, 0.25), repeat=3):
        voxels = np.rint(nib.affines.apply_affine(to_voxels, CELLS + corner)).astype(int)
        expected += (
            signatures[labels.codes[*voxels.clip(0, (11, 10, 12)).transpose(3, 0, 1, 2)]] / 8
        )
    assert np.allclose(maps.paint_labels(labels, signatures, lattice, move), expected, atol=1e-5)


def test_warping_and_composing(rng):
    moving, shifts, step = noise(rng, 4), 2 * noise(rng, 3), noise(rng, 3)
    assert np.allclose(demons.warp_maps(moving, shifts), read(moving, CELLS + shifts), atol=1e-4)
    assert np.allclose(
        demons.compose_displacements(shifts, step), step + read(shifts, CELLS + step), atol=1e-4
    )


def test_forces(rng):
    fixed, moved, counted = noise(rng, 4), noise(rng, 4), rng.random(SHAPE) < 0.7
    slopes, error = np.stack(np.gradient((fixed + moved) / 2, axis=(0, 1, 2)), -1), fixed - moved
    divisor = (slopes**2).sum((3, 4)) + (error**2).sum(3) / 9 + 1e-3
    expected = 2 * (error[..., None] * slopes).sum(3) / divisor[..., None]
    expected *= np.pad(counted[1:-1, 1:-1, 1:-1], 1)[..., None]
    assert np.allclose(demons.compute_forces(fixed, moved, counted, 2), expected, atol=1e-4)


def test_determinants_and_affines(rng):
    move, shifts = turn(rng), noise(rng, 3)
    places = cell_centres(move, SHAPE)
    assert np.allclose(places, nib.affines.apply_affine(move, CELLS), atol=1e-4)
    assert np.allclose(Affine(move)(CELLS), places, atol=1e-4)
    expected = np.pad(np.mean([*corner_jacobians(shifts)], axis=0), 1)
    assert np.allclose(jacobians.determinants((CELLS + shifts).astype("f4")), expected, atol=1e-4)
    assert np.allclose(
        affine.fit_landmarks(CELLS.reshape(-1, 3), places.reshape(-1, 3)), move, atol=1e-4
    )


def test_unfolding_mends_a_fold_and_leaves_a_sound_field_alone(rng):
    shifts, gentle = 2 * noise(rng, 3), 0.1 * noise(rng, 3)
    before = gentle.copy()
    assert np.min([*corner_jacobians(shifts)]) < 0
    for field in (shifts, gentle):
        jacobians.unfold(field, 0.1, 4)
    assert (
        0.0999 < np.min([*corner_jacobians(shifts)]) < np.max([*corner_jacobians(shifts)]) < 4.001
    )
    assert np.array_equal(gentle, before) and np.abs(shifts).max() > 0.5
