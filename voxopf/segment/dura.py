"""This module tells dura from cortex, in a scan whose dura is bright and lies close to the brain.

The two look alike, and the network's cells of 2 mm cannot show so thin a sheet. But under the
cortex's surface the intensity stays that of GM, while under the dura there is a cleft of CSF.
"""

import numpy as np

from voxopf.anatomy.classes import BRAIN_TISSUE
from voxopf.geometry import boxes, morphology
from voxopf.geometry.blur import blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import sample
from voxopf.survey.findings import Survey

_LEAST_OUTSIDE = 0.4
"""Only a voxel that the network finds this likely to be CSF or outside the skull can be dura."""
_HULL_MM, _DEEPEST = 4.0, 0.62
"""Dura lies where the brain's tissue map, blurred by this many mm, is under this level."""
_DEPTHS_MM = (1.0, 1.5, 2.0)
"""The cleft is sought at these depths under a voxel."""
_DARKEST_DURA, _BRIGHTEST_CLEFT = 0.45, 0.8
"""These intensities are on a scale from 0 at CSF's mean to 1 at GM's mean."""
_LARGEST_VOXEL_MM = 1.6
_PATCHES, _PATCH_MM = 48, 16
_IN_A_HEAD_MM, _IN_A_GIVEN_MASK_MM = (0.55, 0.8), (0.75, 1.1)
"""In any scan, some meninges and bumps of cortex pass for dura. So dura is sought only if its mean
thickness exceeds the first value of a pair, and in full from the second. The thresholds are higher
where stripping or the user's mask says that the voxels are brain."""


class DuraFinder:
    """A dura finder marks the dura in one scan, which must have anatomy.

    A voxel whose probability of being no tissue is over ``vetoed`` is kept out of the tissues
    anyway, so it does not count towards how much dura the scan shows.
    """

    def __init__(self, survey: Survey, vetoed: float) -> None:
        assert survey.anatomy is not None
        self._grid, self._contrast = survey.anatomy.grid, survey.first
        tissue, spacing = survey.anatomy.probability(*BRAIN_TISSUE, "abnormal"), self._grid.spacing
        hull = blur(tissue, _HULL_MM / spacing)
        self._hull_and_inwards = np.stack([hull, *np.gradient(hull, *spacing.tolist())], axis=-1)
        thickness = 0.0
        can_show_a_cleft = survey.scan.grid.zooms.max() <= _LARGEST_VOXEL_MM
        if can_show_a_cleft and survey.first.route == "anatomy" and not survey.first.csf_is_faint:
            thickness = self._mean_thickness(survey, tissue, vetoed)
        bounds = _IN_A_HEAD_MM if survey.brain.kind == "extract" else _IN_A_GIVEN_MASK_MM
        self.least_outside = np.interp(thickness, bounds, (1, _LEAST_OUTSIDE))

    def _mean_thickness(self, survey: Survey, tissue: np.ndarray, vetoed: float) -> float:
        """Return the mean thickness in mm of apparent dura, over patches of the brain's hull."""
        assert survey.anatomy is not None
        grid, spacing = survey.scan.grid, self._grid.spacing
        solid = morphology.fill_holes(morphology.dilate(tissue > 0.5, spacing, 6.0))
        is_outer = ~morphology.erode(np.pad(solid, 1), spacing, 8.0)[1:-1, 1:-1, 1:-1]
        cells = np.argwhere(is_outer & (np.abs(self._hull_and_inwards[..., 0] - 0.45) < 0.1))
        if len(cells) < _PATCHES:
            return 0.0
        cells = cells[np.linspace(0, len(cells) - 1, _PATCHES).astype(int)]
        reach, count = np.ceil(_PATCH_MM / 2 / grid.zooms).astype(int), 0
        for centre in np.rint(self._grid.origin + (cells + 0.5) * self._grid.step).astype(int):
            box = boxes.clip(boxes.grow(boxes.between(centre, centre), reach), grid.shape)
            if not min(boxes.size(box)):
                continue
            outside = 1 - self._grid.interpolate(tissue, box)
            may_be = (outside > _LEAST_OUTSIDE) & (outside < vetoed)
            may_be &= survey.mask.inside(box, survey.first.volume.read(box))
            count += int(self.is_dura(box, np.argwhere(may_be) + boxes.corner(box)).sum())
        area = (2 * reach * grid.zooms).prod() ** (2 / 3)
        return float(count * grid.zooms.prod() / (_PATCHES * area))

    def is_dura(self, box: Box, voxels: np.ndarray) -> np.ndarray:
        """Return which ``voxels`` (n, 3) of a box lie at the hull, are bright and cover a cleft."""
        contrast, grid = self._contrast, self._contrast.volume.grid
        reach = np.ceil(_DEPTHS_MM[-1] / grid.zooms).astype(int) + 1
        box = boxes.clip(boxes.grow(box, reach), grid.shape)
        values = np.nan_to_num(contrast.volume.read(box), copy=False, posinf=0, neginf=0)
        fluid, grey, _ = contrast.relative_means.astype(np.float32)
        image = (contrast.remove_bias(box, values) - fluid) / (grey - fluid)
        hull, *gradient = sample(self._hull_and_inwards, self._grid.locate(voxels)).T
        inwards = np.transpose(gradient / (np.linalg.norm(gradient, axis=0) + 1e-9))
        # Rounded steps add up exactly, so a voxel's samples do not depend on its chunk's corner.
        coords, steps = voxels - boxes.corner(box), np.rint(inwards / grid.zooms * 64) / 64
        under = [sample(image[..., None], coords + depth * steps)[:, 0] for depth in _DEPTHS_MM]
        is_bright = image[*coords.T] > _DARKEST_DURA
        brightest_cleft = _BRIGHTEST_CLEFT - contrast.noise / abs(grey - fluid) / 2
        return (hull < _DEEPEST) & is_bright & (np.min(under, axis=0) < brightest_cleft)
