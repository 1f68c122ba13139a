"""The tables of docs/large.md, on two threads: ``python scripts/scale.py [SECTION ...]``.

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
import numpy as np
from common import VOXOPF, WORK, heading, phantom, process, row, unzipped, voxels

import voxopf
from voxopf.api.result import result_of
from voxopf.core.parallel import Runner
from voxopf.options import Settings
from voxopf.pipeline import segmenting
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources


def measured(image, truth, *options):
    """Seconds, peak MB and Dice of the default method, scoring and writing included."""
    shutil.rmtree(out := WORK / "scale", ignore_errors=True)
    command = [*VOXOPF, "segment", image, "--truth", truth, "-o", out, "--threads", 2, *options]
    command += ["--convention", "anatomy"]
    seconds, peak, _ = process(command)
    scores = json.loads((out / "phantom_T1w_dseg.json").read_text())["dice"]
    return seconds, peak, np.array(list(scores.values()))


def largest():
    zipped, truth = phantom("cube", "--shape", 1024)
    plain = unzipped(zipped)
    chunked = phantom("cube-zarr", "--shape", 1024, "--format", "zarr")
    heading("1024³ voxels", "Seconds", "Peak MB", "Dice")
    for title, arguments in {
        "`.nii`": (plain, truth),
        "`.nii.gz`": (zipped, truth),
        "Zarr in and out": (*chunked, "--format", "zarr"),
        "`.nii`, with `--probabilities --pve`": (plain, truth, "--probabilities", "--pve"),
    }.items():
        seconds, peak, scores = measured(*arguments)
        row(title, f"{seconds:.0f}", f"{peak:.0f}", scores)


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
    from distributed import Client, LocalCluster

    image, truth = phantom("times10", "--voxel-size", 10 ** (-1 / 3))
    local = voxels(voxopf.segment_volume(image).labels)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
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


def cohort():
    from distributed import LocalCluster

    (scans := WORK / "twenty-heads").mkdir(exist_ok=True)
    for seed in range(20):
        if not (path := scans / f"scan{seed:02}.nii.gz").exists():
            voxopf.make_phantom(anatomy="human", seed=seed)[0].to_filename(path)
    command = [*VOXOPF, "segment", scans, *common.EVERYTHING, "--overwrite", "-o"]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    local = process([*command, WORK / "here"])[0]
    with LocalCluster(n_workers=2, **options) as cluster:
        remote = process([*command, WORK / "there", "--scheduler", cluster.scheduler_address])[0]
    # The records hold the timings.
    files = [path for path in (WORK / "here").iterdir() if not path.name.endswith("_dseg.json")]
    same = sum(content(path) == content(WORK / "there" / path.name) for path in files)
    heading("20 heads, with every product", "Local (s)", "Cluster (s)", "Identical files")
    row("Two threads; two workers", f"{local:.0f}", f"{remote:.0f}", f"{same} of {len(files)}")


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
    common.run([largest, growth, worker, cohort, batch])
