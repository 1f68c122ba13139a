"""This module reads another image of a result's head, and aligns it with the result's tissues."""

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes, morphology
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.grids import Grid
from voxopf.io.volume import Volume
from voxopf.labels.schemes import FAST
from voxopf.products.brain import ReducedBrain
from voxopf.register import by_tissues
from voxopf.results.maps import ANATOMICAL_TISSUES
from voxopf.results.result import Result
from voxopf.survey.reduction import block_sums

_CELL_MM = 2.0
_PADDING_MM = 5.0
"""Zeros are padding if they reach the image's edge through a gap of twice this width."""


def read_values(volume: Volume) -> np.ndarray:
    """Return a whole image, with NaN where it has no data."""
    values = volume.read(boxes.whole(volume.grid.shape))
    values[~np.isfinite(values)] = np.nan
    is_blank = ~(np.abs(values) > 0)
    if is_blank.all():
        raise VoxopfError(f"{volume.title}: holds nothing but zeros and NaN; check the file")
    if (values == 0).any():
        spacing = volume.grid.zooms
        wide = morphology.erode(is_blank, spacing, _PADDING_MM)
        outer = ~morphology.fill_holes(~wide)
        values[is_blank & morphology.dilate(outer, spacing, _PADDING_MM + spacing.max())] = np.nan
    return values


def _in_cells(values: np.ndarray, affine: np.ndarray, spacing: np.ndarray) -> by_tissues.Image:
    """Return the means of some maps (k, x, y, z) in cells of about 2 mm."""
    step = np.rint(_CELL_MM / spacing).astype(int).clip(1)
    means = [block_sums(own, step, np.float32) / np.float32(step.prod()) for own in values]
    grid = CoarseGrid(np.zeros(3), step, means[0].shape, spacing * step)
    return by_tissues.Image(np.stack(means, axis=-1), affine @ grid.to_voxels)


def make_aligner(result: Result, values: np.ndarray, grid: Grid) -> by_tissues.Aligner:
    """Return what finds and scores the affine from the scan's world to an image's."""
    brain = ReducedBrain(result)
    codes = brain.pick_voxels(result.maps[ANATOMICAL_TISSUES].raw)
    tissues = np.equal.outer(np.array([*FAST.values()], np.uint8), codes)
    return by_tissues.Aligner(
        _in_cells(tissues, brain.picked_affine, brain.grid.spacing),
        _in_cells(values[None], grid.affine, grid.zooms),
    )
