"""How a map is declared, and the maps that labelling makes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid
from voxopf.io.displacements import SHIFT, read_field
from voxopf.io.images import open_volume
from voxopf.io.schemes import BACKGROUND
from voxopf.io.volume import Volume
from voxopf.options import Settings, output_codes, select


@dataclass(frozen=True)
class Map:
    """A map is known by its ``key`` and, if there is one for each class, by its ``label``.

    Attributes
    ----------
    name, bids_name
        How its file's name ends, the second if that differs in BIDS. Without one it is not written.
        The scan's own contrast takes the place of "T1w" in either.
    sidecar
        Its metadata in BIDS. Without any, BIDS has no name for it.
    table
        A label map's codes by name. Pages and napari show a map that has one.
    grid
        Gives its grid from the scan's.
    """

    key: str
    dtype: DTypeLike = field(compare=False)
    name: str = field(default="", compare=False)
    bids_name: str = field(default="", compare=False)
    sidecar: Mapping[str, object] = field(default_factory=dict, compare=False)
    table: dict[str, int] | None = field(default=None, compare=False)
    grid: Callable[[Grid], Grid] | None = field(default=None, compare=False)
    label: str = ""

    @property
    def is_transform(self) -> bool:
        """Then it is held in memory and written as NIfTI, whatever the format of the others."""
        return self.dtype == SHIFT

    def open(self, path: Path, scratch: Path | None = None) -> Volume:
        return read_field(path) if self.is_transform else open_volume(path, scratch=scratch)

    def of_class(self, label: str, in_file_name: str = "") -> "Map":
        name, bids_name = (n.format(in_file_name or label) for n in (self.name, self.bids_name))
        return replace(self, label=label, name=name, bids_name=bids_name)


class Maps(dict[Map, Volume]):
    def read(self, key: Map, box: Box) -> np.ndarray:
        """The values in a canonical box. They are 0 past the edges, and in a map that is absent."""
        if key not in self:
            return np.zeros(boxes.size(box), key.dtype)
        return boxes.padded(self[key].raw, self[key].grid.shape, box)

    def only(self, *keys: Map) -> "Maps":
        """Those that a task needs, since all that it carries is sent to a cluster's workers."""
        return Maps({key: volume for key, volume in self.items() if key in keys})


LABELS = Map(
    "labels", "u2", "dseg", "seg-tissues_dseg", {"Description": "Tissue labels", "Manual": False}
)
MASK = Map(
    "mask",
    "u1",
    "mask",
    "desc-brain_mask",
    {"Description": "The brain and the CSF around it", "Type": "Brain"},
)
PROBABILITY = Map(
    "probability",
    "f4",
    "label-{}_probseg",
    sidecar={"Description": "The probability of a class", "Manual": False},
)
ALL_LABELS = Map("all labels", "u2")
"""The labels with the classes that ``tissues`` leaves out, if it is given."""
ANATOMICAL_TISSUES = Map("anatomical tissues", "u1")
"""With anatomy: 1 CSF, 2 GM and 3 WM as experts label them, whatever the convention and model."""
CORRECTED_VOXELS = Map("corrected voxels", "u1")
"""1 where painted corrections have set the label."""


def probability_maps(codes: dict[str, int]) -> list[Map]:
    """Only the letters and digits of a class's name reach a file's name."""
    plain = {name: re.sub("[^A-Za-z0-9]", "", name)[:40] for name in codes}
    folded = [text.lower() for text in plain.values()]
    if "" in folded or len({*folded}) < len(folded):
        plain = {name: f"{text}x{codes[name]}" for name, text in plain.items()}
    return [PROBABILITY.of_class(name, text) for name, text in plain.items()]


@dataclass(frozen=True, eq=False)
class MapPlan:
    """What labelling makes, with these settings and a model of these classes."""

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

    @cached_property
    def dtype(self) -> np.dtype:
        return np.min_scalar_type(max(self.codes.values()))

    @cached_property
    def probabilities(self) -> list[Map]:
        return probability_maps(self.codes) if self.settings.probabilities else []

    @property
    def all_labels(self) -> Map:
        return ALL_LABELS if self.settings.tissues else LABELS

    @property
    def maps(self) -> list[Map]:
        maps = [replace(LABELS, dtype=self.dtype, table=self.written), MASK, *self.probabilities]
        maps += [ALL_LABELS] if self.settings.tissues else []
        return maps + [ANATOMICAL_TISSUES] * self.has_anatomy

    def labels(self, codes: np.ndarray) -> dict[Map, np.ndarray]:
        """From any class's codes to the values of the label maps."""
        if not self.settings.tissues:
            return {LABELS: codes}
        return {ALL_LABELS: codes, LABELS: codes * np.isin(codes, [*self.written.values()])}
