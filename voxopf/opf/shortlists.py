"""Each cell of feature space lists the few nodes that can give a sample in it a class's best path.

Probabilities need every class's cost at every voxel, so a cell's cached label is not enough. But a
short list is scanned faster than a tree is searched, and gives exactly the same costs.
"""

import threading

import numpy as np

from voxopf.core.jit import allocating_kernel, kernel
from voxopf.opf.cells import MIXED, MOST_CLASSES, CellGrid
from voxopf.opf.search import Index, behind_the_best

_CELLS = 2**18
_FEWEST_SAMPLES = 20_000
_MOST_ENTRIES = 2**23
"""Once the lists are this long together, samples in further cells search the tree."""


class Shortlists:
    """The lists of a cell are made when a sample first falls in it.

    Only a forest of three features, such as the paper's, has lists. Any other searches its tree.
    """

    def __init__(self, index: Index, squared_costs: np.ndarray) -> None:
        self._index, self._lock = index, threading.Lock()
        self._grid = None
        if (
            index.nodes.shape[1] == 3
            and CellGrid.suits(index.nodes)
            and index.n_classes <= MOST_CLASSES
        ):
            self._grid = CellGrid(index.nodes, _CELLS)
            order = np.argsort(index.labels, kind="stable")
            self._nodes = np.column_stack([index.nodes, squared_costs])[order]
            self._firsts = np.searchsorted(index.labels[order], np.arange(index.n_classes + 1))
            self._bounds = np.zeros((len(self._grid.verdicts), index.n_classes + 1), np.uint32)
            self._listed = np.empty(_MOST_ENTRIES, np.uint32), np.empty(_MOST_ENTRIES, np.float32)
            self._used = 0

    def margins(self, samples: np.ndarray, reach: float) -> np.ndarray:
        """Return what :meth:`Index.margins` returns."""
        if not (grid := self._grid) or (len(samples) < _FEWEST_SAMPLES and not self._used):
            return self._index.margins(samples, reach)
        samples = np.array(samples, np.float64, order="C")
        cells, unseen = grid.locate(samples, np.arange(len(samples)))
        with self._lock:
            unseen = unseen[grid.verdicts[unseen] != MIXED]
            layout = (grid.centres(unseen), 0.501 * grid.edge, self._nodes.T.copy(), self._firsts)
            self._used = _make_lists(unseen, *layout, self._bounds, *self._listed, self._used)
            grid.verdicts[unseen] = MIXED  # Here this only marks that the cells have their lists.
        costs = np.full((len(samples), self._index.n_classes), np.inf)
        unlisted = np.empty(len(samples), np.int64)
        lists = (self._nodes, self._bounds, *self._listed)
        unlisted = unlisted[: _scan_lists(samples, cells, *lists, reach * 1.001, costs, unlisted)]
        costs[unlisted] = self._index.squared_costs(samples[unlisted], reach)
        return behind_the_best(costs, reach)


@allocating_kernel
def _make_lists(
    cells: np.ndarray,
    centres: np.ndarray,
    half_edge: float,
    nodes: np.ndarray,
    firsts: np.ndarray,
    bounds: np.ndarray,
    numbers: np.ndarray,
    floors: np.ndarray,
    used: int,
) -> int:
    """Append each cell's lists to ``numbers``, and return how many entries are then ``used``.

    ``nodes`` (features + 1, n) ends with the squared path costs, and each class starts at its entry
    of ``firsts``. A node is listed if its least squared cost in the cell, its floor, is not over
    the greatest that another node of its class can have there. Each list is sorted by floor.
    """
    least, most = np.empty(nodes.shape[1]), np.empty(nodes.shape[1])
    for n in range(len(cells)):
        if used + len(least) > len(numbers):
            break
        least[:], most[:] = 0, 0
        for f in range(centres.shape[1]):
            column, centre = nodes[f], centres[n, f]
            for i in range(len(least)):
                gap = abs(column[i] - centre)
                least[i] += max(gap - half_edge, 0.0) ** 2
                most[i] += (gap + half_edge) ** 2
        for label in range(len(firsts) - 1):
            bounds[cells[n], label], start, ceiling = used, used, np.inf
            for i in range(firsts[label], firsts[label + 1]):
                if most[i] < ceiling:
                    ceiling = min(ceiling, max(most[i], nodes[-1, i]))
            for i in range(firsts[label], firsts[label + 1]):
                if least[i] <= ceiling and nodes[-1, i] <= ceiling:
                    numbers[used], floors[used] = i, 0.9999 * max(least[i], nodes[-1, i])
                    used += 1
            order = np.argsort(floors[start:used])
            numbers[start:used], floors[start:used] = (
                numbers[start:used][order],
                floors[start:used][order],
            )
        bounds[cells[n], -1] = used
    return used


@kernel
def _scan_lists(
    samples: np.ndarray,
    cells: np.ndarray,
    nodes: np.ndarray,
    bounds: np.ndarray,
    numbers: np.ndarray,
    floors: np.ndarray,
    reach: float,
    costs: np.ndarray,
    unlisted: np.ndarray,
) -> int:
    """Find the squared cost of each class within ``reach``. Count the ``unlisted`` rows."""
    left, first, n_classes = 0, 0, costs.shape[1]
    for q in range(len(samples)):
        cell = cells[q]
        if cell < 0 or bounds[cell, n_classes] == 0:
            unlisted[left] = q
            left += 1
            continue
        x, y, z = samples[q, 0], samples[q, 1], samples[q, 2]
        limit, leader = np.inf, first
        for offset in range(n_classes):  # The last sample's class is likely to set a tight limit.
            label, best = (first + offset) % n_classes, limit
            for k in range(bounds[cell, label], bounds[cell, label + 1]):
                if floors[k] > best:
                    break
                i = numbers[k]
                length = (nodes[i, 0] - x) ** 2 + (nodes[i, 1] - y) ** 2 + (nodes[i, 2] - z) ** 2
                best = min(best, max(length, nodes[i, 3]))
            if best < limit:
                costs[q, label] = best
                own = (np.sqrt(best) + reach) ** 2
                if own < limit:
                    limit, leader = own, label
        first = leader
    return left
