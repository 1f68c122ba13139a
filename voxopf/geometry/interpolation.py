"""These kernels read an array between its elements. Coordinates count those elements."""

import numpy as np

from voxopf.core.jit import inline, kernel


def trilinear(field: np.ndarray, coordinates: list[np.ndarray]) -> np.ndarray:
    """Return ``field`` at every combination of the three axes' ``coordinates``.

    Those of each axis must ascend, and lie within the field.
    """
    out = np.empty([len(p) for p in coordinates], np.float32)
    below = [p.astype(np.uint32) for p in coordinates]
    fractions = [(p - b).astype(np.float32) for p, b in zip(coordinates, below, strict=True)]
    row = np.zeros(field.shape[2] + 1, np.float32)
    _trilinear(np.ascontiguousarray(field, np.float32), tuple(below), tuple(fractions), row, out)
    return out


@kernel
def _trilinear(
    field: np.ndarray,
    below: tuple[np.ndarray, ...],
    fractions: tuple[np.ndarray, ...],
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    (xs, ys, zs), (us, vs, ws), one = below, fractions, np.uint32(1)
    for i in range(len(xs)):
        x0, x1, u = xs[i], min(xs[i] + 1, field.shape[0] - 1), us[i]
        for j in range(len(ys) if len(zs) else 0):
            y0, y1, v = ys[j], min(ys[j] + 1, field.shape[1] - 1), vs[j]
            a, b, c, d = field[x0, y0], field[x0, y1], field[x1, y0], field[x1, y1]
            # Unsigned indices spare the checks for negative ones, so that the loops vectorise.
            for z in range(np.uint64(zs[0]), np.uint64(min(zs[-1] + 2, len(a)))):
                near, far = a[z] + v * (b[z] - a[z]), c[z] + v * (d[z] - c[z])
                row[z] = near + u * (far - near)
            line = out[i, j]
            for k in range(len(line)):
                low = row[zs[k]]
                line[k] = low + ws[k] * (row[zs[k] + one] - low)


def sample(fields: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return the trilinear values (n, c) of ``fields`` (x, y, z, c) at ``coordinates`` (n, 3).

    Past its edges, a field is constant.
    """
    out = np.zeros((len(coordinates), fields.shape[3]), np.float32)
    _sample(fields, np.ascontiguousarray(coordinates), out)
    return out


@kernel
def _sample(fields: np.ndarray, coordinates: np.ndarray, out: np.ndarray) -> None:
    nx, ny, nz, _ = fields.shape
    for n in range(len(coordinates)):
        x = min(max(coordinates[n, 0], 0.0), nx - 1.0)
        y = min(max(coordinates[n, 1], 0.0), ny - 1.0)
        z = min(max(coordinates[n, 2], 0.0), nz - 1.0)
        for i, u in ((int(x), 1 - x + int(x)), (min(int(x) + 1, nx - 1), x - int(x))):
            for j, v in ((int(y), 1 - y + int(y)), (min(int(y) + 1, ny - 1), y - int(y))):
                for k, w in ((int(z), 1 - z + int(z)), (min(int(z) + 1, nz - 1), z - int(z))):
                    weight = np.float32(u * v * w)
                    for c in range(out.shape[1]):
                        out[n, c] += weight * fields[i, j, k, c]


def sample_cubic(values: np.ndarray, origin: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return the cubic values at ``coordinates`` (n, 3) of an array that starts at ``origin``.

    A value of 0 counts as missing, and the nearest value takes its place, so that no edge is
    darkened. The result is 0 outside the array, and where the nearest value is missing.
    """
    out = np.zeros(len(coordinates), np.float32)
    _sample_cubic(np.ascontiguousarray(values, np.float32), origin, coordinates, out)
    return out


@inline
def _weights(t: float) -> tuple[float, float, float, float]:
    """Return the Catmull-Rom weights of four samples, for a point ``t`` past the second."""
    return (
        ((2 - t) * t - 1) * t / 2,
        ((3 * t - 5) * t * t + 2) / 2,
        ((4 - 3 * t) * t + 1) * t / 2,
        (t - 1) * t * t / 2,
    )


@kernel
def _sample_cubic(
    values: np.ndarray, origin: np.ndarray, coordinates: np.ndarray, out: np.ndarray
) -> None:
    nx, ny, nz = values.shape
    for n in range(len(coordinates)):
        x, y, z = coordinates[n, 0], coordinates[n, 1], coordinates[n, 2]
        u, v, w = x - np.floor(x), y - np.floor(y), z - np.floor(z)
        i, j = int(np.floor(x)) - origin[0], int(np.floor(y)) - origin[1]
        k = int(np.floor(z)) - origin[2]
        ni, nj, nk = i + (u > 0.5), j + (v > 0.5), k + (w > 0.5)
        if not (0 <= ni < nx and 0 <= nj < ny and 0 <= nk < nz) or not values[ni, nj, nk]:
            continue
        nearest, total = values[ni, nj, nk], 0.0
        along_x, along_y, along_z = _weights(u), _weights(v), _weights(w)
        for di in range(4):
            for dj in range(4):
                row = (min(max(i + di - 1, 0), nx - 1), min(max(j + dj - 1, 0), ny - 1))
                line = 0.0
                for dk in range(4):
                    value = values[row[0], row[1], min(max(k + dk - 1, 0), nz - 1)]
                    line += along_z[dk] * (value if value else nearest)
                total += along_x[di] * along_y[dj] * line
        out[n] = total


def sample_nearest(values: np.ndarray, origin: np.ndarray, coordinates: np.ndarray) -> np.ndarray:
    """Return the nearest values to ``coordinates`` (n, 3) of an array that starts at ``origin``.

    The result has the array's type, and is 0 outside it.
    """
    indices = np.empty(len(coordinates), np.int64)
    _find_nearest(values.shape, origin, coordinates, indices)
    return np.append(values, values.dtype.type(0)).take(indices)


@kernel
def _find_nearest(
    shape: tuple[int, ...], origin: np.ndarray, coordinates: np.ndarray, out: np.ndarray
) -> None:
    """Write each point's flat index, or -1 for a point outside."""
    for n in range(len(coordinates)):
        # Grids half a voxel apart tie everywhere. A nudge decides ties, so that rounding does not.
        i = int(np.floor(coordinates[n, 0] + 0.501)) - origin[0]
        j = int(np.floor(coordinates[n, 1] + 0.501)) - origin[1]
        k = int(np.floor(coordinates[n, 2] + 0.501)) - origin[2]
        is_inside = 0 <= i < shape[0] and 0 <= j < shape[1] and 0 <= k < shape[2]
        out[n] = (i * shape[1] + j) * shape[2] + k if is_inside else -1
