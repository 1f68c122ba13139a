"""Editing needs nearest neighbours. SciPy's are not used, as its import outlasts the search."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.core.parallel import SERIAL, Runner
from voxopf.opf import kdtree
from voxopf.opf.forest import check_features


def nearest(points: np.ndarray, samples: np.ndarray, k: int, runner: Runner = SERIAL) -> np.ndarray:
    """Return the rows (n, k) of each sample's ``k`` nearest ``points``, nearest first."""
    points, samples = check_features(points), check_features(samples)
    tree = kdtree.build(points, np.zeros(len(points), np.int64), 1, 48)
    rows = np.empty((len(samples), k), np.int64)
    shared = (points[tree.order], tree, np.ascontiguousarray(samples))

    def search(share: np.ndarray) -> None:
        # In tree order, successive samples visit the same leaves, which stay in the CPU's cache.
        sample_tree = kdtree.build(samples[share], np.zeros(len(share), np.int64), 1, 48)
        sample_order = share[sample_tree.order]
        _find_nearest(*shared, sample_order, kdtree.search_stack()[0], np.empty(k), rows)

    shares = np.array_split(np.arange(len(samples)), runner.threads)
    runner.local().map("Training", search, shares)
    return rows


@kernel
def _find_nearest(
    points: np.ndarray,
    tree: kdtree.Tree,
    samples: np.ndarray,
    sample_order: np.ndarray,
    stack: np.ndarray,
    lengths: np.ndarray,
    rows: np.ndarray,
) -> None:
    row, start, stop, child, low, high = tree
    last = len(lengths) - 1
    for q in sample_order:
        sample = samples[q]
        for rank in range(last + 1):
            lengths[rank] = np.inf
        stack[0], top = 0, 1
        while top:
            top -= 1
            node, left = stack[top], child[stack[top]]
            if kdtree.box_distance(samples, q, low, high, node) >= lengths[last]:
                continue
            if left >= 0:
                to_left = kdtree.box_distance(samples, q, low, high, left)
                right_first = kdtree.box_distance(samples, q, low, high, left + 1) < to_left
                stack[top], stack[top + 1] = left + 1 - right_first, left + right_first
                top += 2
                continue
            for i in range(start[node], stop[node]):
                length = 0.0
                for f in range(len(sample)):
                    length += (points[i, f] - sample[f]) ** 2
                if length < lengths[last]:
                    rank = last
                    while rank and lengths[rank - 1] > length:
                        lengths[rank], rows[q, rank] = lengths[rank - 1], rows[q, rank - 1]
                        rank -= 1
                    lengths[rank], rows[q, rank] = length, row[i]
