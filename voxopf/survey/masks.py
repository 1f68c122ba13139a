"""Each kind of mask is evaluated box by box at full resolution, and includes no NaN voxel."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from voxopf.geometry import boxes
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


def narrow_to(region: Region, box: Box) -> Box | None:
    """Return the part of a box that may hold voxels of the region, or None. No voxel is read."""
    if isinstance(region, Without):
        return narrow_to(region.region, box)
    if not isinstance(region, Outline):
        return box
    # A voxel's level is interpolated between the cell below it and the next, along each axis.
    below = [coordinates.astype(int) for coordinates in region.grid.coordinates_of(box)]
    cells = tuple(slice(own[0], own[-1] + 2) for own in below)
    if not (is_positive := region.level[cells] > 0).any():
        return None
    positive = boxes.shift(boxes.around(is_positive), boxes.corner(cells))
    ends = [
        np.searchsorted(own, (s.start - 1, s.stop)) for own, s in zip(below, positive, strict=True)
    ]
    part = boxes.shift(boxes.between(*np.transpose(ends)), boxes.corner(box))
    return part if min(boxes.size(part)) else None
