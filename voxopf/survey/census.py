"""The census is the first pass over a scan. It finds where the head lies and samples its values."""

import math
import zlib
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.volume import Volume

TILE = 120
"""A tile is this many voxels wide. With a power of two, reordering axes would thrash the cache."""
_STRAY = 3
"""A plane with this few non-zero voxels does not count towards the head's extent."""
_VOXELS_SAMPLED = 25_000_000
"""The sample is thinned further if the scan has this many voxels or more."""
_FEWEST_CELLS, _MOST_CELLS = 70, 160
"""The head spans this many cells along its longest axis, so an odd size gets cells to match."""


@dataclass(frozen=True, eq=False)
class Census:
    """The census's ``grid`` starts at the head's own corner, so padding the scan changes nothing.

    A model recognises a scan that it was trained on by ``checksum``. ``sample`` holds the values
    of evenly spread voxels, with 0 for those that are not finite. ``not_finite`` counts voxels.
    """

    grid: CoarseGrid
    not_finite: int
    checksum: int
    sample: np.ndarray


class _TileCounts(NamedTuple):
    non_zero_by_plane: list[np.ndarray]
    not_finite: int
    least: float
    most: float
    checksum: int
    sample: np.ndarray


def _count_tile(volume: Volume, thinning: int, box: Box) -> _TileCounts:
    values = volume.raw(box)
    finite = np.isfinite(values) if values.dtype.kind == "f" else None
    if finite is not None:
        values = np.where(finite, values, 0)
    signal = (values != 0).view(np.uint8)
    rows, columns = signal.sum(2, np.uint8), signal.sum(0, np.uint8)  # A tile is under 256 wide.
    with np.errstate(over="ignore"):
        excerpt = values[::5, ::5, ::5].astype(np.float32)
    return _TileCounts(
        [rows.sum(1), rows.sum(0), columns.sum(0)],
        0 if finite is None else finite.size - int(np.count_nonzero(finite)),
        values.min(),
        values.max(),
        zlib.crc32(excerpt.tobytes()),
        excerpt.ravel()[::thinning].copy(),
    )


def take_census(volume: Volume, cell_mm: float, runner: Runner) -> Census:
    """Return the census, whose grid covers the non-zero voxels with cells of about ``cell_mm``."""
    shape, zooms = volume.grid.shape, volume.grid.zooms
    tiles = boxes.tiles(boxes.whole(shape), TILE)
    thinning = 1 + math.prod(shape) // _VOXELS_SAMPLED
    counted = runner.map("Reading", partial(_count_tile, volume, thinning), tiles)
    if min(tile.least for tile in counted) == max(tile.most for tile in counted):
        raise VoxopfError(f"{volume.title}: the image is constant; give a T1 scan")
    spans = []
    for axis, n in enumerate(shape):
        non_zero = np.zeros(n)
        for tile, counts in zip(tiles, counted, strict=True):
            non_zero[tile[axis]] += counts.non_zero_by_plane[axis]
        spans.append(np.flatnonzero(non_zero > (_STRAY if non_zero.max() > 30 * _STRAY else 0)))
    origin = np.array([span[0] for span in spans])
    extent = np.array([span[-1] + 1 for span in spans]) - origin
    longest = (extent * zooms).max()
    width = np.clip(cell_mm, longest / _MOST_CELLS, longest / _FEWEST_CELLS)
    step = np.rint(width / zooms).clip(1, extent).astype(int)
    return Census(
        CoarseGrid(origin, step, tuple(int(n) for n in -(-extent // step)), step * zooms),
        sum(tile.not_finite for tile in counted),
        zlib.crc32(np.array([tile.checksum for tile in counted]).tobytes()),
        np.concatenate([tile.sample for tile in counted]),
    )
