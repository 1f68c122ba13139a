"""Diffeomorphic demons (Vercauteren et al., NeuroImage 2009), on maps of several channels.

Shifts (x, y, z, 3) are in cells: the fixed cell ``p`` matches the moving place ``p + shifts[p]``.
"""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.geometry.blur import quick_blur
from voxopf.register.maps import CHANNELS

_MOMENTUM = 0.5
_DAMPING, _FLOOR = np.float32(1 / 9), np.float32(1e-3)
"""In a force's divisor. The first limits it to 1.5 cells, and the second stills flat regions."""


class Level(NamedTuple):
    """Each step is blurred by ``fluid`` cells and lengthened by ``gain``. Then all of the field is
    blurred by ``elastic``."""

    rounds: int
    fluid: float
    elastic: float
    gain: float


def demons(
    fixed: np.ndarray, moving: np.ndarray, counted: np.ndarray, shifts: np.ndarray, level: Level
) -> np.ndarray:
    """Better ``shifts``. Only the ``counted`` cells pull."""
    last = np.zeros_like(shifts)
    for _ in range(level.rounds):
        last *= np.float32(_MOMENTUM)
        last += quick_blur(forces(fixed, warped(moving, shifts), counted, level.gain), level.fluid)
        shifts = quick_blur(composed(shifts, last), level.elastic)
    return shifts


def warped(moving: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    out = np.empty_like(moving)
    _warp(moving.ravel(), shifts, out)
    return out


def composed(shifts: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The shifts of going by ``step`` first."""
    out = np.empty_like(shifts)
    _warp_shifts(shifts.ravel(), step, out)
    return np.add(out, step, out=out)


def forces(fixed: np.ndarray, moved: np.ndarray, counted: np.ndarray, gain: float) -> np.ndarray:
    """From the mean of both maps' slopes. The outermost cells have none."""
    out = np.zeros((*counted.shape, 3), np.float32)
    _force(fixed, moved, counted, np.float32(gain), out)
    return out


@inline
def _below(cell: int, shift: float, cells: int) -> tuple[np.uint64, np.float32]:
    """The cell below a place, and how far past it that lies. Edges repeat."""
    place = min(max(np.float32(cell) + shift, np.float32(0)), np.float32(cells - 1))
    below = min(np.int32(place), np.int32(cells - 2))
    return np.uint64(below), np.float32(place - np.float32(below))


@inline
def _between(flat: np.ndarray, at: np.uint64, strides: tuple, parts: tuple) -> float:
    """Trilinear, from the value ``at`` an index and its seven upper neighbours."""
    (dx, dy, dz), (u, v, w) = strides, parts
    a = flat[at] + w * (flat[at + dz] - flat[at])
    b = flat[at + dy] + w * (flat[at + dy + dz] - flat[at + dy])
    c = flat[at + dx] + w * (flat[at + dx + dz] - flat[at + dx])
    d = flat[at + dx + dy] + w * (flat[at + dx + dy + dz] - flat[at + dx + dy])
    near, far = a + v * (b - a), c + v * (d - c)
    return near + u * (far - near)


@inline
def _resample(flat: np.ndarray, shifts: np.ndarray, channels: int, out: np.ndarray) -> None:
    nx, ny, nz, _ = shifts.shape
    strides = np.uint64(ny * nz * channels), np.uint64(nz * channels), np.uint64(channels)
    for x in range(nx):
        for y in range(ny):
            for z in range(nz):
                i, u = _below(x, shifts[x, y, z, 0], nx)
                j, v = _below(y, shifts[x, y, z, 1], ny)
                k, w = _below(z, shifts[x, y, z, 2], nz)
                at = i * strides[0] + j * strides[1] + k * strides[2]
                for c in range(channels):
                    out[x, y, z, c] = _between(flat, at + np.uint64(c), strides, (u, v, w))


@kernel
def _warp(moving: np.ndarray, shifts: np.ndarray, out: np.ndarray) -> None:
    _resample(moving, shifts, CHANNELS, out)


@kernel
def _warp_shifts(shifts: np.ndarray, step: np.ndarray, out: np.ndarray) -> None:
    _resample(shifts, step, 3, out)


@kernel
def _force(
    fixed: np.ndarray, moved: np.ndarray, counted: np.ndarray, gain: float, out: np.ndarray
) -> None:
    nx, ny, nz, _ = fixed.shape
    f, m, quarter = fixed, moved, np.float32(0.25)
    for x in range(1, nx - 1):
        for y in range(1, ny - 1):
            for z in range(1, nz - 1):
                if not counted[x, y, z]:
                    continue
                along_x = along_y = along_z = np.float32(0)
                divisor = _FLOOR
                for c in range(CHANNELS):
                    error = f[x, y, z, c] - m[x, y, z, c]
                    u = (
                        f[x + 1, y, z, c]
                        - f[x - 1, y, z, c]
                        + m[x + 1, y, z, c]
                        - m[x - 1, y, z, c]
                    )
                    v = (
                        f[x, y + 1, z, c]
                        - f[x, y - 1, z, c]
                        + m[x, y + 1, z, c]
                        - m[x, y - 1, z, c]
                    )
                    w = (
                        f[x, y, z + 1, c]
                        - f[x, y, z - 1, c]
                        + m[x, y, z + 1, c]
                        - m[x, y, z - 1, c]
                    )
                    u, v, w = quarter * u, quarter * v, quarter * w
                    along_x += error * u
                    along_y += error * v
                    along_z += error * w
                    divisor += u * u + v * v + w * w + _DAMPING * error * error
                out[x, y, z, 0] = along_x * gain / divisor
                out[x, y, z, 1] = along_y * gain / divisor
                out[x, y, z, 2] = along_z * gain / divisor
