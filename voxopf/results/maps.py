"""This module defines how a map is declared, and declares the maps that labelling makes."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid
from voxopf.io.displacements import DISPLACEMENT, read_field
from voxopf.io.images import open_volume
from voxopf.io.volume import Volume
from voxopf.labels import schemes


@dataclass(frozen=True)
class Map:
    """A map is known by its ``key`` and, if there is one for each class, by its ``label``.

    Attributes
    ----------
    name, bids_name
        These end the file's name; the second is for BIDS, if it differs. A map with no name is not
        written. The scan's own contrast takes the place of "T1w" in either.
    sidecar
        This is the map's metadata in BIDS. A map without any has no name in BIDS.
    table
        This gives a label map's codes by name. Pages and napari show a map that has a table.
    grid
        This function returns the map's grid, given the scan's grid.
    table_key
        For a user's own regions, the table differs from result to result. The record holds it under
        this key, as rows of a code, a name and a colour. The user may edit such a map in place.
    """

    key: str
    dtype: DTypeLike = field(compare=False)
    name: str = field(default="", compare=False)
    bids_name: str = field(default="", compare=False)
    sidecar: Mapping[str, object] = field(default_factory=dict, compare=False)
    table: dict[str, int] | None = field(default=None, compare=False)
    grid: Callable[[Grid], Grid] | None = field(default=None, compare=False)
    label: str = ""
    table_key: str = field(default="", compare=False)
    own_colours: Mapping[str, str] = field(default_factory=dict, compare=False)

    @property
    def title(self) -> str:
        return f"{self.key.capitalize()} of {self.label}" if self.label else self.key.capitalize()

    @property
    def colours(self) -> dict[str, str]:
        """Return the colour of each name in the map's table."""
        return schemes.colours(self.table or ()) | dict(self.own_colours)

    @property
    def corrected_key(self) -> str:
        """Return the record's key that is true if the user has corrected this map of regions."""
        return f"{self.table_key}:corrected"

    def described_by(self, record: Mapping[str, Any]) -> "Map":
        """Return the map with its table, if that stands in the record."""
        if not (rows := record.get(self.table_key)):
            return self
        table, colours = {name: code for code, name, _ in rows}, {n: c for _, n, c in rows}
        return replace(self, table=table, own_colours=colours)

    @property
    def is_transform(self) -> bool:
        """Return whether this is a transform, which is always held in memory and saved as NIfTI."""
        return self.dtype == DISPLACEMENT

    def open(self, path: Path, scratch: Path | None = None) -> Volume:
        return read_field(path) if self.is_transform else open_volume(path, scratch=scratch)

    def of_class(self, label: str, in_file_name: str = "") -> "Map":
        name, bids_name = (n.format(in_file_name or label) for n in (self.name, self.bids_name))
        return replace(self, label=label, name=name, bids_name=bids_name)


class Maps(dict[Map, Volume]):
    def read(self, key: Map, box: Box) -> np.ndarray:
        """Return a canonical box's values. They are 0 past the edges, and in an absent map."""
        if key not in self:
            return np.zeros(boxes.size(box), key.dtype)
        return boxes.padded(self[key].raw, self[key].grid.shape, box)

    def only(self, *keys: Map) -> "Maps":
        """Return only these maps, since all that a task holds is sent to a cluster's workers."""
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
"""If ``tissues`` is given, this map also has the classes that the labels leave out."""
ANATOMICAL_TISSUES = Map("anatomical tissues", "u1")
"""This map has 1 CSF, 2 GM and 3 WM as experts label them, whatever the convention and model."""
CORRECTED_VOXELS = Map("corrected voxels", "u1")
"""This map is 1 where painted corrections have set the label."""
LESION_VOXELS = Map("lesion voxels", "u1")
"""This map is 1 in white-matter lesions. A result lacks it if none were sought."""


def probability_maps(codes: dict[str, int]) -> list[Map]:
    """Return a probability map for each class. File names keep only letters and digits."""
    plain = {name: re.sub("[^A-Za-z0-9]", "", name)[:40] for name in codes}
    folded = [text.lower() for text in plain.values()]
    if "" in folded or len({*folded}) < len(folded):
        plain = {name: f"{text}x{codes[name]}" for name, text in plain.items()}
    return [PROBABILITY.of_class(name, text) for name, text in plain.items()]
