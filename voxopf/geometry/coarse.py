"""A coarse grid over a volume, and smooth fields on it read back at the voxels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import trilinear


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
