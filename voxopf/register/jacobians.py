"""How a field of shifts changes volumes, and keeping that within bounds."""

import numpy as np

from voxopf.core.jit import inline, kernel

_MOST_PASSES = 5000


def determinants(places: np.ndarray) -> np.ndarray:
    """The volume that each cell has, if its centre lies at these ``places`` (x, y, z, 3).

    By central differences. The outermost cells get 0.
    """
    out = np.zeros(places.shape[:3], np.float32)
    _determinants(places, out)
    return out


@kernel
def _determinants(places: np.ndarray, out: np.ndarray) -> None:
    for x in range(1, out.shape[0] - 1):
        for y in range(1, out.shape[1] - 1):
            for z in range(1, out.shape[2] - 1):
                for a, b, c in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
                    u = places[x + 1, y, z, a] - places[x - 1, y, z, a]
                    vb = places[x, y + 1, z, b] - places[x, y - 1, z, b]
                    vc = places[x, y + 1, z, c] - places[x, y - 1, z, c]
                    wb = places[x, y, z + 1, b] - places[x, y, z - 1, b]
                    wc = places[x, y, z + 1, c] - places[x, y, z - 1, c]
                    out[x, y, z] += u * (vb * wc - vc * wb) / 8


def unfold(shifts: np.ndarray, least: float, most: float) -> None:
    """Smooth the field in place, just where it is needed to bring its Jacobian within bounds.

    That holds with the differences to either neighbour along each axis, and so for their means.
    The outermost cells are not looked at.
    """
    to_check, to_smooth = np.zeros((2, *shifts.shape[:3]), bool)
    to_check[:] = True
    for passes in range(_MOST_PASSES):
        if not _mark(shifts, least, most, to_check, to_smooth):
            return
        _relax(shifts, to_smooth, 1 + passes // 20, to_check)
    raise ArithmeticError("a warp could not be unfolded")


@inline
def _edge(
    shifts: np.ndarray, x: int, y: int, z: int, i: int, j: int, k: int
) -> tuple[float, float, float]:
    """Where the step from a cell to its neighbour leads."""
    a, b, c = x + i, y + j, z + k
    return (
        i + shifts[a, b, c, 0] - shifts[x, y, z, 0],
        j + shifts[a, b, c, 1] - shifts[x, y, z, 1],
        k + shifts[a, b, c, 2] - shifts[x, y, z, 2],
    )


@kernel
def _mark(
    shifts: np.ndarray, least: float, most: float, to_check: np.ndarray, out: np.ndarray
) -> int:
    """Mark the cells that are out of bounds, and count them."""
    count = 0
    for x in range(1, shifts.shape[0] - 1):
        for y in range(1, shifts.shape[1] - 1):
            for z in range(1, shifts.shape[2] - 1):
                out[x, y, z] = False
                if not to_check[x, y, z]:
                    continue
                to_check[x, y, z], low, high = False, np.inf, 0.0
                along_z = _edge(shifts, x, y, z, 0, 0, -1), _edge(shifts, x, y, z, 0, 0, 1)
                along_y = _edge(shifts, x, y, z, 0, -1, 0), _edge(shifts, x, y, z, 0, 1, 0)
                for i in (-1, 1):
                    a = _edge(shifts, x, y, z, i, 0, 0)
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
def _relax(shifts: np.ndarray, marked: np.ndarray, reach: int, to_check: np.ndarray) -> None:
    """Move each cell within ``reach`` of a marked one some way to the mean of its neighbours."""
    nx, ny, nz, _ = shifts.shape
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
                                total = shifts[max(a - 1, 0), b, c, n]
                                total += shifts[min(a + 1, nx - 1), b, c, n]
                                total += shifts[a, max(b - 1, 0), c, n]
                                total += shifts[a, min(b + 1, ny - 1), c, n]
                                total += shifts[a, b, max(c - 1, 0), n]
                                total += shifts[a, b, min(c + 1, nz - 1), n]
                                shifts[a, b, c, n] += 0.3 * (total / 6 - shifts[a, b, c, n])
