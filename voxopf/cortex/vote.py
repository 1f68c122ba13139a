"""A vote among nearby cells smooths the borders of regions, but not across a sulcus."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.geometry.cells import MaskCells

_RADIUS_MM = 2.5


def vote_on_borders(cells: MaskCells, labels: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Return the labels (n,) after nearby cells have voted on each cell that lies on a border.

    A vote's weight is 1 / (1 + d²)², where d is the distance between the two cells' ``vectors``.
    """
    reach = (_RADIUS_MM // cells.spacing).astype(int).clip(1)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    near = np.square(offsets * np.minimum(cells.spacing, _RADIUS_MM)).sum(axis=1) <= _RADIUS_MM**2
    numbers = np.pad(cells.numbers, np.c_[reach, reach], constant_values=-1)
    flat = np.flatnonzero(numbers >= 0)
    steps = offsets[near] @ (np.array(numbers.strides) // numbers.itemsize)
    out, tally = labels.copy(), np.zeros(labels.max(initial=0) + 1, np.float32)
    _vote(flat, cells.neighbours, numbers.ravel(), steps, labels, vectors, tally, out)
    return out


@kernel
def _vote(
    flat: np.ndarray,
    neighbours: np.ndarray,
    numbers: np.ndarray,
    steps: np.ndarray,
    labels: np.ndarray,
    vectors: np.ndarray,
    tally: np.ndarray,
    out: np.ndarray,
) -> None:
    for n in range(len(flat)):
        best, is_on_a_border = labels[n], False
        for face in range(6):
            is_on_a_border |= neighbours[n, face] >= 0 and labels[neighbours[n, face]] != best
        if not is_on_a_border:
            continue
        tally[:] = 0
        for step in steps:
            other = numbers[flat[n] + step]
            if other >= 0:
                unlike = np.float32(1)
                for f in range(vectors.shape[1]):
                    unlike += (vectors[n, f] - vectors[other, f]) ** 2
                label = labels[other]
                tally[label] += np.float32(1) / (unlike * unlike)
                best = label if tally[label] > tally[best] else best
        out[n] = best
