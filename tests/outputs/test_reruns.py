"""A rerun goes by what decides a result, and not by the version that wrote it."""

import shutil
from pathlib import Path

import nibabel as nib
import numpy as np
import pin_revision
import pytest
from helpers import contents, record, rows, save, voxels

import voxopf
from voxopf.cohort import summary
from voxopf.model import files
from voxopf.segment import identity
from voxopf.segment.prepared import PreparedScan

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL = ["--model", FIXTURES / "format1/standard.npz"]


@pytest.fixture
def released(cli):
    """Two scans, and the folder that voxopf 0.1 made of them."""
    shutil.copytree(FIXTURES / "folder_0.1", ".", dirs_exist_ok=True)


def test_an_earlier_releases_results_are_skipped_and_keep_their_rows(released, cli, refused, scan):
    before, files_before = rows("out/summary.tsv"), contents("out")
    assert "skipped" in cli("segment", "modelled.nii.gz", *MODEL, "-o", "out").err
    assert "made by voxopf 0.1.0" in cli("segment", "plain.nii.gz", "-o", "out").err
    assert "other input or settings" in refused("segment", "modelled.nii.gz", "-o", "out")
    cli("segment", scan.path, "-o", "out")
    assert [{key: row[key] for key in before[0]} for row in rows("out/summary.tsv")[1:]] == before
    maps = {path: content for path, content in files_before.items() if path.suffix == ".gz"}
    assert maps.items() <= contents("out").items()


def test_another_scan_is_told_from_one_that_has_no_digest(released, refused):
    image = nib.load("plain.nii.gz")
    save("plain.nii.gz", np.roll(voxels(image), 2, 1), image.affine)
    assert "its labels differ" in refused("segment", "plain.nii.gz", "-o", "out")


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
    assert before["inputs"] == after["inputs"] and before["algorithm"] != after["algorithm"]


@pytest.mark.slow
def test_every_product_is_that_of_this_revision():
    """If this fails, raise the revision, and run ``scripts/pin_revision.py``."""
    result = pin_revision.small_result()
    labels, expected = voxels(result.labels), voxels(pin_revision.LABELS)
    assert (labels != expected).sum() <= 0.001 * np.count_nonzero(expected)
    # Processors round apart.
    assert pin_revision.summarise(result) == pytest.approx(record(pin_revision.SUMS), rel=2e-3)


def opened_whole(path):
    result, saved = voxopf.load_result(FIXTURES / path), record(FIXTURES / path)
    maps = {file for file in saved["outputs"] if file.endswith(".nii.gz")}
    assert maps == {volume.files[0].name for volume in result._maps.values()}
    dropped = {"source", "source_from_here", "fingerprint", "scan_digest", "digest", "input"}
    assert all(result.info[key] == saved[key] for key in saved.keys() - dropped)
    assert np.isin(voxels(result.labels), [0, *result.classes.values()]).all()
    return result


def test_folders_of_0_1_and_0_2_open_whole():
    assert opened_whole("folder_0.1/out/plain_dseg.json").classes == {"CSF": 1, "GM": 2, "WM": 3}
    assert opened_whole("folder_0.2/out/brain_dseg.json").structures_ml["Left-Thalamus"] > 5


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


def test_a_folder_of_0_5_opens_whole_with_its_change_and_its_verdicts(tmp_path):
    """The subject's page is too large to keep."""
    result = opened_whole("folder_0.5/out/v1_T1w_dseg.json")
    assert voxels(result.region_maps["regions"]).any()
    saved = FIXTURES / "folder_0.5/out"
    found = summary.rebuild(folder := shutil.copytree(saved, tmp_path / "out"))
    assert [row["verdict"] for row in found.values()] == ["accept", "reject"]
    for table in ("change.tsv", "regions.tsv"):
        for then, now in zip(rows(saved / table), rows(folder / table), strict=True):
            assert then.items() <= now.items()


def test_python_and_the_command_line_know_each_others_results(scan, model_path, cli):
    for number, options in enumerate(({}, {"model": model_path, "tissues": "gm,wm"})):
        voxopf.segment_volume(str(scan.path), **options).save(f"a{number}")
        voxopf.segment_volume(nib.load(scan.path), **options).save(f"b{number}")
        voxopf.segment_many(scan.path, f"c{number}", **options)
        before = [record(f"{folder}{number}/brain_dseg.json")["inputs"] for folder in "ac"]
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
        {
            path: data
            for path, data in contents(folder).items()
            if path.suffix not in (".json", ".txt")
        }
        for folder in ("out", "at once")
    )
    assert added == at_once and record("out/brain_dseg.json").get("edits") == before.get("edits")
    assert "skipped" in cli("segment", scan.path, "-o", "out").err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("release", "name"), [("0.2", "brain"), ("0.3", "brain"), ("0.3", "edited"), ("0.4", "brain")]
)
def test_a_product_is_added_to_an_earlier_releases_result(cli, release, name):
    shutil.copytree(FIXTURES / f"folder_{release}/out", "out")
    Path("list.tsv").write_text(f"image\tname\n{FIXTURES / 'folder_0.3/brain.nii.gz'}\t{name}\n")
    maps = {path: path.read_bytes() for path in Path("out").glob(f"{name}_*.gz")}
    before = record(f"out/{name}_dseg.json")
    cli(
        "segment",
        "--manifest",
        "list.tsv",
        "-o",
        "out",
        "--parcels",
        "--pve",
        "--masks",
        "--report",
    )
    result = voxopf.load_result(f"out/{name}_dseg.json")
    assert maps == {path: path.read_bytes() for path in maps} and len(result.info["parcels"]) == 62
    assert (
        result.volumes_ml == before["volumes_ml"] and result.info["versions"] == before["versions"]
    )
    made_by = {product: own["version"] for product, own in result.info["products"].items()}
    assert made_by["structures"] == f"{release}.0"
    assert made_by["fractions" if release == "0.4" else "parcels"] == voxopf.__version__
    labels, grey = voxels(result.labels), voxels(result.pve["GM"])
    assert np.array_equal(grey > 0.5, labels == 2) and not grey[labels == 4].any()
    assert "skipped" in cli("segment", "--manifest", "list.tsv", "-o", "out", "--parcels").err


def test_adding_a_product_labels_nothing(scan, cli, monkeypatch):
    cli("segment", scan.path, "-o", "out")
    monkeypatch.delattr(PreparedScan, "segment")
    cli("segment", scan.path, "-o", "out", "--structures", "--pve")
    monkeypatch.delattr(PreparedScan, "__init__")
    cli("segment", scan.path, "-o", "out", "--lesions")
    result = voxopf.load_result("out/brain_dseg.json")
    assert result.lesions and result.structures and len(result.pve) == 3


def test_a_loaded_result_is_refined_and_saved_as_a_fresh_one_is(scan, tmp_path):
    fresh = voxopf.segment_volume(scan.path, structures=True)
    fresh.save(tmp_path / "first")
    loaded = voxopf.load_result(tmp_path / "first/brain_dseg.json", scan=scan.path)
    copy = voxopf.load_result(loaded.save(tmp_path / "second").with_name("brain_dseg.json"))
    assert np.array_equal(voxels(copy.structures), voxels(fresh.structures))
    strokes = 2 * ((scan.labels == 3) & (np.arange(60) == 30)).astype("u1")
    one, other = fresh.refine(strokes), loaded.refine(strokes)
    assert np.array_equal(voxels(one.labels), voxels(other.labels))
    assert one.structures_ml == other.structures_ml != fresh.structures_ml


def test_a_result_has_its_inputs_name(scan, cli):
    def statuses():
        return {
            r["name"]: (r["status"], "duplicate" in r["qc_flags"]) for r in rows("out/summary.tsv")
        }

    save("in/sub-01.nii", scan.values, scan.affine)
    cli("segment", "in", "-o", "out")
    Path("in/sub-01.nii").rename("in/sub-03.nii")
    cli("segment", "in", "-o", "out")
    assert statuses() == {"sub-01": ("ok", True), "sub-03": ("ok", True)}
    save("in/sub-01.nii", scan.head, scan.affine)
    cli("segment", "in/sub-01.nii", "-o", "out", status=1)
    assert statuses()["sub-01"][0] == "refused"


def test_an_output_folder_may_be_named_like_its_scan(scan, cli):
    nib.save(nib.Nifti1Pair(scan.values, scan.affine), "T1.hdr")
    cli("segment", "T1.hdr", "-o", "T1")
    assert "skipped" in cli("segment", "T1.hdr", "-o", "T1").err


def test_what_cannot_be_written_is_refused_before_any_work(scan, model_path, refused, monkeypatch):
    monkeypatch.delattr(PreparedScan, "__init__")
    path = save(f"{'a' * 200}.nii", scan.values, scan.affine)
    assert "too long" in refused("segment", path, "-o", "out", "--space", "mni")
    labelled = ["--image", scan.path, "--labels", scan.truth_path]
    assert "--overwrite" in refused("train", *labelled, "-o", model_path)


def test_saving_fewer_outputs_takes_none_away(scan, tmp_path):
    voxopf.segment_volume(scan.path, pve=True).save(tmp_path)
    voxopf.segment_volume(scan.path, structures=True).save(tmp_path)
    loaded = voxopf.load_result(tmp_path / "brain_dseg.json")
    assert len(loaded.pve) == 3 and loaded.structures and loaded.info["pve_volumes_ml"]
