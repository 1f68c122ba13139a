"""Each kind of damage raises its flag on a scan alone."""

from pathlib import Path

import numpy as np
import pytest
from helpers import record, rows, save, voxels
from scipy import ndimage, stats

import voxopf

pytestmark = pytest.mark.slow


def void(values):
    """At the side of the brain, 35 mm across and fading for 15 more."""
    offsets = np.indices(values.shape).T - np.multiply(values.shape, (0.95, 0.45, 0.65))
    return values * ((2 * np.linalg.norm(offsets, axis=-1).T - 35) / 15).clip(0, 1)


def equalised(values):
    return np.where(
        values > 100, stats.rankdata(values).reshape(values.shape) - (values <= 100).sum(), 0
    )


DAMAGE = {
    "clipped": ("not_linear", lambda v: np.minimum(v, 900)),
    "squared": ("not_linear", np.square),
    "logarithm": ("not_linear", lambda v: np.log1p(v / 100)),
    "equalised": ("not_linear", equalised),
    "a map of T1": ("not_linear", lambda v: (v > 100) * 1e6 / v.clip(100)),
    "void": ("signal_loss", void),
    "top": ("cut_off", lambda v: v[..., :-21]),
    "cerebellum": ("cut_off", lambda v: v[..., -58:]),
    "blank top": ("cut_off", lambda v: np.pad(v[..., :-21], ((0, 0), (0, 0), (0, 21)))),
    "ghost": ("motion", lambda v: v + 0.12 * np.roll(v, v.shape[1] // 2, 1)),
    "noise": ("low_cnr", lambda v: np.abs(v + np.random.default_rng(0).normal(0, 130, v.shape))),
}


def test_a_sound_scan_has_no_flag(human):
    qc = human.result.qc
    assert qc["flags"] == [] and qc["cnr"] > 3 and qc["cjv"] < 0.5 and qc["snr"] > 8


def test_two_spikes_are_no_equalising(human):
    values = human.values.copy()
    values[5, 40, 30], values[5, 45, 35] = 5000, 6000
    assert voxopf.segment_volume(values, human.affine).qc["flags"] == []


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_flagged(human, damage):
    flag, change = DAMAGE[damage]
    result = voxopf.segment_volume(change(human.values), human.affine)
    first, *others = result.qc["flags"]
    assert first == flag and (not others or flag == "not_linear")  # A curve also scales the noise.
    assert (result.icv_ml is None) == (flag == "cut_off")


def test_a_proton_density_scan_is_flagged():
    image = voxopf.make_phantom(anatomy="human", voxel_size=3, noise=1, contrast=(1, 0.88, 0.72))[0]
    assert "faint_csf" in voxopf.segment_volume(image).qc["flags"]


def test_bright_vessels_are_flagged_and_are_no_tissue(human, rng):
    lines = np.hypot(
        *ndimage.gaussian_filter(rng.normal(size=(2, *human.truth.shape)), (0, 3, 3, 3))
    )
    vessels = (voxels(human.result.structures) == 24) & (lines < np.quantile(lines, 0.08))
    result = voxopf.segment_volume(np.where(vessels, 1600, human.values), human.affine)
    assert result.qc["flags"] == ["enhanced"]
    assert (voxels(result.labels)[vessels] > 1).mean() < 0.3
    assert result.volumes_ml["GM"] == pytest.approx(human.result.volumes_ml["GM"], rel=0.03)


@pytest.mark.parametrize("axis", range(3))
def test_a_small_cut_takes_the_icv_away(human, axis):
    square_cm = np.moveaxis(human.truth > 1, axis, 0).sum(axis=(1, 2)) * 0.04
    last = np.flatnonzero(square_cm >= 8)[-1]
    result = voxopf.segment_volume(human.values.take(range(last + 1), axis), human.affine)
    assert result.qc["flags"] == ["cut_off"] and result.icv_ml is None


def test_a_stripped_hemisphere_is_cut_off_but_a_flat_lower_end_is_not(human):
    brain, (x, _, z) = human.values * (human.truth > 0), np.nonzero(human.truth)
    half = brain * (np.arange(len(brain)) < x.mean())[:, None, None]
    assert voxopf.segment_volume(half, human.affine).qc["flags"] == ["cut_off"]
    assert voxopf.segment_volume(brain[..., z.min() + 3 :], human.affine).qc["flags"] == []


def test_a_flag_is_a_sentence_in_the_terminal_and_report_and_a_word_in_the_table(human, cli):
    save("thick.nii", human.values[..., ::2], human.affine @ np.diag([1, 1, 2, 1]))
    output = cli("segment", "thick.nii", "-o", "out", "--report")
    (sentence,) = record("out/thick_dseg.json")["qc"]["sentences"]
    assert "4 mm thick" in sentence and sentence in output.err
    assert sentence in Path("out/thick_report.html").read_text("utf-8")
    assert rows("out/summary.tsv")[0]["qc_flags"] == "thick_slices"


@pytest.mark.parametrize(("zoom", "mask"), [(1, "auto"), (0.002, "nonzero")])
def test_a_wrong_voxel_size_is_named(human, zoom, mask):
    with pytest.warns(voxopf.VoxopfWarning, match=f"voxel size, {zoom} x"):
        values = human.values * (human.truth > 0)
        result = voxopf.segment_volume(values, np.diag([zoom] * 3 + [1]), mask=mask)
    assert "size" in result.qc["flags"]


def test_a_tight_mask_is_flagged_and_a_fitting_one_is_not(human):
    brain = human.truth > 0
    tight = ndimage.distance_transform_edt(ndimage.binary_fill_holes(brain)) > 3
    flags = [voxopf.segment_volume(human.path, mask=mask).qc["flags"] for mask in (brain, tight)]
    assert flags[0] == [] and "tight_mask" in flags[1]
