"""A real scheduler and worker processes, on loopback."""

import genericpath
import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import dask.array
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import KILL, voxels

import voxopf
from voxopf.api.result import result_of
from voxopf.core.parallel import Runner
from voxopf.options import Settings, Training
from voxopf.pipeline import segmenting
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as running:
        yield running


@pytest.mark.parametrize("kind", ["nifti", "zarr"])
def test_a_large_scan_is_spread_by_chunks(cluster, scan, cli, kind, monkeypatch):
    monkeypatch.setattr("voxopf.core.limits.ONE_WORKER_VOXELS", 1000)
    before = cluster.scheduler.n_tasks
    options = ["--scheduler", cluster.scheduler_address, "--chunk", 30, "--format", kind]
    cli("segment", scan.path, "-o", "out", *options)
    path = "out/brain_dseg.nii." + ("zarr" if kind == "zarr" else "gz")
    assert voxopf.evaluate(path, (scan.labels, scan.affine)).mean_dice == 1
    assert cluster.scheduler.n_tasks > before + 10


def test_an_active_client_is_used_also_for_arrays_that_live_on_it(cluster, scan):
    with Client(cluster) as client:
        before = client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)
        assert np.array_equal(
            voxels(voxopf.segment_volume(scan.path, chunk=20).labels), scan.labels
        )
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks) > before + 30
        array = dask.array.from_array(scan.values, 40).persist()
        assert np.array_equal(voxels(voxopf.segment_volume(array, scan.affine).labels), scan.labels)
        assert np.array_equal(
            voxopf.segment_lazy(array, scan.affine, chunk=40).compute(), scan.labels
        )


def labels_of(scan, settings, resources):
    prepared = segmenting.prepare(Inputs(scan.path), Job(settings, None), resources)
    return voxels(result_of(segmenting.segment(prepared)).labels)


def test_a_worker_may_die(cluster, scan):
    with Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(stage, done, total):
            if stage == "Classifying" and done == total // 3:
                os.kill(victims.pop(), KILL)

        resources = Resources(Runner(1, client, kill), chunk=16)
        settings = Settings(Training(), format="zarr")
        result = labels_of(scan, settings, resources)
    assert not victims
    assert np.array_equal(result, scan.labels)


def test_workers_that_cannot_see_the_scratch_folder_are_refused(cluster, scan, tmp_path):
    stages, scratch = [], tmp_path / "only here"

    def blind():
        os.path.exists = lambda path: "only here" not in str(path) and genericpath.exists(path)

    with Client(cluster) as client:
        client.run(blind)
        resources = Resources(
            Runner(1, client, lambda stage, *_: stages.append(stage)), 64, scratch
        )
        with pytest.raises(voxopf.VoxopfError, match="workers cannot see"):
            labels_of(scan, Settings(format="zarr"), resources)
        assert stages == ["Opening"]
        small = labels_of(scan, Settings(), resources)
    assert np.array_equal(small, scan.labels)


def test_no_scheduler(scan, refused):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        assert address in refused("segment", scan.path, "-o", "out", "--scheduler", address)


def test_a_cluster_with_no_worker_left_is_told_of(caplog):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=0, **options) as empty, Client(empty) as client:
        with ThreadPoolExecutor(1) as pool:
            work = pool.submit(Runner(1, client).map, "", abs, [-1])
            while "no worker left" not in caplog.text and not work.done():
                time.sleep(0.1)
            empty.scale(1)
        assert work.result() == [1] and "no worker left" in caplog.text
