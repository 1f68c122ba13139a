import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import VOXOPF, record, rows, save, voxels

import voxopf


def test_a_killed_batch_resumes_and_bad_scans_fail_alone(scan, cli):
    for number in range(10):
        save(f"scans/s{number}.nii.gz", scan.values, scan.affine)
    Path("scans/s3.nii.gz").write_bytes(scan.path.read_bytes()[:5000])
    with subprocess.Popen(
        [*VOXOPF, "segment", "scans", "-o", "out"], stderr=subprocess.DEVNULL
    ) as job:
        while job.poll() is None and len(list(Path().glob("out/*_dseg.json"))) < 4:
            time.sleep(0.01)
        job.kill()
    assert "skipped" in cli("segment", "scans", "-o", "out", status=1).err
    summary = {row["name"]: row for row in rows("out/summary.tsv")}
    assert "cut short" in summary.pop("s3")["error"]
    assert [row["status"] for row in summary.values()] == ["ok"] * 9
    for name in summary:
        assert np.array_equal(voxels(f"out/{name}_dseg.nii.gz"), scan.labels)
    shutil.copy(scan.path, "scans/s3.nii.gz")
    assert "1 ok, 9 skipped" in cli("segment", "scans", "-o", "out").err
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


def test_the_summary_tells_of_a_failure_after_a_success_but_not_of_a_refusal(scan, cli):
    paths = [save(f"{name}.nii.gz", scan.values, scan.affine) for name in "ab"]
    cli("segment", *paths, "-o", "out")
    cli("segment", *paths, "-o", "out", "--seed", 1, status=1)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "ok"]
    paths[1].write_text("no image")
    cli("segment", *paths, "-o", "out", "--overwrite", status=1)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "failed"]
    voxopf.segment_volume(scan.path).save("out", name="b", overwrite=True)
    assert [row["status"] for row in rows("out/summary.tsv")] == ["ok", "ok"]


def test_one_scan_with_two_masks_needs_names(scan, refused):
    Path("list.tsv").write_text(f"image\tmask\n{scan.path}\tnone\n{scan.path}\tnonzero\n")
    assert "each a name" in refused("segment", "--manifest", "list.tsv", "-o", "out", status=2)
