"""The name of every file that a job writes."""

import re
from dataclasses import dataclass
from pathlib import Path

from voxopf.io.names import check_name
from voxopf.io.stores import SUFFIXES
from voxopf.segment.maps import (
    BBR_WM,
    BIAS,
    CORRECTED,
    DEEP_WM,
    FRACTION,
    LABELS,
    MASK,
    PROBABILITY,
    STRUCTURES,
    VENTRICLES,
    MapKey,
)

SUMMARY, STRUCTURE_TABLE, INDEX = "summary.tsv", "structures.tsv", "index.html"
RECORD, FAILURE, REPORT = "dseg.json", "failed.json", "report.html"
"""How the names of a scan's own files end."""
_THUMBNAIL = "thumbnail.jpg"

_DESC = re.compile("_desc-([^_]*)")
_OURS = {
    LABELS.kind: "dseg",
    MASK.kind: "mask",
    PROBABILITY: "label-{}_probseg",
    FRACTION: "label-{}_pve",
    CORRECTED.kind: "corrected",
    BIAS.kind: "bias",
    STRUCTURES.kind: "desc-structures_dseg",
    DEEP_WM.kind: "desc-deepWM_mask",
    VENTRICLES.kind: "desc-ventricles_mask",
    BBR_WM.kind: "desc-bbrWM_mask",
}
_BIDS = _OURS | {
    MASK.kind: "desc-brain_mask",
    FRACTION: "label-{}_desc-pve_probseg",
    CORRECTED.kind: "desc-corrected_T1w",
    BIAS.kind: "desc-bias_fieldmap",
}
NOT_BIDS = (
    SUMMARY,
    STRUCTURE_TABLE,
    "*.html",
    f"*_{_THUMBNAIL}",
    f"*_{FAILURE}",
    "*_fieldmap.nii.gz",
)
"""Patterns of the files for which BIDS has no name."""


def is_named_like_a_map(stem: str) -> bool:
    return stem.endswith(tuple("_" + ending.split("_")[-1] for ending in _OURS.values()))


def _plain_names(codes: dict[str, int]) -> dict[str, str]:
    """Only the letters and digits of a class's name reach a file's name."""
    plain = {name: re.sub("[^A-Za-z0-9]", "", name)[:40] for name in codes}
    folded = [text.lower() for text in plain.values()]
    if "" in folded or len({*folded}) < len(folded):
        return {name: f"{text}x{codes[name]}" for name, text in plain.items()}
    return plain


@dataclass(frozen=True)
class OutputPaths:
    """Where one scan's files go."""

    folder: Path
    name: str
    bids: bool = False

    def __post_init__(self) -> None:
        check_name(self.name)

    @property
    def prefix(self) -> str:
        """How all their names start."""
        return (_DESC.sub("", self.name) if self.bids else self.name) + "_"

    @property
    def record(self) -> Path:
        return self._path(RECORD)

    @property
    def failure(self) -> Path:
        return self._path(FAILURE)

    @property
    def report(self) -> Path:
        return self._path(REPORT)

    @property
    def thumbnail(self) -> Path:
        return self._path(_THUMBNAIL)

    def map(self, key: MapKey, file_format: str, codes: dict[str, int] | None = None) -> Path:
        """``codes`` are those of all classes, which a probability map is named among."""
        label = _plain_names(codes)[key.label] if codes and key.kind == PROBABILITY else key.label
        return self.sidecar(MapKey(key.kind, label), SUFFIXES.get(file_format, f".{file_format}"))

    def sidecar(self, key: MapKey, suffix: str) -> Path:
        """A file that is named like a map, but for its suffix."""
        return self._path((_BIDS if self.bids else _OURS)[key.kind].format(key.label) + suffix)

    def _path(self, ending: str) -> Path:
        if self.bids and (own := _DESC.search(self.name)):
            # A name has one desc, after all other entities. So the input's and ours are joined.
            label, ours, rest = re.findall(r"^(label-[^_]*_)?(?:desc-([^_]*)_)?(.*)", ending)[0]
            return (
                self.folder
                / f"{self.prefix}{label}desc-{own[1]}{ours[:1].upper()}{ours[1:]}_{rest}"
            )
        return self.folder / f"{self.name}_{ending}"
