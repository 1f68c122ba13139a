"""This module pairs each region with its twin on the other side, by name or by place."""

from collections.abc import Sequence

import numpy as np

from voxopf.labels.region_tables import Region
from voxopf.labels.sides import split_side

_CELL_MM = 6.0
_LEAST_BY_NAME, _LEAST_BY_PLACE = 0.25, 0.55
"""Twins overlap at least this well when one is mirrored, as the cosine of their maps."""
_NEAR_MM = 8.0
"""Regions whose names pair them may instead have centres this near, as tiny ones seldom overlap."""
_LEAST_ON_EACH_SIDE = 0.2
"""A region is its own twin if each side has this share of it, as the brainstem has."""


def pair_regions(
    regions: Sequence[Region], numbers: np.ndarray, positions: np.ndarray, is_right: np.ndarray
) -> np.ndarray:
    """Return a row for each pair or single region: its code on the left, and that on the right.

    A region that has no twin has 0 for the other side. Each sample has the number of its region,
    its template coordinates with the left side mirrored, and its side.
    """
    from scipy import sparse

    sizes = np.bincount(numbers, minlength=len(regions))
    on_right = np.bincount(numbers, is_right, len(regions)) / sizes.clip(1)
    sums = [np.bincount(numbers, own, len(regions)) for own in positions.T]
    centres = np.transpose(sums / sizes.clip(1))
    cells = np.ravel_multi_index((*(positions // _CELL_MM + 32).astype(int).T,), (64,) * 3, "clip")
    maps = sparse.csr_array((np.ones(len(cells)), (numbers, cells)), (len(regions), 64**3))
    products = (maps @ maps.T).toarray()
    lengths = np.sqrt(products.diagonal()).clip(1)
    overlaps = products / np.outer(lengths, lengths)

    sides, rests = zip(*(split_side(region.name) for region in regions), strict=True)
    has_side, rest = np.array(sides) != 0, np.array([own.lower() for own in rests])
    by_name = (np.outer(sides, sides) < 0) & (rest[:, None] == rest)
    is_near = np.linalg.norm(centres[:, None] - centres, axis=2) < _NEAR_MM
    by_name &= (overlaps > _LEAST_BY_NAME) | is_near
    is_lateral = np.minimum(on_right, 1 - on_right) < _LEAST_ON_EACH_SIDE
    # Names that give both sides and differ in the rest say that the regions are not twins.
    by_place = (overlaps > _LEAST_BY_PLACE) & ~np.outer(has_side, has_side)
    by_place &= np.outer(is_lateral, is_lateral)
    merits = np.where(by_name, 1 + overlaps, by_place * overlaps)
    merits *= np.outer(on_right < 0.5, on_right >= 0.5)
    twins: dict[int, int] = {}
    for left, right in sorted(np.argwhere(merits).tolist(), key=lambda pair: -merits[*pair]):
        if left not in twins and right not in twins:
            twins |= {left: right, right: left}
    rows = []
    for number in np.flatnonzero(sizes).tolist():
        code = regions[number].code
        if number not in twins and not is_lateral[number]:
            rows.append((code, code))
        elif number not in twins:
            rows.append((0, code) if on_right[number] >= 0.5 else (code, 0))
        elif on_right[number] < 0.5:
            rows.append((code, regions[twins[number]].code))
    return np.array(rows, np.int64).reshape(-1, 2)
