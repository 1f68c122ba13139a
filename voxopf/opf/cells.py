"""Grids over a low-dimensional feature space, whose cells settle a label without a search.

Each class's best cost moves no faster than the sample does. If at a cell's centre every other
class trails the winner by more than the cell's diagonal, the winner holds the whole cell.
"""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.opf.search import Index

_UNSEEN, _MIXED = -1, -2
_MOST_FEATURES = 4
_FEWEST_SAMPLES = 2000
_CELLS = (2**13, 2**19)
"""About how many cells the coarse and the fine grid have."""


class Cells:
    """Cells are judged when a sample first falls in them.

    Threads share the grids with no lock: two that judge one cell write the same verdict.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        low, span = index.nodes.min(axis=0), np.ptp(index.nodes, axis=0)
        self._origin = low - 0.05 * span.max()
        extent = span + 0.1 * span.max()
        self._grids = []
        # A cell must be far wider than the rounding of a coordinate.
        if len(span) <= _MOST_FEATURES and span.max() > max(1e-6 * np.abs(low).max(), 1e-100):
            for count in _CELLS:
                edge = span.max() * (np.prod(extent / span.max()) / count) ** (1 / len(span))
                shape = np.ceil(extent / edge).astype(np.int64)
                self._grids.append((edge, shape, np.full(shape.prod(), _UNSEEN, np.int32)))

    def classify(self, samples: np.ndarray) -> np.ndarray:
        labels = np.empty(len(samples), np.int32)
        open_rows = np.arange(len(samples))
        if len(samples) >= _FEWEST_SAMPLES:
            for edge, shape, verdicts in self._grids:
                cells = np.empty(len(open_rows), np.int64)
                fresh = np.zeros(len(verdicts), np.bool_)
                _locate(samples, open_rows, self._origin, 1 / edge, shape, verdicts, cells, fresh)
                self._judge(np.flatnonzero(fresh), edge, shape, verdicts)
                open_rows = open_rows[: _settle(open_rows, cells, verdicts, labels)]
        labels[open_rows] = self._index.labels[self._index.winners(samples[open_rows])]
        return labels

    def _judge(
        self, cells: np.ndarray, edge: float, shape: np.ndarray, verdicts: np.ndarray
    ) -> None:
        centres = self._origin + edge * (np.column_stack(np.unravel_index(cells, shape)) + 0.5)
        rivals = np.isfinite(self._index.margins(centres, 1.001 * edge * np.sqrt(len(shape))))
        verdicts[cells] = np.where(rivals.sum(axis=1) == 1, rivals.argmax(axis=1), _MIXED)


@kernel
def _locate(
    samples: np.ndarray,
    rows: np.ndarray,
    origin: np.ndarray,
    per_unit: float,
    shape: np.ndarray,
    verdicts: np.ndarray,
    cells: np.ndarray,
    fresh: np.ndarray,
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
            fresh[cell] = True


@kernel
def _settle(rows: np.ndarray, cells: np.ndarray, verdicts: np.ndarray, labels: np.ndarray) -> int:
    """Label the rows in settled cells; move the rest to the front of ``rows`` and count them."""
    left = 0
    for k in range(len(rows)):
        verdict = verdicts[cells[k]] if cells[k] >= 0 else _MIXED
        labels[rows[k]] = verdict
        rows[left] = rows[k]
        left += verdict < 0
    return left
