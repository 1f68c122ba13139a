"""A recipe: everything between a scan and its vectors. A model stores it, so defaults may move."""

from dataclasses import dataclass, field, replace

import numpy as np

from voxopf.core.errors import warn
from voxopf.features.intensity import ChannelIntensity, CleanIntensity, RawIntensity
from voxopf.features.priors import StructureProbabilities
from voxopf.features.surroundings import Surroundings
from voxopf.survey.findings import Contrast, Survey, SurveyRules

LocalFeature = RawIntensity | CleanIntensity | ChannelIntensity
"""Computed from the voxels within its halo."""
FieldFeature = Surroundings | StructureProbabilities
"""Read from fields that the survey's results give."""

_POSITION_JITTER, _LEVEL_JITTER = 0.05, 0.02
_TOO_THICK = 1.9
"""Times the first channel's slices. Such a channel would only blur the borders."""


@dataclass(frozen=True)
class Recipe:
    """A vector holds the ``local`` features in their order, and then the ``fields``."""

    local: tuple[LocalFeature, ...] = (CleanIntensity(),)
    fields: tuple[FieldFeature, ...] = ()
    survey: SurveyRules = field(default_factory=SurveyRules)
    channels: tuple[str, ...] = ("T1w",)

    @property
    def features(self) -> tuple[LocalFeature | FieldFeature, ...]:
        return (*self.local, *self.fields)

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def needs_anatomy(self) -> bool:
        return any(isinstance(feature, StructureProbabilities) for feature in self.fields)

    def with_channels_of(self, survey: Survey) -> "Recipe":
        """This recipe for one channel, with the names of all and a feature for each further one."""
        first, numbers = self.local[0], range(1, len(survey.contrasts))
        further = (
            replace(first, channel=n)
            if isinstance(first, RawIntensity)
            else ChannelIntensity(n, _weight(survey, n))
            for n in numbers
        )
        names = tuple(contrast.name for contrast in survey.contrasts)
        return replace(self, local=(first, *further), channels=names)

    def variations(self) -> np.ndarray:
        """Typical differences between subjects, as directions (rows) among the features: of
        position along each axis, and of the intensity level."""
        rows, start = np.zeros((4, self.width)), 0
        for feature in self.features:
            own = rows[:, start : start + feature.width]
            if isinstance(feature, Surroundings):
                own[[0, 1, 2], [0, 1, 2]] = _POSITION_JITTER
                own[3, feature.intensity_columns] = _LEVEL_JITTER
            elif isinstance(feature, LocalFeature):
                own[3] = _LEVEL_JITTER
            start += feature.width
        return rows


def _weight(survey: Survey, channel: int) -> float:
    """Less for a channel that is noisier than the first, and far less for one of thicker slices."""

    def uncertainty(contrast: Contrast, is_measured: bool = True) -> float:
        """Of GM against WM, as a share of the gap between them."""
        spread = contrast.spreads[2] if is_measured else 0.0
        return float(
            np.hypot(contrast.noise / 2, max(spread, 0.01)) / np.ptp(contrast.relative_means[1:])
        )

    thickness = survey.scan.channels[channel].grid.zooms.max() / survey.scan.grid.zooms.max()
    if thickness >= _TOO_THICK:
        title = survey.scan.channels[channel].title
        warn(f"{title}: is too thick-sliced beside the first scan, so it has no say in the tissues")
        return 0.0
    first = uncertainty(survey.first, is_measured=survey.first.route == "anatomy")
    worth = min(first / uncertainty(survey.contrasts[channel]), 1.0)
    return round(float(worth / max(thickness, 1) ** 2), 3)
