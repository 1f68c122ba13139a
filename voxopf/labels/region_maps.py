"""A map of a user's own regions keeps its codes, whatever they are."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.io.volume import Volume
from voxopf.labels import region_tables, schemes
from voxopf.labels.label_maps import LabelMap, codes_in
from voxopf.labels.region_tables import Region


@dataclass(frozen=True, eq=False)
class RegionMap:
    """The classes that ``labels`` reads are the ``regions``' own codes.

    ``is_named`` is false if nothing names the regions. ``files`` are the map's and its table's.
    """

    labels: LabelMap
    regions: list[Region]
    is_named: bool
    files: tuple[Path, ...]


def open_regions(
    volume: Volume, scheme: str | None = None, may_be_empty: bool = False
) -> RegionMap:
    """Return a map with its regions, which a ``scheme``, the file or a table beside it may name."""
    codes = [code for code in codes_in(volume) if code]
    if len(codes) > limits.CLASSES or not all(0 < code <= limits.CODE for code in codes):
        raise VoxopfError(
            f"{volume.title}: does not look like a label map; give one with up to "
            f"{limits.CLASSES:,} regions, and codes from 1 to {limits.CODE:,}"
        )
    lookup, files = np.arange(limits.CODE + 1, dtype=np.uint16), volume.files
    named = [Region(code, name) for code, name in (volume.class_names or {}).items()]
    if scheme:
        parsed = schemes.parse(scheme)
        # Codes that a scheme gives one name are one region, with the first of those codes.
        for code, name in parsed.meaning.items():
            lookup[code] = parsed.written.get(name, 0)
        named = [Region(code, name) for name, code in parsed.written.items()]
    elif codes and not named and files and (table := region_tables.find_table(files[0])):
        named, files = region_tables.read_table_of(files[0], table, codes), (*files, table)
    regions = region_tables.complete(named, lookup[codes].tolist())
    if not regions and not may_be_empty:
        raise VoxopfError(f"{volume.title}: holds no region; give a label map that has some")
    lookup *= np.isin(lookup, [region.code for region in regions])
    labels = LabelMap(volume, schemes.Scheme("its own", {}, {}), (), lookup)
    return RegionMap(labels, regions, bool(named), files)
