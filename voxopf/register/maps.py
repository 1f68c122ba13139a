"""Registration compares maps (x, y, z, CHANNELS), whose cells average their labels' signatures."""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import kernel
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.grids import Lattice

CHANNELS = 4
"""The number of channels is fixed, so that the kernels' loops over them unroll."""


class Labels(NamedTuple):
    """The ``codes`` (x, y, z) are under 256. The ``affine`` takes voxels to the world, in mm."""

    codes: np.ndarray
    affine: np.ndarray


def paint_labels(
    labels: Labels, signatures: np.ndarray, lattice: Lattice, transform: np.ndarray | None = None
) -> np.ndarray:
    """Return the mean signature of eight points in each cell of the lattice. Edges repeat.

    ``signatures`` has a row (CHANNELS,) for each label, and that of label 0 is 0. ``transform``
    takes the lattice's world to that of the labels.
    """
    to_world = lattice.affine if transform is None else transform @ lattice.affine
    to_voxels = np.linalg.solve(labels.affine, to_world)
    out = np.zeros((*lattice.shape, CHANNELS), np.float32)
    corners = (np.indices((2, 2, 2)).reshape(3, 8).T - 0.5) / 2
    offsets = corners @ to_voxels[:3, :3].T + to_voxels[:3, 3] + 0.5
    codes = np.ascontiguousarray(labels.codes, np.uint8)
    eighths = (signatures / 8).astype(np.float32)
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


def halve_maps(maps: np.ndarray) -> np.ndarray:
    """Return the maps blurred and sampled at every second cell, starting with the first."""
    return np.ascontiguousarray(quick_blur(maps, 0.8)[::2, ::2, ::2])
