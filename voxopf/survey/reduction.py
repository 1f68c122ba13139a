"""The reduced copy of a scan that the survey works on."""

from functools import partial

import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.coarse import CoarseGrid
from voxopf.core.errors import VoxopfError
from voxopf.core.jit import kernel
from voxopf.core.parallel import Runner
from voxopf.io.volume import Volume
from voxopf.survey.census import TILE
from voxopf.survey.masks import Region


def _reduce_tile(
    volume: Volume, region: Region, grid: CoarseGrid, cells: Box
) -> tuple[np.ndarray, np.ndarray]:
    box = boxes.clip(grid.voxels(cells), volume.grid.shape)
    values = volume.read(box)
    totals, counts = np.zeros(boxes.size(cells)), np.zeros(boxes.size(cells), np.float32)
    _block_sums(values, region.inside(box, values), grid.step, totals, counts)
    return (totals / np.maximum(counts, 1)).astype(np.float32), counts / float(grid.step.prod())


@kernel
def _block_sums(
    values: np.ndarray, inside: np.ndarray, step: np.ndarray, totals: np.ndarray, counts: np.ndarray
) -> None:
    cell = (np.arange(values.shape[2]) // step[2]).astype(np.uint32)
    for x in range(values.shape[0]):
        for y in range(values.shape[1]):
            i, j = x // step[0], y // step[1]
            for z in range(values.shape[2]):
                if inside[x, y, z]:
                    totals[i, j, cell[z]] += values[x, y, z]
                    counts[i, j, cell[z]] += 1


def reduce(
    volume: Volume, region: Region, grid: CoarseGrid, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """For each cell, the mean of its voxels in ``region``, and their share of the cell."""
    tiles = boxes.tiles(boxes.whole(grid.shape), np.maximum(TILE // grid.step, 1))
    means, coverage = np.empty((2, *grid.shape), np.float32)
    found = runner.map("Surveying", partial(_reduce_tile, volume, region, grid), tiles)
    for tile, (mean, covered) in zip(tiles, found, strict=True):
        means[tile], coverage[tile] = mean, covered
    return means, coverage


def reduce_clipped(
    volume: Volume, region: Region, grid: CoarseGrid, runner: Runner
) -> tuple[np.ndarray, np.ndarray]:
    """The same, clipped, so that one wild voxel cannot weigh on the smooth fits that follow."""
    image, coverage = reduce(volume, region, grid, runner)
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
