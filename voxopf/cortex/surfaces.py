"""A surface is a cloud of points in mm. This module finds each ribbon cell's nearest point."""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.geometry.cells import MaskCells

_SWEEPS = 2


class Surface(NamedTuple):
    """Each of the ``points`` (n, 3), in mm, lies beside the cell numbered in ``cells`` (n,)."""

    points: np.ndarray
    cells: np.ndarray


def find_crossings(cells: MaskCells, field: np.ndarray, beyond: np.ndarray) -> Surface:
    """Return the zeros of ``field`` between the cells and their neighbours in mask ``beyond``."""
    open_faces = np.flatnonzero(cells.neighbours < 0)
    rows, faces = open_faces // 6, open_faces % 6
    others = cells.flat[rows] + cells.steps[faces]
    crosses = beyond.ravel()[others]
    rows, faces, others = rows[crosses], faces[crosses], others[crosses]
    here = np.abs(field.ravel()[cells.flat[rows]]) + np.float32(1e-6)
    there = np.abs(field.ravel()[others]) + np.float32(1e-6)
    points = cells.coordinates[rows] + (here / (here + there))[:, None] * cells.offsets[faces]
    return Surface(points, rows)


def nearest(cells: MaskCells, surface: Surface) -> np.ndarray:
    """Return the number of each cell's nearest point, or -1 if no path of cells leads to one.

    Cells pass their points on to their neighbours (Danielsson, 1980), which now and then misses the
    nearest by a fraction of a cell.
    """
    found = np.full(len(cells.flat), -1, np.int32)
    squares = np.full(len(found), np.inf, np.float32)
    _propagate(cells.coordinates, cells.neighbours, surface.points, surface.cells, squares, found)
    return found


@inline
def _squared_distance(coordinates: np.ndarray, n: int, points: np.ndarray, point: int) -> float:
    x, y = coordinates[n, 0] - points[point, 0], coordinates[n, 1] - points[point, 1]
    return x * x + y * y + (coordinates[n, 2] - points[point, 2]) ** 2


@kernel
def _propagate(
    coordinates: np.ndarray,
    neighbours: np.ndarray,
    points: np.ndarray,
    beside: np.ndarray,
    squares: np.ndarray,
    found: np.ndarray,
) -> None:
    for point in range(len(points)):
        n = beside[point]
        square = _squared_distance(coordinates, n, points, point)
        if square < squares[n]:
            squares[n], found[n] = square, point
    for sweep in range(2 * _SWEEPS):
        for step in range(len(found)):
            n = len(found) - 1 - step if sweep % 2 else step
            for face in range(6):
                other = neighbours[n, face]
                if other >= 0 and found[other] >= 0 and found[other] != found[n]:
                    square = _squared_distance(coordinates, n, points, found[other])
                    if square < squares[n]:
                        squares[n], found[n] = square, found[other]


def distances(cells: MaskCells, one: Surface, other: Surface, closest: np.ndarray) -> np.ndarray:
    """Return the mm from each point of ``one`` to ``other``. ``closest`` is its ``nearest()``."""
    out = np.full(len(one.points), np.inf, np.float32)
    _least_distances(one.points, one.cells, cells.neighbours, other.points, closest, out)
    return np.sqrt(out)


@kernel
def _least_distances(
    points: np.ndarray,
    beside: np.ndarray,
    neighbours: np.ndarray,
    others: np.ndarray,
    closest: np.ndarray,
    out: np.ndarray,
) -> None:
    for n in range(len(points)):
        for face in range(7):
            cell = neighbours[beside[n], face] if face < 6 else np.int32(beside[n])
            if cell >= 0 and closest[cell] >= 0:
                out[n] = min(out[n], _squared_distance(points, n, others, closest[cell]))
