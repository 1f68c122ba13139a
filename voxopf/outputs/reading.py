"""A result read back from its files."""

from dataclasses import dataclass
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io import schemes
from voxopf.io.tables import read_table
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


def read_result(path: Path) -> SavedResult:
    record = read_record(path)
    if record.get("status") != "ok" or not path.name.endswith(f"_{RECORD}"):
        raise VoxopfError(f"{path}: is not a finished result of voxopf; give its NAME_{RECORD}")
    settings = record["settings"]
    paths = OutputPaths(
        path.parent, path.name.removesuffix(f"_{RECORD}"), bool(settings["bids_order"])
    )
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
