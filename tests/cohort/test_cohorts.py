import errno
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import VOXOPF, posix_only, record, rows, save, voxels

import voxopf
from voxopf.outputs import folder as writing


@pytest.mark.slow
def test_a_killed_batch_resumes_and_bad_scans_fail_alone(scan, cli):
    for number in range(10):
        save(f"scans/s{number}.nii.gz", scan.values, scan.affine)
    Path("scans/s3.nii.gz").write_bytes(scan.path.read_bytes()[:5000])
    with subprocess.Popen(
        [*VOXOPF, "segment", "scans", "-o", "out"], stderr=subprocess.DEVNULL
    ) as job:
        while job.poll() is None and not any(
            record(path)["status"] == "ok" for path in Path().glob("out/*_dseg.json")
        ):
            time.sleep(0.01)
        job.kill()
    assert job.returncode < 0 and len(list(Path().glob("out/*_dseg.json"))) < 9
    assert "skipped" in cli("segment", "scans", "-o", "out", status=1).err
    summary = {row["name"]: row for row in rows("out/summary.tsv")}
    assert "cut short" in summary.pop("s3")["error"]
    assert [row["status"] for row in summary.values()] == ["ok"] * 9
    for name in summary:
        assert np.array_equal(voxels(f"out/{name}_dseg.nii.gz"), scan.labels)
    shutil.copy(scan.path, "scans/s3.nii.gz")
    assert "10 scans: 0 fine, 10 flagged (9 skipped)" in cli("segment", "scans", "-o", "out").err
    assert not list(Path("out").glob(".*")) + list(Path("out").glob("*failed*"))


@pytest.mark.parametrize("together", [True, False])
def test_two_inputs_with_one_name(scan, cli, together):
    paths = (
        save("a/T1.nii.gz", scan.values, scan.affine),
        save("b/T1.nii.gz", scan.head, scan.affine),
    )
    for batch in [paths] if together else zip(paths):
        cli("segment", *batch, "-o", "out", "--overwrite")
    kinds = [record(path)["mask"] for path in Path("out").glob("*_dseg.json")]
    assert sorted(kinds) == ["extract", "nonzero"]
    assert "2 skipped" in cli("segment", *paths, "-o", "out").err


def test_a_manifest_as_a_spreadsheet_saves_it(scan, cli, refused):
    save("study/T1 é.nii", scan.head, scan.affine)
    save("study/seg.nii", scan.truth, scan.affine)
    table = "\ufeffImage\tTruth\tMask\tName\r\n"
    table += "T1 é.nii\tseg.nii\tseg.nii\t=one\r\n\t\t\t\r\nT1 é.nii\t\t\t\r\n"
    Path("study/list.tsv").write_bytes(table.encode())
    cli("segment", "--manifest", "study/list.tsv", "-o", "out")
    first, second = rows("out/summary.tsv")
    assert (first["name"], second["name"], second["dice_GM"]) == ("'=one", "T1 é", "n/a")
    assert float(first["dice_GM"]) > 0.85
    assert np.array_equal(voxels("out/=one_mask.nii.gz"), scan.truth > 0)
    Path("study/list.tsv").write_text("image\tname\nT1 é.nii\t../up\n", "utf-8")
    assert "../up" in refused("segment", "--manifest", "study/list.tsv", "-o", "out")


def test_the_summary_tells_of_a_refusal_or_a_failure_after_a_success(scan, cli):
    paths = [save(f"{name}.nii.gz", scan.values, scan.affine) for name in "ab"]
    cli("segment", *paths, "-o", "out")
    cli("segment", *paths, "-o", "out", "--seed", 1, status=1)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["refused", "refused"]
    paths[1].write_text("no image")
    cli("segment", *paths, "-o", "out", "--overwrite", status=1)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "failed"]
    voxopf.segment_volume(scan.path).save("out", name="b", overwrite=True)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "ok"]


def test_one_scan_with_two_masks_needs_names(scan, refused):
    Path("list.tsv").write_text(f"image\tmask\n{scan.path}\tnone\n{scan.path}\tnonzero\n")
    assert "each a name" in refused("segment", "--manifest", "list.tsv", "-o", "out", status=2)


@pytest.mark.parametrize("options", [[], ["--seed", 1, "--overwrite"]])
def test_a_moved_folder_leaves_no_stale_row(scan, cli, options):
    save("old/a/T1.nii", scan.values, scan.affine)
    save("old/b/T1.nii", scan.head, scan.affine)
    for name in "ab":
        cli("segment", f"old/{name}/T1.nii", "-o", "out")
    before = [row["name"] for row in rows("out/summary.tsv")]
    Path("old").rename("new")
    cli("segment", "new/b/T1.nii", "new/a/T1.nii", "-o", "out", *options)
    assert [row["name"] for row in rows("out/summary.tsv")] == before and len(before) == 2
    assert record("out/T1_dseg.json")["mask"] == "nonzero"


def test_a_study_from_python(human, tmp_path):
    for number in range(4):
        save(tmp_path / f"scans/s{number}.nii", human.values, human.affine)
    save(tmp_path / "scans/small.nii", human.values, human.affine @ np.diag([0.8, 0.8, 0.8, 1]))
    (tmp_path / "scans/bad.nii").write_text("no image")
    with pytest.warns(voxopf.VoxopfWarning, match="bad.nii"):
        table = pd.DataFrame(voxopf.segment_many(tmp_path / "scans", tmp_path / "out"))
    summary, structures = (
        pd.read_csv(tmp_path / f"out/{name}.tsv", sep="\t", index_col="name")
        for name in ("summary", "structures")
    )
    assert table.status.tolist() == summary.status.tolist() == ["failed", *["ok"] * 5]
    assert summary.ICV_ml["s0"] == pytest.approx(human.result.icv_ml)
    assert summary.GM_of_ICV["s0"] == pytest.approx(
        summary.GM_ml["s0"] / summary.ICV_ml["s0"], abs=1e-4
    )
    assert summary.qc_flags[["s0", "s1", "s2", "s3"]].tolist() == ["duplicate"] * 4
    assert "outlier_ICV" in summary.qc_flags["small"]
    assert {*structures.dtypes} == {np.dtype(float)}
    thalamus = human.result.structures_ml["Left-Thalamus"]
    assert structures["Left-Thalamus"]["s1"] == pytest.approx(thalamus) == table["Left-Thalamus"][1]


def test_a_saved_result_loads(human, tmp_path):
    human.result.save(tmp_path)
    loaded, result = voxopf.load_result(tmp_path / "human_dseg.json", scan=human.path), human.result
    for name in ("volumes_ml", "structures_ml", "icv_ml", "qc", "classes"):
        assert getattr(loaded, name) == getattr(result, name)
    for pick in (
        lambda r: r.labels,
        lambda r: r.structures,
        lambda r: r.probabilities["GM"],
        lambda r: r.pve["WM"],
    ):
        assert np.array_equal(pick(loaded).get_fdata(), pick(result).get_fdata())
        assert np.allclose(pick(loaded).affine, human.affine)
    assert voxopf.evaluate(loaded, human.truth) == voxopf.evaluate(result, human.truth)
    assert loaded.plot()._repr_png_() == result.plot()._repr_png_()
    with pytest.raises(voxopf.VoxopfError, match="not a finished result"):
        voxopf.load_result(tmp_path / "summary.tsv")


@pytest.mark.parametrize("separator", [",", ";"])
def test_a_manifest_as_r_or_a_spreadsheet_saves_it(scan, cli, separator):
    table = (
        f'My study,,\n\n"image","truth","name"\n"{scan.path}",NA,"one"\n"{scan.head_path}",N/A,NA\n'
    )
    Path("list.csv").write_text(table.replace(",", separator))
    cli("segment", "--manifest", "list.csv", "-o", "out")
    assert [(r["name"], r["status"]) for r in rows("out/summary.tsv")] == [
        ("head", "ok"),
        ("one", "ok"),
    ]


def test_a_pattern_that_the_shell_left_alone(scan, cli):
    for name in "ab":
        save(f"{name}.nii.gz", scan.values, scan.affine)
    assert "2 scans" in cli("segment", "*.nii.gz", "-o", "out").err


def test_a_full_disk_stops_the_batch(scan, refused, monkeypatch):
    attempts = []

    def full(path, *_):
        attempts.append(path)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(writing, "write_store", full)
    paths = [save(f"s{number}.nii", scan.values, scan.affine) for number in range(5)]
    assert refused("segment", *paths, "-o", "out", "--threads", 1).startswith(
        "error: out: the disk is full"
    )
    assert len(attempts) == 1


@pytest.mark.parametrize("threads", [1, 4])
def test_a_scan_that_cannot_be_hashed_fails_alone(scan, cli, monkeypatch, threads):
    def content(path):
        if path.name == "locked.nii":
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return "digest"

    monkeypatch.setattr("voxopf.io.tables.content_digest", content)
    paths = [save(name, scan.values, scan.affine) for name in ("locked.nii", "open.nii")]
    cli("segment", *paths, "-o", "out", "--threads", threads, status=1)
    locked, other = rows("out/summary.tsv")
    assert (locked["status"], other["status"]) == ("failed", "ok")
    assert "Permission denied" in locked["error"]


def test_the_last_line_counts_the_scans_to_look_at(human, cli):
    save("in/fine.nii", human.values, human.affine)
    save("in/cut.nii", human.values[..., :-21], human.affine)
    save("in/warned.nii", np.where(human.values > 1, human.values, np.nan), human.affine)
    Path("in/bad.nii").write_text("no image")
    last = cli("segment", "in", "-o", "out", status=1).err.splitlines()[-1]
    assert last.startswith("4 scans: 1 fine, 2 flagged, 1 failed. ")
    assert [(row["status"], row["qc_flags"]) for row in rows("out/summary.tsv")] == [
        ("failed", ""),
        ("ok", "cut_off"),
        ("ok", ""),
        ("ok", "warning"),
    ]


def test_of_a_folder_only_our_own_outputs_and_declared_label_maps_are_left_out(scan, cli):
    for name in ("a", "b_corrected", "c_mask", "deeper/d"):
        save(f"in/{name}.nii.gz", scan.values, scan.affine)
    save("in/truth_dseg.nii.gz", scan.truth, scan.affine)
    Path("in/truth_dseg.tsv").write_text("index\tname\n1\tCSF\n")
    for name in ("e.mha", "f.img"):
        Path("in", name).write_bytes(b"voxels")
    for _ in range(2):
        said = cli("segment", "in", "-o", "in", "--save-corrected", status=1).err
        assert "truth_dseg.nii.gz" in said and "deeper: is not searched" in said
        assert [(row["name"], row["status"]) for row in rows("in/summary.tsv")] == [
            *((name, "ok") for name in ("a", "b_corrected", "c_mask")),
            *((name, "failed") for name in ("e.mha", "f")),
        ]


@posix_only
def test_odd_names_stop_nothing_and_stay_text(scan, cli):
    for name in ("back\\slash", "esc\x1b[2J", "line\nbreak", "x" * 248):
        save(f"in/{name}.nii.gz", scan.values, scan.affine)
    for _ in range(2):
        said = cli("segment", "in", "-o", "out")
        assert "\x1b" not in said.out + said.err and r"esc\x1b[2J" in said.out
        assert [row["status"] for row in rows("out/summary.tsv")] == ["ok"] * 4
