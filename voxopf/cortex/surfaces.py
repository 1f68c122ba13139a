"""Surfaces as clouds of points in mm, and each ribbon cell's nearest point."""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.cortex.cells import Cells

_SWEEPS = 2


class Surface(NamedTuple):
    """``points`` (n, 3), each of which lies beside one of the ``cells``."""

    points: np.ndarray
    cells: np.ndarray


def crossings(cells: Cells, field: np.ndarray, beyond: np.ndarray) -> Surface:
    """Where ``field`` passes 0 on the way from a cell to a neighbour that is ``beyond``."""
    open_faces = np.flatnonzero(cells.neighbours < 0)
    rows, faces = open_faces // 6, open_faces % 6
    others = cells.flat[rows] + cells.steps[faces]
    crosses = beyond.ravel()[others]
    rows, faces, others = rows[crosses], faces[crosses], others[crosses]
    here, there = (
        np.abs(field.ravel()[at]) + np.float32(1e-6) for at in (cells.flat[rows], others)
    )
    points = cells.places[rows] + (here / (here + there))[:, None] * cells.moves[faces]
    return Surface(points, rows)


def nearest(cells: Cells, surface: Surface) -> np.ndarray:
    """For each cell, the number of its nearest point, or -1 if no path of cells leads to one.

    Cells pass their points on to their neighbours (Danielsson, 1980), which now and then misses the
    nearest by a fraction of a cell.
    """
    found = np.full(len(cells.flat), -1, np.int32)
    squares = np.full(len(found), np.inf, np.float32)
    _pass_on(cells.places, cells.neighbours, surface.points, surface.cells, squares, found)
    return found


@inline
def _squared(places: np.ndarray, n: int, points: np.ndarray, point: int) -> float:
    x, y = places[n, 0] - points[point, 0], places[n, 1] - points[point, 1]
    return x * x + y * y + (places[n, 2] - points[point, 2]) ** 2


@kernel
def _pass_on(
    places: np.ndarray,
    neighbours: np.ndarray,
    points: np.ndarray,
    beside: np.ndarray,
    squares: np.ndarray,
    found: np.ndarray,
) -> None:
    for point in range(len(points)):
        n = beside[point]
        square = _squared(places, n, points, point)
        if square < squares[n]:
            squares[n], found[n] = square, point
    for sweep in range(2 * _SWEEPS):
        for step in range(len(found)):
            n = len(found) - 1 - step if sweep % 2 else step
            for face in range(6):
                other = neighbours[n, face]
                if other >= 0 and found[other] >= 0 and found[other] != found[n]:
                    square = _squared(places, n, points, found[other])
                    if square < squares[n]:
                        squares[n], found[n] = square, found[other]


def distances(cells: Cells, one: Surface, other: Surface, its_nearest: np.ndarray) -> np.ndarray:
    """From each point of ``one`` to the other, whose :func:`nearest` is ``its_nearest``."""
    out = np.full(len(one.points), np.inf, np.float32)
    _least(one.points, one.cells, cells.neighbours, other.points, its_nearest, out)
    return np.sqrt(out)


@kernel
def _least(
    points: np.ndarray,
    beside: np.ndarray,
    neighbours: np.ndarray,
    others: np.ndarray,
    its_nearest: np.ndarray,
    out: np.ndarray,
) -> None:
    for n in range(len(points)):
        for face in range(7):
            cell = neighbours[beside[n], face] if face < 6 else np.int32(beside[n])
            if cell >= 0 and its_nearest[cell] >= 0:
                out[n] = min(out[n], _squared(points, n, others, its_nearest[cell]))
