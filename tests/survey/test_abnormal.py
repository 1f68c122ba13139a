"""A mass or cavity is left out, and its mask is written."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import record, save, voxels

import voxopf

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=[280, 1500], ids=["cavity", "tumour"])
def patient(request, human):
    codes = voxels(human.result.structures)
    offsets = np.indices(codes.shape).T - np.argwhere(codes == 43).mean(axis=0) - (11, 2, 4)
    mass = (np.linalg.norm(offsets, axis=-1).T < 11) & (codes > 0) & (codes != 43)
    noisy = np.random.default_rng(0).normal(request.param, 20, mass.shape)
    scan = np.where(mass, noisy, human.values), human.affine
    return SimpleNamespace(
        scan=scan,
        mass=mass,
        front=offsets.T[1] > 0,
        is_cavity=request.param == 280,
        result=voxopf.segment_volume(scan),
    )


def test_a_mass_is_left_out_and_flagged_with_its_size_and_side(patient, human):
    result, found = patient.result, voxels(patient.result.abnormal) > 0
    assert 2 * (found & patient.mass).sum() / (found.sum() + patient.mass.sum()) > 0.8
    assert not voxels(result.labels)[found].any() and result.qc["flags"] == ["abnormal"]
    tolerance = 0.3 if patient.is_cavity else 0.45  # The network draws a bright mass too large.
    assert result.qc["abnormal_ml"] == pytest.approx(patient.mass.sum() * 0.008, rel=tolerance)
    assert all(words in result.qc["sentences"][0] for words in ("mL on the right", "--exclude"))
    ventricles = [r.structures_ml["Right-Lateral-Ventricle"] for r in (result, human.result)]
    assert ventricles[0] < ventricles[1] + 3 and human.result.abnormal is None


def test_the_chunk_size_changes_nothing(patient):
    pieces = voxopf.segment_volume(patient.scan, chunk=29, threads=1)
    assert np.array_equal(voxels(pieces.labels), voxels(patient.result.labels))
    assert np.array_equal(voxels(pieces.abnormal), voxels(patient.result.abnormal))


def test_a_mass_can_be_kept(patient):
    kept = voxopf.segment_volume(patient.scan, keep_abnormal=True)
    labels = voxels(kept.labels)[patient.mass]
    assert (labels == 1 if patient.is_cavity else labels > 0).mean() > 0.9
    assert kept.qc["flags"] == ["abnormal"] and not kept.info["abnormal_left_out"]


def test_the_written_mask_can_be_given_back_to_exclude(patient, cli):
    save("T1.nii", *patient.scan)
    assert cli("segment", "T1.nii", "-o", "out", "--report").err.count("so the mask is") == 1
    assert "was left out" in Path("out/methods.md").read_text("utf-8")
    cli("segment", "T1.nii", "--exclude", "out/T1_desc-abnormal_mask.nii.gz", "-o", "again")
    assert np.array_equal(voxels("again/T1_dseg.nii.gz"), voxels("out/T1_dseg.nii.gz"))
    assert record("again/T1_dseg.json")["qc"]["flags"] == []


def test_a_users_smaller_mask_decides_and_the_rest_is_flagged(patient):
    half = voxopf.segment_volume(patient.scan, exclude=patient.mass & patient.front)
    assert (voxels(half.labels)[patient.mass & ~patient.front] > 0).mean() > 0.9
    assert "abnormal" in half.qc["flags"]


def test_what_is_painted_back_counts_once(patient):
    result = patient.result
    painted = result.refine(voxels(result.abnormal))
    assert painted.info["excluded_ml"] < 0.5 and painted.icv_ml == pytest.approx(
        result.icv_ml, abs=1
    )
