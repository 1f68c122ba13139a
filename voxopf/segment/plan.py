"""This module decides which maps labelling makes, and the codes of their classes."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from voxopf.labels.schemes import BACKGROUND
from voxopf.options import Settings, output_codes, select
from voxopf.results.maps import ALL_LABELS, ANATOMICAL_TISSUES, LABELS, MASK, Map, probability_maps


@dataclass(frozen=True, eq=False)
class MapPlan:
    """A plan lists the maps that labelling makes, given the settings and the model's classes."""

    model_codes: dict[str, int]
    settings: Settings
    has_anatomy: bool = False

    @cached_property
    def codes(self) -> dict[str, int]:
        """Return each of the model's classes with its code in the label map."""
        return output_codes(self.model_codes, self.settings.bids_order)

    @cached_property
    def written(self) -> dict[str, int]:
        """Return the classes that are written and scored, each with its code."""
        classes = tuple(name for name in self.codes if name != BACKGROUND)
        return {n: self.codes[n] for n in select(self.settings.tissues, classes, "the model")}

    @cached_property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(max(self.codes.values()))

    @cached_property
    def probabilities(self) -> list[Map]:
        return probability_maps(self.codes) if self.settings.probabilities else []

    @property
    def maps(self) -> list[Map]:
        maps = [replace(LABELS, dtype=self.dtype, table=self.written), MASK, *self.probabilities]
        maps += [ALL_LABELS] if self.settings.tissues else []
        return [*maps, ANATOMICAL_TISSUES] if self.has_anatomy else maps

    def labels(self, codes: np.ndarray) -> dict[Map, np.ndarray]:
        """Return the label maps' values for ``codes``. In LABELS, an unwritten class becomes 0."""
        if not self.settings.tissues:
            return {LABELS: codes}
        return {ALL_LABELS: codes, LABELS: codes * np.isin(codes, [*self.written.values()])}
