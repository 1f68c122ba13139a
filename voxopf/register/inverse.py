"""The inverse of a field of shifts."""

import numpy as np

from voxopf.core.jit import inline, kernel

_CLOSE = 0.01**2
"""A squared distance in cells."""
_MOST_STEPS = 60


def sources(shifts: np.ndarray, to_cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """For each cell of another grid, the place ``p`` (x, y, z, 3) that the shifts take to it.

    ``to_cells`` takes that grid to the cells of the ``shifts``, whose edges repeat.
    """
    out = np.empty((*shape, 3), np.float32)
    _search(shifts, to_cells, np.empty((4, 3)), out)
    return out


@inline
def _look(shifts: np.ndarray, p: tuple[float, float, float], out: np.ndarray) -> None:
    """Into the rows of ``out``: the map's slope along each axis at ``p``, and where that goes."""
    nx, ny, nz, _ = shifts.shape
    x, y = min(max(p[0], 0.0), nx - 1.0), min(max(p[1], 0.0), ny - 1.0)
    z = min(max(p[2], 0.0), nz - 1.0)
    i, j, k = min(int(x), nx - 2), min(int(y), ny - 2), min(int(z), nz - 2)
    u, v, w = x - i, y - j, z - k
    for n in range(3):
        a, b = shifts[i, j, k, n], shifts[i, j + 1, k, n]
        c, d = shifts[i + 1, j, k, n], shifts[i + 1, j + 1, k, n]
        da, db = shifts[i, j, k + 1, n] - a, shifts[i, j + 1, k + 1, n] - b
        dc, dd = shifts[i + 1, j, k + 1, n] - c, shifts[i + 1, j + 1, k + 1, n] - d
        a, b, c, d = a + w * da, b + w * db, c + w * dc, d + w * dd
        near, far = a + v * (b - a), c + v * (d - c)
        along_z = (1 - u) * (da + v * (db - da)) + u * (dc + v * (dd - dc))
        out[0, n] = (n == 0) + (x == p[0]) * (far - near)
        out[1, n] = (n == 1) + (y == p[1]) * (b - a + u * (d - c - b + a))
        out[2, n] = (n == 2) + (z == p[2]) * along_z
        out[3, n] = p[n] + near + u * (far - near)


@inline
def _volume(m: np.ndarray, a: int, b: int, c: int) -> float:
    return (
        m[a, 0] * (m[b, 1] * m[c, 2] - m[b, 2] * m[c, 1])
        + m[a, 1] * (m[b, 2] * m[c, 0] - m[b, 0] * m[c, 2])
        + m[a, 2] * (m[b, 0] * m[c, 1] - m[b, 1] * m[c, 0])
    )


@kernel
def _search(shifts: np.ndarray, m: np.ndarray, seen: np.ndarray, out: np.ndarray) -> None:
    """Newton's method, from the last cell's shift. A step that does no good is halved."""
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            dx = dy = dz = 0.0
            for c in range(out.shape[2]):
                x = m[0, 0] * a + m[0, 1] * b + m[0, 2] * c + m[0, 3]
                y = m[1, 0] * a + m[1, 1] * b + m[1, 2] * c + m[1, 3]
                z = m[2, 0] * a + m[2, 1] * b + m[2, 2] * c + m[2, 3]
                least, u, v, w = np.inf, 0.0, 0.0, 0.0
                for _ in range(_MOST_STEPS):
                    _look(shifts, (x + dx - u, y + dy - v, z + dz - w), seen)
                    seen[3, 0], seen[3, 1] = seen[3, 0] - x, seen[3, 1] - y
                    seen[3, 2] -= z
                    miss = seen[3, 0] ** 2 + seen[3, 1] ** 2 + seen[3, 2] ** 2
                    if miss >= least:
                        u, v, w = u / 2, v / 2, w / 2
                        continue
                    least, dx, dy, dz = miss, dx - u, dy - v, dz - w
                    if miss < _CLOSE:
                        break
                    whole = max(_volume(seen, 0, 1, 2), 0.01)
                    u, v = _volume(seen, 3, 1, 2) / whole, _volume(seen, 0, 3, 2) / whole
                    w = _volume(seen, 0, 1, 3) / whole
                out[a, b, c, 0], out[a, b, c, 1], out[a, b, c, 2] = x + dx, y + dy, z + dz
