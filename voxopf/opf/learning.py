"""Learning improves the training set Z1 with the help of an evaluation set Z2."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.core.parallel import SERIAL, Runner
from voxopf.opf.forest import Forest, train
from voxopf.opf.neighbours import nearest

Samples = tuple[np.ndarray, np.ndarray]
"""A set of samples is a pair of feature vectors (n, d) and their classes (n,)."""


def confusion(truth: np.ndarray, found: np.ndarray, n_classes: int) -> np.ndarray:
    """Return the confusion matrix, with the true class by row and the class found by column."""
    pairs = truth.astype(np.int64).ravel() * n_classes + found.ravel()
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)


def accuracy(counts: np.ndarray) -> float:
    """Return the OPF paper's accuracy from a confusion matrix. Each true class weighs the same."""
    size, hits = counts.sum(axis=1), np.diag(counts)
    false_positives = (counts.sum(axis=0) - hits) / np.maximum(size.sum() - size, 1)
    false_negatives = (size - hits) / np.maximum(size, 1)
    errors = (false_positives + false_negatives)[size > 0]
    return float(1 - errors.mean() / 2)


def shares(sizes: np.ndarray, total: int, least: int = 1) -> np.ndarray:
    """Divide about ``total`` among classes by their ``sizes``. A rare class gets ``least``."""
    exact = sizes * min(total / max(sizes.sum(), 1), 1.0)
    counts = np.floor(exact).astype(np.int64)
    counts[np.argsort(counts - exact, kind="stable")[: round(exact.sum()) - counts.sum()]] += 1
    return np.minimum(np.maximum(counts, least), sizes)


def split(
    labels: np.ndarray, n1: int, n2: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows of stratified, disjoint sets Z1 and Z2, and the rest. Z1 has every class."""
    sizes = np.bincount(labels)
    first = shares(sizes, n1)
    second = shares(sizes - first, n2, least=0)
    parts = [
        np.split(rng.permutation(np.flatnonzero(labels == label)), [a, a + b])
        for label, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    z1, z2, z3 = (np.concatenate(part) for part in zip(*parts, strict=True))
    return z1, z2, z3


def score(forest: Forest, z2: Samples) -> float:
    return accuracy(confusion(z2[1], forest.predict(z2[0]), forest.n_classes))


def swap(
    z1: Samples, z2: Samples, n_classes: int, rounds: int, rng: np.random.Generator
) -> tuple[Samples, Samples, list[float]]:
    """Trade Z1's irrelevant samples for Z2's misclassified ones, as the OPF paper does.

    Return the new Z1 and Z2, and the accuracy on Z2 at the start of each round.
    """
    x1, y1 = z1[0].copy(), z1[1]
    x2, y2 = z2[0].copy(), z2[1]
    eligible = np.ones(len(y2), bool)
    curve = []
    for _ in range(rounds):
        forest, node_of = train(x1, y1, n_classes)
        winners = forest.index.winners(x2)
        found = forest.labels[winners]
        curve.append(accuracy(confusion(y2, found, n_classes)))
        wrong = found != y2
        balance = np.bincount(winners, np.where(wrong, -1.0, 1.0), len(forest.nodes))
        irrelevant = path_totals(balance, forest.predecessors)[node_of] < 0
        for label in range(n_classes):
            leaving = rng.permutation(np.flatnonzero(irrelevant & (y1 == label)))
            pool = rng.permutation(np.flatnonzero(eligible & (y2 == label)))
            entering = pool[np.argsort(~wrong[pool], kind="stable")][: len(leaving)]
            leaving = leaving[: len(entering)]
            x1[leaving], x2[entering] = x2[entering], x1[leaving]
            eligible[entering] = False
    return (x1, y1), (x2, y2), curve


def path_totals(values: np.ndarray, predecessors: np.ndarray) -> np.ndarray:
    """Add each node's value to every node on its path back to the prototype."""
    totals = values.copy()
    waiting = np.bincount(predecessors[predecessors >= 0], minlength=len(values))
    _add_to_predecessors(totals, predecessors, waiting)
    return totals


@kernel
def _add_to_predecessors(totals: np.ndarray, predecessors: np.ndarray, waiting: np.ndarray) -> None:
    for first in range(len(totals)):
        node = first
        while waiting[node] == 0 and predecessors[node] >= 0:
            waiting[node] = -1
            parent = predecessors[node]
            totals[parent] += totals[node]
            waiting[parent] -= 1
            node = parent


def edit(
    z1: Samples, z2: Samples, n_classes: int, voters: int = 31, runner: Runner = SERIAL
) -> Samples:
    """Drop each Z1 sample that its nearest Z2 samples outvote.

    A plain forest acts much like the nearest-neighbour rule, and pays for every sample that lies
    on the wrong side of a boundary. A class that would vanish keeps its samples.
    """
    x1, y1 = z1
    x2, y2 = z2
    voters = max(min(voters, len(y2) // (4 * n_classes)), 1)
    ballots = np.arange(len(y1))[:, None] * n_classes + y2[nearest(x2, x1, voters, runner)]
    votes = np.bincount(ballots.ravel(), minlength=len(y1) * n_classes).reshape(-1, n_classes)
    keep = votes[np.arange(len(y1)), y1] == votes.max(axis=1)
    keep |= ~np.isin(y1, y1[keep])
    return x1[keep], y1[keep]
