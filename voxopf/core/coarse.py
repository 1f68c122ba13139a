"""A coarse grid over a volume, and smooth fields on it read back at the voxels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.jit import kernel


@dataclass(frozen=True, eq=False)
class CoarseGrid:
    """Cells that are ``step`` voxels and ``spacing`` mm wide. The first starts at ``origin``."""

    origin: np.ndarray
    step: np.ndarray
    shape: tuple[int, ...]
    spacing: np.ndarray

    @property
    def cell_ml(self) -> float:
        return float(self.spacing.prod()) / 1000

    @property
    def to_voxels(self) -> np.ndarray:
        """The affine from a cell to its centre among the voxels."""
        affine = np.diag([*self.step, 1.0])
        affine[:3, 3] = self.origin + (self.step - 1) / 2
        return affine

    def voxels(self, cells: Box) -> Box:
        low = self.origin + boxes.corner(cells) * self.step
        return boxes.between(low, low + boxes.size(cells) * self.step)

    def crop(self, cells: Box) -> "CoarseGrid":
        origin = self.origin + boxes.corner(cells) * self.step
        return CoarseGrid(origin, self.step, boxes.size(cells), self.spacing)

    def centres(self) -> list[np.ndarray]:
        """The cells' centres along each axis, as coordinates among the voxels."""
        axes = zip(self.origin, self.step, self.shape, strict=True)
        return [origin + (np.arange(n) + 0.5) * step - 0.5 for origin, step, n in axes]

    def locate(self, voxels: np.ndarray) -> np.ndarray:
        """Voxels (n, 3), as coordinates among the cells."""
        return (voxels - self.origin + 0.5) / self.step - 0.5

    def places(self, voxels: list[np.ndarray]) -> list[np.ndarray]:
        """The same for a list of indices along each axis, kept within the grid."""
        axes = zip(voxels, self.origin, self.step, self.shape, strict=True)
        return [np.clip((at - origin + 0.5) / step - 0.5, 0, n - 1) for at, origin, step, n in axes]

    def places_of(self, box: Box) -> list[np.ndarray]:
        return self.places([np.arange(s.start, s.stop) for s in box])

    def interpolate(self, field: np.ndarray, box: Box) -> np.ndarray:
        """A float32 field on the grid at the voxels of ``box``; constant past its edges."""
        return trilinear(field, self.places_of(box))

    def interpolate_inside(
        self, fields: Sequence[np.ndarray], box: Box, inside: np.ndarray
    ) -> np.ndarray:
        """The same (fields, n) for the true voxels of a mask of ``box``."""
        wanted, places = np.flatnonzero(inside), self.places_of(box)
        out = np.empty((len(fields), len(wanted)), np.float32)
        for field, column in zip(fields, out, strict=True):
            trilinear(field, places).take(wanted, out=column, mode="clip")
        return out


def trilinear(field: np.ndarray, places: list[np.ndarray]) -> np.ndarray:
    """``field`` at every combination of the ascending, in-range coordinates in ``places``."""
    out = np.empty([len(p) for p in places], np.float32)
    below = [p.astype(np.uint32) for p in places]
    parts = [(p - b).astype(np.float32) for p, b in zip(places, below, strict=True)]
    row = np.zeros(field.shape[2] + 1, np.float32)
    _trilinear(np.ascontiguousarray(field, np.float32), tuple(below), tuple(parts), row, out)
    return out


@kernel
def _trilinear(
    field: np.ndarray,
    below: tuple[np.ndarray, ...],
    parts: tuple[np.ndarray, ...],
    row: np.ndarray,
    out: np.ndarray,
) -> None:
    (xs, ys, zs), (us, vs, ws), one = below, parts, np.uint32(1)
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


def sample(fields: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Trilinear values (n, c) of ``fields`` (x, y, z, c) at ``places``; constant past the edges."""
    out = np.zeros((len(places), fields.shape[3]), np.float32)
    _sample(fields, np.ascontiguousarray(places), out)
    return out


@kernel
def _sample(fields: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    nx, ny, nz, _ = fields.shape
    for n in range(len(places)):
        x = min(max(places[n, 0], 0.0), nx - 1.0)
        y = min(max(places[n, 1], 0.0), ny - 1.0)
        z = min(max(places[n, 2], 0.0), nz - 1.0)
        for i, u in ((int(x), 1 - x + int(x)), (min(int(x) + 1, nx - 1), x - int(x))):
            for j, v in ((int(y), 1 - y + int(y)), (min(int(y) + 1, ny - 1), y - int(y))):
                for k, w in ((int(z), 1 - z + int(z)), (min(int(z) + 1, nz - 1), z - int(z))):
                    weight = np.float32(u * v * w)
                    for c in range(out.shape[1]):
                        out[n, c] += weight * fields[i, j, k, c]
