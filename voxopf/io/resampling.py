"""One volume read on another's grid, box by box."""

from dataclasses import dataclass

import nibabel as nib
import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.jit import inline, kernel
from voxopf.io.volume import Volume, plain_grid


@dataclass(frozen=True, eq=False)
class _Resampled:
    """``mapping`` takes these voxels to the canonical ones of ``source``."""

    source: Volume
    mapping: np.ndarray
    shape: tuple[int, ...]
    dtype = np.dtype(np.float32)

    def __getitem__(self, box: Box) -> np.ndarray:
        corners = np.array(np.meshgrid(*([s.start, s.stop - 1] for s in box))).reshape(3, -1).T
        places = nib.affines.apply_affine(self.mapping, corners)
        needed = boxes.between(np.floor(places.min(axis=0)) - 2, np.ceil(places.max(axis=0)) + 3)
        needed = boxes.clip(needed, self.source.grid.shape)
        out = np.zeros(boxes.size(box), np.float32)
        if min(boxes.size(needed)):
            values = np.nan_to_num(self.source.read(needed), posinf=0, neginf=0)
            _cubic(values, boxes.corner(needed), self.mapping, boxes.corner(box), out)
        return out


def resampled(source: Volume, mapping: np.ndarray, like: Volume) -> Volume:
    """``source`` on the grid of ``like``: cubic, and 0 where it has no value.

    ``mapping`` takes the world coordinates of ``like`` to those of ``source``.
    """
    voxels = np.linalg.solve(source.grid.affine, mapping @ like.grid.affine)
    grid = plain_grid(like.grid.shape, like.grid.affine)
    return Volume(_Resampled(source, voxels, grid.shape), grid, source.title, source.files)


@inline
def _weights(t: float) -> tuple[float, float, float, float]:
    """Catmull and Rom's, for the four samples about a place ``t`` past the second."""
    return (
        ((2 - t) * t - 1) * t / 2,
        ((3 * t - 5) * t * t + 2) / 2,
        ((4 - 3 * t) * t + 1) * t / 2,
        (t - 1) * t * t / 2,
    )


@kernel
def _cubic(
    values: np.ndarray, origin: np.ndarray, mapping: np.ndarray, first: np.ndarray, out: np.ndarray
) -> None:
    """A voxel of 0 has no value. It stands aside for the nearest, so that no edge is darkened."""
    nx, ny, nz = values.shape
    m = mapping
    for a in range(out.shape[0]):
        for b in range(out.shape[1]):
            for c in range(out.shape[2]):
                p, q, r = a + first[0], b + first[1], c + first[2]
                x = m[0, 0] * p + m[0, 1] * q + m[0, 2] * r + m[0, 3]
                y = m[1, 0] * p + m[1, 1] * q + m[1, 2] * r + m[1, 3]
                z = m[2, 0] * p + m[2, 1] * q + m[2, 2] * r + m[2, 3]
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
                out[a, b, c] = total
