"""This product applies painted corrections to a map of a user's regions."""

from functools import partial

import numpy as np

from voxopf.core.errors import log
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.labels.label_maps import LabelMap
from voxopf.products.product import Product, Task, Values
from voxopf.products.region_maps import UsersRegions
from voxopf.results.maps import Map, Maps
from voxopf.results.result import Result
from voxopf.segment import spreading
from voxopf.segment.chunks import Blocks
from voxopf.segment.correction import enclose_in_boxes
from voxopf.segment.strokes import NOT_BRAIN
from voxopf.survey.findings import Survey

_COPY = 0.5
"""Edits that repeat this share of a map's labelled voxels are an edited copy of it."""
_SPREAD_MM = 3.0
"""A stroke spreads no further, because the intensities seldom show where a region ends."""


def _make(own: UsersRegions, result: Result, task: Task) -> Values:
    edits = task.settings.input(f"{own.key}:edits").on(result.grid)
    maps, table = result.maps.only(own.map), own.map.described_by(result.record).table or {}
    tiles = boxes.tiles(boxes.whole(result.grid.shape), 128)
    labelled = repeated = 0
    for tile in tiles:
        codes = maps.read(own.map, tile)
        labelled += int(np.count_nonzero(codes))
        repeated += int(np.count_nonzero((codes > 0) & (codes == edits.classes(tile))))
    if is_copy := repeated > _COPY * labelled:
        log.info("%s: is a copy of the regions, so it is taken as it is", edits.volume.title)
    voxels, painted = _find_painted(edits, maps, own.map, tiles, is_copy)
    if NOT_BRAIN not in table.values():
        painted[painted == NOT_BRAIN] = 0
    if not is_copy:
        voxels, painted = _spread(task.survey, maps, own.map, voxels, painted)
    task.maker.by_chunk("Correcting regions", partial(_repaint, own.map, maps, voxels, painted))
    return {own.corrected: True}


def _find_painted(
    edits: LabelMap, maps: Maps, key: Map, tiles: list[Box], is_copy: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the painted voxels (n, 3) and their codes. Of a copy, only the changes count."""
    voxels, painted = [], []
    for tile in tiles:
        codes = edits.classes(tile)
        chosen = codes != (maps.read(key, tile) if is_copy else 0)
        voxels.append(np.argwhere(chosen) + boxes.corner(tile))
        painted.append(codes[chosen])
    return np.vstack(voxels), np.concatenate(painted)


def _spread(
    survey: Survey, maps: Maps, key: Map, seeds: np.ndarray, painted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the strokes with the voxels nearby that look alike, and had the same wrong code."""
    grid, voxels, codes = survey.scan.grid, [seeds], [painted]
    for box in enclose_in_boxes(seeds, np.ceil(_SPREAD_MM / grid.zooms).astype(int), grid.shape):
        rows = np.flatnonzero(boxes.holds(box, seeds))
        no_tissues, all_spread = [""] * len(rows), np.ones(len(rows), bool)
        roots = spreading.spread(
            survey, None, box, seeds[rows], no_tissues, all_spread, survey.first, _SPREAD_MM
        )
        won, before = np.argwhere(roots >= 0), maps.read(key, box)
        winners = rows[roots[*won.T]]
        is_alike = before[*won.T] == before[*(seeds[winners] - boxes.corner(box)).T]
        voxels.append(won[is_alike] + boxes.corner(box))
        codes.append(painted[winners[is_alike]])
    return np.vstack(voxels), np.concatenate(codes)


def _repaint(
    key: Map, maps: Maps, voxels: np.ndarray, codes: np.ndarray, box: Box
) -> tuple[Blocks, None]:
    block, here = maps.read(key, box).astype(np.uint16), boxes.holds(box, voxels)
    block[*(voxels[here] - boxes.corner(box)).T] = codes[here]
    return {key: block}, None


def edits_product(own: UsersRegions) -> Product:
    key = f"{own.key}:edits"
    return Product(
        key,
        key,
        partial(_make, own),
        (own.map,),
        beyond_the_mask=True,
        method=f"The regions of {own.in_markdown} were corrected by painting.",
    )
