"""Nothing in an output folder is lost or left half-written."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from helpers import KILL, VOXOPF, content, contents, posix_only, record, save, voxels

import voxopf

FAULT = """
import os, resource, signal, sys
from voxopf.core import limits
from voxopf.__main__ import main
from voxopf.outputs import folder as writing

signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
limits.IN_MEMORY_VOXELS = 1000
fault, real = sys.argv.pop(1), writing.write_store

def write_store(path, *rest):
    if fault == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    real(path, *rest)
    if "mask" in path.name and fault != "full":
        os.kill(os.getpid(), int(fault))

writing.write_store = write_store
main()
"""


def test_a_rerun_skips_and_other_settings_are_refused(scan, cli, refused):
    cli("segment", scan.path, "-o", "out", "--pve")
    before = contents("out")
    assert "skipped" in cli("segment", scan.path, "-o", "out", "--pve", "--chunk", 20).err
    assert "--overwrite" in refused("segment", scan.path, "-o", "out", "--seed", 1)
    assert contents("out") == before
    Path("out/brain_mask.nii.gz").unlink()
    assert "skipped" not in cli("segment", scan.path, "-o", "out", "--pve").err
    cli("segment", scan.path, "-o", "out", "--seed", 1, "--overwrite")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        *(f"brain_{end}" for end in ("dseg.json", "dseg.nii.gz", "dseg.tsv", "mask.nii.gz")),
        "brain_state.nii.gz",
        *(
            f"{table}.{end}"
            for table in ("regions", "structures", "summary")
            for end in ("json", "tsv")
        ),
        "voxopf_ledger.txt",
    ]


def test_inputs_and_users_files_are_never_replaced(scan, refused):
    truth = save("out/brain_dseg.nii.gz", scan.truth, scan.affine)
    before = contents("out")
    assert "is an input" in refused(
        "segment", scan.path, "--truth", truth, "-o", "out", "--overwrite"
    )
    assert "not voxopf's" in refused("segment", scan.path, "-o", "out")
    options = ["--image", scan.path, "--labels", truth, "--overwrite"]
    assert "is an input" in refused("train", *options, "-o", truth)
    with pytest.raises(voxopf.VoxopfError, match="is an input"):
        voxopf.segment_volume(scan.path, truth=truth).save("out", overwrite=True)
    assert contents("out") == before


def test_a_users_own_summary_is_kept(scan, cli):
    Path("summary.tsv").write_text(mine := "name\tstatus\tage\n")
    assert "voxopf_kept" in cli("segment", scan.path, "-o", ".").err
    assert [path.read_text() for path in Path().glob("voxopf_kept/*/summary.tsv")] == [mine]


def test_saving_never_replaces_another_result(scan, tmp_path):
    scans = {"a": scan.values, "b": scan.head}
    paths = [save(tmp_path / f"{name}/T1.nii", scans[name], scan.affine) for name in scans]
    saved = [voxopf.segment_volume(path).save(tmp_path / "out").name for path in paths]
    assert saved[0] == "T1_dseg.nii.gz" and re.fullmatch(r"T1-\w{8}_dseg.nii.gz", saved[1])
    voxopf.segment_volume(scan.values, scan.affine, truth=scan.truth).save(tmp_path)
    with pytest.raises(voxopf.VoxopfError, match="overwrite"):
        voxopf.segment_volume(scan.values, scan.affine).save(tmp_path)


@pytest.mark.parametrize("moment", ["stage_has_rival", "write_store"])
def test_of_two_jobs_with_one_name_only_one_writes(scan, tmp_path, monkeypatch, moment):
    from voxopf.outputs import folder as writing

    results = [voxopf.segment_volume(path) for path in (scan.path, scan.head_path)]
    real, written = getattr(writing, moment), []

    def save_next():
        result = results.pop()
        with contextlib.suppress(voxopf.VoxopfError):
            result.save(tmp_path, name="T1")
            written.append(result.info["mask"])

    def interrupted(*arguments):
        if results:
            save_next()
        return real(*arguments)

    monkeypatch.setattr(writing, moment, interrupted)
    save_next()
    assert written == [record(tmp_path / "T1_dseg.json")["mask"]]


def test_a_result_saves_what_the_command_writes(scan, cli):
    cli("segment", scan.path, "-o", "a")
    path = voxopf.segment_volume(scan.path).save("b")
    assert content(path) == content("a/brain_dseg.nii.gz")
    assert contents("a").keys() == contents("b").keys()


@posix_only
@pytest.mark.parametrize(
    ("fault", "status"),
    [(KILL, -9), (signal.SIGINT, 130), (signal.SIGTERM, 130), ("full", 1)],
)
@pytest.mark.slow
def test_a_fault_in_mid_run(scan, cli, fault, status):
    cli("segment", scan.path, "-o", "out")
    before = contents("out")
    again = ["segment", str(scan.path), "-o", "out", "--seed", "1", "--overwrite", "--priors=off"]
    command = [sys.executable, "-c", FAULT, str(fault), *again]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status and "Traceback" not in done.stderr
    left = contents("out")
    if fault == KILL:
        left = {path: data for path, data in left.items() if not str(path).startswith(".voxopf-")}
    assert left == before
    cli(*again)
    assert record("out/brain_dseg.json")["settings"]["seed"] == 1
    assert contents("out").keys() == before.keys() - {
        *(Path(f"{table}.{end}") for table in ("regions", "structures") for end in ("json", "tsv")),
        Path("brain_state.nii.gz"),
    }


def interrupted_at(word):
    """Ctrl-C comes just before the file with this word in its name would be renamed."""

    def publish(staged, target):
        if word in target.name:
            raise KeyboardInterrupt
        staged.replace(target)

    return mock.patch("voxopf.outputs.folder.publish", publish)


def test_a_kill_between_renames_is_not_taken_for_a_result(scan, cli):
    cli("segment", scan.path, "-o", "out")
    with interrupted_at("state"):
        cli("segment", scan.path, "-o", "out", "--seed", 1, "--overwrite", status=130)
    assert "skipped" not in cli("segment", scan.path, "-o", "out").err
    assert np.array_equal(voxels("out/brain_dseg.nii.gz"), scan.labels)


def test_a_kill_while_a_product_is_added_leaves_a_result_that_loads(scan, cli):
    cli("segment", scan.path, "-o", "out")
    with interrupted_at("WM"):
        cli("segment", scan.path, "-o", "out", "--pve", status=130)
    assert voxopf.load_result("out/brain_dseg.json").pve == {}
    cli("segment", scan.path, "-o", "out", "--pve")
    assert len(voxopf.load_result("out/brain_dseg.json").pve) == 3


def test_a_chunk_that_is_lost_from_scratch_is_an_error(scan, tmp_path):
    result = voxopf.segment_volume(scan.path, format="zarr", scratch=tmp_path)
    next(tmp_path.glob(".voxopf-*/0/0/0/0/0")).unlink()
    with pytest.raises(voxopf.VoxopfError, match="lost files"):
        result.save(tmp_path / "out")


@pytest.mark.slow
def test_it_runs_where_no_cache_can_be_written(scan, tmp_path):
    package = tmp_path / "voxopf"
    shutil.copytree(Path(voxopf.__file__).parent, package, ignore=shutil.ignore_patterns("__py*"))
    for folder in [package, *package.glob("*/")]:
        (folder / "__pycache__").touch()  # A file in the way stops even root.
    blocked = dict.fromkeys(
        ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), f"{package}/__pycache__/x"
    )
    command = [*VOXOPF, "segment", scan.path, "-o", "out"]
    done = subprocess.run(command, cwd=tmp_path, env=os.environ | blocked, capture_output=True)
    assert b"Compiling" in done.stderr and not done.returncode
    assert not list(tmp_path.rglob("*.nbc"))
    assert np.array_equal(voxels(tmp_path / "out/brain_dseg.nii.gz"), scan.labels)
