import warnings

import numpy as np
import pytest
from helpers import voxels

import voxopf

pytestmark = pytest.mark.slow


def test_a_model_knows_the_contrast_that_it_was_trained_on(scan, tmp_path):
    t2, truth = voxopf.make_phantom(voxel_size=3, stripped=True, contrast=(1, 0.55, 0.4))
    voxopf.train(t2, truth, label_scheme="fast", z1=500).save(tmp_path / "t2.npz")
    with pytest.warns(voxopf.VoxopfWarning, match="unlike the model"):
        voxopf.segment_volume(scan.path, model=tmp_path / "t2.npz")
    with warnings.catch_warnings(action="error", category=voxopf.VoxopfWarning):
        assert voxopf.segment_volume(t2, model=tmp_path / "t2.npz").info["warnings"] == []


def test_unlikely_volumes_are_warned_of(scan):
    with pytest.warns(voxopf.VoxopfWarning, match="more than a brain"):
        voxopf.segment_volume(scan.head_path, mask="nonzero")
    model = voxopf.train(scan.path, scan.truth_path, method="paper", z1=500, z2=0)
    with pytest.warns(voxopf.VoxopfWarning, match="all but missing"):
        voxopf.segment_volume(scan.values / 10, scan.affine, model=model)


@pytest.mark.parametrize("priors", ["auto", "off"])
def test_a_scan_with_no_csf_is_warned_of(human, priors):
    with pytest.warns(voxopf.VoxopfWarning, match="too little CSF"):
        voxopf.segment_volume(human.values * (human.truth > 1), human.affine, priors=priors)
    whole = voxopf.segment_volume(human.path, mask=(human.truth > 0).view("u1"), priors=priors)
    assert whole.info["warnings"] == human.result.info["warnings"] == []


@pytest.mark.parametrize("part", ["tissue", "crown"])
def test_a_mask_without_the_ventricles_gets_the_whole_brains_labels(human, part):
    heights = np.arange(human.labels.shape[2])
    crown = heights > heights[human.labels.any(axis=(0, 1))].max() - 18
    mask = human.labels > 1 if part == "tissue" else (human.labels > 0) & crown
    result = voxopf.segment_volume(human.path, mask=mask.view("u1"))
    assert (voxels(result.labels) == human.labels)[mask].mean() > 0.97
    assert result.info["warnings"] == []


def test_no_unseen_dice_when_every_voxel_was_trained_on(scan):
    result = voxopf.segment_volume(scan.head_path, train=scan.truth, truth=scan.truth)
    assert result.info["dice_unseen"] == {"CSF": None, "GM": None, "WM": None}


def test_a_model_tells_a_t2_from_a_flair():
    t2, flair = (
        voxopf.make_phantom(anatomy="human", voxel_size=2, contrast=contrast)
        for contrast in ((1, 0.55, 0.4), (0.2, 1, 0.75))
    )
    model = voxopf.train(*t2, label_scheme="fast", z1=500, z2=2000)
    with pytest.warns(
        voxopf.VoxopfWarning, match="looks like FLAIR, and the model's scans like T2w"
    ):
        voxopf.segment_volume(flair[0], model=model)


def test_a_small_mask_on_a_t2_gets_the_whole_brains_tissues():
    t2, truth = voxopf.make_phantom(anatomy="human", voxel_size=2, contrast=(1, 0.5, 0.3))
    mask = np.zeros(t2.shape, "u1")
    mask[25:37, 50:62, 70:82] = 1
    result = voxopf.segment_volume(t2, mask=mask)
    assert (result.info["priors"], result.info["route"], result.info["mask"]) == (
        "on",
        "anatomy",
        "file",
    )
    assert np.array_equal(voxels(result.mask), mask)
    assert (voxels(result.labels) == voxels(truth))[(mask > 0) & (voxels(truth) > 0)].mean() > 0.85
