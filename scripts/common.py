"""What the benchmarks share. ``VOXOPF_DATA`` names the data folder; see docs/contributing.md."""

import gzip
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from voxopf.features.assembly import FeatureSet
from voxopf.features.intensity import LEVELS, to_levels
from voxopf.geometry import boxes
from voxopf.segment.predictor import ChunkPredictor

DATA = Path(os.environ.get("VOXOPF_DATA", "data"))
WORK = Path(os.environ.get("VOXOPF_WORK", "benchmark-work"))
PEERS = [os.environ.get("VOXOPF_PEERS_PYTHON", sys.executable), Path(__file__).parent / "peers.py"]
EARLIER = os.environ.get("VOXOPF_EARLIER")
"""If this names a checkout of an earlier release, some benchmarks time that too."""
VOXOPF = [sys.executable, "-m", "voxopf"]
EVERYTHING = ["--structures", "--lesions", "--space", "mni", "--parcels"]
TRUTH = DATA / "brainweb/phantom_1.0mm_normal_crisp.nii.gz"
HEAD = DATA / "brainweb/t1_icbm_normal_1mm_pn3_rf20.nii.gz"


def brain(noise):
    return DATA / f"brainweb/t1_icbm_normal_1mm_pn{noise}_rf20_brain.nii.gz"


def voxels(image):
    return np.asarray((nib.load(image) if isinstance(image, Path) else image).dataobj).squeeze()


def overlap(one, other):
    return 2 * np.count_nonzero(one & other) / (np.count_nonzero(one) + np.count_nonzero(other))


def dice(found, truth):
    return np.array([overlap(found == code, truth == code) for code in (1, 2, 3)])


class _Midpoints:
    """Stands in for the forest: a voxel is the tissue whose mean is nearest its clean intensity."""

    def __init__(self, contrast):
        self._levels = to_levels(contrast.relative_means, contrast, LEVELS)
        self.nodes = np.zeros((1, 3))

    def predict(self, vectors):
        return np.abs(vectors[:, :1] - self._levels).argmin(axis=1)

    def predict_with_head_starts(self, vectors, starts):
        """As in the forest, a tissue trails by the distance to its border."""
        distances = np.abs(vectors[:, :1] - self._levels)
        return (starts - distances / 2).argmax(axis=1)


def thresholds(result):
    """The labels with thresholds in place of the forest: the same survey, denoising and priors."""
    made = result._segmentation
    features = FeatureSet(made.survey, made.model.recipe)
    predictor = ChunkPredictor(features, made.model, made.plan, made.lesions)
    predictor.model = replace(made.model, classifier=_Midpoints(made.survey.first))
    if predictor._priors:
        assert predictor._priors._model is made.model
        predictor._priors._model = predictor.model
    return predictor.labels(boxes.whole(made.survey.scan.grid.stored_shape))


def row(*cells):
    """Print a row of a Markdown table."""

    def text(cell):
        if isinstance(cell, np.ndarray):
            return " / ".join(map(text, cell))
        return f"{cell:.4f}".removeprefix("0") if isinstance(cell, float) else str(cell)

    print("| " + " | ".join(map(text, cells)) + " |", flush=True)


def heading(*columns):
    print()
    row(*columns)
    row(*["---"] * len(columns))


def timed(work, repeats=1):
    """The median of the times that ``work()`` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def process(command, **environment):
    """Run to the end. Returns the seconds, the peak resident memory in MB, and standard error."""
    # A small parent, because Linux counts what a process had before its exec towards its peak.
    watcher = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-c", watcher, *map(str, command)],
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stderr)
    seconds, kibibytes = map(float, done.stdout.split())
    return seconds, kibibytes * 1024 / 1e6, done.stderr


def earlier_release():
    """Return the environment in which ``python -m voxopf`` runs the earlier release."""
    return {"PYTHONPATH": EARLIER, "PYTHONSAFEPATH": "1"}


def copying_seconds(inputs, folder):
    """Return how long two threads take to read and inflate the ``inputs``, and to deflate and write
    the maps in ``folder`` anew, with no work between. Making the maps' bytes is not counted."""

    def pieces(path):
        with (igzip.open if path.suffix in (".gz", ".mgz") else open)(path, "rb") as file:
            yield from iter(lambda: file.read(2**22), b"")

    def read(path):
        return timed(lambda: sum(map(len, pieces(path))))

    def write(path):
        with tempfile.TemporaryFile(dir=WORK) as raw, igzip.IGzipFile("", "wb", 1, raw) as file:
            return sum(timed(partial(file.write, piece)) for piece in pieces(path))

    # A gzip is one stream, so a single file cannot be shared between the threads.
    stages = ([*map(read, inputs)], [*map(write, folder.glob("*.nii.gz"))])
    return sum(max(*seconds, sum(seconds) / 2) for seconds in stages)


def phantom(name, *options):
    """A phantom's scan and truth, made once."""
    folder = WORK / name
    if not list(folder.glob("*.tsv")):
        process([*VOXOPF, "phantom", "--anatomy", "human", "-o", folder, *options])
    return next(folder.glob("*_T1w.nii.*")), next(folder.glob("*_dseg.nii.*"))


def unzipped(path):
    if not (plain := path.with_suffix("")).exists():
        with gzip.open(path) as source, plain.open("wb") as target:
            shutil.copyfileobj(source, target)
    return plain


def run(sections):
    """Run the sections that the command line names, or all."""
    WORK.mkdir(parents=True, exist_ok=True)
    known = {section.__name__: section for section in sections}
    if not {*sys.argv[1:]} <= {*known}:
        sys.exit(f"sections: {', '.join(known)}")
    for name in sys.argv[1:] or known:
        known[name]()
