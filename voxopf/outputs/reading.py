"""A result read back from its files."""

from dataclasses import dataclass, replace
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io import schemes
from voxopf.io.images import files_of
from voxopf.io.tables import content_digest, digest, read_table
from voxopf.outputs.layout import RECORD, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.products import catalogue
from voxopf.segment.maps import LABELS, MASK, Maps, probability_maps
from voxopf.segment.record import Record


@dataclass(frozen=True, eq=False)
class SavedResult:
    record: Record
    maps: Maps
    classes: dict[str, int]
    folder: Path
    scan: Path | None = None

    def find_scan(self) -> Path | None:
        """Return the scan, if it was given, or lies in or beside this folder or in the working one.

        A record holds no path, so the file is known by its name and its content.
        """
        if self.scan:
            return self.scan
        name = Path(self.record["input"]).name
        places = [folder / name for folder in (self.folder, self.folder.absolute().parent, Path())]
        if source := self.record.get("source"):
            places.append(Path(source))
        for place in filter(Path.exists, places):
            if digest([*map(content_digest, files_of(place))]) == self.record.get("scan_digest"):
                return place
        return None


def read_result(path: Path) -> SavedResult:
    record = read_record(path)
    if record.get("status") != "ok" or not path.name.endswith(f"_{RECORD}"):
        raise VoxopfError(f"{path}: is not a finished result of voxopf; give its NAME_{RECORD}")
    settings = record["settings"]
    paths = OutputPaths.of_record(path, bool(settings["bids_order"]))
    paths = replace(paths, contrast=record.get("contrast_in_names", "T1w"))
    rows = read_table(paths.map(LABELS, "tsv"), ("index", "name"))
    named = {row["name"]: int(row["index"]) for row in rows}
    classes = {name: named[name] for name in record["volumes_ml"]}
    # With --tissues, there are probabilities of classes that the labels leave out.
    codes = record.get("model_classes") or {schemes.BACKGROUND: 0} | schemes.FAST | classes
    files = {
        key: paths.map(key, str(settings["format"]))
        for key in (LABELS, MASK, *probability_maps(codes), *catalogue.maps())
    }
    maps = Maps({key: key.open(f) for key, f in files.items() if f.name in record["outputs"]})
    return SavedResult(record, maps, classes, path.parent)
