"""A rerun goes by what decides a result, and not by the version that wrote it."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest
from helpers import contents, record, rows, save, voxels

import voxopf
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
    assert "made with --truth" in refused("segment", scan.path, "-o", "out")
    assert "made with --seed 0" in refused("segment", scan.path, "-o", "out", "--seed", 1)


def test_the_version_number_has_no_say(scan, cli, model_path, monkeypatch):
    cli("segment", scan.path, "--model", model_path, "-o", "out")
    monkeypatch.setattr(files, "__version__", "9.9")
    files.save(files.load(model_path), Path("later.npz"))
    assert "skipped" in cli("segment", scan.path, "--model", "later.npz", "-o", "out").err
    before = record("out/brain_dseg.json")
    monkeypatch.setattr(identity, "REVISION", -1)
    cli("segment", scan.path, "--model", model_path, "-o", "other")
    after = record("other/brain_dseg.json")
    assert (
        before["fingerprint"] == after["fingerprint"] and before["algorithm"] != after["algorithm"]
    )


def test_the_default_labels_are_those_of_this_revision():
    """If this fails, raise the revision, and save the labels that the scan now gets beside it."""
    pinned = voxels(FIXTURES / f"revisions/{identity.REVISION}_dseg.nii.gz")
    labels = voxels(voxopf.segment_volume(FIXTURES / "folder_0.3/brain.nii.gz").labels)
    assert (labels != pinned).sum() <= 0.001 * np.count_nonzero(pinned)  # Processors round apart.


def opened_whole(path):
    result, saved = voxopf.load_result(FIXTURES / path), record(FIXTURES / path)
    maps = {file for file in saved["outputs"] if file.endswith(".nii.gz")}
    assert result.info == saved and maps == {v.files[0].name for v in result._maps.values()}
    assert np.isin(voxels(result.labels), [0, *result.classes.values()]).all()
    return result


def test_a_folder_of_0_3_opens_whole():
    opened_whole("folder_0.3/out/edited_dseg.json")
    result = opened_whole("folder_0.3/out/brain_dseg.json")
    assert len(result.pve) == len(result.probabilities) == 3 and result.bias and result.corrected
    assert result.structures_ml["Left-Thalamus"] > 5


def test_a_folder_of_0_4_opens_whole():
    """It is of the same scan. Maps in template space are too large to keep."""
    result = opened_whole("folder_0.4/out/brain_dseg.json")
    assert result.lesions_ml == pytest.approx(voxels(result.lesions).sum() * 4**3 / 1000)
    assert np.count_nonzero(np.unique(voxels(result.parcels)) > 1000) == 62


def test_python_and_the_command_line_know_each_others_results(scan, model_path, cli):
    for number, options in enumerate(({}, {"model": model_path, "tissues": "gm,wm"})):
        voxopf.segment_volume(str(scan.path), **options).save(f"a{number}")
        voxopf.segment_volume(nib.load(scan.path), **options).save(f"b{number}")
        voxopf.segment_many(scan.path, f"c{number}", **options)
        before = [record(f"{folder}{number}/brain_dseg.json")["fingerprint"] for folder in "ac"]
        assert before[0] == before[1]
        voxopf.segment_volume(scan.path, **options).save(f"c{number}")
        flags = [part for name, value in options.items() for part in (f"--{name}", value)]
        for folder in "abc":
            assert "skipped" in cli("segment", scan.path, "-o", f"{folder}{number}", *flags).err


@pytest.mark.parametrize("edits", ["none", "given again", "not given again", "saved from Python"])
def test_a_product_is_added_and_leaves_labels_and_edits_alone(scan, cli, edits):
    strokes = np.zeros_like(scan.truth)
    strokes[tuple(np.argwhere(scan.truth == 3)[[3000, 9000]].T)] = 7, 255
    given = ["--edits", save("strokes.nii", strokes, scan.affine)] * (edits != "none")
    if edits == "saved from Python":
        voxopf.segment_volume(scan.path, pve=True).refine(strokes).save("out")
    else:
        cli("segment", scan.path, "-o", "out", "--pve", *given)
    times = {path: path.stat().st_mtime_ns for path in Path("out").glob("*.gz")}
    before, more = record("out/brain_dseg.json"), ["--structures", "--masks", "--probabilities"]
    said = cli("segment", scan.path, "-o", "out", *more, *given * (edits == "given again")).err
    assert "skipped" not in said and times == {path: path.stat().st_mtime_ns for path in times}
    cli("segment", scan.path, "-o", "at once", "--pve", *more, *given)
    added, at_once = (
        {path: data for path, data in contents(folder).items() if path.suffix != ".json"}
        for folder in ("out", "at once")
    )
    assert added == at_once and record("out/brain_dseg.json").get("edits") == before.get("edits")
    assert "skipped" in cli("segment", scan.path, "-o", "out").err


def test_an_edited_result_of_0_3_is_kept_until_it_is_given_as_edits(cli, refused):
    shutil.copytree(FIXTURES / "folder_0.3", ".", dirs_exist_ok=True)
    Path("list.tsv").write_text("image\tname\nbrain.nii.gz\tedited\n")
    labels = voxels("out/edited_dseg.nii.gz")
    command = ["segment", "--manifest", "list.tsv", "-o", "out", "--pve", "--structures"]
    assert "give a copy of the file as --edits" in refused(*command)
    for ending in ("nii.gz", "tsv"):
        shutil.copy(f"out/edited_dseg.{ending}", f"copy_dseg.{ending}")
    cli(*command, "--edits", "copy_dseg.nii.gz", "--overwrite")
    result = voxopf.load_result("out/edited_dseg.json")
    assert np.array_equal(voxels(result.labels), labels) and result.classes["thalamus"] == 4
    assert not voxels(result.pve["GM"])[labels == 4].any() and result.structures


def test_saving_fewer_outputs_takes_none_away(scan, tmp_path):
    voxopf.segment_volume(scan.path, pve=True).save(tmp_path)
    voxopf.segment_volume(scan.path, structures=True).save(tmp_path)
    loaded = voxopf.load_result(tmp_path / "brain_dseg.json")
    assert len(loaded.pve) == 3 and loaded.structures and loaded.info["pve_volumes_ml"]
