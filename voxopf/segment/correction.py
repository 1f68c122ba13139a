"""A result with painted corrections. Every map and count follows them."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voxopf.core import boxes, limits
from voxopf.core.boxes import Box
from voxopf.core.errors import VoxopfError
from voxopf.io.images import Source
from voxopf.io.schemes import BACKGROUND, TISSUES
from voxopf.io.stores import new_stores
from voxopf.options import CHUNK
from voxopf.segment import maps, spreading
from voxopf.segment.counting import Counter
from voxopf.segment.fractions import NO_TISSUE
from voxopf.segment.maps import LABELS, STRUCTURES, MapKey
from voxopf.segment.segmentation import Maps, Segmentation, training_voxels
from voxopf.segment.strokes import Strokes, read_strokes

_CLUSTER = 32
"""Strokes are first gathered into cubes of this edge."""


@dataclass(frozen=True, eq=False)
class Corrected(Segmentation):
    """``original`` is the result before any stroke, from which all of them spread together."""

    original: Segmentation
    strokes: Strokes
    changed_voxels: int


def correct(
    result: Segmentation, edits: Source, scheme: str | None, scratch: Path | None
) -> Corrected:
    strokes = read_strokes(edits, scheme, result)
    if isinstance(result, Corrected):
        strokes = strokes.over(result.strokes)
        result = result.original
    settings = replace(result.plan.settings, bids_order=False)
    if settings.tissues:
        new = (name for name in strokes.classes if name not in result.plan.codes)
        settings = replace(settings, tissues=(*settings.tissues, *new))
    plan, grid = (
        replace(result.plan, model_codes=strokes.classes, settings=settings),
        result.maps.grid,
    )
    voxels, codes = _changes(result, strokes)
    stores, folder = new_stores(grid, plan.types, CHUNK, settings.format, scratch)
    counter = Counter(plan, result.truth, training_voxels(result.model, result.survey))
    structures, tallies = result.totals.structures.copy(), []
    for stored in boxes.tiles(boxes.whole(grid.stored_shape), CHUNK if folder else max(grid.shape)):
        box = grid.canonical_box(stored)
        chunk = {key: _copy(result.maps, key, box, dtype) for key, dtype in plan.types.items()}
        if (here := boxes.holds(box, voxels)).any():
            before, after = _structures(result, voxels[here], codes[here], strokes.classes)
            structures += np.bincount(after, minlength=256) - np.bincount(before, minlength=256)
            _repaint(
                chunk,
                tuple((voxels[here] - boxes.corner(box)).T),
                codes[here],
                strokes.classes,
                after,
            )
            if settings.tissues:
                chunk[LABELS] *= np.isin(chunk[LABELS], list(plan.written.values()))
        for key, values in chunk.items():
            stores[key][stored] = grid.to_stored(values)
        chunk.pop(STRUCTURES, None)
        tallies.append(counter.tally(box, chunk))
    return Corrected(
        result.predictor,
        plan,
        Maps(stores, grid, (folder,)),
        replace(counter.total(tallies), structures=structures),
        result.truth,
        result.mask_kind,
        (*result.files, *strokes.files),
        result.warnings,
        result.timings,
        result,
        strokes,
        len(codes),
    )


def _copy(source: Maps, key: MapKey, box: Box, dtype: np.dtype) -> np.ndarray:
    if key not in source.stores:  # The probability of a new class.
        return np.zeros(boxes.size(box), dtype)
    return source.read(key, box).astype(dtype)


def _regions(voxels: np.ndarray, reach: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    """Boxes that do not overlap, and that hold all within reach of the voxels."""
    regions: list[tuple[np.ndarray, np.ndarray]] = []
    cubes, members = np.unique(voxels // _CLUSTER, axis=0, return_inverse=True)
    for number in range(len(cubes)):
        own = voxels[members.ravel() == number]
        low, high = own.min(axis=0) - reach, own.max(axis=0) + reach + 1
        while met := [n for n, (a, b) in enumerate(regions) if ((a < high) & (low < b)).all()]:
            other = regions.pop(met[0])
            low, high = np.minimum(low, other[0]), np.maximum(high, other[1])
        regions.append((low, high))
    return [boxes.clip(boxes.between(*region), shape) for region in regions]


def _changes(result: Segmentation, strokes: Strokes) -> tuple[np.ndarray, np.ndarray]:
    """The voxels whose label changes, and their new codes."""
    grid, name_of = result.maps.grid, {code: name for name, code in strokes.classes.items()}
    voxels, codes = [strokes.voxels[~strokes.spreading]], [strokes.codes[~strokes.spreading]]
    reach = np.ceil(spreading.REACH_MM / grid.zooms).astype(int)
    for box in _regions(strokes.voxels[strokes.spreading], reach, grid.shape):
        if math.prod(boxes.size(box)) > limits.CONNECTED_VOXELS:
            raise VoxopfError(
                f"the edits span {boxes.size(box)} voxels, too many to correct at once"
            )
        rows = np.flatnonzero(boxes.holds(box, strokes.voxels))
        spreads = strokes.spreading[rows]
        names = [name_of.get(code, BACKGROUND) for code in strokes.codes[rows]]
        roots = spreading.spread(
            result.survey, result.predictor.namer, box, strokes.voxels[rows], names, spreads
        )
        won = np.argwhere(roots >= 0)
        at, inside = tuple(won.T), result.maps.read(maps.MASK, box) > 0
        winners = rows[roots[at]]
        # Only a stroke outside the mask adds to the mask.
        may = inside[at] | ~inside[tuple((strokes.voxels[winners] - boxes.corner(box)).T)]
        erases = (strokes.codes[winners] == 0) & inside[at]
        differs = strokes.codes[winners] != result.maps.read(LABELS, box)[at]
        changed = may & (differs | erases) & strokes.spreading[winners]
        voxels.append(won[changed] + boxes.corner(box))
        codes.append(strokes.codes[winners][changed])
    return np.concatenate(voxels), np.concatenate(codes)


def _structures(
    result: Segmentation, voxels: np.ndarray, codes: np.ndarray, classes: dict[str, int]
) -> tuple[np.ndarray, np.ndarray]:
    """These voxels' structures before and after. A new class leaves them as they were."""
    before, after = np.zeros((2, len(voxels)), np.uint8)
    if not (namer := result.predictor.namer):
        return before, after
    tissues = np.select([codes == classes.get(name, -1) for name in TISSUES], range(3), NO_TISSUE)
    for box in _regions(voxels, np.zeros(3, int), result.maps.grid.shape):
        rows = boxes.holds(box, voxels)
        at, painted = (
            tuple((voxels[rows] - boxes.corner(box)).T),
            np.full(boxes.size(box), NO_TISSUE),
        )
        painted[at] = tissues[rows]
        before[rows] = result.predictor.maps(box).get(STRUCTURES, 0 * painted)[at]
        after[rows] = namer.codes(painted, box)[at]
    return before, np.where((tissues == NO_TISSUE) & (codes > 0), before, after)


def _repaint(
    chunk: dict[MapKey, np.ndarray],
    at: tuple[np.ndarray, ...],
    codes: np.ndarray,
    classes: dict[str, int],
    structures: np.ndarray,
) -> None:
    """A corrected voxel is wholly and certainly of its class."""
    for key, values in chunk.items():
        if key.kind in (maps.PROBABILITY, maps.FRACTION):
            values[at] = (codes == classes.get(key.label, -1)) & (codes > 0)
        elif key in (LABELS, maps.MASK, STRUCTURES):
            values[at] = {LABELS: codes, maps.MASK: codes > 0, STRUCTURES: structures}[key]
        elif key in maps.FMRI_MASKS:  # No nuisance mask gains a voxel that needed correcting.
            values[at] = (codes == classes.get("WM", -1)) & (key == maps.BBR_WM)
