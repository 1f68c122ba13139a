"""The maps that a job makes."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxopf.io.schemes import BACKGROUND, TISSUES
from voxopf.options import Settings, output_codes, select


class MapKey(NamedTuple):
    """A kind of map and, where there is one for each class, the class's name."""

    kind: str
    label: str = ""


LABELS, MASK = MapKey("labels"), MapKey("mask")
CORRECTED, BIAS = MapKey("corrected"), MapKey("bias")
STRUCTURES = MapKey("structures")
DEEP_WM, VENTRICLES, BBR_WM = FMRI_MASKS = tuple(map(MapKey, ("deep WM", "ventricles", "BBR WM")))
PROBABILITY, FRACTION = "probability", "fraction"


@dataclass(frozen=True, eq=False)
class MapPlan:
    """Which maps these settings ask of a model with these classes."""

    model_codes: dict[str, int]
    settings: Settings
    has_anatomy: bool = False

    @cached_property
    def codes(self) -> dict[str, int]:
        """Each of the model's classes, with its code in the label map."""
        return output_codes(self.model_codes, self.settings.bids_order)

    @cached_property
    def written(self) -> dict[str, int]:
        """The same, for the classes that are written and scored."""
        classes = tuple(name for name in self.codes if name != BACKGROUND)
        return {n: self.codes[n] for n in select(self.settings.tissues, classes, "the model")}

    @property
    def probabilities(self) -> list[MapKey]:
        return [MapKey(PROBABILITY, name) for name in self.codes if self.settings.probabilities]

    @property
    def fractions(self) -> list[MapKey]:
        return [MapKey(FRACTION, name) for name in TISSUES if self.settings.pve]

    @cached_property
    def types(self) -> dict[MapKey, np.dtype]:
        floats = [*self.probabilities, *self.fractions]
        floats += [CORRECTED, BIAS] if self.settings.save_corrected else []
        codes = np.min_scalar_type(max(self.codes.values()))
        small = [MASK, *[STRUCTURES] * (self.has_anatomy and self.settings.structures)]
        small += FMRI_MASKS * (self.has_anatomy and self.settings.masks)
        return {
            LABELS: codes,
            **dict.fromkeys(small, np.dtype("u1")),
            **dict.fromkeys(floats, np.dtype("f4")),
        }
