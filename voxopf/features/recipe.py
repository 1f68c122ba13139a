"""A recipe: everything between a scan and its vectors. A model stores it, so defaults may move."""

from dataclasses import dataclass, field

import numpy as np

from voxopf.features.intensity import CleanIntensity, RawIntensity
from voxopf.features.priors import StructureChances
from voxopf.features.surroundings import Surroundings
from voxopf.survey.findings import SurveyRules

LocalFeature = RawIntensity | CleanIntensity
"""Computed from the voxels within its halo."""
FieldFeature = Surroundings | StructureChances
"""Read from fields that the survey's results give."""

_POSITION_JITTER, _LEVEL_JITTER = 0.05, 0.02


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
        return any(isinstance(feature, StructureChances) for feature in self.fields)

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
