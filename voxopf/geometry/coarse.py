"""A coarse grid covers a volume, and holds smooth fields that are read back at the voxels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import trilinear


@dataclass(frozen=True, eq=False)
class CoarseGrid:
    """Cells are ``step`` voxels and ``spacing`` mm wide. The first starts at voxel ``origin``."""

    origin: np.ndarray
    step: np.ndarray
    shape: tuple[int, ...]
    spacing: np.ndarray

    @property
    def cell_ml(self) -> float:
        return float(self.spacing.prod()) / 1000

    @property
    def to_voxels(self) -> np.ndarray:
        """Return the affine from a cell's index to the voxel coordinates of its centre."""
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
        """Return the voxel coordinates of the cells' centres, as one array for each axis."""
        axes = zip(self.origin, self.step, self.shape, strict=True)
        return [origin + (np.arange(n) + 0.5) * step - 0.5 for origin, step, n in axes]

    def locate(self, voxels: np.ndarray) -> np.ndarray:
        """Return the cell coordinates (n, 3) of ``voxels`` (n, 3)."""
        return (voxels - self.origin + 0.5) / self.step - 0.5

    def coordinates(self, voxels: list[np.ndarray]) -> list[np.ndarray]:
        """Return the cell coordinates of each axis's voxel indices, clipped to the grid."""
        axes = zip(voxels, self.origin, self.step, self.shape, strict=True)
        return [np.clip((at - origin + 0.5) / step - 0.5, 0, n - 1) for at, origin, step, n in axes]

    def coordinates_of(self, box: Box) -> list[np.ndarray]:
        return self.coordinates([np.arange(s.start, s.stop) for s in box])

    def interpolate(self, field: np.ndarray, box: Box) -> np.ndarray:
        """Return a field at the voxels of ``box``, as float32. It is constant past its edges."""
        return trilinear(field, self.coordinates_of(box))

    def interpolate_inside(
        self, fields: Sequence[np.ndarray], box: Box, inside: np.ndarray
    ) -> np.ndarray:
        """Return the ``fields`` at the n true voxels of a mask of ``box``, as (fields, n)."""
        wanted = np.flatnonzero(inside)
        coordinates = self.coordinates_of(box)
        out = np.empty((len(fields), len(wanted)), np.float32)
        for field, column in zip(fields, out, strict=True):
            trilinear(field, coordinates).take(wanted, out=column, mode="clip")
        return out
