"""This module tells whether a truth or edits are meant for the tissues or for a model's regions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, log
from voxopf.io.images import Source, open_volume
from voxopf.io.tables import digest, files_digest
from voxopf.labels.region_maps import RegionMap, open_regions
from voxopf.labels.region_tables import Region
from voxopf.labels.schemes import FAST, class_name
from voxopf.options import ProductInput
from voxopf.segment.strokes import NOT_BRAIN

_MOSTLY = 0.5


def route_to_regions(
    role: str, source: Source, scheme: str | None, tables: Mapping[str, Sequence[Region]]
) -> dict[str, ProductInput]:
    """Return the input for the model whose regions a label map holds, or nothing if there is none.

    ``role`` is "truth" or "edits", and ``tables`` has each model's regions under its key.
    """
    if not tables:
        return {}
    found = open_regions(open_volume(source, title=role), scheme, may_be_empty=True)
    title = found.labels.volume.title
    matches = {key: _match(found, table) for key, table in tables.items()}
    fitting = [key for key, table in tables.items() if _fits(found, matches[key], table)]
    names = [file.name for file in found.files[:1]]
    named = [key for key in tables if any(f"seg-{key.partition(':')[2]}_" in n for n in names)]
    if len(keys := named or fitting) > 1:
        raise VoxopfError(
            f"{title}: fits the regions of several models; put seg-MODEL_ in its name to choose"
        )
    if not keys:
        return {}
    key, codes = keys[0], matches[keys[0]]
    if role == "edits":
        codes.setdefault(NOT_BRAIN, NOT_BRAIN)
        if unknown := {region.code for region in found.regions} - codes.keys():
            raise VoxopfError(
                f"{title}: holds code {min(unknown)}, which is not one of the model's; repaint it"
            )
    log.info("%s: is taken as the %s for the regions of %s", title, role, key.partition(":")[2])
    renumber = np.zeros(limits.CODE + 1, np.uint16)
    renumber[[*codes]] = [*codes.values()]
    labels = replace(found.labels, lookup=renumber[found.labels.lookup])
    content = digest([files_digest(found.files), scheme]) if found.files else True
    return {f"{key}:{role}": ProductInput(labels, content, found.files)}


def _match(found: RegionMap, table: Sequence[Region]) -> dict[int, int]:
    """Return the model's code for each of the map's codes: by name if any agree, else by code."""
    by_name = {region.name: region.code for region in table}
    if found.is_named and (
        codes := {r.code: by_name[r.name] for r in found.regions if r.name in by_name}
    ):
        return codes
    return {code: code for code in {r.code for r in found.regions} & {r.code for r in table}}


def _fits(found: RegionMap, matched: Mapping[int, int], table: Sequence[Region]) -> bool:
    regions = [region for region in found.regions if region.code != NOT_BRAIN]
    if found.is_named and regions and all(class_name(region.name) in FAST for region in regions):
        return {region.name for region in regions} <= {region.name for region in table}
    if {region.code for region in regions} <= {*FAST.values()}:
        return bool(found.regions) and len(matched) >= len(regions)
    return len(matched) > _MOSTLY * min(len(regions), len(table))
