"""The name of every file that a job writes."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path

from voxopf.io.names import check_name
from voxopf.io.stores import SUFFIXES
from voxopf.products import catalogue
from voxopf.segment.maps import LABELS, Map

INDEX, METHODS = "index.html", "methods.md"
RECORD, FAILURE, REPORT = "dseg.json", "failed.json", "report.html"
"""How the names of a scan's own files end."""
_THUMBNAIL = "thumbnail.jpg"

_ORDER = ("space", "seg", "res", "label", "desc")
"""BIDS's order of the entities that voxopf adds or changes. All others stand before these."""
_NAMES_BEFORE_0_5 = {
    "seg-tissues_": "",
    "seg-": "desc-",
    "desc-modulated_pve": "desc-modulated_probseg",
}
"""What stood in a BIDS name then, for each part of a name that has changed."""


def not_bids() -> list[str]:
    """Patterns of the files for which BIDS has no name."""
    tables = catalogue.tables()
    sidecars = (table.replace(".tsv", ".json") for table in tables)
    maps = (key.bids_name or key.name for key in catalogue.maps() if not key.sidecar)
    endings = (_THUMBNAIL, FAILURE, *(f"{name.rpartition('_')[2]}.nii.gz" for name in maps))
    return [
        *tables,
        *sidecars,
        METHODS,
        "*.html",
        *(f"*_{ending}" for ending in dict.fromkeys(endings)),
    ]


@dataclass(frozen=True)
class OutputPaths:
    """Where one scan's files go. Some of their names hold the scan's ``contrast``.

    A BIDS result from before 0.5 ``has_old_names``.
    """

    folder: Path
    name: str
    bids: bool = False
    contrast: str = field(default="T1w", compare=False)
    has_old_names: bool = field(default=False, compare=False)

    @classmethod
    def of_record(cls, path: Path, bids: bool) -> "OutputPaths":
        """Return the paths of the result whose record this is."""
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
        """How all their names start."""
        return (re.split("_(?:space|res|desc)-", self.name)[0] if self.bids else self.name) + "_"

    @property
    def from_root(self) -> tuple[str, ...]:
        """The folders that lead here from the cohort's. Only BIDS has any."""
        parts = self.folder.parts
        subjects = (n for n, part in enumerate(parts) if self.bids and part.startswith("sub-"))
        return parts[max(subjects, default=len(parts)) :]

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
        """``file_format`` may also be "tsv" or "json", for the files that go with the map."""
        suffix = SUFFIXES.get("nifti" if key.is_transform else file_format, f".{file_format}")
        ending = (self.bids and key.bids_name) or key.name
        if not key.label:  # A class may have any name.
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
        # A name has one space and one desc. So the input's labels join our desc.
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
