"""The name of every file that a job writes."""

import re
from dataclasses import dataclass
from pathlib import Path

from voxopf.io.names import check_name
from voxopf.io.stores import SUFFIXES
from voxopf.products import catalogue
from voxopf.segment.maps import Map

INDEX, METHODS = "index.html", "methods.md"
RECORD, FAILURE, REPORT = "dseg.json", "failed.json", "report.html"
"""How the names of a scan's own files end."""
_THUMBNAIL = "thumbnail.jpg"

_DESC, _GRID = re.compile("_desc-([^_]*)"), re.compile("_(?:space|res)-([^_]*)")
_AROUND_DESC = re.compile(r"^((?:(?!desc-)\w+?-[^_]*_)*)(?:desc-([^_]*)_)?(.*)")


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
    """Where one scan's files go."""

    folder: Path
    name: str
    bids: bool = False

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

    def map(self, key: Map, file_format: str) -> Path:
        """``file_format`` may also be "tsv" or "json", for the files that go with the map."""
        suffix = SUFFIXES.get("nifti" if key.is_transform else file_format, f".{file_format}")
        return self._path(((self.bids and key.bids_name) or key.name) + suffix)

    def _path(self, ending: str) -> Path:
        name, labels = self.name, list[str]()
        for entity in (_GRID, _DESC) if ending.startswith("space-") else (_DESC,):
            name, labels = entity.sub("", name), labels + entity.findall(name)
        if not (self.bids and labels):
            return self.folder / f"{self.name}_{ending}"
        # A name has one space, and one desc after all other entities. So the input's join our desc.
        before, ours, rest = _AROUND_DESC.findall(ending)[0]
        later = "".join(label[:1].upper() + label[1:] for label in (*labels[1:], ours))
        return self.folder / f"{name}_{before}desc-{labels[0]}{later}_{rest}"
