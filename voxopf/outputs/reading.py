"""Reading a record or a result back, whichever release wrote it."""

import json
from dataclasses import replace
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io.images import files_of
from voxopf.io.tables import files_digest, read_table
from voxopf.labels import schemes
from voxopf.outputs.layout import RECORD, OutputPaths
from voxopf.products import catalogue, state
from voxopf.results.maps import LABELS, MASK, Maps, probability_maps
from voxopf.results.record import FORMAT, Record
from voxopf.results.result import Result
from voxopf.results.upgrading import upgrade


def read_record(path: Path, is_bids: bool = False) -> Record:
    """Return the record in a file, in today's format. It is empty if the file is not ours."""
    try:
        saved = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    is_marked = isinstance(saved, dict) and {"record_format", "fingerprint"} & saved.keys()
    if not is_marked or not saved.get("status"):
        return {}
    if saved.get("record_format", 0) > FORMAT:
        raise VoxopfError(f"{path}: was written by a later release of voxopf; upgrade voxopf")
    return upgrade(
        saved, path.parent, is_bids or saved.get("settings", {}).get("bids_order", False)
    )


def paths_of(path: Path, record: Record) -> OutputPaths:
    """Return the paths of the finished result whose record lies at ``path``."""
    paths = OutputPaths.of_record(path, bool(record["settings"]["bids_order"]))
    return replace(paths, contrast=record["contrast_in_names"])


def read_result(path: Path, scratch: Path | None = None) -> Result:
    """Return the result whose record lies at ``path``.

    If a map has been deleted, the result lacks it, and its product counts as not made.
    """
    record = read_record(path)
    if record.get("status") != "ok" or not path.name.endswith(f"_{RECORD}"):
        raise VoxopfError(f"{path}: is not a finished result of voxopf; give its NAME_{RECORD}")
    paths, file_format = paths_of(path, record), str(record["settings"]["format"])
    if not record.get("codes", {}).keys() >= record["volumes_ml"].keys():
        rows = read_table(paths.map(LABELS, "tsv"), ("index", "name"))
        tissues = schemes.BIDS if paths.bids else schemes.FAST
        named = {row["name"]: int(row["index"]) for row in rows}
        record["codes"] = {n: c for n, c in tissues.items() if c not in named.values()} | named
    labels = replace(LABELS, table={name: record["codes"][name] for name in record["volumes_ml"]})
    maps, keys = Maps(), [*record["products"]]
    for key in (labels, MASK, *probability_maps(record["codes"]), *catalogue.maps(keys)):
        if (file := paths.map(key, file_format)).name not in record["outputs"]:
            continue
        if file.exists() or key == LABELS:
            maps[key.described_by(record)] = key.open(file, scratch)
        else:
            lost = tuple(f"{p.name}:" for p in catalogue.products(keys) if key in p.maps)
            record["products"] = {
                n: how for n, how in record["products"].items() if not f"{n}:".startswith(lost)
            }
    return Result(record, state.unpack(maps))


def find_scan(record: Record, folder: Path, *likely: Path) -> Path | None:
    """Return a result's scan, if it lies in or beside its ``folder`` or in the working folder.

    A record holds no path, so the file is known by its name and its content.
    """
    for path in (
        *likely,
        *(own / record["input"] for own in (folder, folder.absolute().parent, Path())),
    ):
        if path.exists() and files_digest(files_of(path)) == record["inputs"]["image"]:
            return path
    return None
