"""Each kind of damage raises its flag on a scan alone."""

from pathlib import Path

import numpy as np
import pytest
from helpers import record, rows, save

import voxopf

pytestmark = pytest.mark.slow

DAMAGE = {
    "top": ("cut_off", lambda v: v[..., :-21]),
    "cerebellum": ("cut_off", lambda v: v[..., -58:]),
    "blank top": ("cut_off", lambda v: np.pad(v[..., :-21], ((0, 0), (0, 0), (0, 21)))),
    "ghost": ("motion", lambda v: v + 0.12 * np.roll(v, v.shape[1] // 2, 1)),
    "noise": ("low_cnr", lambda v: np.abs(v + np.random.default_rng(0).normal(0, 130, v.shape))),
}


def test_a_sound_scan_has_no_flag(human):
    qc = human.result.qc
    assert qc["flags"] == [] and qc["cnr"] > 3 and qc["cjv"] < 0.5 and qc["snr"] > 8


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_is_flagged(human, damage):
    flag, change = DAMAGE[damage]
    result = voxopf.segment_volume(change(human.values), human.affine)
    assert result.qc["flags"] == [flag]
    assert (result.icv_ml is None) == (flag == "cut_off")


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
