"""This product saves the maps that products start from in one file, so more can be added later.

The two low bits of a voxel hold its anatomical tissue. The next two mark lesions and corrections.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.products.lesions import LESIONS
from voxopf.products.product import Product, Task, Values
from voxopf.results.maps import ANATOMICAL_TISSUES, CORRECTED_VOXELS, LESION_VOXELS, Map, Maps
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks

STATE = Map("state", "u1", "state")
_BITS = {ANATOMICAL_TISSUES: (0, 3), LESION_VOXELS: (2, 1), CORRECTED_VOXELS: (3, 1)}
"""Each map is listed with the position of its lowest bit, and its greatest value."""


def unpack(maps: Maps) -> Maps:
    """Return the maps, together with those that are packed in the state map, if there is one."""
    if STATE not in maps:
        return Maps(maps | {LESION_VOXELS: maps[LESIONS]}) if LESIONS in maps else maps
    own = {
        key: replace(maps[STATE], adjust=partial(_extract, *bits)) for key, bits in _BITS.items()
    }
    return Maps(maps | own)


def _extract(lowest_bit: int, greatest: int, values: np.ndarray) -> np.ndarray:
    return (values >> lowest_bit) & greatest


def _make(result: Result, task: Task) -> Values:
    task.maker.by_chunk("Saving the state", partial(_pack, result.maps.only(*_BITS)))
    return {}


def _pack(maps: Maps, box: Box) -> tuple[Blocks, None]:
    packed = maps.read(ANATOMICAL_TISSUES, box).copy("K")
    for key in maps.keys() - {ANATOMICAL_TISSUES}:
        packed[boxes.nonzero(maps.read(key, box))] |= 1 << _BITS[key][0]
    return {STATE: packed}, None


PRODUCT = Product(
    "state",
    "",
    _make,
    (STATE,),
    applies=lambda result, _: ANATOMICAL_TISSUES in result.maps,
    beyond_the_mask=True,
)
