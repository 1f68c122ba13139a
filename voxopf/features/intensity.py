"""These features come from a voxel and its nearest neighbours in one channel."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxopf.features import filters
from voxopf.geometry.boxes import Box
from voxopf.survey.findings import Contrast

LEVELS = (0.0, 0.6, 1.0)
"""The means of the darkest, middle and brightest tissue are mapped to these levels."""
_CACHED_ROWS = 2**15
"""This many rows stay in the processor's cache from one step to the next."""


@dataclass(frozen=True)
class RawIntensity:
    """The paper's features are a voxel's value and the extremes of it and its face neighbours.

    The minimum and the maximum are multiplied by ``weight``, and the voxel's own value is not.
    """

    name: ClassVar = "raw_intensity"
    halo: ClassVar = 1
    width: ClassVar = 3

    channel: int = 0
    weight: float = 1.0

    def image(
        self, contrast: Contrast, box: Box, values: np.ndarray, inside: np.ndarray
    ) -> np.ndarray:
        """Return the image that the filters read, given the scan's ``values`` in ``box``."""
        return np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30)

    def simulated(self, contrast: Contrast, relative: np.ndarray) -> np.ndarray:
        """Return the filters' image, given one without bias whose brightest tissue is 1."""
        return relative * np.float32(contrast.brightest)

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Return the features (n, width) of the ``wanted`` voxels of an image with its halo."""
        return _weight_extremes(filters.extremes(padded, wanted, np.ones(3)), self.weight)


@dataclass(frozen=True)
class CleanIntensity:
    """These are ``RawIntensity``'s features without bias, noise or voxels outside the mask, and
    with the tissue means mapped to ``levels``.

    ``blur`` and ``tolerance`` set the denoiser. ``blur`` holds a constant, a factor that multiplies
    the noise, and a cap on the sum of the two.
    """

    name: ClassVar = "clean_intensity"
    halo: ClassVar = 3
    width: ClassVar = 3

    channel: int = 0
    weight: float = 0.25
    levels: tuple[float, ...] = LEVELS
    blur: tuple[float, ...] = (0.07, 3.4, 0.6)
    tolerance: float = 1.45

    def __post_init__(self) -> None:
        if len(self.blur) != 3 or len(self.levels) != 3 or min(np.diff(self.levels)) <= 0:
            raise ValueError("there must be three ascending levels, and three numbers of blur")

    def image(
        self, contrast: Contrast, box: Box, values: np.ndarray, inside: np.ndarray
    ) -> np.ndarray:
        relative = contrast.remove_bias(box, values)
        np.copyto(relative, filters.OUTSIDE, where=~inside)
        return relative

    def simulated(self, contrast: Contrast, relative: np.ndarray) -> np.ndarray:
        return relative

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        zooms = contrast.volume.grid.zooms
        least, factor, most = self.blur
        blur = min(least + factor * contrast.noise, most)
        clean = filters.denoise(padded, zooms, contrast.noise, blur, self.tolerance)
        extremes = filters.extremes(clean, wanted, zooms.min() / zooms)
        for rows in np.array_split(extremes, 1 + len(extremes) // _CACHED_ROWS):
            rows[:] = _weight_extremes(to_levels(rows, contrast, self.levels), self.weight)
        return extremes


@dataclass(frozen=True)
class ChannelIntensity(CleanIntensity):
    """A further channel gives one feature: the voxel's own clean value, times ``weight``."""

    name: ClassVar = "channel_intensity"
    width: ClassVar = 1

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return super().columns(contrast, padded, wanted)[:, :1] * np.float32(self.weight)


def _weight_extremes(extremes: np.ndarray, weight: float) -> np.ndarray:
    weighted = extremes * np.float32(weight)
    weighted[:, 0] = extremes[:, 0]
    return weighted


def to_levels(relative: np.ndarray, contrast: Contrast, levels: tuple[float, ...]) -> np.ndarray:
    """Map intensities piecewise linearly, so that the sorted tissue means become ``levels``."""
    means = np.sort(contrast.relative_means)
    below, above = (np.diff(levels) / np.diff(means)).astype(np.float32)
    relative = relative - np.float32(means[1])
    mapped = np.maximum(relative, 0)
    mapped *= above - below
    relative *= below
    mapped += relative
    mapped += np.float32(levels[1])
    return mapped.clip(-0.5, 1.5, out=mapped)


def from_levels(mapped: np.ndarray, contrast: Contrast, levels: tuple[float, ...]) -> np.ndarray:
    """Undo :func:`to_levels`."""
    means = np.sort(contrast.relative_means)
    below, above = np.diff(means) / np.diff(levels)
    offset = mapped - levels[1]
    return means[1] + offset * np.where(offset < 0, below, above)
