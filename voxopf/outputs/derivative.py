"""The metadata of a BIDS derivative: the files at its root, and each map's sidecar."""

import json
from pathlib import Path

from voxopf import __version__
from voxopf.core.errors import VoxopfError
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_json
from voxopf.labels import schemes
from voxopf.model.fitted import FittedModel
from voxopf.options import output_codes
from voxopf.outputs.layout import OutputPaths, not_bids
from voxopf.results.maps import LABELS, Map
from voxopf.results.record import Record

_SOURCE = "source"
"""Sidecars link to the input data set by this name."""


def sidecar(key: Map, record: Record, paths: OutputPaths) -> dict[str, object]:
    scans = record.get("sources", [record["input"]])
    uris = [f"bids:{_SOURCE}:{'/'.join((*paths.from_root, name))}" for name in scans]
    fields = {**key.sidecar, "Sources": uris}
    fields.setdefault("SpatialReference", uris[0])
    if key.bids_name.endswith("_T1w"):
        fields["SkullStripped"] = record.get("stripped", record["mask"] == "nonzero")
    if "_res-" in paths.name:
        fields.setdefault("Resolution", "That of the source")
    return fields


def is_ours(root: Path) -> bool:
    """Return whether a folder is a BIDS derivative that voxopf made."""
    try:
        makers = json.loads((root / "dataset_description.json").read_text("utf-8-sig"))[
            "GeneratedBy"
        ]
        return any(maker["Name"] == "voxopf" for maker in makers)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _link(out: Path, source: Path) -> str:
    """Return a link to the input data set that names no folder.

    For a derivative outside the data set, the link is where BIDS keeps a copy of the source.
    """
    if out.resolve().is_relative_to(source.resolve()):
        return "/".join([".."] * len(out.resolve().relative_to(source.resolve()).parts))
    return "sourcedata/raw"


def describe(out: Path, source: Path, model: FittedModel | None) -> None:
    """Write the files at the derivative's root. All jobs write the same, so a race is harmless."""
    path = out / "dataset_description.json"
    if path.exists() and not is_ours(out):
        raise VoxopfError(f"{out}: holds another data set; give a folder of voxopf's own")
    description = {
        "Name": "voxopf tissue segmentation",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [
            {"Name": "voxopf", "Version": __version__, "Description": "Brain tissue segmentation"}
        ],
        "SourceDatasets": [{"URL": _link(out, source)}],
        "DatasetLinks": {_SOURCE: _link(out, source)},
    }
    codes = output_codes(model.codes, bids_order=True) if model else schemes.BIDS
    texts = {
        path.name: format_json(description),
        "dseg.tsv": schemes.format_scheme({name: code for name, code in codes.items() if code}),
        "dseg.json": format_json({**LABELS.sidecar, "SpatialReference": "orig"}),
        "README": "Tissue labels, volumes and quality that voxopf made from the scans of\n"
        "the data set that dataset_description.json names. summary.tsv has a row for each.\n",
    }
    for name, text in texts.items():
        if not (out / name).exists():  # The user may have added authors or a licence.
            write_text(out / name, text)
    existing = json.loads(path.read_text("utf-8-sig"))
    # Earlier releases wrote no link, or one that held the data set's path.
    if existing.get("DatasetLinks", {}).get(_SOURCE, "file:").startswith("file:"):
        links = {key: description[key] for key in ("SourceDatasets", "DatasetLinks")}
        write_text(path, format_json(description | existing | links))
    ignore = out / ".bidsignore"
    listed = ignore.read_text("utf-8").splitlines() if ignore.exists() else []
    if missing := [pattern for pattern in not_bids() if pattern not in listed]:
        write_text(ignore, "\n".join([*listed, *missing, ""]))
