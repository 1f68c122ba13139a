"""Smoothing parcels along the ribbon, and not across a sulcus."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.cortex.cells import Cells

_RADIUS_MM, _ROUNDS = 3.5, 3


def voted(cells: Cells, labels: np.ndarray, facing: np.ndarray) -> np.ndarray:
    """Each cell beside another label takes that of most near cells. Labels are under 256.

    A cell's say is the greater the more it faces the same way, so the other bank has none.
    """
    reach = (_RADIUS_MM // cells.spacing).astype(int).clip(1)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    near = np.square(offsets * np.minimum(cells.spacing, _RADIUS_MM)).sum(axis=1) <= _RADIUS_MM**2
    steps, numbers = offsets[near] @ cells.steps[:3], cells.numbers.ravel()
    for _ in range(_ROUNDS):
        out, tally = labels.copy(), np.zeros(256, np.float32)
        _vote(cells.flat, cells.neighbours, numbers, steps, labels, facing, tally, out)
        labels = out
    return labels


@kernel
def _vote(
    flat: np.ndarray,
    neighbours: np.ndarray,
    numbers: np.ndarray,
    steps: np.ndarray,
    labels: np.ndarray,
    facing: np.ndarray,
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
            other = numbers[min(max(flat[n] + step, 0), len(numbers) - 1)]
            if other >= 0:
                cosine = facing[n, 0] * facing[other, 0] + facing[n, 1] * facing[other, 1]
                label = labels[other]
                tally[label] += max(cosine + facing[n, 2] * facing[other, 2], np.float32(0))
                best = label if tally[label] > tally[best] else best
        out[n] = best
