"""A result read back from its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from voxopf.core.errors import VoxopfError
from voxopf.io import schemes
from voxopf.io.images import open_volume
from voxopf.io.stores import Store
from voxopf.io.tables import read_table
from voxopf.options import Settings
from voxopf.outputs.layout import RECORD, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.maps import LABELS, MapPlan
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Maps


@dataclass(frozen=True, eq=False)
class SavedResult:
    record: Record
    maps: Maps
    classes: dict[str, int]


def read_result(path: Path) -> SavedResult:
    record = read_record(path)
    if record.get("status") != "ok" or not path.name.endswith(f"_{RECORD}"):
        raise VoxopfError(f"{path}: is not a finished result of voxopf; give its NAME_{RECORD}")
    asked = record["settings"]
    paths = OutputPaths(
        path.parent, path.name.removesuffix(f"_{RECORD}"), bool(asked["bids_order"])
    )
    rows = read_table(paths.sidecar(LABELS, ".tsv"), ("index", "name"))
    named = {row["name"]: int(row["index"]) for row in rows}
    classes = {name: named[name] for name in record["volumes_ml"]}
    # With --tissues, there are probabilities of classes that the labels leave out.
    codes = record.get("model_classes") or {schemes.BACKGROUND: 0} | schemes.FAST | classes
    everything = Settings(
        probabilities=True, pve=True, save_corrected=True, structures=True, masks=True
    )
    files = {
        key: paths.map(key, str(asked["format"]), codes)
        for key in MapPlan(codes, everything, True).types
    }
    volumes = {
        key: open_volume(file) for key, file in files.items() if file.name in record["outputs"]
    }
    stores = {key: cast(Store, volume.data) for key, volume in volumes.items()}
    kept = tuple(volume.keep for volume in volumes.values())
    return SavedResult(record, Maps(stores, volumes[LABELS].grid, kept), classes)
