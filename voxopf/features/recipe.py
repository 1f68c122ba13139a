"""A recipe turns a scan into vectors. A model stores its recipe, so the defaults may change."""

from dataclasses import dataclass, field, replace

import numpy as np

from voxopf.core.errors import warn
from voxopf.features.changes import ChangeVector
from voxopf.features.intensity import ChannelIntensity, CleanIntensity, RawIntensity
from voxopf.features.lesions import LesionVector
from voxopf.features.priors import StructureProbabilities
from voxopf.features.regions import RegionVector
from voxopf.features.surroundings import Surroundings
from voxopf.survey.findings import Contrast, Survey, SurveyRules

LocalFeature = RawIntensity | CleanIntensity | ChannelIntensity
"""A local feature is computed from the voxels within its halo."""
FieldFeature = Surroundings | StructureProbabilities
"""A field feature is interpolated from maps that follow from the survey."""
TargetFeature = LesionVector | RegionVector | ChangeVector
"""A target's feature serves a model of lesions or of regions, and never one of tissues."""
Feature = LocalFeature | FieldFeature | TargetFeature

_POSITION_JITTER = 0.05
_LEVEL_JITTER = 0.02
_TOO_THICK = 1.9
"""A channel whose slices are this many times as thick as the first's would only blur borders."""


@dataclass(frozen=True)
class Recipe:
    """A vector holds the ``local`` features, then the ``fields``, then those ``for_target``."""

    local: tuple[LocalFeature, ...] = (CleanIntensity(),)
    fields: tuple[FieldFeature, ...] = ()
    survey: SurveyRules = field(default_factory=SurveyRules)
    channels: tuple[str, ...] = ("T1w",)
    for_target: tuple[TargetFeature, ...] = ()

    @property
    def features(self) -> tuple[Feature, ...]:
        return (*self.local, *self.fields, *self.for_target)

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @property
    def needs_anatomy(self) -> bool:
        return any(isinstance(f, StructureProbabilities | TargetFeature) for f in self.features)

    def with_channels_of(self, survey: Survey) -> "Recipe":
        """Return this one-channel recipe with a survey's channels, and a feature for each."""
        first = self.local[0]
        further = (
            replace(first, channel=n)
            if isinstance(first, RawIntensity)
            else ChannelIntensity(n, _channel_weight(survey, n))
            for n in range(1, len(survey.contrasts))
        )
        names = tuple(contrast.name for contrast in survey.contrasts)
        return replace(self, local=(first, *further), channels=names)

    def variations(self) -> np.ndarray:
        """Return typical differences between subjects, as four directions in feature space.

        Three rows shift the position along an axis, and the last row shifts the intensity.
        """
        rows = np.zeros((4, self.width))
        start = 0
        for feature in self.features:
            own = rows[:, start : start + feature.width]
            if isinstance(feature, Surroundings):
                own[[0, 1, 2], [0, 1, 2]] = _POSITION_JITTER
                own[3, feature.intensity_columns] = _LEVEL_JITTER
            elif isinstance(feature, LocalFeature):
                own[3] = _LEVEL_JITTER
            start += feature.width
        return rows


def _channel_weight(survey: Survey, channel: int) -> float:
    """Return a channel's weight, which falls with its noise and faster with its slice thickness."""

    def uncertainty(contrast: Contrast, is_measured: bool = True) -> float:
        """Return the uncertainty of an intensity, as a share of the gap between GM and WM."""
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
