"""Whole scans go to the workers of a real cluster, on loopback."""

import genericpath
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from helpers import KILL, VOXOPF, contents, posix_only, rows, save

import voxopf
from voxopf.cohort.dispatch import Tasks
from voxopf.core.parallel import Runner
from voxopf.segment.resources import Resources

pytestmark = pytest.mark.slow
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, **LOOPBACK) as running:
        yield running


@pytest.fixture
def on_cluster(cluster):
    return "--scheduler", cluster.scheduler_address


def files_without_timings(folder):
    return {p: data for p, data in contents(folder).items() if not p.name.endswith("_dseg.json")}


def test_each_scan_is_one_task_and_gives_the_local_files_and_messages(
    cluster, on_cluster, scan, cli
):
    Path("scans").mkdir()
    shutil.copy(scan.path, "scans/a.nii.gz")
    save("scans/b.nii.gz", scan.values[..., :40], scan.affine)
    Path("scans/c.nii").write_text("not an image")
    command = ["segment", "scans", "--structures", "--lesions", "--space", "mni", "--parcels"]
    here = cli(*command, "-o", "here", status=1)
    before = cluster.scheduler.n_tasks
    there = cli(*command, "-o", "there", *on_cluster, status=1)
    assert cluster.scheduler.n_tasks - before == 3 + 1
    assert files_without_timings("here") == files_without_timings("there")
    assert len(contents("here")) > 30 and here.out == there.out

    def messages(output):
        text = output.err.replace(f"{Path.cwd()}{os.sep}", "").replace("there", "here")
        return sorted(line for line in text.splitlines() if "Compiling" not in line)

    assert messages(there) == messages(here)
    assert "2 skipped" in cli(*command, "-o", "there", *on_cluster, status=1).err


def test_a_subject_goes_to_one_worker(cluster, on_cluster, scan, cli, rng):
    for name in "ab":
        save(f"{name}.nii", scan.values * rng.normal(1, 0.01, scan.values.shape), scan.affine)
    command = ["change", "a.nii", "b.nii", "--subject", "s"]
    cli(*command, "-o", "here")
    before = cluster.scheduler.n_tasks
    cli(*command, "-o", "there", *on_cluster)
    assert cluster.scheduler.n_tasks - before == (2 + 1) + (1 + 1)
    assert rows("here/change.tsv") == rows("there/change.tsv")


def test_the_only_scan_raises_its_own_error(on_cluster, refused):
    Path("bad.nii").write_text("not an image")
    assert "is not an image" in refused("segment", "bad.nii", "-o", "out", *on_cluster)


@pytest.mark.parametrize("hidden", ["brain.nii.gz", ".voxopf-"])
def test_workers_that_cannot_see_a_folder_are_refused(cluster, on_cluster, scan, refused, hidden):
    def blind():
        os.path.exists = lambda path: hidden not in str(path) and genericpath.exists(path)

    with Client(cluster, set_as_default=False) as client:
        client.run(blind)
        line = refused("segment", scan.path, "-o", "out", *on_cluster)
        client.run(lambda: setattr(os.path, "exists", genericpath.exists))
    assert "workers cannot see" in line and not [*Path("out").iterdir()]


def test_workers_of_another_version_are_refused(on_cluster, scan, refused, monkeypatch):
    version = voxopf.__version__
    monkeypatch.setattr(voxopf, "__version__", "9.9")
    line = refused("segment", scan.path, "-o", "out", *on_cluster)
    assert f"has voxopf {version}; install voxopf 9.9" in line


def test_a_task_that_kills_its_worker_fails_alone(tmp_path):
    """The one worker has two threads, so Dask blames the sound tasks too."""
    source = f"""
import os, time
def work(item, folder, resources):
    time.sleep(0.1 if item == "fatal" else 0.3)
    if item == "fatal" or (item == "once" and not (folder / item).exists()):
        (folder / item).touch()
        os.kill(os.getpid(), {int(KILL)})
    return item.upper()
"""
    (tmp_path / "fatal_work.py").write_text(source)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        from fatal_work import work

        options = LOOPBACK | {"threads_per_worker": 2, "scheduler_kwargs": {"allowed_failures": 1}}
        with LocalCluster(n_workers=1, **options) as own, Client(own) as client:
            told, items = [], ["a", "fatal", "b", "once"]
            tasks = Tasks("Scans", tmp_path, work, lambda *x: told.append(x), lambda _: [], len)
            assert tasks.run(items, Resources(Runner(1, client))) == ["A", 5, "B", "ONCE"]
    assert len(told) == 4


@posix_only
def test_ctrl_c_stops_the_workers_and_a_rerun_resumes(on_cluster, scan, cli):
    Path("scans").mkdir()
    for number in range(10):
        shutil.copy(scan.path, f"scans/{number}.nii.gz")
    command = ["segment", "scans", "-o", "out", *on_cluster]
    with subprocess.Popen([*VOXOPF, *command], stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not [*Path("out").glob("*_dseg.json")]:
            time.sleep(0.02)
        job.terminate()  # This acts as Ctrl-C does, which a job in the background ignores.
        assert job.stderr.read().endswith("interrupted; finished results are kept\n")
    done = len([*Path("out").glob("*_dseg.json")])
    assert 0 < done == len(rows("out/summary.tsv")) < 10 and not [*Path("out").glob(".*")]
    assert f"({done} skipped)" in cli(*command).err
