"""The same head gives the same volumes, however it was scanned or saved."""

import nibabel as nib
import numpy as np
import pytest
from helpers import dice, voxels
from scipy import ndimage

import voxopf
from voxopf.phantom.human import LABEL_MAP

pytestmark = pytest.mark.slow


def add_coil_bias(values, factor):
    indices = np.indices(values.shape, sparse=True)
    centre = np.multiply(values.shape, (0.5, 0.45, 0.62))
    axes = zip(indices, centre, (35, 44, 38), strict=True)
    return values * factor ** sum(((at - c) / r) ** 2 for at, c, r in axes).clip(max=2)


def add_overflow(values):
    values = values.copy()
    values[:12, :12, -12:] = 32767
    return values


def make_signed(values):
    """Return the scan as an inversion recovery: CSF is negative, and much air is noise about 0."""
    values = np.pad(values, 16)
    head = ndimage.binary_fill_holes(ndimage.binary_closing(values > 200, iterations=3))
    return np.where(head, values - 450, np.random.default_rng(0).normal(0, 20, values.shape))


STEADY = {
    "noise": lambda v: np.hypot(v + np.random.default_rng(0).normal(0, 10, v.shape), 10),
    "crop": lambda v: v[8:-8, :, 1:],
    "pitch": lambda v: ndimage.rotate(np.pad(v, 8), 20, (1, 2), reshape=False).clip(0),
    "bright centre": lambda v: add_coil_bias(v, 0.4),
    "bright rim": lambda v: add_coil_bias(v, 2.5),
    "offset": lambda v: v + 100,
    "z-scored": lambda v: (v - v.mean()) / v.std(),
    "overflow": add_overflow,
    "signed": make_signed,
    "huge": lambda v: v * 1e30,
}


@pytest.mark.parametrize("change", STEADY)
def test_volumes_are_steady(human, change):
    result = voxopf.segment_volume(STEADY[change](human.values), human.affine)
    for tissue in ("GM", "WM"):
        assert result.volumes_ml[tissue] == pytest.approx(human.result.volumes_ml[tissue], rel=0.02)
    # A bright centre leaves the outer CSF so dark that some of it passes for bone.
    tolerance = 0.02 if change == "bright centre" else 0.015
    assert result.icv_ml == pytest.approx(human.result.icv_ml, rel=tolerance)
    assert result.info["warnings"] == []


def test_a_heads_csf_may_be_exactly_zero(human):
    ventricles = np.isin(voxels(human.result.structures), (4, 43)) & (human.truth == 1)
    black = ventricles & (np.random.default_rng(0).random(ventricles.shape) < 0.3)
    result = voxopf.segment_volume(human.values * ~black, human.affine)
    assert np.mean(voxels(result.labels)[black] == 1) > 0.9


@pytest.mark.parametrize("change", ["offset", "negative", "z-scored", "z-scored in the mask"])
def test_a_stripped_scans_zero_is_found(human, change):
    brain = human.truth > 0
    values, inside = human.values * brain, human.values[brain]
    changed = {
        "offset": values + 100,
        "negative": np.where(brain, values, -500),
        "z-scored": (values - values.mean()) / values.std(),
        "z-scored in the mask": brain * (values - inside.mean()) / inside.std(),
    }[change]
    clean, result = (voxopf.segment_volume(v, human.affine) for v in (values, changed))
    assert result.info["mask"] == "nonzero" and result.icv_ml is None
    assert "stripped" in result.info["icv_missing"]
    assert dice(voxels(result.labels), voxels(clean.labels)).min() > 0.97


@pytest.mark.parametrize(
    "contrast", [(1, 0.5, 0.35), (1, 0.92, 0.74), (0.1, 0.6, 0.45)], ids=["T2", "PD", "FLAIR"]
)
def test_other_contrasts_need_no_labels(contrast):
    image, truth = voxopf.make_phantom(anatomy="human", voxel_size=1.5, contrast=contrast, noise=2)
    result = voxopf.segment_volume(image, truth=truth, truth_scheme="fast", pve=True)
    assert min(result.dice["GM"], result.dice["WM"]) > 0.82 and result.info["warnings"] == []
    assert np.array_equal(np.argsort(result.info["survey"]["tissue_means"]), np.argsort(contrast))


def test_bright_sinuses_are_no_tissue_and_bone_is_not_in_the_mask():
    image, _ = voxopf.make_phantom(anatomy="human")
    codes = voxels(nib.as_closest_canonical(nib.load(LABEL_MAP)))
    codes = codes[ndimage.find_objects((codes > 0).astype(int))[0]][..., -205:]
    codes = np.pad(codes, ((4, 4), (4, 4), (0, 4)))
    vessels, bone = np.isin(codes, (502, 514)), np.isin(codes, (0, 515))
    labels = voxels(
        voxopf.segment_volume(np.where(vessels, 1600, voxels(image)), image.affine).labels
    )
    assert np.count_nonzero(labels[vessels] > 1) < 0.1 * vessels.sum()
    assert np.count_nonzero(labels[bone]) < 0.05 * np.count_nonzero(labels == 1)


@pytest.mark.parametrize("rotation", ["quarter", "upside down over a long neck"])
def test_a_rotated_head_gets_the_right_tissues_and_a_warning(human, rotation, fresh_anatomy):
    if rotation == "quarter":
        values, truth = (v.transpose(0, 2, 1)[:, ::-1] for v in (human.values, human.labels))
    else:
        long = (np.pad(v, ((0, 0), (0, 0), (30, 0)), "edge") for v in (human.values, human.labels))
        values, truth = (v[:, ::-1, ::-1] for v in long)
    with pytest.warns(voxopf.VoxopfWarning, match="does not lie as the header says"):
        result = voxopf.segment_volume(values, human.affine)
    assert dice(voxels(result.labels), truth)[1:].min() > 0.97


def test_what_is_no_brain_goes_by_intensity(procedural, cli, rng, fresh_anatomy):
    output = cli("segment", procedural.path, "-o", "out", "--structures")
    assert "intensity alone" in output.err and "--structures had no effect" in output.err
    off = voxopf.segment_volume(procedural.path, priors="off")
    assert (
        np.array_equal(voxels(off.labels), procedural.labels)
        and "not_recognised" not in off.qc["flags"]
    )
    assert (off.info["priors"], off.structures_ml, off.icv_ml) == ("off", None, None)
    assert voxopf.segment_volume(procedural.path, priors="on").info["priors"] == "on"
    noise = voxopf.segment_volume(rng.random((60, 70, 60)), procedural.affine, mask="nonzero")
    assert "not_recognised" in noise.qc["flags"]


def test_an_excluded_lesion_does_not_change_other_labels(human):
    lesion = np.zeros(human.truth.shape, bool)
    lesion[22:36, 45:65, 66:78] = True
    results = [
        voxopf.segment_volume(np.where(lesion, value, human.values), human.affine, exclude=lesion)
        for value in (human.values, 1400)
    ]
    labels = voxels(results[1].labels)
    assert not labels[lesion].any() and not voxels(results[1].mask)[lesion].any()
    assert dice(labels, voxels(results[0].labels))[1:].min() > 0.985
    assert dice(labels, human.labels * ~lesion)[1:].min() > 0.985


def test_an_offset_leaves_the_corrected_scan_as_flat(cli):
    image, truth = voxopf.make_phantom(anatomy="human", voxel_size=2, bias=60, noise=1)
    white = ndimage.binary_erosion(voxels(truth) == 3)
    plain, raised = (
        voxopf.segment_volume(voxels(image) + offset, image.affine, save_corrected=True)
        for offset in (0, 1000)
    )
    assert voxels(raised.corrected)[white].std() < 1.05 * voxels(plain.corrected)[white].std()
    again = voxels(raised.corrected) * voxels(raised.bias) + raised.info["survey"]["offset"]
    assert np.allclose(again, voxels(image) + 1000, rtol=1e-5)


@pytest.mark.parametrize("edge", ["feathered", "smoothed"])
def test_a_soft_edge_is_no_csf(human, edge):
    brain = human.truth > 0
    hard = human.values * brain
    soft = {
        "feathered": human.values * ndimage.gaussian_filter(brain * 1.0, 0.7),
        "smoothed": np.where(brain, hard, ndimage.gaussian_filter(hard, 1)),
    }[edge]
    clean, result = (voxopf.segment_volume(v, human.affine) for v in (hard, soft))
    for tissue, share in {"CSF": 0.2, "GM": 0.03, "WM": 0.03}.items():
        assert result.volumes_ml[tissue] == pytest.approx(clean.volumes_ml[tissue], rel=share)
    assert result.qc["flags"] == ["soft_edge"] and result.icv_ml is None
    assert "soft_edge" in voxopf.segment_volume(soft, human.affine, mask="nonzero").qc["flags"]


def test_the_icv_keeps_what_is_excluded_or_not_written(human):
    ball = np.square(np.indices(human.truth.shape).T - (30, 55, 55)).sum(-1).T < 100
    result = voxopf.segment_volume(human.path, tissues="gm", exclude=ball)
    whole_ml = np.count_nonzero(voxels(result.mask)) * 0.008 + result.info["excluded_ml"]
    assert result.icv_ml >= whole_ml - 1e-6 and result.info["excluded_ml"] > 20
    assert result.icv_ml == pytest.approx(human.result.icv_ml, rel=0.002)
