"""Maps (x, y, z, CHANNELS) to register: each label has a signature, and a cell their mean."""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import kernel

CHANNELS = 4
"""A fixed number, so that the kernels' loops over them unroll."""


class Labels(NamedTuple):
    """Codes under 256, and the affine that takes their voxels to the world, in mm."""

    codes: np.ndarray
    affine: np.ndarray


class Lattice(NamedTuple):
    """Cubic cells along the world's axes. ``origin`` is the centre of the first."""

    origin: tuple[float, ...]
    size: float
    shape: tuple[int, ...]

    @property
    def affine(self) -> np.ndarray:
        affine = np.diag([self.size] * 3 + [1.0])
        affine[:3, 3] = self.origin
        return affine

    def halved(self) -> "Lattice":
        """Every second cell, from the first."""
        return Lattice(self.origin, 2 * self.size, tuple((n + 1) // 2 for n in self.shape))


def painted(
    labels: Labels, signatures: np.ndarray, lattice: Lattice, move: np.ndarray | None = None
) -> np.ndarray:
    """From eight points in each cell. ``move`` takes the lattice's world to that of the labels.

    ``signatures`` has a row for each label, and that of 0 is 0. Edges repeat.
    """
    to_world = lattice.affine if move is None else move @ lattice.affine
    to_voxels = np.linalg.solve(labels.affine, to_world)
    out = np.zeros((*lattice.shape, CHANNELS), np.float32)
    corners = (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) / 2
    offsets = corners @ to_voxels[:3, :3].T + to_voxels[:3, 3] + 0.5
    codes, eighths = (
        np.ascontiguousarray(labels.codes, np.uint8),
        (signatures / 8).astype(np.float32),
    )
    _paint(codes, eighths, to_voxels[:3, :3].copy(), offsets, out)
    return out


@kernel
def _paint(
    labels: np.ndarray,
    eighths: np.ndarray,
    linear: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    nx, ny, nz = labels.shape
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            for c in range(out.shape[2]):
                x = linear[0, 0] * a + linear[0, 1] * b + linear[0, 2] * c
                y = linear[1, 0] * a + linear[1, 1] * b + linear[1, 2] * c
                z = linear[2, 0] * a + linear[2, 1] * b + linear[2, 2] * c
                for n in range(8):
                    i = np.uint32(min(max(x + offsets[n, 0], 0.0), nx - 1.0))
                    j = np.uint32(min(max(y + offsets[n, 1], 0.0), ny - 1.0))
                    k = np.uint32(min(max(z + offsets[n, 2], 0.0), nz - 1.0))
                    label = labels[i, j, k]
                    if label:
                        for channel in range(CHANNELS):
                            out[a, b, c, channel] += eighths[label, channel]


def blurred(maps: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian of ``sigma`` cells over each of some maps (x, y, z, c). Edges repeat."""
    reach = max(int(2.5 * sigma + 0.5), 1)
    taps = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / sigma))
    nx, ny, nz, channels = maps.shape
    out = np.empty((nx, ny, nz * channels), np.float32)
    plane, row = np.empty_like(out[0]), np.empty((nz + 2 * reach) * channels, np.float32)
    rows = np.ascontiguousarray(maps, np.float32).reshape(out.shape)
    _blur(rows, (taps / taps.sum()).astype(np.float32), channels, plane, row, out)
    return out.reshape(maps.shape)


@kernel
def _blur(
    rows: np.ndarray,
    taps: np.ndarray,
    channels: int,
    plane: np.ndarray,
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    """All three axes, a plane at a time, so that the work stays in the processor's cache."""
    (nx, ny, length), reach = rows.shape, len(taps) // 2
    middle, end = row[reach * channels :], row[reach * channels + length - channels :]
    for x in range(nx):
        for y in range(ny):
            target = plane[y]
            target[:] = 0
            for t in range(len(taps)):
                source, tap = rows[min(max(x + t - reach, 0), nx - 1), y], taps[t]
                for i in range(length):
                    target[i] += tap * source[i]
        for y in range(ny):
            row[:] = 0
            for t in range(len(taps)):
                source, tap = plane[min(max(y + t - reach, 0), ny - 1)], taps[t]
                for i in range(length):
                    middle[i] += tap * source[i]
            for t in range(reach):
                for c in range(channels):
                    row[t * channels + c], end[(t + 1) * channels + c] = middle[c], end[c]
            target = out[x, y]
            target[:] = 0
            for t in range(len(taps)):
                source, tap = row[t * channels :], taps[t]
                for i in range(length):
                    target[i] += tap * source[i]


def halved(maps: np.ndarray) -> np.ndarray:
    """On every second cell, from the first."""
    return np.ascontiguousarray(blurred(maps, 0.8)[::2, ::2, ::2])
