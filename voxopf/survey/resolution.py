"""Measure a scan's true resolution in the image, since resampling hides it from the header.

There are two clues. The true border of CSF and white matter is a step, so its width in the image
is the blur. And slices that were interpolated from fewer slices are linearly dependent.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxopf.anatomy.classes import STEM, VENTRICLES
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.geometry.boxes import Box
from voxopf.io.volume import subsample
from voxopf.survey.findings import Contrast, Resolution

_FINEST_MM = 0.4
"""Finer voxels are thinned to about this size, which bounds the memory that is needed."""
_NEAR_MM, _PROFILE_MM, _NORMAL_MM = 2.1, 3.0, 1.5
"""Borders are sought this near the ventricles or the brainstem. A border's profile reaches this far
to either side, and its normal is measured over this distance."""
_FACING = 0.8
"""A border counts for an axis if the cosine between that axis and its normal is over this."""
_SHARPEST = 0.25
"""This quantile of the widths is taken, since anatomy blurs many borders and sharpens none."""
_FEWEST_BORDERS = 50
_LEAST_STEP = 0.3
"""CSF and WM must differ by this share of the brightest tissue for their border to be measured."""
_SLICES, _FEWEST_SLICES, _LINES = 48, 20, 1500
_GAP = 4.0
"""In a resampled scan, the slices' eigenvalues fall by this factor where the true ones end."""
_ROUNDING = 1e-4
"""Past that gap lies only rounding, whose variance is under this share of the image's."""


@dataclass(frozen=True, eq=False)
class _Block:
    """``image`` is the brain's middle, scaled so that CSF is 0 and WM is 1, with NaN for zeros."""

    image: np.ndarray
    near_borders: np.ndarray
    zooms: np.ndarray


def measure_resolution(contrast: Contrast, anatomy: Anatomy, runner: Runner) -> Resolution:
    grid = contrast.volume.grid
    near = _find_border_cells(anatomy)
    if not near.any():
        return Resolution(grid.zooms, None, None)
    box = boxes.grow(anatomy.grid.voxels(boxes.around(near)), np.ceil(5 / grid.zooms).astype(int))
    box = boxes.clip(box, grid.shape)
    spacings = np.array([_find_acquired_spacing(contrast, box, axis) for axis in range(3)])
    fluid, _, white = contrast.relative_means
    if abs(white - fluid) < _LEAST_STEP:
        return Resolution(spacings, None, None)
    block = _read_block(contrast, anatomy, near, box)
    widths = runner.local().map("Surveying", partial(_measure_border_widths, block), range(3))
    if any(len(found[0]) < _FEWEST_BORDERS for found in widths):
        return Resolution(spacings, None, None)
    own_step, whole_step = np.array([np.quantile(w, _SHARPEST, axis=1) for w in widths]).T
    return Resolution(spacings, own_step, float(whole_step.mean()))


def _find_border_cells(anatomy: Anatomy) -> np.ndarray:
    """Return the cells at the ventricles' walls and the brainstem's surface."""
    deep = anatomy.probability(*VENTRICLES, *STEM) > 0.5
    return morphology.dilate(deep, anatomy.grid.spacing, _NEAR_MM)


def _read_block(contrast: Contrast, anatomy: Anatomy, near: np.ndarray, box: Box) -> _Block:
    zooms = contrast.volume.grid.zooms
    fluid, _, white = contrast.relative_means
    step = np.ceil(_FINEST_MM / zooms).astype(int)
    near = near.astype(np.float32)

    def read_scaled(part: Box) -> np.ndarray:
        part = boxes.shift(part, boxes.corner(box))
        values = contrast.volume.read(part)
        image = (contrast.remove_bias(part, values) - np.float32(fluid)) / np.float32(white - fluid)
        image[values == 0] = np.nan
        return image

    def is_near(part: Box) -> np.ndarray:
        return anatomy.grid.interpolate(near, boxes.shift(part, boxes.corner(box))) > 0.5

    image, near_borders = (
        subsample(read, boxes.size(box), step) for read in (read_scaled, is_near)
    )
    return _Block(image, near_borders, zooms * step)


def _measure_border_widths(block: _Block, axis: int) -> np.ndarray:
    """Return the widths (2, n) in mm of the borders that face this axis, as step over gradient.

    The first row uses each border's own step, and the second uses the step from CSF to WM.
    """
    image, zooms = block.image, block.zooms
    reach = max(round(_PROFILE_MM / zooms[axis] - 0.5), 1) + 1
    spans = np.maximum(np.rint(_NORMAL_MM / zooms), 1).astype(int)
    margins = np.where(np.arange(3) == axis, reach + 1, spans)
    inner = boxes.between(margins, np.maximum(np.subtract(image.shape, margins), margins))
    ahead = boxes.shift(inner, np.eye(3, dtype=int)[axis])
    if not min(boxes.size(inner)):
        return np.zeros((2, 0))
    crosses = ((image[inner] > 0.5) != (image[ahead] > 0.5)) & block.near_borders[inner]
    at = np.ravel_multi_index((*(np.argwhere(crosses) + margins).T,), image.shape)
    strides = np.array([image.shape[1] * image.shape[2], image.shape[2], 1])
    along = strides[axis]

    def sum_at(offset: int) -> np.ndarray:
        return image.take(at + offset) + image.take(at + along + offset)

    normal = np.array([sum_at(n * s) - sum_at(-n * s) for n, s in zip(spans, strides, strict=True)])
    cosines = np.abs(normal[axis]) / (np.linalg.norm(normal, axis=0) + 1e-9)
    profiles = image.take(at + along * np.arange(-reach, reach + 2)[:, None])
    profiles = np.where(profiles[reach + 1] > profiles[reach], profiles, profiles[::-1])
    dark, bright = profiles[:reach].min(axis=0), profiles[-reach:].max(axis=0)
    is_clear = (cosines > _FACING) & (dark < 0.25) & (bright > 0.8)
    rises = (profiles[reach + 1] - profiles[reach])[is_clear]
    whole_step = zooms[axis] * cosines[is_clear] / rises
    widths = np.array([whole_step * (bright - dark)[is_clear], whole_step])
    return widths[:, np.isfinite(rises)]


def _find_acquired_spacing(contrast: Contrast, box: Box, axis: int) -> float:
    """Return the mm between the slices that this axis was resampled from, or else its own.

    Any interpolation makes each slice a weighted sum of the acquired ones. So the slices'
    covariance has only as many eigenvalues above the rounding as there were acquired slices.
    """
    zooms = contrast.volume.grid.zooms
    middle = boxes.corner(box) + np.array(boxes.size(box)) // 2
    cube = boxes.common(boxes.grow(boxes.between(middle, middle), _SLICES // 2), box)
    count = boxes.size(cube)[axis]
    if count < _FEWEST_SLICES:
        return float(zooms[axis])
    lines = np.moveaxis(contrast.volume.read(cube), axis, -1).reshape(-1, count)
    lines = lines[(lines > 0).all(axis=1) & np.isfinite(lines).all(axis=1)][:_LINES].astype(float)
    if len(lines) < 5 * count:
        return float(zooms[axis])
    covariance = np.einsum("ni,nj->ij", lines, lines) / len(lines)
    least = 1e-9 * lines.var() + 1e-30
    eigenvalues = np.linalg.eigvalsh(covariance)[::-1].clip(least)
    is_gap = eigenvalues[:-1] > _GAP * eigenvalues[1:]
    rounding = _ROUNDING * lines.var() + (0.25 if (lines == np.rint(lines)).all() else 0)
    gaps = np.flatnonzero(is_gap & (eigenvalues[1:] < rounding))
    gaps = gaps[gaps > 2]
    if not len(gaps):
        return float(zooms[axis])
    # The outermost slices also draw on about one and a half acquired slices beyond the cube.
    return float(zooms[axis] * max(count / (gaps[0] + 1 - 1.5), 1))
