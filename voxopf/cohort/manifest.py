"""A table that lists a batch's scans, each with the files that go with it."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from voxopf.core.errors import VoxopfError, log, warn
from voxopf.io import names
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.tables import is_missing, read_table
from voxopf.options import MASKS, Settings
from voxopf.segment.inputs import COMPANIONS, Inputs

_CHANNEL = re.compile(r"channel\d?")


def read_manifest(
    path: Path, shared: Mapping[str, Any], to_train: bool = False, also: Sequence[str] = ()
) -> list[tuple[Inputs, dict[str, str]]]:
    """Return each row's inputs and its cells. The paths in a manifest are relative to its folder.

    A manifest ``to_train`` on has labels. The caller reads the columns that are named in ``also``.
    """
    entries = []
    required = ("image", "labels") if to_train else ("image",)
    roles = {"image": "image", "labels": "train", "mask": "mask"}
    if not to_train:
        roles = {role: role for role in ("image", *COMPANIONS) if role != "train"}
    rows = read_table(path, required)
    columns = [column for column in (rows[0] if rows else ()) if column]
    channel_columns = sorted(filter(_CHANNEL.fullmatch, columns))
    options = [name for name, own in Settings.declarations().items() if own.is_of_one_scan]
    keys = {
        c: c.replace("_", ":", 1) for c in columns if c.partition("_")[0] in options and "_" in c
    }
    known = (*roles, "name", "subject", "contrasts", *channel_columns, *keys, *also)
    if unused := [column for column in columns if column not in known]:
        log.info("%s: has columns that voxopf does not use: %s", path, ", ".join(unused))
    for column in unused:
        if any(names.suffix(Path(row.get(column) or "")) for row in rows):
            warn(f"{path}: the images in '{column}' are not used; for a FLAIR, name it channel1")
    for row in rows:
        row = {column: cell for column, cell in row.items() if column and not is_missing(cell)}
        for column in (column for column in required if column not in row):
            raise VoxopfError(
                f"{path}: a row has no {column} ({', '.join(row.values())}); fill it in"
            )
        paths = {column: path.parent / Path(cell).expanduser() for column, cell in row.items()}
        given: dict = {role: paths[column] for column, role in roles.items() if column in row}
        given |= {"mask": row["mask"]} if row.get("mask") in MASKS else {}
        given["subject"] = row.get("subject", "")
        given["for_products"] = {
            key: paths[column] for column, key in keys.items() if column in row
        }
        channels = tuple(paths[column] for column in channel_columns if column in row)
        given |= {"channels": channels} if channels else {}
        if "contrasts" in row:
            given["contrasts"] = parse_contrasts(row["contrasts"])
        elif not channels and not shared.get("channels"):  # Drop the contrasts of others' channels.
            given["contrasts"] = shared.get("contrasts", ())[:1]
        entries.append((Inputs(**{**shared, **given}), row))
    if not entries:
        raise VoxopfError(f"{path}: lists no scan; add a row for each")
    return entries
