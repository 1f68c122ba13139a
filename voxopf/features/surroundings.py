"""These features, read from coarse fields, say where a voxel is and what surrounds it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxopf.features.intensity import LEVELS, to_levels
from voxopf.geometry import morphology
from voxopf.geometry.blur import weighted_blur
from voxopf.geometry.interpolation import sample
from voxopf.survey.findings import Survey

Sampler = Callable[[np.ndarray], np.ndarray]
"""A sampler takes voxel indices (n, 3) and returns their features (n, width)."""


@dataclass(frozen=True)
class Surroundings:
    """The features are a voxel's left-right mirrored position; its intensity and depth; intensity,
    whiteness and darkness blurred at ``scales``; and intensity at ``offsets`` along each axis.

    Lengths are in mm. ``outside_level`` is the intensity of what is not brain. Depth is measured
    up to ``deepest``, from the surface of a mask whose sulci are closed by ``closing``.
    """

    name: ClassVar = "surroundings"
    halo: ClassVar = 0

    scales: tuple[float, ...] = (2.0, 4.0, 8.0)
    offsets: tuple[float, ...] = (2.0, 5.0, 11.0)
    levels: tuple[float, ...] = LEVELS
    outside_level: float = -0.4
    deepest: float = 30.0
    closing: float = 3.0

    def __post_init__(self) -> None:
        if not self.scales or min(*self.scales, self.deepest, self.closing) < 1e-3:
            raise ValueError("lengths must be positive")

    @property
    def width(self) -> int:
        return 5 + 3 * len(self.scales) + 12 * len(self.offsets)

    @property
    def intensity_columns(self) -> list[int]:
        """Return the indices of the columns that change with a scan's intensity level."""
        blurred = 5 + 3 * len(self.scales)
        return [3, *range(5, blurred, 3), *range(blurred, self.width)]

    def sampler(self, survey: Survey) -> Sampler:
        return _FieldSampler(self, survey)


class _FieldSampler:
    def __init__(self, feature: Surroundings, survey: Survey) -> None:
        self._grid = survey.brain.grid
        self._offsets = feature.offsets
        spacing = self._grid.spacing
        coverage = survey.brain.coverage
        contrast = survey.first
        relative = contrast.corrected / np.float32(contrast.brightest)
        levels = to_levels(relative, contrast, feature.levels)
        filled = coverage * levels + (1 - coverage) * feature.outside_level
        dark, grey, white = feature.levels
        whiteness = ((levels - grey) / (white - grey)).clip(0, 1)
        darkness = ((grey - levels) / (grey - dark)).clip(0, 1)
        brain = morphology.fill_holes(morphology.dilate(coverage > 0.5, spacing, feature.closing))
        depth = morphology.depth(np.pad(brain, 1), spacing, feature.deepest)[1:-1, 1:-1, 1:-1]
        blurred = [
            weighted_blur(field, coverage, scale / spacing)
            for scale in feature.scales
            for field in (levels, whiteness, darkness)
        ]
        self._here = np.stack([filled, depth / feature.deepest, *blurred], -1).astype(np.float32)
        self._around = np.stack([filled, blurred[0]], -1).astype(np.float32)
        cells = np.argwhere(coverage >= 0.5 * coverage.max())
        self._centre = cells.mean(axis=0)
        self._spread = np.maximum(cells.std(axis=0), 1)

    def __call__(self, voxels: np.ndarray) -> np.ndarray:
        coordinates = self._grid.locate(voxels)
        position = (coordinates - self._centre) / self._spread
        outward = np.where(position[:, :1] < 0, [-1.0, 1.0, 1.0], 1.0)
        columns = [position * outward, sample(self._here, coordinates)]
        for offset in self._offsets:
            for step in np.diag(offset / self._grid.spacing):
                columns += [sample(self._around, coordinates + s * step * outward) for s in (-1, 1)]
        return np.concatenate(columns, axis=1, dtype=np.float32)
