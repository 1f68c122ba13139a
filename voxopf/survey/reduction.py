"""Reduce a scan to the coarse grid of cells that the survey works on."""

from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.volume import Volume
from voxopf.survey.census import TILE
from voxopf.survey.masks import Region


def _reduce_tile(
    volume: Volume, region: Region, grid: CoarseGrid, cells: Box
) -> tuple[np.ndarray, np.ndarray]:
    box = boxes.clip(grid.voxels(cells), volume.grid.shape)
    values = volume.read(box, order="K")
    inside = region.inside(box, values)
    np.copyto(values, 0, where=~inside)
    totals = block_sums(values, grid.step, np.float64)
    counts = block_sums(inside, grid.step, np.float32)
    return (totals / np.maximum(counts, 1)).astype(np.float32), counts / float(grid.step.prod())


def block_sums(values: np.ndarray, step: np.ndarray, dtype: type) -> np.ndarray:
    """Return the sums of blocks of ``step`` voxels. The last block along an axis may be short."""
    # NumPy does this so that Numba can load later. Summing whole planes first is fastest.
    for axis in np.argsort(np.abs(values.strides))[::-1]:
        planes = np.moveaxis(values, axis, 0)
        sums: np.ndarray = planes[:: step[axis]].astype(dtype)
        for offset in range(1, step[axis]):
            later = planes[offset :: step[axis]]
            sums[: len(later)] += later
        values = np.moveaxis(sums, 0, axis)
    return values


def reduce_to_cells(
    volume: Volume, region: Region, grid: CoarseGrid, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of each cell's voxels in ``region``, and the share of the cell they fill."""
    tiles = boxes.tiles(boxes.whole(grid.shape), np.maximum(TILE // grid.step, 1))
    means, coverage = np.empty((2, *grid.shape), np.float32)
    found = runner.map("Surveying", partial(_reduce_tile, volume, region, grid), tiles)
    for tile, (mean, covered) in zip(tiles, found, strict=True):
        means[tile], coverage[tile] = mean, covered
    return means, coverage


def reduce_clipped(
    volume: Volume, region: Region, grid: CoarseGrid, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """Reduce a scan and clip the means, so that one extreme voxel cannot distort the later fits."""
    image, coverage = reduce_to_cells(volume, region, grid, runner)
    positive = image[image > 0]
    if not len(positive):
        raise VoxopfError(f"{volume.title}: has no positive intensity in the mask; check both")
    top = np.quantile(positive[:: 1 + len(positive) // 50_000], 0.99)
    if np.count_nonzero(image < -0.1 * top) > 0.03 * len(positive):
        raise VoxopfError(
            f"{volume.title}: much of it is negative, as after z-scoring, so its bias cannot be "
            "found; give the scan with its original intensities"
        )
    return image.clip(0, 1.5 * top), coverage
