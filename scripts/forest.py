"""The classifier's tables in docs/speed.md: ``python scripts/forest.py [SECTION ...]``."""

import contextlib
import copy
import logging

import common
import numba
import numpy as np
from common import HEAD, TRUTH, brain, heading, row, timed, voxels
from scipy.spatial import cKDTree

import voxopf
from voxopf.features.assembly import FeatureSet
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.model.methods import METHODS
from voxopf.opf.forest import train


@numba.njit
def _scan(nodes, costs, samples):
    winners = np.empty(len(samples), np.int64)
    for q in range(len(samples)):
        best = np.inf
        for i in range(len(nodes)):
            if costs[i] >= best:
                break
            length = 0.0
            for f in range(nodes.shape[1]):
                length += (nodes[i, f] - samples[q, f]) ** 2
            if max(length, costs[i]) < best:
                best, winners[q] = max(length, costs[i]), i
    return winners


def scan_seconds(forest, samples):
    """The literature's cost-ordered scan, timed on every 50th sample and scaled up."""
    order, few = np.argsort(forest.squared_costs), samples[::50].copy()
    arrays = forest.nodes[order], forest.squared_costs[order]
    _scan(*arrays, few[:1])
    return timed(lambda: _scan(*arrays, few)) * len(samples) / len(few)


def search_seconds(forest, samples):
    """A copy has neither index nor cells, so building them is counted."""
    forest.predict(samples[:3000])
    return timed(lambda: copy.copy(forest).predict(samples), 3)


def features(image, recipe, **options):
    """The vectors of a scan's masked voxels, their true codes, and the model made on the way."""
    result = voxopf.segment_volume(image, truth=TRUTH, **options)._segmentation
    survey = result.survey
    block = FeatureSet(survey, recipe).block(boxes.whole(survey.scan.grid.shape))
    codes = voxels(TRUTH)[block.box][block.inside].astype(int)
    return block.local, np.where(codes == 8, 2, codes), result.model.classifier


def continuous(n, seed):
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, 3, n)
    return rng.normal(size=(n, 3)) + 2.0 * labels[:, None], labels


def training():
    heading("Training", "Seconds", "Ratio")
    x, y, _ = features(HEAD, METHODS["paper"].recipe, mask="truth", tissues="gm,wm")
    row(
        f"All {len(y):,} GM and WM voxels, paper's features",
        f"{timed(lambda: train(x, y - 2, 2)):.2f}",
        "",
    )
    small, large = (
        timed(lambda z=z: train(*z, 3), 3) for z in (continuous(10**5, 0), continuous(10**6, 0))
    )
    row(
        "1,000,000 continuous samples against 100,000",
        f"{large:.2f}, {small:.2f}",
        f"{large / small:.1f}",
    )


def classifying():
    heading(
        "Classifying, index included", "Nodes", "Seconds", "Against `cKDTree`", "Against the scan"
    )
    x, _, unlabelled = features(brain(3), Recipe())
    trained = features(brain(3), Recipe(), train=TRUTH)[2]
    for title, forest, samples in (
        (f"{len(x):,} brain voxels, default model", unlabelled, x),
        ("The same, model trained on labels", trained, x),
        (
            "1,000,000 continuous samples",
            train(*continuous(30_000, 0), 3)[0],
            continuous(10**6, 1)[0],
        ),
    ):
        seconds = search_seconds(forest, samples)
        nearest = timed(lambda f=forest, s=samples: cKDTree(f.nodes).query(s), 3)
        ratios = (f"{other / seconds:.1f}" for other in (nearest, scan_seconds(forest, samples)))
        row(title, f"{len(forest.nodes):,}", f"{seconds:.2f}", *ratios)


def libraries():
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.svm import SVC

    x, y, _ = features(brain(3), Recipe())
    rows = np.random.default_rng(0).permutation(len(y))
    z1, z3 = rows[:10_000], rows[10_000:20_000]
    heading("10,000 voxels each way", "Train (s)", "Ratio", "Classify (s)", "Ratio", "Right")
    logging.disable()
    with contextlib.chdir(common.WORK):  # opfython writes a log file.
        from opfython.models import SupervisedOPF

        voxopf.OPFClassifier().fit(x[z1], y[z1]).predict(x[z3])
        ours = None
        for title, model in {
            "voxopf": voxopf.OPFClassifier(),
            "opfython": SupervisedOPF(distance="euclidean"),
            "SVC": SVC(),
            "Random forest": RandomForestClassifier(random_state=0),
        }.items():
            found = []
            times = (
                timed(lambda m=model: m.fit(x[z1].astype(float), y[z1] - 1)),
                timed(lambda m=model, f=found: f.extend(m.predict(x[z3].astype(float)))),
            )
            ours = ours or times
            cells = [
                c for t, o in zip(times, ours, strict=True) for c in (f"{t:.3f}", f"{t / o:.1f}")
            ]
            row(title, *cells, np.mean(found == y[z3] - 1))


if __name__ == "__main__":
    common.run([training, classifying, libraries])
