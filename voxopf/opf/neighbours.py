"""Nearest neighbours, for editing. SciPy has them, but its import takes longer than the search."""

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.core.parallel import SERIAL, Runner
from voxopf.opf import kdtree
from voxopf.opf.forest import checked


def nearest(points: np.ndarray, samples: np.ndarray, k: int, runner: Runner = SERIAL) -> np.ndarray:
    """For each sample, the rows of the ``k`` nearest ``points``, nearest first: (n, k)."""
    points, samples = checked(points), checked(samples)
    tree = kdtree.build(points, np.zeros(len(points), np.int64), 1, 48)
    rows = np.empty((len(samples), k), np.int64)
    shared = (points[tree.order], *tree, np.ascontiguousarray(samples))

    def search(share: np.ndarray) -> None:
        # Samples that follow each other then visit the same leaves, which stay in the cache.
        turns = share[kdtree.build(samples[share], np.zeros(len(share), np.int64), 1, 48).order]
        _nearest(*shared, turns, kdtree.search_stack()[0], np.empty(k), rows)

    shares = np.array_split(np.arange(len(samples)), runner.threads)
    runner.local().map("Training", search, shares)
    return rows


@inline
def _gap(sample: np.ndarray, low: np.ndarray, high: np.ndarray, node: int) -> float:
    total = 0.0
    for f in range(len(sample)):
        total += max(low[node, f] - sample[f], sample[f] - high[node, f], 0.0) ** 2
    return total


@kernel
def _nearest(
    points: np.ndarray,
    row: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    child: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    samples: np.ndarray,
    turns: np.ndarray,
    stack: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
) -> None:
    last = len(lengths) - 1
    for q in turns:
        sample = samples[q]
        for place in range(last + 1):
            lengths[place] = np.inf
        stack[0], top = 0, 1
        while top:
            top -= 1
            node, left = stack[top], child[stack[top]]
            if _gap(sample, low, high, node) >= lengths[last]:
                continue
            if left >= 0:
                right_first = _gap(sample, low, high, left + 1) < _gap(sample, low, high, left)
                stack[top], stack[top + 1] = left + 1 - right_first, left + right_first
                top += 2
                continue
            for i in range(start[node], stop[node]):
                length = 0.0
                for f in range(len(sample)):
                    length += (points[i, f] - sample[f]) ** 2
                if length < lengths[last]:
                    place = last
                    while place and lengths[place - 1] > length:
                        lengths[place], rows[q, place] = lengths[place - 1], rows[q, place - 1]
                        place -= 1
                    lengths[place], rows[q, place] = length, row[i]
