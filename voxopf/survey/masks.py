"""Each kind of mask is evaluated box by box at full resolution, and includes no NaN voxel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.labels.label_maps import LabelMap


class Region(Protocol):
    """A region is a set of voxels. Given a box and the scan's values in it, it returns a mask."""

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray: ...


class Everything:
    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values)


class NonZero:
    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return (values != 0) & np.isfinite(values)


@dataclass(frozen=True, eq=False)
class Labelled:
    """This region holds the voxels of all of a label map's classes, or of ``only`` some."""

    labels: LabelMap
    only: tuple[str, ...] | None = None

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        wanted = np.array([False, *(not self.only or n in self.only for n in self.labels.names)])
        return wanted[self.labels.classes(box)] & np.isfinite(values)


@dataclass(frozen=True, eq=False)
class Outline:
    """This region holds the non-zero voxels where ``level``, a smooth coarse field, is positive.

    Near the surface, where ``level`` is under ``rim``, voxels darker than ``bone`` are left out.
    Deeper, a voxel of 0 is kept if it is likely to be ``fluid``: a FLAIR's CSF can be that black.
    """

    grid: CoarseGrid
    level: np.ndarray
    bone: float
    rim: float = 0.35
    fluid: np.ndarray | None = None

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        level = self.grid.interpolate(self.level, box)
        deep = level > self.rim
        kept = NonZero().inside(box, values)
        if self.fluid is not None and (black := deep & (values == 0)).any():
            kept |= black & (self.grid.interpolate(self.fluid, box) > 0.5)
        return kept & (deep | ((level > 0) & (values > np.float32(self.bone))))


@dataclass(frozen=True, eq=False)
class Without:
    region: Region
    excluded: LabelMap

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return self.region.inside(box, values) & (self.excluded.classes(box) == 0)
