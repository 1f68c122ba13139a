"""Every table of docs/speed.md: ``python scripts/speed.py [SECTION ...]``.

Both sides of a ratio run on the same cores, all that this process may use.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from functools import partial

import common
import numpy as np
from common import HEAD, PEERS, VOXOPF, WORK, brain, heading, phantom, process, row, timed, unzipped
from forest import classifying, libraries, training

import voxopf
from voxopf.core.parallel import Runner, cores

OUT = WORK / "speed"


def segment(image, *options, **environment):
    """Into a new folder: other scans' results there would be read for the tables."""
    shutil.rmtree(OUT, ignore_errors=True)
    return process([*VOXOPF, "segment", image, "-o", OUT, *options], **environment)


def medians(*runs, repeats):
    """Seconds and MB of each, taking turns so that a slow spell of the machine hits all."""
    return np.median([[run()[:2] for run in runs] for _ in range(repeats)], axis=0)


def whole():
    threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(cores())}

    def first():
        with tempfile.TemporaryDirectory() as empty:
            found = segment(brain(3), NUMBA_CACHE_DIR=empty)
        assert "Compiling" in found[2]
        return found

    segment(HEAD, "--structures")
    short = (
        lambda: segment(brain(3)),
        lambda: segment(brain(3), "--priors", "off"),
        lambda: segment(HEAD, "--structures"),
        lambda: segment(HEAD, "--structures", "--threads", 1),
        first,
        lambda: process([*PEERS, "deepbet", HEAD, WORK / "deepbet.nii.gz"]),
    )
    long = (
        lambda: process([*PEERS, "atropos", brain(3), WORK / "atropos.nii.gz"], **threads),
        lambda: process([*PEERS, "deepbet+atropos", HEAD, WORK / "atropos.nii.gz"], **threads),
    )
    # A short run can fall wholly in a slow spell, so each comes twice before every long one.
    shorts, longs = [], []
    for run in long * 3:
        shorts += [[each()[:2] for each in short] for _ in range(2)]
        longs.append(run()[:2])
    stripped, plain, head, single, cold, bet = np.median(shorts, axis=0)
    ants, with_bet = np.median(np.reshape(longs, (-1, len(long), 2)), axis=0)
    heading("Whole process", "Seconds", "Peak MB", "Ratio")
    for title, (seconds, peak), ratio in (
        ("N4 + Atropos, stripped brain", ants, ""),
        ("voxopf, stripped brain", stripped, f"{ants[0] / stripped[0]:.1f} times as fast"),
        ("The same with `--priors off`", plain, f"{ants[0] / plain[0]:.1f} times as fast"),
        ("voxopf, very first run", cold, f"{cold[0] / stripped[0]:.1f} times a warm one"),
        ("deepbet + N4 + Atropos, whole head", with_bet, ""),
        ("voxopf, whole head with structures", head, f"{with_bet[0] / head[0]:.1f} times as fast"),
        ("The same on one thread", single, f"{single[0] / head[0]:.2f} times as long"),
        ("deepbet alone, which only strips it", bet, f"{bet[0] / head[0]:.1f} times as long"),
    ):
        row(title, f"{seconds:.2f}", f"{peak:.0f}", ratio)
    segment(brain(3))
    row(
        "Only copying the stripped brain's bytes",
        f"{common.copying_seconds([brain(3)], OUT):.2f}",
        "",
        "",
    )


def everything():
    """On the largest of the real heads, and on the phantom at two resolutions."""
    real = common.DATA / "heads/aomic1_T1w.mgz"
    scans = {"BrainWeb's head": HEAD, "A real head, 256³": real}
    scans |= {
        f"The phantom at {mm} mm": phantom(f"mm{mm}", "--voxel-size", mm)[0] for mm in (1, 0.5)
    }
    segment(HEAD, *common.EVERYTHING)
    heading(
        "Whole process", "Plain (s)", "Everything (s)", "Ratio", "Its peak MB", "Only copying (s)"
    )
    for title, image in scans.items():
        runs = (partial(segment, image), partial(segment, image, *common.EVERYTHING))
        (plain, _), (seconds, peak) = medians(*runs, repeats=3)
        limit = common.copying_seconds([image], OUT)
        row(
            title,
            f"{plain:.2f}",
            f"{seconds:.2f}",
            f"{seconds / plain:.1f}",
            f"{peak:.0f}",
            f"{limit:.1f}",
        )


def adding():
    """A finished folder gains parcels, against a new folder that is made with them."""

    def add():
        segment(HEAD)
        return process([*VOXOPF, "segment", HEAD, "-o", OUT, "--parcels"])

    (anew, _), (added, _) = medians(lambda: segment(HEAD, "--parcels"), add, repeats=3)
    heading("BrainWeb's head, with `--parcels`", "Seconds", "Ratio")
    row("Made anew", f"{anew:.2f}", "")
    row("Added to a finished result", f"{added:.2f}", f"{added / anew:.2f}")


def batch():
    (scans := WORK / "twenty").mkdir(exist_ok=True)
    for number in range(20):
        shutil.copy(HEAD, scans / f"scan{number}.nii.gz")
    alone, (together, peak, _) = medians(lambda: segment(HEAD), repeats=3)[0][0], segment(scans)
    heading("A whole head", "Seconds", "Ratio")
    row("In a run of its own", f"{alone:.2f}", "")
    row(
        f"In a batch of 20, which peaks at {peak:.0f} MB",
        f"{together / 20:.2f}",
        f"{together / 20 / alone:.2f}",
    )


def correction():
    result = voxopf.segment_volume(HEAD, structures=True)
    edits = np.zeros(result.labels.shape, np.uint8)
    x, y, z = np.argwhere(common.voxels(result.structures) == 10).mean(axis=0).astype(int)
    edits[x, y - 4 : y + 5, z] = 2
    result = voxopf.segment_volume(HEAD)
    result.refine(edits)
    full, refined = (
        timed(lambda: voxopf.segment_volume(HEAD), 3),
        timed(lambda: result.refine(edits), 5),
    )
    heading("A 1 mm head, already imported", "Seconds", "Ratio")
    row("`segment_volume`", f"{full:.2f}", "")
    row("`refine`, with a stroke in the thalamus", f"{refined:.2f}", f"{refined / full:.2f}")


def timings():
    """Of the last run."""
    (record,) = OUT.glob("*_dseg.json")
    return json.loads(record.read_text())["timings_s"]


def threads():
    image, data = phantom("times10", "--voxel-size", 10 ** (-1 / 3))[0], bytes(2**24)

    def measure(n):
        return (
            segment(image, "--threads", n)[0],
            timed(lambda: voxopf.segment_volume(image, threads=n, scratch=WORK)),
            timings()["classify"],
            timed(lambda: Runner(n).map("", hashlib.sha256, [data] * 100)),
        )

    measure(2)
    one, two = np.median([[measure(n) for n in (1, 2)] for _ in range(5)], axis=0)
    heading("A head with ten times the voxels", "One thread (s)", "Two (s)", "Ratio")
    titles = (
        "Whole process",
        "`segment_volume`, already imported",
        "The stage that classifies chunks",
        "For scale: hashing, which has nothing serial",
    )
    for title, a, b in zip(titles, one, two, strict=True):
        row(title, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}")
    row("Only copying", "", f"{common.copying_seconds([image], OUT):.2f}", "")


def formats():
    """The same voxels, and the same outputs. Both are in the file cache."""
    heading("Input", "`.nii` (s)", "`.nii.gz` (s)", "Zarr (s)", "Zarr against `.nii`")
    for title, times in (("A 1 mm head", 1), ("Ten times the voxels", 10)):
        size, name = ("--voxel-size", times ** (-1 / 3)), f"times{times}"
        zipped, chunked = (
            phantom(name, *size)[0],
            phantom(f"{name}-zarr", *size, "--format", "zarr")[0],
        )
        runs = (partial(segment, image) for image in (unzipped(zipped), zipped, chunked))
        seconds = medians(*runs, repeats=3)[:, 0]
        row(title, *(f"{value:.2f}" for value in (*seconds, seconds[2] / seconds[0])))


def stages():
    heading("Seconds", "Read", "Survey", "Train", "Lesions", "Classify", "Structures", "The rest")
    for title, image in (("Stripped brain", brain(3)), ("Whole head", HEAD)):
        runs = []
        for _ in range(3):
            total = segment(image)[0]
            times = list(timings().values())
            runs.append([*times, total - sum(times)])
        row(title, *(f"{seconds:.2f}" for seconds in np.median(runs, axis=0)))


def imports():
    heading("Command", "Seconds", "Of Numba, Dask, SciPy and Matplotlib")
    for title, arguments in {
        "import voxopf": ["-c", "import voxopf"],
        "voxopf --help": [*VOXOPF[1:], "--help"],
    }.items():
        seconds, _, listed = process([sys.executable, "-X", "importtime", *arguments])
        heavy = [
            name for name in ("numba", "dask", "scipy", "matplotlib") if f" {name}\n" in listed
        ]
        row(f"`{title}`", f"{seconds:.2f}", ", ".join(heavy) or "none imported")


if __name__ == "__main__":
    common.run(
        [
            whole,
            everything,
            adding,
            batch,
            correction,
            stages,
            threads,
            formats,
            imports,
            training,
            classifying,
            libraries,
        ]
    )
