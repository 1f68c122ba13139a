"""Every table of docs/speed.md: ``python scripts/speed.py [SECTION ...]``.

Both sides of a ratio run on the same cores, all that this process may use.
"""

import hashlib
import json
import sys
import tempfile

import common
import numpy as np
from common import HEAD, PEERS, VOXOPF, WORK, brain, heading, process, row, timed
from forest import classifying, libraries, training

import voxopf
from voxopf.core.parallel import Runner, cores

OUT = WORK / "speed"


def segment(image, *options, **environment):
    return process([*VOXOPF, "segment", image, "-o", OUT, "--overwrite", *options], **environment)


def medians(*runs, repeats):
    """Seconds and MB of each, taking turns so that a slow spell of the machine hits all."""
    return np.median([[run()[:2] for run in runs] for _ in range(repeats)], axis=0)


def whole():
    def atropos():
        command = [*PEERS, "atropos", brain(3), WORK / "atropos.nii.gz"]
        return process(command, ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS=str(cores()))

    def first():
        with tempfile.TemporaryDirectory() as empty:
            found = segment(brain(3), NUMBA_CACHE_DIR=empty)
        assert "Compiling" in found[2]
        return found

    segment(HEAD)
    stripped, head = medians(lambda: segment(brain(3)), lambda: segment(HEAD), repeats=7)
    ants, cold = medians(atropos, first, repeats=3)
    heading("Whole process", "Seconds", "Peak MB", "Ratio")
    for title, (seconds, peak), ratio in (
        ("N4 + Atropos, stripped brain", ants, ""),
        ("voxopf, stripped brain", stripped, f"{ants[0] / stripped[0]:.1f} times as fast"),
        ("voxopf, very first run", cold, f"{ants[0] / cold[0]:.1f} times as fast"),
        ("voxopf, whole head", head, f"{head[0] / stripped[0]:.2f} times the stripped brain's"),
    ):
        row(title, f"{seconds:.2f}", f"{peak:.0f}", ratio)


def timings(image):
    record = OUT / image.name.replace(".nii.gz", "_dseg.json")
    return json.loads(record.read_text())["timings_s"]


def threads():
    folder = WORK / "tenfold"
    process([*VOXOPF, "phantom", "-o", folder, "--voxel-size", 10 ** (-1 / 3), "--overwrite"])
    image, data = folder / "phantom_T1w.nii.gz", bytes(2**24)

    def measure(n):
        return (
            segment(image, "--threads", n)[0],
            timed(lambda: voxopf.segment_volume(image, threads=n, scratch=WORK)),
            timings(image)["classify"],
            timed(lambda: Runner(n).map("", hashlib.sha256, [data] * 100)),
        )

    measure(2)
    one, two = np.median([[measure(n) for n in (1, 2)] for _ in range(9)], axis=0)
    heading("A head with ten times the voxels", "One thread (s)", "Two (s)", "Ratio")
    titles = (
        "Whole process",
        "`segment_volume`, already imported",
        "The stage that classifies chunks",
        "For scale: hashing, which has nothing serial",
    )
    for title, a, b in zip(titles, one, two, strict=True):
        row(title, f"{a:.2f}", f"{b:.2f}", f"{a / b:.2f}")


def stages():
    heading("Seconds", "Read", "Survey", "Train", "Classify", "Start, write and exit")
    for title, image in (("Stripped brain", brain(3)), ("Whole head", HEAD)):
        runs = []
        for _ in range(5):
            total = segment(image)[0]
            times = list(timings(image).values())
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
    common.run([whole, stages, threads, imports, training, classifying, libraries])
