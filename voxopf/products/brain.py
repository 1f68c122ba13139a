"""This module reduces the brain to about 1 mm, for products that cannot be made chunk by chunk.

Voxels of 0.6 mm or less are averaged, so those products' time and memory are bounded.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.io.volume import subsample
from voxopf.results.maps import MASK
from voxopf.results.result import Result
from voxopf.survey.reduction import block_sums

_LARGEST_CELL_MM = 1.25
_TILE = 128


class ReducedBrain:
    """The reduced ``grid`` has a spare cell around the mask, even where the scan ends there."""

    def __init__(self, result: Result) -> None:
        scan, mask = result.grid, result.maps[MASK].extent
        step = np.maximum(_LARGEST_CELL_MM // scan.zooms, 1).astype(int)
        box = boxes.between(boxes.corner(mask) // step * step, [s.stop for s in mask])
        shape = tuple((-(-np.array(boxes.size(box)) // step) + 2).tolist())
        self._scan = scan
        self.grid = CoarseGrid(boxes.corner(box) - step, step, shape, scan.zooms * step)

    @property
    def affine(self) -> np.ndarray:
        """Return the affine of the cells' centres."""
        return self._scan.affine @ self.grid.to_voxels

    @property
    def picked_affine(self) -> np.ndarray:
        """Return the affine of the voxels that :meth:`pick_voxels` takes."""
        to_voxels = self.grid.to_voxels
        to_voxels[:3, 3] = self._first_picked
        return self._scan.affine @ to_voxels

    @property
    def _first_picked(self) -> np.ndarray:
        return self.grid.origin + (self.grid.step - 1) // 2

    def pick_voxels(self, read: Callable[[Box], np.ndarray], beyond: int = 0) -> np.ndarray:
        """Return the middle voxel of each cell. Cells past the scan's edge get ``beyond``."""

        def padded(box: Box) -> np.ndarray:
            box = boxes.shift(box, self._first_picked)
            return boxes.padded(read, self._scan.shape, box, beyond)

        return subsample(padded, tuple(self.grid.shape * self.grid.step), self.grid.step)

    def average_voxels(self, read: Callable[[Box], np.ndarray]) -> np.ndarray:
        """Return each cell's mean, counting voxels past the scan's edge as 0."""
        read = partial(boxes.padded, read, self._scan.shape)
        grid, means = self.grid, np.empty(self.grid.shape, np.float32)
        if grid.step.max() == 1:
            return np.ascontiguousarray(read(grid.voxels(boxes.whole(grid.shape))), np.float32)
        for tile in boxes.tiles(boxes.whole(grid.shape), _TILE // grid.step):
            means[tile] = block_sums(read(grid.voxels(tile)), grid.step, np.float32)
        return means / np.float32(grid.step.prod())
