"""Grids over a low-dimensional feature space cache labels, so that most samples need no search.

A class's best path cost changes by no more than the distance that the sample moves. So if every
other class trails the winner at a cell's centre by more than the cell's diagonal, the winner holds
the whole cell. That stays true when head starts, a bonus for each class, are taken off the costs.

A cell is judged when a sample first falls in it. Threads share the grids without a lock, because
two threads that judge one cell write the same verdict.
"""

import itertools

import numpy as np

from voxopf.core.jit import kernel
from voxopf.opf.search import Index

OVERRULE = 1e30
"""No path cost can make up for a head start of this size."""
FAR_BEHIND = 1e20
"""This value stands in for the margin of a class that the search did not find."""

_UNSEEN, MIXED = -1, -2
_MOST_FEATURES, MOST_CLASSES = 4, 16
_FEWEST_SAMPLES = 2000
_CELLS, _MARGIN_CELLS = (2**13, 2**19), 2**17
"""The coarse and fine label grids, and the grid of margins, have about this many cells."""
_REACHES = (0.02, 0.08, 0.3, np.inf)
"""Samples are searched in groups, each up to the margin that its head starts can overcome."""


class CellGrid:
    """About ``count`` cubic cells cover the nodes. A cell's verdict is a class, unseen or mixed."""

    def __init__(self, nodes: np.ndarray, count: int) -> None:
        span = np.ptp(nodes, axis=0)
        extent = span + 0.1 * span.max()
        self._origin = nodes.min(axis=0) - 0.05 * span.max()
        self.edge = span.max() * (np.prod(extent / span.max()) / count) ** (1 / len(span))
        self._shape = np.ceil(extent / self.edge).astype(np.int64)
        self.diagonal = 1.001 * self.edge * np.sqrt(len(span))
        self.verdicts = np.full(self._shape.prod(), _UNSEEN, np.int32)

    @staticmethod
    def suits(nodes: np.ndarray) -> bool:
        """Return whether features are few, and a cell is far wider than a coordinate's rounding."""
        least = max(1e-6 * np.abs(nodes.min(axis=0)).max(), 1e-100)
        return nodes.shape[1] <= _MOST_FEATURES and np.ptp(nodes, axis=0).max() > least

    def locate(self, samples: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the cell of each of the ``rows``, or -1 outside, and the cells not yet judged."""
        cells = np.empty(len(rows), np.int64)
        unseen = np.zeros(len(self.verdicts), np.bool_)
        layout = (self._origin, 1 / self.edge, self._shape)
        _locate(samples, rows, *layout, self.verdicts, cells, unseen)
        return cells, np.flatnonzero(unseen)

    def centres(self, cells: np.ndarray) -> np.ndarray:
        indices = np.column_stack(np.unravel_index(cells, self._shape))
        return self._origin + self.edge * (indices + 0.5)


class LabelCells:
    """Each cell caches its class, if one class wins throughout the cell."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._grids = [CellGrid(index.nodes, n) for n in _CELLS if CellGrid.suits(index.nodes)]

    def classify(self, samples: np.ndarray) -> np.ndarray:
        labels = np.empty(len(samples), np.int32)
        open_rows = np.arange(len(samples))
        for grid in self._grids if len(samples) >= _FEWEST_SAMPLES else ():
            cells, unseen = grid.locate(samples, open_rows)
            rivals = np.isfinite(self._index.margins(grid.centres(unseen), grid.diagonal))
            grid.verdicts[unseen] = np.where(rivals.sum(axis=1) == 1, rivals.argmax(axis=1), MIXED)
            open_rows = open_rows[: _settle(open_rows, cells, grid.verdicts, labels)]
        labels[open_rows] = self._index.classes(samples[open_rows])
        return labels


class MarginCells:
    """Each cell caches how far every class trails at its centre, for samples with head starts."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._grid = None
        if CellGrid.suits(index.nodes) and index.n_classes <= MOST_CLASSES:
            self._grid = CellGrid(index.nodes, _MARGIN_CELLS)
            self._margins = np.empty((len(self._grid.verdicts), index.n_classes))

    def classify(self, samples: np.ndarray, head_starts: np.ndarray) -> np.ndarray:
        labels = np.empty(len(samples), np.int32)
        rows = np.arange(len(samples))
        if (grid := self._grid) and len(samples) >= _FEWEST_SAMPLES:
            cells, unseen = grid.locate(samples, rows)
            margins = self._index.margins(grid.centres(unseen), np.inf)
            self._margins[unseen] = margins.clip(max=FAR_BEHIND)
            grid.verdicts[unseen] = MIXED  # Only now may other threads read these margins.
            left = _settle_with_head_starts(
                cells, self._margins, head_starts, grid.diagonal, rows, labels
            )
            rows = rows[:left]
        # A class that trails by more than a sample's largest head start needs no search.
        largest = np.where(head_starts[rows] < OVERRULE, head_starts[rows], 0).max(axis=1)
        for low, reach in itertools.pairwise((-1, *_REACHES)):
            if len(some := rows[(largest > low) & (largest <= reach)]):
                margins = self._index.margins(samples[some], reach).clip(max=FAR_BEHIND)
                labels[some] = (head_starts[some] - margins).argmax(axis=1)
        return labels


@kernel
def _locate(
    samples: np.ndarray,
    rows: np.ndarray,
    origin: np.ndarray,
    per_unit: float,
    shape: np.ndarray,
    verdicts: np.ndarray,
    cells: np.ndarray,
    unseen: np.ndarray,
) -> None:
    """Find each row's cell, or -1 outside the grid, and flag the cells not yet judged."""
    for k in range(len(rows)):
        cell = 0
        for f in range(len(shape)):
            position = (samples[rows[k], f] - origin[f]) * per_unit
            if not 0 <= position < shape[f]:
                cell = -1
                break
            cell = cell * shape[f] + int(position)
        cells[k] = cell
        if cell >= 0 and verdicts[cell] == _UNSEEN:
            unseen[cell] = True


@kernel
def _settle(rows: np.ndarray, cells: np.ndarray, verdicts: np.ndarray, labels: np.ndarray) -> int:
    """Label the rows in settled cells; move the rest to the front of ``rows`` and count them."""
    left = 0
    for k in range(len(rows)):
        verdict = verdicts[cells[k]] if cells[k] >= 0 else MIXED
        labels[rows[k]] = verdict
        rows[left] = rows[k]
        left += verdict < 0
    return left


@kernel
def _settle_with_head_starts(
    cells: np.ndarray,
    margins: np.ndarray,
    head_starts: np.ndarray,
    diagonal: float,
    open_rows: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Label the rows with a clear winner; list the rest in ``open_rows`` and count them."""
    left = 0
    for row in range(len(cells)):
        best = second = -np.inf
        for label in range(margins.shape[1] if cells[row] >= 0 else 0):
            lead = head_starts[row, label] - margins[cells[row], label]
            second = max(second, min(best, lead))
            if lead > best:
                best, labels[row] = lead, label
        open_rows[left] = row
        left += not best > second + diagonal
    return left
