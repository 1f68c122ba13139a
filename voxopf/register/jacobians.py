"""This module measures how a displacement field changes volumes, and keeps that within bounds."""

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.jit import inline, kernel

_MOST_PASSES = 5000


def determinants(coordinates: np.ndarray) -> np.ndarray:
    """Return the volume of each cell, given the ``coordinates`` (x, y, z, 3) of the centres.

    The Jacobian is taken by central differences. The outermost cells get 0.
    """
    out = np.zeros(coordinates.shape[:3], np.float32)
    _determinants(coordinates, out)
    return out


@kernel
def _determinants(coordinates: np.ndarray, out: np.ndarray) -> None:
    for x in range(1, out.shape[0] - 1):
        for y in range(1, out.shape[1] - 1):
            for z in range(1, out.shape[2] - 1):
                for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
                    u = coordinates[x + 1, y, z, a] - coordinates[x - 1, y, z, a]
                    vb = coordinates[x, y + 1, z, b] - coordinates[x, y - 1, z, b]
                    vc = coordinates[x, y + 1, z, c] - coordinates[x, y - 1, z, c]
                    wb = coordinates[x, y, z + 1, b] - coordinates[x, y, z - 1, b]
                    wc = coordinates[x, y, z + 1, c] - coordinates[x, y, z - 1, c]
                    out[x, y, z] += u * (vb * wc - vc * wb) / 8


def unfold(field: np.ndarray, least: float, most: float) -> None:
    """Smooth a displacement ``field`` (x, y, z, 3) in place, where its Jacobian is out of bounds.

    The field is in cells. The bounds then hold for the differences to either neighbour along each
    axis, and so for central differences. The outermost cells are not checked.
    """
    to_check, to_smooth = np.zeros((2, *field.shape[:3]), bool)
    to_check[:] = True
    for passes in range(_MOST_PASSES):
        if not _mark_out_of_bounds(field, least, most, to_check, to_smooth):
            return
        _smooth_marked(field, to_smooth, 1 + passes // 20, to_check)
    raise VoxopfError("the warp to the template keeps folding; check the scan, and any mask")


@inline
def _edge(
    field: np.ndarray, x: int, y: int, z: int, i: int, j: int, k: int
) -> tuple[float, float, float]:
    """Return the displaced vector from cell (x, y, z) to its neighbour at offset (i, j, k)."""
    a, b, c = x + i, y + j, z + k
    return (
        i + field[a, b, c, 0] - field[x, y, z, 0],
        j + field[a, b, c, 1] - field[x, y, z, 1],
        k + field[a, b, c, 2] - field[x, y, z, 2],
    )


@kernel
def _mark_out_of_bounds(
    field: np.ndarray, least: float, most: float, to_check: np.ndarray, out: np.ndarray
) -> int:
    """Mark the cells whose Jacobian is out of bounds, and return their count."""
    count = 0
    for x in range(1, field.shape[0] - 1):
        for y in range(1, field.shape[1] - 1):
            for z in range(1, field.shape[2] - 1):
                out[x, y, z] = False
                if not to_check[x, y, z]:
                    continue
                to_check[x, y, z] = False
                low, high = np.inf, 0.0
                along_z = _edge(field, x, y, z, 0, 0, -1), _edge(field, x, y, z, 0, 0, 1)
                along_y = _edge(field, x, y, z, 0, -1, 0), _edge(field, x, y, z, 0, 1, 0)
                for i in (-1, 1):
                    a = _edge(field, x, y, z, i, 0, 0)
                    for j, b in ((-i, along_y[0]), (i, along_y[1])):
                        u, v = a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2]
                        w = a[0] * b[1] - a[1] * b[0]
                        for k, c in ((-j, along_z[0]), (j, along_z[1])):
                            volume = k * (u * c[0] + v * c[1] + w * c[2])
                            low, high = min(low, volume), max(high, volume)
                out[x, y, z] = low < least or high > most
                count += out[x, y, z]
    return count


@kernel
def _smooth_marked(field: np.ndarray, marked: np.ndarray, reach: int, to_check: np.ndarray) -> None:
    """Pull the field within ``reach`` cells of a marked cell towards its neighbours' mean."""
    nx, ny, nz, _ = field.shape
    for x in range(nx):
        for y in range(ny):
            for z in range(nz):
                if not marked[x, y, z]:
                    continue
                for a in range(max(x - reach - 1, 0), min(x + reach + 2, nx)):
                    for b in range(max(y - reach - 1, 0), min(y + reach + 2, ny)):
                        for c in range(max(z - reach - 1, 0), min(z + reach + 2, nz)):
                            to_check[a, b, c] = True
                            if abs(a - x) + abs(b - y) + abs(c - z) > reach:
                                continue
                            for n in range(3):
                                total = field[max(a - 1, 0), b, c, n]
                                total += field[min(a + 1, nx - 1), b, c, n]
                                total += field[a, max(b - 1, 0), c, n]
                                total += field[a, min(b + 1, ny - 1), c, n]
                                total += field[a, b, max(c - 1, 0), n]
                                total += field[a, b, min(c + 1, nz - 1), n]
                                field[a, b, c, n] += 0.3 * (total / 6 - field[a, b, c, n])
