"""Diffeomorphic demons (Vercauteren et al., NeuroImage 2009) register maps of several channels.

A displacement (x, y, z, 3) is in cells: fixed cell ``p`` matches moving ``p + displacement[p]``.
"""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import inline, kernel
from voxopf.geometry.blur import quick_blur
from voxopf.register.maps import CHANNELS

_MOMENTUM = 0.5
_DAMPING, _FLOOR = np.float32(1 / 9), np.float32(1e-3)
"""In a force's divisor, the damping caps it at 1.5 cells, and the floor stills flat regions."""


class Level(NamedTuple):
    """In each round, the update is blurred by ``fluid`` cells and multiplied by ``gain``. Then the
    whole displacement is blurred by ``elastic`` cells."""

    rounds: int
    fluid: float
    elastic: float
    gain: float


def demons(
    fixed: np.ndarray,
    moving: np.ndarray,
    counted: np.ndarray,
    displacement: np.ndarray,
    level: Level,
) -> np.ndarray:
    """Return an improved ``displacement``. Only the ``counted`` cells exert a force."""
    update = np.zeros_like(displacement)
    for _ in range(level.rounds):
        update *= np.float32(_MOMENTUM)
        force = compute_forces(fixed, warp_maps(moving, displacement), counted, level.gain)
        update += quick_blur(force, level.fluid)
        displacement = quick_blur(compose_displacements(displacement, update), level.elastic)
    return displacement


def warp_maps(moving: np.ndarray, displacement: np.ndarray) -> np.ndarray:
    out = np.empty_like(moving)
    _warp(moving.ravel(), displacement, out)
    return out


def compose_displacements(displacement: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return the displacement that applies ``step`` first, and then ``displacement``."""
    out = np.empty_like(displacement)
    _warp_displacement(displacement.ravel(), step, out)
    return np.add(out, step, out=out)


def compute_forces(
    fixed: np.ndarray, moved: np.ndarray, counted: np.ndarray, gain: float
) -> np.ndarray:
    """Return the forces (x, y, z, 3) from both maps' mean gradient. The outermost cells get 0."""
    out = np.zeros((*counted.shape, 3), np.float32)
    _compute_forces(fixed, moved, counted, np.float32(gain), out)
    return out


@inline
def _cell_below(cell: int, offset: float, cells: int) -> tuple[np.uint64, np.float32]:
    """Return the cell below ``cell + offset``, and the fraction past it. Edges repeat."""
    coordinate = min(max(np.float32(cell) + offset, np.float32(0)), np.float32(cells - 1))
    below = min(np.int32(coordinate), np.int32(cells - 2))
    return np.uint64(below), np.float32(coordinate - np.float32(below))


@inline
def _interpolate(flat: np.ndarray, at: np.uint64, strides: tuple, fractions: tuple) -> float:
    """Interpolate trilinearly between the value at index ``at`` and its seven upper neighbours."""
    (dx, dy, dz), (u, v, w) = strides, fractions
    a = flat[at] + w * (flat[at + dz] - flat[at])
    b = flat[at + dy] + w * (flat[at + dy + dz] - flat[at + dy])
    c = flat[at + dx] + w * (flat[at + dx + dz] - flat[at + dx])
    d = flat[at + dx + dy] + w * (flat[at + dx + dy + dz] - flat[at + dx + dy])
    near, far = a + v * (b - a), c + v * (d - c)
    return near + u * (far - near)


@inline
def _resample(flat: np.ndarray, displacement: np.ndarray, channels: int, out: np.ndarray) -> None:
    nx, ny, nz, _ = displacement.shape
    strides = np.uint64(ny * nz * channels), np.uint64(nz * channels), np.uint64(channels)
    for x in range(nx):
        for y in range(ny):
            for z in range(nz):
                i, u = _cell_below(x, displacement[x, y, z, 0], nx)
                j, v = _cell_below(y, displacement[x, y, z, 1], ny)
                k, w = _cell_below(z, displacement[x, y, z, 2], nz)
                at = i * strides[0] + j * strides[1] + k * strides[2]
                for c in range(channels):
                    out[x, y, z, c] = _interpolate(flat, at + np.uint64(c), strides, (u, v, w))


@kernel
def _warp(moving: np.ndarray, displacement: np.ndarray, out: np.ndarray) -> None:
    _resample(moving, displacement, CHANNELS, out)


@kernel
def _warp_displacement(displacement: np.ndarray, step: np.ndarray, out: np.ndarray) -> None:
    _resample(displacement, step, 3, out)


@kernel
def _compute_forces(
    fixed: np.ndarray, moved: np.ndarray, counted: np.ndarray, gain: float, out: np.ndarray
) -> None:
    nx, ny, nz, _ = fixed.shape
    f, m = fixed, moved
    quarter = np.float32(0.25)
    for x in range(1, nx - 1):
        for y in range(1, ny - 1):
            for z in range(1, nz - 1):
                if not counted[x, y, z]:
                    continue
                along_x = along_y = along_z = np.float32(0)
                divisor = _FLOOR
                for c in range(CHANNELS):
                    error = f[x, y, z, c] - m[x, y, z, c]
                    u = f[x + 1, y, z, c] - f[x - 1, y, z, c] + m[x + 1, y, z, c]
                    u -= m[x - 1, y, z, c]
                    v = f[x, y + 1, z, c] - f[x, y - 1, z, c] + m[x, y + 1, z, c]
                    v -= m[x, y - 1, z, c]
                    w = f[x, y, z + 1, c] - f[x, y, z - 1, c] + m[x, y, z + 1, c]
                    w -= m[x, y, z - 1, c]
                    u, v, w = quarter * u, quarter * v, quarter * w
                    along_x += error * u
                    along_y += error * v
                    along_z += error * w
                    divisor += u * u + v * v + w * w + _DAMPING * error * error
                out[x, y, z, 0] = along_x * gain / divisor
                out[x, y, z, 1] = along_y * gain / divisor
                out[x, y, z, 2] = along_z * gain / divisor
