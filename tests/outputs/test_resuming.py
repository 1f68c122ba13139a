"""A rerun goes by what decides a result, and not by the version that wrote it."""

import shutil
from pathlib import Path

import nibabel as nib
import pytest
from helpers import contents, record, rows, save, voxels

from voxopf.model import files
from voxopf.outputs import identity

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = ["--model", FIXTURES / "format1/standard.npz"]


@pytest.fixture
def released(cli):
    """Two scans, and the folder that voxopf 0.1 made of them."""
    shutil.copytree(FIXTURES / "folder_0.1", ".", dirs_exist_ok=True)


def test_an_earlier_releases_results_are_skipped_and_keep_their_rows(released, cli, scan):
    before, files_before = rows("out/summary.tsv"), contents("out")
    assert "skipped" in cli("segment", "modelled.nii.gz", *MODEL, "-o", "out").err
    assert "skipped" in cli("segment", "plain.nii.gz", "-o", "out").err
    cli("segment", scan.path, "-o", "out")
    assert [{key: row[key] for key in before[0]} for row in rows("out/summary.tsv")[1:]] == before
    maps = {path: content for path, content in files_before.items() if path.suffix == ".gz"}
    assert maps.items() <= contents("out").items() and "algorithm" in record("out/plain_dseg.json")


def test_labels_that_would_now_differ_need_overwrite(released, cli, refused):
    old = nib.load("out/plain_dseg.nii.gz")
    save("out/plain_dseg.nii.gz", voxels(old).clip(max=2), old.affine)
    line = refused("segment", "plain.nii.gz", "-o", "out")
    assert "voxopf 0.1.0" in line and "labels would now differ" in line and "--overwrite" in line
    assert "other input or settings" in refused("segment", "modelled.nii.gz", "-o", "out")
    cli("segment", "plain.nii.gz", "-o", "out", "--overwrite")
    assert voxels("out/plain_dseg.nii.gz").max() == 3


def test_a_refusal_says_what_the_result_was_made_with(scan, cli, refused):
    cli("segment", scan.path, "-o", "out", "--save-corrected", "--truth", scan.truth_path)
    assert "made with --save-corrected --truth" in refused("segment", scan.path, "-o", "out")


def test_the_version_number_has_no_say(scan, cli, model_path, monkeypatch):
    cli("segment", scan.path, "--model", model_path, "-o", "out")
    monkeypatch.setattr(files, "__version__", "9.9")
    files.save(files.load(model_path), Path("later.npz"))
    assert "skipped" in cli("segment", scan.path, "--model", "later.npz", "-o", "out").err
    before = record("out/brain_dseg.json")
    monkeypatch.setattr(identity, "_REVISION", -1)
    cli("segment", scan.path, "--model", model_path, "-o", "other")
    after = record("other/brain_dseg.json")
    assert (
        before["fingerprint"] == after["fingerprint"] and before["algorithm"] != after["algorithm"]
    )
