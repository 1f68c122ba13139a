"""These filters read a voxel's nearest neighbours, so each pass trims one voxel from each side."""

import itertools

import numpy as np

from voxopf.core.jit import kernel

OUTSIDE = np.float32(-1e6)
"""This value marks a voxel that every filter must ignore."""

_LANES = 16
"""A row's span is widened to a multiple of this many voxels, which the processor runs fastest."""
_OFFSETS = np.array(list(itertools.product(range(3), repeat=3)))


def denoise(
    values: np.ndarray, zooms: np.ndarray, noise: float, blur: float, tolerance: float
) -> np.ndarray:
    """Average each voxel with those neighbours that look like it in a slightly blurred copy.

    ``blur`` is a face neighbour's weight in that copy, and neighbours count until they differ by
    ``tolerance`` times the ``noise``. The result is two voxels smaller on each side.
    """
    nearness = (zooms.min() / zooms) ** 2
    steps = np.abs(_OFFSETS - 1)
    guide = weighted_mean(values, values, np.prod((blur * nearness) ** steps, axis=1), 1e4)
    inner = np.ascontiguousarray(values[1:-1, 1:-1, 1:-1])
    return weighted_mean(
        inner, guide, np.prod(nearness**steps, axis=1), max(tolerance * noise, 1e-4)
    )


def weighted_mean(
    values: np.ndarray, guide: np.ndarray, weights: np.ndarray, width: float
) -> np.ndarray:
    """Return 3 x 3 x 3 means, weighted by ``weights`` * (1 - (``guide`` step / ``width``)^2)^4."""
    out = np.empty([n - 2 for n in values.shape], np.float32)
    sums = np.empty((2, out.shape[2]), np.float32)
    _weighted_mean(values, guide, weights.astype(np.float32), np.float32(1 / width), sums, out)
    return out


@kernel
def _weighted_mean(
    values: np.ndarray,
    guide: np.ndarray,
    weights: np.ndarray,
    sharpness: float,
    sums: np.ndarray,
    out: np.ndarray,
) -> None:
    zero, one = np.float32(0), np.float32(1)
    total, mass = sums[0], sums[1]
    for x in range(out.shape[0]):
        for y in range(out.shape[1]):
            centre, result = guide[x + 1, y + 1, 1:], out[x, y]
            for z in range(len(result)):
                result[z], total[z], mass[z] = OUTSIDE, zero, zero
            first, last = 0, len(result)
            while first < last and centre[first] == OUTSIDE:
                first += 1
            while first < last and centre[last - 1] == OUTSIDE:
                last -= 1
            last = min(last + (first - last) % _LANES, len(result))
            first = max(first - (first - last) % _LANES, 0)
            centre, result = centre[first:last], result[first:last]
            for row in range(9 if first < last else 0):
                near = values[x + row // 3, y + row % 3, first:]
                like = guide[x + row // 3, y + row % 3, first:]
                spatial = (weights[3 * row], weights[3 * row + 1], weights[3 * row + 2])
                for z in range(len(result)):  # This loop has no branch, so that it vectorises.
                    sum_, count = total[z], mass[z]
                    for k in range(3):
                        step = (like[z + k] - centre[z]) * sharpness
                        weight = max(one - step * step, zero)
                        weight *= weight
                        weight *= weight * spatial[k]
                        sum_ += weight * near[z + k]
                        count += weight
                    total[z], mass[z] = sum_, count
            for z in range(len(result)):
                result[z] = total[z] / mass[z] if centre[z] != OUTSIDE else OUTSIDE


def extremes(values: np.ndarray, inside: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Return (n, 3): each ``inside`` voxel's value, and the minimum and maximum of it and its six
    face neighbours. A neighbour's value is interpolated ``reach[axis]`` of the way towards it."""
    out = np.empty((np.count_nonzero(inside), 3), np.float32)
    rows = np.empty((2, inside.shape[2]), np.float32)
    _extremes(values, np.ascontiguousarray(inside), reach.astype(np.float32), rows, out)
    return out


@kernel
def _extremes(
    values: np.ndarray, inside: np.ndarray, reach: np.ndarray, rows: np.ndarray, out: np.ndarray
) -> None:
    down, up = rows[0], rows[1]
    count = 0
    for x in range(inside.shape[0]):
        for y in range(inside.shape[1]):
            centre = values[x + 1, y + 1, 1:]
            for z in range(len(up)):
                down[z] = up[z] = 0
            for face in range(6):
                axis, side = face // 2, 2 * (face % 2) - 1
                near = values[
                    x + 1 + side * (axis == 0), y + 1 + side * (axis == 1), 1 + side * (axis == 2) :
                ]
                part = reach[axis]
                for z in range(len(up)):
                    step = (near[z] - centre[z]) * part if near[z] != OUTSIDE else np.float32(0)
                    down[z], up[z] = min(down[z], step), max(up[z], step)
            for z in range(len(up)):
                if inside[x, y, z]:
                    out[count, 0] = centre[z]
                    out[count, 1] = centre[z] + down[z]
                    out[count, 2] = centre[z] + up[z]
                    count += 1
