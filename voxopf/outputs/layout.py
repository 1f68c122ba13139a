"""The name of every file that a job writes."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io.names import check_name
from voxopf.io.stores import SUFFIXES
from voxopf.products import catalogue
from voxopf.results.maps import LABELS, Map

INDEX, METHODS, LEDGER, KEPT = "index.html", "methods.md", "voxopf_ledger.txt", "voxopf_kept"
COHORT = "cohort.js"
"""This script tells each scan's page what the cohort's tables say of that scan."""
REVIEW, REVIEWED = "review.tsv", "voxopf_reviewed.txt"
"""The first holds the user's verdicts. The second says which result each of them was given on."""
RECORD, FAILURE, REPORT = "dseg.json", "failed.json", "report.html"
"""The names of a scan's own files end with these."""
CHANGES, CHANGE_RECORD, CHANGE_PAGE = "change.tsv", "change.json", "change.html"
"""The first is a cohort's table of change. The names of a subject's files end with the others."""
_THUMBNAIL = "thumbnail.jpg"

_LONGEST_FILE_NAME = 255
_ORDER = ("space", "seg", "res", "label", "desc")
"""This is BIDS's order of the entities that voxopf adds or changes. All others come before them."""
_NAMES_BEFORE_0_5 = {
    "seg-tissues_": "",
    "seg-": "desc-",
    "desc-modulated_pve": "desc-modulated_probseg",
}
"""Each part of a BIDS name that changed in version 0.5 is mapped to its earlier form."""


def not_bids() -> list[str]:
    """Return the patterns, for .bidsignore, of the files for which BIDS has no name."""
    tables = [*catalogue.tables(), CHANGES]
    sidecars = (table.replace(".tsv", ".json") for table in tables)
    of_files = catalogue.maps(f"{option}:any" for option in catalogue.families())
    maps = (key.bids_name or key.name for key in of_files if not key.sidecar)
    endings = (
        _THUMBNAIL,
        FAILURE,
        CHANGE_RECORD,
        *(f"{name.rpartition('_')[2]}.nii.gz" for name in maps),
    )
    return [
        *tables,
        *sidecars,
        METHODS,
        COHORT,
        REVIEW,
        REVIEWED,
        LEDGER,
        KEPT,
        "*.html",
        *(f"*_{ending}" for ending in dict.fromkeys(endings)),
    ]


@dataclass(frozen=True)
class OutputPaths:
    """The paths of one scan's output files. Some of their names hold the scan's ``contrast``.

    ``has_old_names`` is true for a BIDS result that was written before version 0.5.
    """

    folder: Path
    name: str
    bids: bool = False
    contrast: str = field(default="T1w", compare=False)
    has_old_names: bool = field(default=False, compare=False)

    @classmethod
    def of_record(cls, path: Path, bids: bool) -> "OutputPaths":
        name = path.name.removesuffix(f"_{RECORD}")
        plain = name.replace("_seg-tissues", "") if bids else name
        return cls(path.parent, plain, bids, has_old_names=bids and plain == name)

    def as_found(self) -> "OutputPaths":
        """Return the paths that a result in the folder has, which may be those from before 0.5."""
        old = replace(self, has_old_names=True)
        return old if self.bids and not self.record.exists() and old.record.exists() else self

    def __post_init__(self) -> None:
        check_name(self.name)

    @property
    def prefix(self) -> str:
        """The text with which the names of all the scan's files start."""
        return (re.split("_(?:space|res|desc)-", self.name)[0] if self.bids else self.name) + "_"

    @property
    def from_root(self) -> tuple[str, ...]:
        """The folders from the cohort's root to the scan's files. Only BIDS has any."""
        parts = self.folder.parts
        subjects = (n for n, part in enumerate(parts) if self.bids and part.startswith("sub-"))
        return parts[max(subjects, default=len(parts)) :]

    def check_length(self, maps: Iterable[Map]) -> None:
        """Refuse a name that would make the file of one of these maps too long to create."""
        names = (replace(self, contrast="FLAIR").map(key, "zarr").name for key in maps if key.name)
        if max(map(len, map(os.fsencode, names)), default=0) > _LONGEST_FILE_NAME:
            raise VoxopfError(
                f"{self.name}: is too long to start the names of these files; shorten the scan's "
                "name, or give it another in a --manifest"
            )

    @property
    def record(self) -> Path:
        return self.map(LABELS, "json")

    @property
    def failure(self) -> Path:
        return self._path(FAILURE)

    @property
    def report(self) -> Path:
        return self._path(REPORT)

    @property
    def thumbnail(self) -> Path:
        return self._path(_THUMBNAIL)

    def map(self, key: Map, file_format: str) -> Path:
        """Return a map's path, or with "tsv" or "json" as the format, the path of its sidecar."""
        suffix = SUFFIXES.get("nifti" if key.is_transform else file_format, f".{file_format}")
        ending = (self.bids and key.bids_name) or key.name
        if not key.label:  # A class's name is left alone, since it may contain "T1w".
            ending = ending.replace("T1w", self.contrast)
        for new, old in _NAMES_BEFORE_0_5.items() if self.has_old_names else ():
            ending = ending.replace(new, old)
        return self._path(ending + suffix)

    def _path(self, ending: str) -> Path:
        if not self.bids:
            return self.folder / f"{self.name}_{ending}"
        *parts, last = [*self.name.split("_"), *ending.split("_")]
        count = len(self.name.split("_"))
        theirs, ours = _entities(parts[:count]), _entities(parts[count:])
        # A BIDS name has only one space and one desc, so the input's labels join voxopf's desc.
        absorbed = ("space", "res", "desc") if "space" in ours else ("desc",)
        labels = [theirs.pop(entity) for entity in absorbed if entity in theirs]
        labels += [ours.pop("desc")] if "desc" in ours else []
        merged = theirs | ours
        if labels:
            merged["desc"] = labels[0] + "".join(x[:1].upper() + x[1:] for x in labels[1:])
        own = [part for part in parts[:count] if not _entities([part])]
        own += [f"{entity}-{merged[entity]}" for entity in _ORDER[:-1] if entity in merged]
        own += [part for part in parts[count:] if not _entities([part])]
        own += [f"desc-{merged['desc']}"] if labels else []
        return self.folder / "_".join([*own, last])


def _entities(parts: list[str]) -> dict[str, str]:
    """Return the labels of those parts of a name whose entity voxopf may add or change."""
    pairs = (part.partition("-") for part in parts)
    return {entity: label for entity, dash, label in pairs if dash and entity in _ORDER}
