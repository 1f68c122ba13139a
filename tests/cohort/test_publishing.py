"""What a cohort's tables and pages must say before their figures go into a paper."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import record, rows, save

from voxopf.cohort import summary

pytestmark = pytest.mark.slow


@pytest.fixture
def project(scan, cli):
    for name in "ab":
        save(
            f"project/scans/{name}.nii",
            scan.values + (name == "b") * (scan.values > 0),
            scan.affine,
        )
    cli("segment", Path("project/scans").absolute(), "-o", "project/out", "--report")
    return Path("project/out")


def column(folder, name):
    return [row[name] for row in rows(folder / "summary.tsv")]


def test_the_new_columns_their_sidecars_and_the_methods(project, cli):
    row, sidecar = rows(project / "summary.tsv")[0], record(project / "summary.json")
    assert float(row["brain_ml"]) == pytest.approx(float(row["GM_ml"]) + float(row["WM_ml"]))
    assert (row["convention"], row["channels"], row["excluded_ml"]) == ("appearance", "T1w", "0.0")
    assert [*sidecar] == [*row] and sidecar["GM_ml"]["Units"] == "mL"
    assert [*record(project / "structures.json")] == [*rows(project / "structures.tsv")[0]]
    methods = (project / "methods.md").read_text("utf-8")
    assert all(
        words in methods for words in (row["version"], '"appearance"', "- Papa JP", "- Billot B")
    )
    assert not any(words in methods for words in ("Fonov", "Klein", "dcm2niix", "of the 2 scans"))


def test_a_batch_says_what_is_missing_or_unused(project, cli, refused):
    Path("project/all.csv").write_text("image,group,FLAIR\nscans/a.nii,1,b.nii\nscans/b.nii,2,\n")
    output = cli("segment", "--manifest", "project/all.csv", "-o", project)
    assert "No intracranial volume in 2 of 2 scans: The scan is stripped" in output.out
    assert output.err.count("name it channel1") == 1
    assert "--manifest" in refused("segment", "project/all.csv", "-o", project, status=2)


def test_a_mixed_folder_is_warned_of(project, cli):
    output = cli(
        "segment", "project/scans/b.nii", "-o", project, "--convention", "anatomy", "--overwrite"
    )
    for text in (output.err, (project / "index.html").read_text("utf-8")):
        assert "mix conventions (1 with appearance; 1 with anatomy)" in text
    assert column(project, "qc_flags")[1].endswith("mixed_conventions")
    methods = (project / "methods.md").read_text("utf-8")
    assert methods.count('"), in 1 of the 2 scans.') == 2 and methods.count("segmented with") == 1
    assert "**The scans mix conventions" in methods and "b: removed, as" in output.err
    changes = {
        "versions": {"voxopf": "0.3.0"},
        "tissue_contrasts": ["T1w", "T2w"],
        "inputs": {"model": "f00"},
    }
    (project / "c_dseg.json").write_text(
        json.dumps(record(project / "a_dseg.json") | changes | {"name": "c"})
    )
    assert summary.rebuild(project)["c"]["qc_flags"].endswith(
        "mixed_versions,mixed_models,mixed_channels"
    )


def test_a_refused_rerun_shows_until_it_is_settled(project, scan, cli):
    grey = column(project, "GM_ml")
    save("project/scans/b.nii", scan.values[::-1], scan.affine)
    cli("segment", "project/scans", "-o", project, status=1)
    assert (column(project, "status"), column(project, "GM_ml")) == (["ok", "refused"], grey)
    assert "Refused: " in (project / "index.html").read_text("utf-8")
    cli("segment", "project/scans", "-o", project, "--overwrite")
    assert column(project, "status") == ["ok", "ok"]


def test_a_deleted_scans_failure_goes_but_a_missing_ones_stays(project, cli):
    Path("project/scans/c.nii").write_text("no image")
    cli("segment", "project/scans", "project/scans/typo.nii", "-o", project, status=1)
    Path("project/scans/c.nii").unlink()
    cli("segment", "project/scans", "-o", project)
    assert (
        column(project, "name") == ["a", "b", "typo"] and not (project / "c_failed.json").exists()
    )


def test_a_copy_of_the_project_knows_its_scans(project, cli):
    shutil.copytree("project", "copy")
    assert "2 skipped" in cli("segment", Path("copy/scans").absolute(), "-o", "copy/out").err
    assert column(Path("copy/out"), "input") == ["a.nii", "b.nii"]


def test_a_class_named_like_a_column_keeps_both(scan, cli):
    strokes = (scan.labels == 3) & (np.arange(60) == 30)
    save("edits.nii", 4 * strokes.astype("u1"), scan.affine)
    command = [
        "segment",
        scan.path,
        "-o",
        "out",
        "--edits",
        "edits.nii",
        "--label-scheme",
        "4=lesions",
    ]
    cli(*command)
    (row,) = rows("out/summary.tsv")
    assert float(row["lesions_ml"]) >= float(row["class_lesions_ml"]) > 5
    assert "skipped" in cli(*command).err


def test_the_methods_leave_out_what_had_no_effect(procedural, unrecognised, cli):
    cli("segment", procedural.path, "-o", "out", "--lesions", "--structures", "--report")
    assert not any(w in Path("out/methods.md").read_text("utf-8") for w in ("lesions", "network"))


def test_the_methods_tell_a_trained_model_from_strokes_and_keep_names_as_text(
    scan, model_path, cli
):
    strokes = (scan.labels == 3) & (np.arange(60) == 30)
    save("edits_dseg.nii", 4 * strokes.astype("u1"), scan.affine)
    Path("edits_dseg.tsv").write_text("index\tname\n4\t<b>[a](b)*c*\n")
    cli(
        "segment",
        scan.path,
        "--model",
        model_path,
        "--edits",
        "edits_dseg.nii",
        "-o",
        "out",
        "--report",
    )
    methods = Path("out/methods.md").read_text("utf-8")
    assert "classified into CSF, GM and WM by" in methods and '"appearance"' not in methods
    assert r"The strokes alone drew &lt;b&gt;\[a\]\(b\)\*c\*." in methods
