"""This module inverts a displacement field by Newton's method."""

import numpy as np

from voxopf.core.jit import inline, kernel

_CLOSE = 0.01**2
"""The search ends when it misses by less than this squared distance, in cells."""
_MOST_STEPS = 60


def invert_field(displacement: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the points that a ``displacement`` (x, y, z, 3) takes to the ``targets`` (..., 3).

    All are measured in the field's cells. Past its edges, the field is constant.
    """
    rows = np.ascontiguousarray(targets, np.float32).reshape(-1, targets.shape[-2], 3)
    out = np.empty_like(rows)
    _solve(displacement, rows, np.empty((4, 3)), out)
    return out.reshape(targets.shape)


@inline
def _value_and_jacobian(field: np.ndarray, p: tuple[float, float, float], out: np.ndarray) -> None:
    """Write the map's derivative along each axis into rows 0 to 2, and its value into row 3."""
    nx, ny, nz, _ = field.shape
    x, y = min(max(p[0], 0.0), nx - 1.0), min(max(p[1], 0.0), ny - 1.0)
    z = min(max(p[2], 0.0), nz - 1.0)
    i, j, k = min(int(x), nx - 2), min(int(y), ny - 2), min(int(z), nz - 2)
    u, v, w = x - i, y - j, z - k
    for n in range(3):
        a, b = field[i, j, k, n], field[i, j + 1, k, n]
        c, d = field[i + 1, j, k, n], field[i + 1, j + 1, k, n]
        da, db = field[i, j, k + 1, n] - a, field[i, j + 1, k + 1, n] - b
        dc, dd = field[i + 1, j, k + 1, n] - c, field[i + 1, j + 1, k + 1, n] - d
        a, b, c, d = a + w * da, b + w * db, c + w * dc, d + w * dd
        near, far = a + v * (b - a), c + v * (d - c)
        along_z = (1 - u) * (da + v * (db - da)) + u * (dc + v * (dd - dc))
        out[0, n] = (n == 0) + (x == p[0]) * (far - near)
        out[1, n] = (n == 1) + (y == p[1]) * (b - a + u * (d - c - b + a))
        out[2, n] = (n == 2) + (z == p[2]) * along_z
        out[3, n] = p[n] + near + u * (far - near)


@inline
def _determinant(m: np.ndarray, a: int, b: int, c: int) -> float:
    return (
        m[a, 0] * (m[b, 1] * m[c, 2] - m[b, 2] * m[c, 1])
        + m[a, 1] * (m[b, 2] * m[c, 0] - m[b, 0] * m[c, 2])
        + m[a, 2] * (m[b, 0] * m[c, 1] - m[b, 1] * m[c, 0])
    )


@kernel
def _solve(field: np.ndarray, targets: np.ndarray, local: np.ndarray, out: np.ndarray) -> None:
    """Solve for each target, from the last answer in its row. Halve a step that does no good."""
    for row in range(out.shape[0]):
        dx = dy = dz = 0.0
        for n in range(out.shape[1]):
            x, y, z = targets[row, n, 0], targets[row, n, 1], targets[row, n, 2]
            least, u, v, w = np.inf, 0.0, 0.0, 0.0
            for _ in range(_MOST_STEPS):
                _value_and_jacobian(field, (x + dx - u, y + dy - v, z + dz - w), local)
                local[3, 0] -= x
                local[3, 1] -= y
                local[3, 2] -= z
                miss = local[3, 0] ** 2 + local[3, 1] ** 2 + local[3, 2] ** 2
                if miss >= least:
                    u, v, w = u / 2, v / 2, w / 2
                    continue
                least, dx, dy, dz = miss, dx - u, dy - v, dz - w
                if miss < _CLOSE:
                    break
                # Cramer's rule gives Newton's step.
                jacobian = max(_determinant(local, 0, 1, 2), 0.01)
                u = _determinant(local, 3, 1, 2) / jacobian
                v = _determinant(local, 0, 3, 2) / jacobian
                w = _determinant(local, 0, 1, 3) / jacobian
            out[row, n, 0], out[row, n, 1], out[row, n, 2] = x + dx, y + dy, z + dz
