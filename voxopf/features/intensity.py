"""Features from a voxel and its nearest neighbours in one channel."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from voxopf.features import filters
from voxopf.geometry.boxes import Box
from voxopf.survey.findings import Contrast

LEVELS = (0.0, 0.6, 1.0)
"""What the darkest, middle and brightest tissue's means become."""
_CACHED_ROWS = 2**15
"""So many rows stay in the processor's cache from one step to the next."""


@dataclass(frozen=True)
class RawIntensity:
    """The paper's: a voxel's value, and the least and greatest among it and its face neighbours.

    ``weight`` is that of those two extremes against the voxel's own value.
    """

    name: ClassVar = "raw_intensity"
    halo: ClassVar = 1
    width: ClassVar = 3

    channel: int = 0
    weight: float = 1.0

    def image(
        self, contrast: Contrast, box: Box, values: np.ndarray, inside: np.ndarray
    ) -> np.ndarray:
        """What the filters see of the ``values`` in ``box``."""
        return np.nan_to_num(values, posinf=0, neginf=0).clip(-1e30, 1e30)

    def simulated(self, contrast: Contrast, relative: np.ndarray) -> np.ndarray:
        """The same, from an image without bias in which the brightest tissue is 1."""
        return relative * np.float32(contrast.brightest)

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """(n, width) for the ``wanted`` voxels of an image that is padded by the halo."""
        return _weighted(filters.extremes(padded, wanted, np.ones(3)), self.weight)


@dataclass(frozen=True)
class CleanIntensity:
    """The same without bias, noise or what is outside the mask, and with the tissue means mapped
    to ``levels``.

    ``blur`` and ``tolerance`` are the denoiser's. ``blur`` is a constant, a factor of the noise,
    and a cap on their sum.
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
        relative = contrast.relative(box, values)
        np.copyto(relative, filters.OUTSIDE, where=~inside)
        return relative

    def simulated(self, contrast: Contrast, relative: np.ndarray) -> np.ndarray:
        return relative

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        zooms, (least, factor, most) = contrast.volume.grid.zooms, self.blur
        blur = min(least + factor * contrast.noise, most)
        clean = filters.denoise(padded, zooms, contrast.noise, blur, self.tolerance)
        extremes = filters.extremes(clean, wanted, zooms.min() / zooms)
        for rows in np.array_split(extremes, 1 + len(extremes) // _CACHED_ROWS):
            rows[:] = _weighted(to_levels(rows, contrast, self.levels), self.weight)
        return extremes


@dataclass(frozen=True)
class ChannelIntensity(CleanIntensity):
    """For a further channel, the voxel's own clean value alone, times ``weight``."""

    name: ClassVar = "channel_intensity"
    width: ClassVar = 1

    def columns(self, contrast: Contrast, padded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return super().columns(contrast, padded, wanted)[:, :1] * np.float32(self.weight)


def _weighted(extremes: np.ndarray, weight: float) -> np.ndarray:
    weighted = extremes * np.float32(weight)
    weighted[:, 0] = extremes[:, 0]
    return weighted


def to_levels(relative: np.ndarray, contrast: Contrast, levels: tuple[float, ...]) -> np.ndarray:
    """Map the scan's tissue means, darkest first, to ``levels``, in two straight pieces."""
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
