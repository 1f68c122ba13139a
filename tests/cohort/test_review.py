"""A rerun applies the verdicts in review.tsv."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import record, rows, save

import voxopf
from voxopf.cohort import summary
from voxopf.results.record import fingerprint

NAMES = ("007", "1-2", "Zoë", "d", "e", "small")


@pytest.fixture(scope="module")
def made(scan, tmp_path_factory):
    """A real result, and the records of six more. One of those has half the volumes."""
    folder = tmp_path_factory.mktemp("review")
    voxopf.segment_many(scan.path, folder, report=True)
    model = record(folder / "brain_dseg.json")
    for name in NAMES:
        scale = 0.5 if name == "small" else 1.01
        volumes = {tissue: ml * scale for tissue, ml in model["volumes_ml"].items()}
        copy = model | {"name": name, "volumes_ml": volumes, "inputs": {"image": name}}
        (folder / f"{name}_dseg.json").write_text(json.dumps(copy | {"outputs": []}))
    summary.rebuild(folder)
    return folder


@pytest.fixture
def rerun(made, scan, cli):
    shutil.copytree(made, "out")

    def run(text=None, *options, encoding="utf-8", status=0):
        if text is not None:
            Path("out/review.tsv").write_bytes(text.encode(encoding))
        return cli("segment", scan.path, "-o", "out", "--report", *options, status=status).err

    return run


def verdicts(table="summary"):
    return {r["name"]: r["verdict"] for r in rows(f"out/{table}.tsv") if r["verdict"] != "n/a"}


def test_verdicts_reach_every_table_and_the_methods(rerun):
    assert "verdict" not in rows("out/summary.tsv")[0]
    rerun(text := "name\tverdict\tnote\nsmall\treject\t=moved\nbrain\taccept\t\nd\t\tlook again\n")
    for table in ("summary", "structures", "regions"):
        assert verdicts(table) == {"small": "reject", "brain": "accept"}
    notes = {row["name"]: row["review_note"] for row in rows("out/summary.tsv")}
    assert (notes["small"], notes["d"], notes["e"]) == ("'=moved", "look again", "n/a")
    said = "the 7 scans gave: 1 accepted, 1 rejected, 5 not reviewed."
    assert said in Path("out/methods.md").read_text("utf-8")
    assert Path("out/review.tsv").read_text("utf-8") == text


def test_rejected_scans_are_no_part_of_the_cohort(rerun):
    for name in ("007", "1-2", "d"):
        own = record(path := Path(f"out/{name}_dseg.json"))
        volumes = record("out/small_dseg.json")["volumes_ml"]
        path.write_text(json.dumps(own | {"volumes_ml": volumes, "convention": "anatomy"}))
    for name in "fg":
        copy = record("out/e_dseg.json") | {"name": name, "inputs": {"image": name}}
        Path(f"out/{name}_dseg.json").write_text(json.dumps(copy))
    assert "mix conventions" in rerun()
    assert "mix conventions" not in rerun("name,verdict\n007,reject\n1-2,reject\nd,reject\n")
    flags = {row["name"]: row["qc_flags"] for row in rows("out/summary.tsv")}
    assert "outlier_total" in flags["small"] and "outlier" not in flags["brain"]
    assert "in 3 of the" not in Path("out/methods.md").read_text("utf-8")


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "cp1252"), ("\t", "utf-16"), (",", "utf-8-sig")]
)
def test_a_spreadsheets_file_gives_the_same_verdicts(rerun, delimiter, encoding):
    result = fingerprint(record("out/1-2_dseg.json"))
    lines = [
        ["My review", "", "", ""],
        ["Name", "Verdict", "result", "Rater"],
        ["7", "Reject ", "", "A"],
        ["02-Jan", "ACCEPTED", result, "A"],
        ["", "", "", ""],
        ["Zoë", "reject", "", "B"],
        ["e", "", "", ""],
    ]
    rerun("".join(delimiter.join(line) + "\r\n" for line in lines), encoding=encoding)
    assert verdicts() == {"007": "reject", "1-2": "accept", "Zoë": "reject"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name,verdict\nd,maybe\n", "the verdict on d is 'maybe'"),
        ("name,verdict\nd,accept\nd,reject\n", "two different verdicts for d"),
        ("scan,rating\nd,accept\n", "no column 'name' and 'verdict'"),
    ],
)
def test_a_file_that_is_not_clear_stops_the_run_before_any_work(rerun, text, cause):
    (line,) = rerun(text, "--pve", status=1).splitlines()
    assert cause in line and not [*Path("out").glob("*pve*")]


def test_what_is_not_applied_is_told_of(rerun):
    Path("out/review (1).tsv").write_text("name,verdict\nd,reject\n")
    said = rerun("name,verdict\nsmal,reject\n")
    assert "have no result here: smal." in said and "review (1).tsv is not read" in said


@pytest.mark.parametrize("is_typed", [True, False])
def test_a_verdict_lasts_until_its_result_changes(rerun, scan, is_typed):
    result = "" if is_typed else fingerprint(record("out/brain_dseg.json"))
    text = f"name,verdict,result\nbrain,reject,{result}\n"
    rerun(text, "--pve")
    assert verdicts() == {"brain": "reject"}
    edits = np.zeros_like(scan.labels)
    edits[*np.argwhere(scan.labels == 3)[:5].T] = 2
    Path("out/voxopf_reviewed.txt").unlink(missing_ok=True)  # The verdict is new to this run.
    said = rerun(None, "--edits", save("edits.nii", edits, scan.affine), "--overwrite")
    assert verdicts() == {"brain": "out_of_date"} and "Review them again" in said
    rerun("name,verdict\nbrain,accept\n")
    assert verdicts() == {"brain": "accept"}


def test_the_verdict_on_a_deleted_duplicate_does_not_pass_to_its_twin(rerun):
    said = rerun(f"name,verdict,result\ncopy,reject,{fingerprint(record('out/d_dseg.json'))}\n")
    assert verdicts() == {} and "have no result here: copy." in said


def test_adding_a_models_regions_keeps_a_verdict_and_replacing_them_does_not(rerun):
    def label_by(model):
        own = record(path := Path("out/d_dseg.json"))
        own["products"]["model:lab"] = {"version": "0.5.0", "made_with": model}
        path.write_text(json.dumps(own | {"model:lab:scans": 1}))

    rerun("name,verdict\nd,accept\n")
    label_by("first")
    rerun()
    assert verdicts() == {"d": "accept"}
    rerun("name,verdict\nd,reject\n")
    label_by("second")
    rerun()
    assert verdicts() == {"d": "out_of_date"}
