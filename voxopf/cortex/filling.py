"""Labels spread along the cortical ribbon, to the cells that have none."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.geometry.cells import MaskCells

UNDECIDED = -1
_OPPOSED, _ACROSS = -0.3, 100.0
"""If two cells' normals have a lower cosine, they lie on two banks of a sulcus. A step between them
costs so many times its length that it is taken only where no other path leads."""


def fill_ribbon(
    cells: MaskCells, labels: np.ndarray, normals: np.ndarray, is_right: np.ndarray
) -> np.ndarray:
    """Return the labels (n,), with each UNDECIDED cell given the nearest one on its own side."""
    out = labels.astype(np.int32)
    costs, lengths = np.where(out == UNDECIDED, np.inf, 0.0), np.r_[cells.spacing, cells.spacing]
    queue, is_queued = np.arange(len(out) + 1), np.ones(len(out), np.bool_)
    _fill(cells.neighbours, lengths, normals, is_right, queue, is_queued, costs, out)
    return out


@kernel
def _fill(
    neighbours: np.ndarray,
    lengths: np.ndarray,
    normals: np.ndarray,
    is_right: np.ndarray,
    queue: np.ndarray,
    is_queued: np.ndarray,
    costs: np.ndarray,
    labels: np.ndarray,
) -> None:
    """Let each cell offer its label to its neighbours, and again whenever its own path shortens.

    The ``queue`` is a ring that starts with every cell in it.
    """
    head, tail = 0, len(labels)
    while head != tail:
        n, head = queue[head], (head + 1) % len(queue)
        is_queued[n] = False
        for face in range(6):
            other = neighbours[n, face]
            if other < 0 or costs[other] <= costs[n] or is_right[other] != is_right[n]:
                continue
            cosine = 0.0
            for axis in range(3):
                cosine += normals[n, axis] * normals[other, axis]
            offer = costs[n] + lengths[face] * (_ACROSS if cosine < _OPPOSED else 1.0)
            if offer < costs[other]:
                costs[other], labels[other] = offer, labels[n]
                if not is_queued[other]:
                    queue[tail], is_queued[other] = other, True
                    tail = (tail + 1) % len(queue)
