"""The kinds of mask. Each is evaluated box by box at full resolution, and holds no NaN."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.labels import LabelMap


class Region(Protocol):
    """A set of voxels, asked for box by box."""

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray: ...


class Everything:
    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return np.isfinite(values)


class NonZero:
    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return (values != 0) & np.isfinite(values)


@dataclass(frozen=True, eq=False)
class Labelled:
    """The voxels of a label map's classes: all of them, or ``only`` some."""

    labels: LabelMap
    only: tuple[str, ...] | None = None

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        wanted = np.array([False, *(not self.only or n in self.only for n in self.labels.names)])
        return wanted[self.labels.classes(box)] & np.isfinite(values)


@dataclass(frozen=True, eq=False)
class Outline:
    """The non-zero voxels where a smooth field on a coarse grid is positive.

    Near that surface, where ``level`` is under ``rim``, voxels below ``bone`` are left out.
    Deeper, a voxel of 0 is kept if it is likely to be ``fluid``: a FLAIR's CSF can be that black.
    """

    grid: CoarseGrid
    level: np.ndarray
    bone: float
    rim: float = 0.35
    fluid: np.ndarray | None = None

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        level = self.grid.interpolate(self.level, box)
        deep, kept = level > self.rim, NonZero().inside(box, values)
        if self.fluid is not None and (black := deep & (values == 0)).any():
            kept |= black & (self.grid.interpolate(self.fluid, box) > 0.5)
        return kept & (deep | ((level > 0) & (values > np.float32(self.bone))))


@dataclass(frozen=True, eq=False)
class Without:
    """A region, less the voxels of a mask."""

    region: Region
    excluded: LabelMap

    def inside(self, box: Box, values: np.ndarray) -> np.ndarray:
        return self.region.inside(box, values) & (self.excluded.classes(box) == 0)
