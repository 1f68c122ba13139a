"""Benchmarks of large volumes and of clusters: ``python scripts/scale.py [SECTION ...]``.

Needs about 12 GB in the work folder.
"""

import gzip
import json
import os
import shutil
import signal
import subprocess
import time

import common
import dask
import numpy as np
import psutil
from common import VOXOPF, WORK, heading, phantom, process, row, unzipped, voxels
from distributed import Client, LocalCluster

import voxopf
from voxopf.api.result import result_of
from voxopf.core.parallel import Runner
from voxopf.options import Settings
from voxopf.pipeline import segmenting
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def measured(image, truth, *options, **environment):
    """Seconds, peak MB and Dice of the default method, scoring and writing included."""
    shutil.rmtree(out := WORK / "scale", ignore_errors=True)
    command = [*VOXOPF, "segment", image, "--truth", truth, "-o", out, "--threads", 2, *options]
    command += ["--convention", "anatomy"]
    seconds, peak, _ = process(command, **environment)
    scores = json.loads((out / "phantom_T1w_dseg.json").read_text())["dice"]
    return seconds, peak, np.array(list(scores.values()))


def largest():
    zipped, truth = phantom("cube", "--shape", 1024)
    plain, soft = unzipped(zipped), ("--probabilities", "--pve")
    for environment in ({}, common.earlier_release()) if common.EARLIER else ({},):
        measured(*phantom("mm1", "--voxel-size", 1), *soft, **environment)  # This compiles kernels.
    heading("1024³ voxels", "Seconds", "The earlier release", "Only copying", "Peak MB", "Dice")
    for title, (image, *options) in {
        "`.nii`": (plain,),
        "`.nii.gz`": (zipped,),
        "`.nii`, with `--probabilities --pve`": (plain, *soft),
    }.items():
        seconds, peak, scores = measured(image, truth, *options)
        limit, before = common.copying_seconds([image, truth], WORK / "scale"), ""
        if common.EARLIER and image == plain:
            before = f"{measured(image, truth, *options, **common.earlier_release())[0]:.0f}"
        row(title, f"{seconds:.0f}", before, f"{limit:.1f}", f"{peak:.0f}", scores)


def growth():
    heading("Voxels", "Seconds", "ns a voxel", "Peak MB", "Dice")
    found = []
    for times in (10, 30):
        files = phantom(f"times{times}", "--voxel-size", times ** (-1 / 3))
        seconds, peak, scores = measured(*files)
        found.append((each := seconds / (times * 181 * 217 * 181) * 1e9, peak))
        row(f"{times} times a 1 mm head's", f"{seconds:.1f}", f"{each:.0f}", f"{peak:.0f}", scores)
    row("Change", "", *(f"{100 * (b / a - 1):+.0f} %" for a, b in zip(*found, strict=True)), "")


def worker():

    image, truth = phantom("times10", "--voxel-size", 10 ** (-1 / 3))
    local = voxels(voxopf.segment_volume(image).labels)
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:
        victims = list(client.run(os.getpid).values())[:1]

        def kill(stage, done, total):
            if stage == "Classifying" and done == total // 2:
                os.kill(victims.pop(), signal.SIGKILL)

        resources = Resources(Runner(1, client, kill), scratch=WORK)
        inputs = Inputs(image, truth=truth)
        result = result_of(
            segmenting.segment(segmenting.prepare(inputs, Job(Settings(), None), resources))
        )
    heading(
        "Two workers, 10 times a head's voxels", "Killed", "Voxels unlike the local run's", "Dice"
    )
    differing = np.count_nonzero(voxels(result.labels) != local)
    row("SIGKILL halfway", 1 - len(victims), differing, np.array(list(result.dice.values())))


def on_two_workers(command):
    """Return the command's seconds, and the CPU seconds of the caller, workers and scheduler."""

    shutil.rmtree(command[-1], ignore_errors=True)
    with LocalCluster(n_workers=2, **LOOPBACK) as cluster, Client(cluster) as client:

        def cpu_seconds():
            workers = map(psutil.Process, client.run(os.getpid).values())
            own = os.times()
            return np.array(
                [sum(own[2:4]), sum(sum(w.cpu_times()[:2]) for w in workers), sum(own[:2])]
            )

        before = cpu_seconds()
        seconds = process([*command, "--scheduler", cluster.scheduler_address])[0]
        return seconds, cpu_seconds() - before


def cohort():
    (scans := WORK / "twelve-heads").mkdir(exist_ok=True)
    for seed in range(12):
        if not (path := scans / f"scan{seed:02}.nii.gz").exists():
            voxopf.make_phantom(anatomy="human", seed=seed)[0].to_filename(path)
    here, there = WORK / "here", WORK / "there"
    shutil.rmtree(here, ignore_errors=True)
    process([*VOXOPF, "segment", path, *common.EVERYTHING, "--overwrite", "-o", WORK / "warm"])
    command = [*VOXOPF, "segment", scans, *common.EVERYTHING, "-o"]
    local = process([*command, here, "--threads", 2])[0]
    # Dask's default comes last, because a cluster leaves it in this process's environment.
    with dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}):
        untrimmed = on_two_workers([*command, there])[0]
    remote, spent = on_two_workers([*command, there])
    files = [path for path in here.iterdir() if not path.name.endswith("_dseg.json")]
    same = sum(content(path) == content(there / path.name) for path in files)
    heading("12 heads, with every product", "Measured")
    row("Two threads (s)", f"{local:.0f}")
    for title, seconds in (("Two workers", remote), ("The same, without trimming", untrimmed)):
        row(f"{title} (s)", f"{seconds:.0f}, which is {seconds / local:.2f} times as long")
    row("Only copying (s)", f"{common.copying_seconds([*scans.iterdir()], here):.1f}")
    row("The caller's share of the CPU time", f"{100 * spent[0] / spent.sum():.1f} %")
    row("Identical files, but for the records, which hold timings", f"{same} of {len(files)}")


_STAND_IN = """
import json, os
from pathlib import Path
from voxopf.cohort import batch

RECORD = json.loads(Path(os.environ["STAND_IN_RECORD"]).read_text())

def write_a_record(folder, paths, inputs, *_):
    record = RECORD | {"name": paths.name, "inputs": {"image": paths.name}}
    paths.record.write_text(json.dumps(record, indent=2))
    return record

batch.segment_into = write_a_record
"""


def crowd():
    """Run very large cohorts, on workers that only copy one real record of every product."""

    image = phantom("mm1", "--voxel-size", 1)[0]
    process([*VOXOPF, "segment", image, *common.EVERYTHING, "--overwrite", "-o", WORK / "one"])
    environment = {"STAND_IN_RECORD": str((WORK / "one/phantom_T1w_dseg.json").absolute())}
    heading("Scans", "Seconds", "The caller's CPU ms a scan", "Its peak MB")
    with LocalCluster(n_workers=2, preload=[_STAND_IN], env=environment, **LOOPBACK) as cluster:
        for count in (1000, 10_000):
            shutil.rmtree(folder := WORK / "crowd", ignore_errors=True)
            (folder / "scans").mkdir(parents=True)
            for number in range(count):
                os.link(image, folder / f"scans/scan{number}.nii.gz")
            command = [*VOXOPF, "segment", folder / "scans", "-o", folder / "out", "--scheduler"]
            before = sum(os.times()[2:4])
            seconds, peak, _ = process([*command, cluster.scheduler_address])
            each = 1000 * (sum(os.times()[2:4]) - before) / count
            row(f"{count:,}", f"{seconds:.0f}", f"{each:.1f}", f"{peak:.0f}")


def content(path):
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def batch():
    scans, out = WORK / "cohort", WORK / "cohort-out"
    shutil.rmtree(out, ignore_errors=True)
    scans.mkdir(exist_ok=True)
    paths = [scans / f"scan{seed:02}.nii.gz" for seed in range(50)]
    for seed, path in enumerate(paths):
        if not path.exists():
            voxopf.make_phantom(seed=seed, noise=1 + seed % 7)[0].to_filename(path)
    os.truncate(paths[7], 100_000)
    paths[31].write_text("not an image")
    command, start = [*VOXOPF, "segment", scans, "-o", out, "--threads", "2"], time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None and len(list(out.glob("*_dseg.json"))) < 25:
            time.sleep(0.05)
        job.kill()
    rerun = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    same = sum(
        np.array_equal(
            voxels(path), voxels(voxopf.segment_volume(scans / f"{path.name[:6]}.nii.gz").labels)
        )
        for path in out.glob("*_dseg.nii.gz")
    )
    heading(
        "50 heads of 1 mm, two corrupt",
        "Rerun",
        "Exit status",
        "Identical to single runs",
        "Seconds",
    )
    counts = rerun.stderr.splitlines()[-1].partition(": ")[2].partition(".")[0]
    row("SIGKILL halfway", counts, rerun.returncode, same, f"{seconds:.0f}")


if __name__ == "__main__":
    common.run([largest, growth, worker, cohort, crowd, batch])
