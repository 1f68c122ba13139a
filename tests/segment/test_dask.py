"""Dask runs the chunks, and its settings and callbacks apply."""

import threading
from collections import Counter

import dask
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.diagnostics import Profiler
from helpers import save, voxels

import voxopf

CHUNKS = 2 * 3 * 2


def count_chunked_stages(keys):
    return [*Counter(key[0] for key in keys).values()].count(CHUNKS)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_profiler_sees_every_chunk(scan, cli, threads):
    paths = [save(f"{name}.nii", scan.values, scan.affine) for name in "abc"]
    with Profiler() as profiler:
        result = voxopf.segment_volume(scan.path, chunk=30, threads=threads, pve=True)
        result.refine(0 * scan.truth)
        cli("segment", *paths, "-o", "out", "--chunk", 30, "--threads", threads)
    keys = [task.key for task in profiler.results]
    assert count_chunked_stages(keys) >= 4 + 2  # Four scans are labelled, and two get fractions.


@pytest.mark.parametrize(("scheduler", "on_ours"), [("synchronous", True), ("threads", False)])
def test_the_scheduler_setting_decides_the_threads(scan, scheduler, on_ours, monkeypatch):
    from voxopf.segment.predictor import ChunkPredictor

    threads, maps = set(), ChunkPredictor.maps

    def noting(*arguments):
        threads.add(threading.current_thread())
        return maps(*arguments)

    monkeypatch.setattr(ChunkPredictor, "maps", noting)
    with dask.config.set(scheduler=scheduler):
        voxopf.segment_volume(scan.path, chunk=30, threads=2)
    assert (threads == {threading.current_thread()}) == on_ours


def test_a_scheduler_of_ones_own_gets_the_graphs(scan):
    keys = []

    def get(graph, wanted, **options):
        keys.extend(wanted)
        return dask.get(graph, wanted, **options)

    with dask.config.set(scheduler=get), Callback():
        result = voxopf.segment_volume(scan.path, chunk=30)
    assert count_chunked_stages(keys) >= 1 and np.array_equal(voxels(result.labels), scan.labels)


@pytest.mark.slow
def test_processes_give_the_same_maps(scan):
    with dask.config.set(scheduler="processes"):
        result = voxopf.segment_volume(scan.path, chunk=40, structures=True)
    local = voxopf.segment_volume(scan.path, structures=True)
    assert np.array_equal(voxels(result.labels), scan.labels)
    assert np.array_equal(voxels(result.structures), voxels(local.structures))


def test_a_wrong_setting_gets_one_line(scan, refused):
    with dask.config.set(scheduler="abacus"):
        assert "scheduler setting" in refused("segment", scan.path, "-o", "out")
