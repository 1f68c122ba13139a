"""This module applies painted corrections to labels. The caller makes the products again."""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from voxopf.anatomy.structures import StructureNamer
from voxopf.core import limits
from voxopf.core.errors import VoxopfError, warn
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.images import Source
from voxopf.labels.schemes import BACKGROUND, TISSUES
from voxopf.results.maps import ANATOMICAL_TISSUES, CORRECTED_VOXELS, LABELS, MASK, Maps
from voxopf.results.record import Record
from voxopf.segment import spreading
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.counting import Tally, VoxelCounter
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Correction, Segmentation, Strokes
from voxopf.segment.strokes import read_strokes
from voxopf.survey.findings import Survey

_CLUSTER = 32
"""Painted voxels are first grouped into cubes whose edge is this many voxels."""
_MUCH_OF_THE_BRAIN = 0.1
_AIR, _MOST_AIR_ML = 0.1, 2.0
"""Outside the mask, air is darker than this share of the brightest tissue."""


class Changes(NamedTuple):
    """The ``voxels`` (n, 3) get new ``codes``. Those that the user ``has_painted`` are certain."""

    voxels: np.ndarray
    codes: np.ndarray
    has_painted: np.ndarray
    is_lesion: np.ndarray


def correct(
    result: Segmentation, edits: Source, scheme: str | None, resources: Resources
) -> Segmentation:
    """Return the labels with painted corrections, on top of any earlier ones."""
    strokes = read_strokes(edits, scheme, result, resources.scratch)
    if result.correction:
        strokes, result = strokes.over(result.correction.strokes), result.correction.original
    voxels, rows = _find_changes(result, strokes)
    changes = Changes(voxels, strokes.codes[rows], np.ones(len(rows), bool), strokes.lesion[rows])
    _check_extent(result, voxels, changes.codes)
    return replace(
        apply_changes(result, changes, strokes.classes, resources),
        inputs=replace(result.inputs, edits=edits),
        identity=result.identity | Record(inputs=result.identity["inputs"] | {"edits": None}),
        files=(*result.files, *strokes.files),
        correction=Correction(result, strokes, len(rows)),
    )


def apply_changes(
    result: Segmentation, changes: Changes, classes: dict[str, int], resources: Resources
) -> Segmentation:
    """Return the labels with some voxels changed. ``classes`` includes any new classes."""
    settings = replace(result.plan.settings, bids_order=False)
    if settings.tissues:
        new = (name for name in classes if name not in result.plan.codes)
        settings = replace(settings, tissues=(*settings.tissues, *new))
    plan = replace(result.plan, model_codes=classes, settings=settings)
    counter = VoxelCounter(plan, result.truth, result.model, result.survey)
    keys, painted = [*plan.maps, CORRECTED_VOXELS], changes.has_painted
    maker = MapMaker(keys, result.survey.scan.grid, settings.format, resources)
    repaint = partial(_repaint, result.maps.only(*keys), counter, changes)
    totals = counter.total(maker.by_chunk("Correcting", repaint))
    lesions = result.lesions and result.lesions.repainted(
        changes.voxels[painted], changes.is_lesion[painted]
    )
    return replace(result, plan=plan, maps=maker.maps, totals=totals, lesions=lesions)


def _check_extent(result: Segmentation, voxels: np.ndarray, codes: np.ndarray) -> None:
    """Warn if the edits are large or lie in the air, which suggests a wrong or shifted file."""
    survey, mend = result.survey, "check that they belong to this scan, and their codes"
    if (share := len(codes) / max(result.totals.everywhere[:, 1:].sum(), 1)) > _MUCH_OF_THE_BRAIN:
        warn(f"{survey.scan.title}: the edits change {share:.0%} of the brain; {mend}")
    added, in_air = voxels[codes > 0], 0
    for box in enclose_in_boxes(added, np.zeros(3, int), survey.scan.grid.shape):
        for tile in boxes.tiles(box, 128):
            at = tuple((added[boxes.holds(tile, added)] - boxes.corner(tile)).T)
            is_dark = survey.first.volume.read(tile)[at] < _AIR * survey.first.brightest
            in_air += int(np.count_nonzero(is_dark & (result.maps.read(MASK, tile)[at] == 0)))
    if (millilitres := in_air * survey.scan.grid.voxel_ml) > _MOST_AIR_ML:
        warn(f"{survey.scan.title}: the edits label {millilitres:,.0f} mL of air; {mend}")


def _repaint(
    before: Maps, counter: VoxelCounter, changes: Changes, box: Box
) -> tuple[Blocks, Tally]:
    """Return a chunk's changed maps and its tally. A changed voxel's class gets a probability
    of 1. Painting a new class leaves the voxel's anatomical tissue as it was."""
    plan, here = counter.plan, boxes.holds(box, changes.voxels)
    at = tuple((changes.voxels[here] - boxes.corner(box)).T)
    codes, has_painted = changes.codes[here], changes.has_painted[here]
    keys = [*plan.maps, CORRECTED_VOXELS]
    blocks = {key: before.read(key, box).astype(key.dtype) for key in keys}
    new = plan.labels(codes) | {MASK: codes > 0, CORRECTED_VOXELS: has_painted}
    new |= {key: (codes == plan.codes[key.label]) & (codes > 0) for key in plan.probabilities}
    if plan.has_anatomy:
        old = blocks[ANATOMICAL_TISSUES][at]
        are = [codes == 0, *(codes == plan.codes.get(name, -1) for name in TISSUES)]
        follows = has_painted | (codes == 0) | (old == 0)
        new[ANATOMICAL_TISSUES] = np.where(follows, np.select(are, np.arange(4), old), old)
    for key, values in new.items():
        blocks[key][at] = values
    return blocks, counter.tally(box, blocks[LABELS])


def enclose_in_boxes(voxels: np.ndarray, reach: np.ndarray, shape: tuple[int, ...]) -> list[Box]:
    """Return disjoint boxes that together hold everything within ``reach`` of the voxels."""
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


def _find_changes(result: Segmentation, strokes: Strokes) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels that change, and for each the row of the stroke that changes it."""
    survey, grid = result.survey, result.survey.scan.grid
    namer = StructureNamer(survey.anatomy) if survey.anatomy else None
    voxels, rows = [strokes.voxels[~strokes.spreading]], [np.flatnonzero(~strokes.spreading)]
    reach = np.ceil(spreading.REACH_MM / grid.zooms).astype(int)
    for box in enclose_in_boxes(strokes.voxels[strokes.spreading], reach, grid.shape):
        if math.prod(boxes.size(box)) > limits.CONNECTED_VOXELS:
            raise VoxopfError(
                f"the edits span {boxes.size(box)} voxels, too many to correct at once"
            )
        lesions = result.lesions.within(box) if result.lesions else np.zeros(boxes.size(box), bool)
        roots = _find_winning_strokes(survey, namer, strokes, box, lesions)
        won = np.argwhere(roots >= 0)
        at, inside = tuple(won.T), result.maps.read(MASK, box) > 0
        winners = roots[at]
        # Only a stroke outside the mask adds to the mask.
        may = inside[at] | ~inside[tuple((strokes.voxels[winners] - boxes.corner(box)).T)]
        erases = (strokes.codes[winners] == 0) & inside[at]
        differs = strokes.codes[winners] != result.maps.read(LABELS, box)[at]
        differs |= strokes.lesion[winners] != lesions[at]
        changed = may & (differs | erases)
        voxels.append(won[changed] + boxes.corner(box))
        rows.append(winners[changed])
    return np.concatenate(voxels), np.concatenate(rows)


def _find_winning_strokes(
    survey: Survey, namer: StructureNamer | None, strokes: Strokes, box: Box, lesions: np.ndarray
) -> np.ndarray:
    """Return, for each voxel of ``box``, the row of the stroke that spreads to it, or -1.

    Strokes that add a lesion or lie on one spread by the FLAIR's intensities, if there is a FLAIR.
    No other stroke changes a lesion.
    """
    name_of = {code: name for name, code in strokes.classes.items()}
    rows = np.flatnonzero(boxes.holds(box, strokes.voxels))
    seeds, adds, spreads = strokes.voxels[rows], strokes.lesion[rows], strokes.spreading[rows]
    # Like a background stroke, a stroke that adds a lesion aims at no tissue's intensity.
    names = [name_of.get(code, BACKGROUND) for code in strokes.codes[rows] * ~adds]
    spread = partial(spreading.spread, survey, namer, box, seeds, names, spreads)
    about_lesions = np.append(adds | lesions[*(seeds - boxes.corner(box)).T], False)
    roots = spread(survey.first)
    others = np.where(about_lesions[roots] | lesions, -1, roots)
    if survey.flair and about_lesions.any():
        roots = spread(survey.flair)
    return np.append(rows, -1)[np.where(about_lesions[roots], roots, others)]
