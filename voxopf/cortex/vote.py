"""A vote smooths parcels along the ribbon, and not across a sulcus."""

import numpy as np

from voxopf.core.jit import kernel
from voxopf.cortex.cells import MaskCells

_RADIUS_MM = 3.5
_ROUNDS = 3


def vote_on_borders(cells: MaskCells, labels: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """Return the labels (n,), all under 256, after nearby cells have voted on each border cell.

    Votes are weighted by the cosine of ``normals`` (n, 3), so a sulcus's far bank has no vote.
    """
    reach = (_RADIUS_MM // cells.spacing).astype(int).clip(1)
    offsets = np.argwhere(np.ones(2 * reach + 1)) - reach
    near = np.square(offsets * np.minimum(cells.spacing, _RADIUS_MM)).sum(axis=1) <= _RADIUS_MM**2
    steps = offsets[near] @ cells.steps[:3]
    numbers = cells.numbers.ravel()
    for _ in range(_ROUNDS):
        out, tally = labels.copy(), np.zeros(256, np.float32)
        _vote(cells.flat, cells.neighbours, numbers, steps, labels, normals, tally, out)
        labels = out
    return labels


@kernel
def _vote(
    flat: np.ndarray,
    neighbours: np.ndarray,
    numbers: np.ndarray,
    steps: np.ndarray,
    labels: np.ndarray,
    normals: np.ndarray,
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
                cosine = normals[n, 0] * normals[other, 0] + normals[n, 1] * normals[other, 1]
                label = labels[other]
                tally[label] += max(cosine + normals[n, 2] * normals[other, 2], np.float32(0))
                best = label if tally[label] > tally[best] else best
        out[n] = best
