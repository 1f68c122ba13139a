"""A table that lists a batch's scans, each with the files that go with it."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from voxopf.core.errors import VoxopfError, log, warn
from voxopf.io import names
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.tables import is_missing, read_table
from voxopf.options import MASKS
from voxopf.segment.inputs import COMPANIONS, Inputs

_PATHS = {"image", *COMPANIONS} - {"train"}
_CHANNEL = re.compile(r"channel\d?")


def read_manifest(path: Path, shared: Mapping[str, Any]) -> list[tuple[Inputs, str]]:
    """Return each row's inputs and name. The paths in a manifest are relative to its folder."""
    entries = []
    rows = read_table(path, ("image",))
    channel_columns = sorted(filter(_CHANNEL.fullmatch, rows[0] if rows else ()))
    if unused := [
        c
        for c in (rows[0] if rows else ())
        if c and c not in (*_PATHS, "name", "contrasts", *channel_columns)
    ]:
        log.info("%s: has columns that voxopf does not use: %s", path, ", ".join(unused))
    for column in unused:
        if any(names.suffix(Path(row.get(column) or "")) for row in rows):
            warn(f"{path}: the images in '{column}' are not used; for a FLAIR, name it channel1")
    for row in rows:
        row = {column: cell for column, cell in row.items() if column and not is_missing(cell)}
        if "image" not in row:
            raise VoxopfError(f"{path}: a row has no image ({', '.join(row.values())}); fill it in")
        given: dict = {
            column: cell
            if column == "mask" and cell in MASKS
            else path.parent / Path(cell).expanduser()
            for column, cell in row.items()
            if column in _PATHS
        }
        channels = tuple(
            path.parent / Path(row[c]).expanduser() for c in channel_columns if c in row
        )
        given |= {"channels": channels} if channels else {}
        if "contrasts" in row:
            given["contrasts"] = parse_contrasts(row["contrasts"])
        elif not channels and not shared.get("channels"):  # Drop the contrasts of others' channels.
            given["contrasts"] = shared.get("contrasts", ())[:1]
        entries.append((Inputs(**{**shared, **given}), row.get("name", "")))
    if not entries:
        raise VoxopfError(f"{path}: lists no scan; add a row for each")
    return entries
