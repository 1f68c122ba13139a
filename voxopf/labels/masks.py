"""Every mask enters voxopf through this module, whichever option it was given to.

A mask of codes covers its voxels that are not 0, and so does a stripped scan. A mask of
probabilities, or one that was interpolated, covers the voxels over half of its range.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from voxopf.core.errors import VoxopfError, log
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.images import Source, open_volume
from voxopf.io.volume import Volume
from voxopf.labels import schemes
from voxopf.labels.label_maps import LabelMap

_TILE = 128
_USUAL_RANGES = (1, 100, 255)
_OVERSHOOT = 1.35
"""A spline can overshoot a mask's range by this factor. It then also leaves negative values."""
_FEW_CODES = 20
"""Whole numbers up to this are always codes, and never probabilities."""
_LEAST_ON_SLOPES = 0.7
"""In a graded mask, at least this share of the middling voxels have a greater neighbour. In a map
of codes only those at a border do."""
_PLATEAU = 0.05
"""A mask has reached the top of its range if this share of its voxels lie at its greatest value."""
_SCAN_ML, _SCAN_SHARE = 300, 0.08
"""A stripped scan has more mL of middling voxels than this, or fills this share of its grid."""
_LEAST_IN_DIPS = 0.1
"""In a scan, at least this share of the middling voxels lie between two brighter ones."""


def open_mask(
    source: Source, *, title: str = "mask", scratch: Path | None = None, may_be_empty: bool = False
) -> LabelMap:
    """Return the mask on its own grid. Its volume gains a note if a threshold was applied."""
    volume = open_volume(source, title=title, scratch=scratch)
    threshold = _find_threshold(volume)
    if threshold is None:
        volume = replace(volume, adjust=_is_not_zero)
    else:
        note = f"{volume.title}: holds graded values, so its voxels over {threshold:g} were taken."
        log.info("%s", note)
        notes = (*volume.notes, note)
        volume = replace(volume, adjust=partial(_is_over, threshold), notes=notes)
    if not may_be_empty and not any(values.any() for values in _read_tiles(volume)):
        raise VoxopfError(f"{volume.title}: the mask is empty; give one that covers the brain")
    return as_mask(volume)


def as_mask(volume: Volume) -> LabelMap:
    """Wrap a volume that holds only 0 and 1."""
    return LabelMap(volume, schemes.custom("mask", [("1", "mask")]), ("mask",), None)


@dataclass(frozen=True, eq=False)
class _Union:
    masks: tuple[LabelMap, ...]
    shape: tuple[int, ...]
    dtype = np.dtype(np.uint8)

    def __getitem__(self, box: Box) -> np.ndarray:
        return np.any([mask.classes(box) for mask in self.masks], axis=0).view(np.uint8)


def union(mask: LabelMap, other: LabelMap | None) -> LabelMap:
    """Return the voxels of either mask. Both are read on the first one's canonical grid."""
    if other is None:
        return mask
    return as_mask(replace(mask.volume, data=_Union((mask, other), mask.volume.grid.shape)))


def _is_not_zero(values: np.ndarray) -> np.ndarray:
    return (np.isfinite(values) & (values != 0)).view(np.uint8)


def _is_over(threshold: float, values: np.ndarray) -> np.ndarray:
    return (np.isfinite(values) & (values > threshold)).view(np.uint8)


def _read_tiles(volume: Volume) -> Iterator[np.ndarray]:
    for tile in boxes.tiles(boxes.whole(volume.grid.shape), _TILE):
        yield np.nan_to_num(volume.read(tile, "K"), posinf=0, neginf=0)


def _find_threshold(volume: Volume) -> float | None:
    """Return the value that a voxel must exceed, or None if every voxel that is not 0 counts."""
    top = bottom = 0.0
    least_positive = np.inf
    is_whole = True
    for values in _read_tiles(volume):
        top = max(top, float(values.max()))
        bottom = min(bottom, float(values.min()))
        least_positive = min(least_positive, float(values.min(initial=np.inf, where=values > 0)))
        is_whole = is_whole and bool((values == np.rint(values)).all())
    if not top or (least_positive == top and not bottom):
        return None
    if is_whole and top <= _FEW_CODES:
        return 0.0 if bottom else None
    counts = [_count_voxels(values, top) for values in _read_tiles(volume)]
    positive, at_top, bright, middling, on_slopes, in_dips = np.sum(counts, axis=0)
    has_plateau = at_top > _PLATEAU * positive
    is_large = middling * volume.grid.voxel_ml > _SCAN_ML
    if is_large and middling > positive / 2 and not has_plateau:
        return None
    is_large |= positive > _SCAN_SHARE * math.prod(volume.grid.shape)
    has_texture = middling > positive / 4 and in_dips > _LEAST_IN_DIPS * middling
    if is_large and has_texture and bright > positive / 2:
        return None
    if top > _OVERSHOOT and on_slopes < _LEAST_ON_SLOPES * middling:
        return None if is_whole else 0.5
    if has_plateau and top > _OVERSHOOT:
        return top / 2
    reach = top / _OVERSHOOT if bottom < 0 or top < _OVERSHOOT else top
    fitting = [size for size in _USUAL_RANGES if reach <= size and (size == 1 or top > _FEW_CODES)]
    return min(fitting, default=top) / 2


def _count_voxels(values: np.ndarray, top: float) -> np.ndarray:
    """Count the voxels that are positive, at the top, bright, middling, on a slope and in a dip."""
    is_middling = (values > 0.05 * top) & (values < 0.85 * top)
    is_on_slope, is_in_dip = np.zeros((2, *values.shape), bool)
    for axis in range(3 if is_middling.any() else 0):
        rises = np.moveaxis(np.diff(values, axis=axis), axis, 0)
        is_below_next, is_below_last = rises > 1e-4 * top, rises < -1e-4 * top
        np.moveaxis(is_on_slope, axis, 0)[:-1] |= is_below_next
        np.moveaxis(is_on_slope, axis, 0)[1:] |= is_below_last
        np.moveaxis(is_in_dip, axis, 0)[1:-1] |= is_below_next[1:] & is_below_last[:-1]
    kinds = [values > 0, values >= 0.98 * top, values > 0.3 * top, is_middling]
    kinds += [is_middling & is_on_slope, is_middling & is_in_dip]
    return np.array([np.count_nonzero(kind) for kind in kinds])
