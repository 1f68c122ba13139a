"""A mask follows the image that it was drawn on."""

from types import SimpleNamespace

import nibabel as nib
import numpy as np
import pytest
from helpers import voxels
from scipy import ndimage

import voxopf

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def patient(human):
    deep = ndimage.binary_erosion(human.truth == 3, iterations=2)
    seeds = deep & (np.random.default_rng(0).random(deep.shape) < 0.002)
    lesions = ndimage.binary_dilation(seeds, iterations=2)
    flair = voxopf.make_phantom(anatomy="human", voxel_size=2, noise=2, contrast=(0.15, 1, 0.8))[0]
    flair = voxels(flair).astype("f4")
    flair[lesions] = 1.6 * np.median(flair[deep])
    return SimpleNamespace(flair=flair, lesions=lesions)


def overlap(image, expected):
    found = voxels(image) > 0
    return 2 * (found & expected).sum() / (found.sum() + expected.sum())


def test_a_mask_on_the_flairs_own_grid_moves_with_it(human, patient):
    moved = nib.affines.from_matvec(np.eye(3), (3, -3, 3)) @ human.affine
    result = voxopf.segment_volume(
        human.path,
        channel=(patient.flair, moved),
        lesion_mask=(patient.lesions.astype("u1"), moved),
        lesions=True,
    )
    assert overlap(result.lesions, patient.lesions) > 0.95


def test_on_a_shared_grid_a_mask_follows_the_image_that_shows_it(human, patient):
    flair, mask = (np.roll(values, (2, 1), (1, 2)) for values in (patient.flair, patient.lesions))
    for drawn in (mask, patient.lesions):
        result = voxopf.segment_volume(
            human.values * np.where(patient.lesions, 0.75, 1),
            human.affine,
            channel=(flair, human.affine),
            lesion_mask=drawn,
            lesions=True,
        )
        assert overlap(result.lesions, patient.lesions) > 0.95


def test_on_a_shared_grid_the_truth_follows_its_image_too(human, patient):
    flair, moved = (np.roll(values, 3, 1) for values in (patient.flair, human.truth))
    scores = [
        voxopf.segment_volume(human.path, channel=flair, truth=truth).dice["GM"]
        for truth in (human.truth, moved)
    ]
    assert scores[0] > 0.85 and scores[1] == pytest.approx(scores[0], abs=0.01)
