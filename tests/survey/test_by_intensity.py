import numpy as np
import pytest
from helpers import dice, voxels
from scipy import ndimage

import voxopf

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("unrecognised")]


def extraction_dice(values, affine, brain):
    result = voxopf.segment_volume(values, affine)
    assert result.info["mask"] == "extract"
    return dice(*(np.array([*mask.ravel(), 2, 3]) for mask in (voxels(result.mask), brain)))[0]


def test_bias_noise_and_means_are_recovered():
    options = {"voxel_size": 1.5, "stripped": True, "contrast": (0.2, 0.65, 1)}
    flat, truth = voxopf.make_phantom(noise=0, bias=0, **options)
    image, _ = voxopf.make_phantom(noise=5, bias=40, **options)
    result = voxopf.segment_volume(image, save_corrected=True)
    found, brain = result.info["survey"], voxels(truth) > 0
    assert found["noise"] == pytest.approx(0.05, rel=0.2)
    assert np.divide(found["tissue_means"], found["tissue_means"][2]) == pytest.approx(
        [0.2, 0.65, 1], abs=0.04
    )
    assert np.allclose(voxels(result.corrected) * voxels(result.bias), voxels(image), rtol=1e-5)
    white = brain & (voxels(flat) == 1000)
    assert voxels(result.corrected)[white].std() < 55 < 75 < voxels(image)[white].std()


def test_bone_in_the_mask_does_not_pass_for_csf():
    image, truth = voxopf.make_phantom(voxel_size=1.5, contrast=(0.3, 0.75, 1))
    generous = ndimage.binary_dilation(voxels(truth) > 0, iterations=3)
    for mask in ("extract", generous):
        dark, _, bright = voxopf.segment_volume(image, mask=mask).info["survey"]["tissue_means"]
        assert dark / bright == pytest.approx(0.3, abs=0.03)


def test_extraction_copes_with_a_long_neck(procedural, rng):
    neck = np.hypot(*np.ogrid[-30:30, -36:36])[..., None] < np.full(50, 22)
    values = np.concatenate([neck * rng.normal(650, 30, neck.shape), procedural.head], axis=2)
    brain = np.concatenate([0 * neck, procedural.truth > 0], axis=2)
    assert extraction_dice(values, procedural.affine, brain) > 0.96


def test_extraction_copes_with_tilt(procedural):
    head, brain = (
        ndimage.rotate(np.pad(values, 6), 30, (1, 2), reshape=False, order=order)
        for values, order in ((procedural.head, 1), (procedural.truth, 0))
    )
    assert extraction_dice(head, procedural.affine, brain > 0) > 0.95


@pytest.mark.parametrize("voxel_size", [5, (1.5, 1.5, 5)])
def test_extraction_copes_with_coarse_voxels(voxel_size):
    image, truth = voxopf.make_phantom(voxel_size=voxel_size)
    assert extraction_dice(voxels(image), image.affine, voxels(truth) > 0) > 0.95


def test_auto_tells_a_tight_brain_from_a_zeroed_or_defaced_head(procedural, cli):
    box = ndimage.find_objects((procedural.truth > 0).astype(int))[0]
    tight = voxopf.segment_volume(procedural.values[box], procedural.affine)
    assert tight.info["mask"] == "nonzero"
    zeroed = procedural.head * ndimage.binary_fill_holes(procedural.head > 300)
    assert extraction_dice(zeroed, procedural.affine, procedural.truth > 0) > 0.96
    zeroed[:, 58:, :20] = 0
    assert extraction_dice(zeroed, procedural.affine, procedural.truth > 0) > 0.96
    assert "'extract'" in cli("segment", procedural.head_path, "-o", "out").err


@pytest.mark.parametrize("contrast", [(1, 0.55, 0.4), (1, 0.9, 0.7), (0.1, 1, 0.75)])
def test_another_contrast_is_warned_of_and_can_be_trained(contrast, unrecognised):
    image, truth = voxopf.make_phantom(voxel_size=2, stripped=True, contrast=contrast, noise=1)
    with pytest.warns(voxopf.VoxopfWarning, match="--train"):
        voxopf.segment_volume(image)
    result = voxopf.segment_volume(image, train=truth, label_scheme="fast")
    assert dice(voxels(result.labels), voxels(truth))[1:].min() > 0.85


@pytest.mark.parametrize("background", [1e-6, -1, "spline"])
def test_a_background_that_is_not_quite_zero(procedural, background):
    if background == "spline":
        values = ndimage.shift(procedural.values.astype(float), 0.02)
    else:
        values = np.where(procedural.values, procedural.values, background)
    result = voxopf.segment_volume(values, procedural.affine)
    assert result.info["mask"] == "nonzero"
    assert dice(voxels(result.labels), procedural.labels).min() > 0.97


def test_normalised_intensities_are_undone(procedural):
    brain = procedural.values[procedural.values > 0]
    z_scored = np.where(procedural.values, (procedural.values - brain.mean()) / brain.std(), 0)
    for clean, values in (
        (procedural.values, z_scored),
        (procedural.head, procedural.head / 700 - 1),
    ):
        one, other = (
            voxopf.segment_volume(v, procedural.affine, priors="off") for v in (clean, values)
        )
        assert dice(voxels(one.labels), voxels(other.labels)).min() > 0.96


@pytest.mark.parametrize("factor", [0.4, 1.7, 2.5])
def test_a_strong_field_is_followed(factor):
    image, truth = voxopf.make_phantom(voxel_size=2, stripped=True)
    axes = zip(np.indices(image.shape, sparse=True), image.shape, (35, 44, 38), strict=True)
    field = factor ** sum(((at - n / 2) / r) ** 2 for at, n, r in axes)
    clean, biased = (
        dice(voxels(voxopf.segment_volume(v, image.affine, priors="off").labels), voxels(truth))
        for v in (voxels(image), voxels(image) * field)
    )
    assert (biased > clean - 0.01).all()


def test_a_mask_without_csf_is_warned_of():
    image, truth = voxopf.make_phantom(voxel_size=1.5)
    with pytest.warns(voxopf.VoxopfWarning, match="too little CSF"):
        voxopf.segment_volume(image, mask=voxels(truth) > 1)


@pytest.mark.parametrize("scale", [1000, 0.01, 0.001])
def test_a_head_in_the_wrong_units_is_refused(procedural, scale):
    with pytest.raises(voxopf.VoxopfError, match="units"):
        voxopf.segment_volume(procedural.head, np.diag([3 * scale] * 3 + [1]), mask="extract")
