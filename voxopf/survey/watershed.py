"""A seeded watershed makes the inside and the outside meet at the lowest pass between them."""

import numpy as np

from voxopf.core.jit import inline, kernel

INSIDE, OUTSIDE = 1, 2


def watershed(
    relief: np.ndarray, domain: np.ndarray, inside: np.ndarray, suspect: np.ndarray
) -> np.ndarray:
    """Flood ``domain`` from its peaks down; return INSIDE, OUTSIDE or 0 for each cell.

    A ``suspect`` cell claims its basin for the outside only if the inside has not reached it first,
    so a few wrong suspects do little harm.
    """
    marks = np.pad(np.where(inside, INSIDE, OUTSIDE * suspect).astype(np.uint8), 1)
    cells = np.flatnonzero(np.pad(domain, 1))
    heights = np.pad(relief, 1).ravel()
    cells = cells[np.argsort(-heights[cells], kind="stable")]
    steps = np.array([sign * stride for stride in marks.strides for sign in (-1, 1)])
    sides = np.zeros_like(marks)
    _flood(cells, steps, heights, marks.ravel(), np.full(marks.size, -1), sides.ravel())
    return sides[1:-1, 1:-1, 1:-1]


@inline
def _find_root(parent: np.ndarray, cell: int) -> int:
    while parent[cell] != cell:
        parent[cell] = parent[parent[cell]]
        cell = parent[cell]
    return cell


@kernel
def _flood(
    cells: np.ndarray,
    steps: np.ndarray,
    heights: np.ndarray,
    marks: np.ndarray,
    parent: np.ndarray,
    sides: np.ndarray,
) -> None:
    """Give each cell, and undecided basins beside it, the side of its highest decided neighbour."""
    for cell in cells:
        side, highest = 0, -np.inf
        parent[cell] = cell
        for step in steps:
            if parent[cell + step] >= 0:
                basin = _find_root(parent, cell + step)
                if not sides[basin]:
                    parent[basin] = cell
                elif heights[cell + step] > highest:
                    side, highest = sides[basin], heights[cell + step]
        sides[cell] = marks[cell] if marks[cell] == INSIDE or not side else side
    for cell in cells:
        sides[cell] = sides[_find_root(parent, cell)]
