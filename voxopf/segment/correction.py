"""A result with painted corrections. Its products are left to be made again."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from voxopf.anatomy.structures import StructureNamer
from voxopf.core import limits
from voxopf.core.errors import VoxopfError, recorded_warnings, warn
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.images import Source
from voxopf.io.schemes import BACKGROUND, TISSUES
from voxopf.segment import spreading
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.counting import Counter, Tally
from voxopf.segment.maps import ANATOMICAL_TISSUES, CORRECTED_VOXELS, LABELS, MASK, Maps
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Correction, Segmentation, Strokes
from voxopf.segment.strokes import read_strokes
from voxopf.survey.findings import Survey

_CLUSTER = 32
"""Strokes are first gathered into cubes of this edge."""
_MUCH_OF_THE_BRAIN = 0.1
_AIR, _MOST_AIR_ML = 0.1, 2.0
"""Outside the mask, air is darker than this share of the brightest tissue."""


def correct(
    result: Segmentation, edits: Source, scheme: str | None, resources: Resources
) -> Segmentation:
    strokes = read_strokes(edits, scheme, result, resources.scratch)
    if result.correction:
        strokes, result = strokes.over(result.correction.strokes), result.correction.original
    settings = replace(result.plan.settings, bids_order=False)
    if settings.tissues:
        new = (name for name in strokes.classes if name not in result.plan.codes)
        settings = replace(settings, tissues=(*settings.tissues, *new))
    plan = replace(result.plan, model_codes=strokes.classes, settings=settings)
    voxels, rows = _changes(result, strokes)
    codes = strokes.codes[rows]
    with recorded_warnings(result.warnings) as warnings:
        _check_extent(result, voxels, codes)
    counter = Counter(plan, result.truth, result.model, result.survey)
    maker = MapMaker(
        [*plan.maps, CORRECTED_VOXELS], result.survey.scan.grid, settings.format, resources
    )
    repaint = partial(_repaint, result.maps.only(*plan.maps), counter, voxels, codes)
    return replace(
        result,
        plan=plan,
        maps=maker.maps,
        totals=counter.total(maker.by_chunk("Correcting", repaint)),
        lesions=result.lesions and result.lesions.repainted(voxels, strokes.lesion[rows]),
        files=(*result.files, *strokes.files),
        files_by_role=result.files_by_role | {"edits": [*strokes.files]},
        digests=result.digests | {"edits": None},
        correction=Correction(result, strokes, len(codes)),
        warnings=warnings,
        figures={},
    )


def _check_extent(result: Segmentation, voxels: np.ndarray, codes: np.ndarray) -> None:
    """Corrections are small, and lie in the head. Others are likelier a wrong or shifted file."""
    survey, mend = result.survey, "check that they belong to this scan, and their codes"
    if (share := len(codes) / max(result.totals.everywhere[:, 1:].sum(), 1)) > _MUCH_OF_THE_BRAIN:
        warn(f"{survey.scan.title}: the edits change {share:.0%} of the brain; {mend}")
    added, in_air = voxels[codes > 0], 0
    for box in _regions(added, np.zeros(3, int), survey.scan.grid.shape):
        for tile in boxes.tiles(box, 128):
            at = tuple((added[boxes.holds(tile, added)] - boxes.corner(tile)).T)
            is_dark = survey.first.volume.read(tile)[at] < _AIR * survey.first.brightest
            in_air += int(np.count_nonzero(is_dark & (result.maps.read(MASK, tile)[at] == 0)))
    if (millilitres := in_air * survey.scan.grid.voxel_ml) > _MOST_AIR_ML:
        warn(f"{survey.scan.title}: the edits label {millilitres:,.0f} mL of air; {mend}")


def _repaint(
    before: Maps, counter: Counter, voxels: np.ndarray, codes: np.ndarray, box: Box
) -> tuple[Blocks, Tally]:
    """A corrected voxel is certainly of its class. A new class leaves its anatomy as it was."""
    plan, here = counter.plan, boxes.holds(box, voxels)
    at, codes = tuple((voxels[here] - boxes.corner(box)).T), codes[here]
    blocks = {
        key: before.read(key, box).astype(key.dtype) for key in [*plan.maps, CORRECTED_VOXELS]
    }
    painted = plan.labels(codes) | {MASK: codes > 0, CORRECTED_VOXELS: np.ones_like(codes)}
    painted |= {key: (codes == plan.codes[key.label]) & (codes > 0) for key in plan.probabilities}
    if plan.has_anatomy:
        are = [codes == 0, *(codes == plan.codes.get(name, -1) for name in TISSUES)]
        painted[ANATOMICAL_TISSUES] = np.select(are, np.arange(4), blocks[ANATOMICAL_TISSUES][at])
    for key, values in painted.items():
        blocks[key][at] = values
    return blocks, counter.tally(box, blocks[LABELS])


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
    """The voxels that change, and for each the row of the stroke that changes it."""
    survey, grid = result.survey, result.survey.scan.grid
    namer = StructureNamer(survey.anatomy) if survey.anatomy else None
    voxels, rows = [strokes.voxels[~strokes.spreading]], [np.flatnonzero(~strokes.spreading)]
    reach = np.ceil(spreading.REACH_MM / grid.zooms).astype(int)
    for box in _regions(strokes.voxels[strokes.spreading], reach, grid.shape):
        if math.prod(boxes.size(box)) > limits.CONNECTED_VOXELS:
            raise VoxopfError(
                f"the edits span {boxes.size(box)} voxels, too many to correct at once"
            )
        lesions = result.lesions.within(box) if result.lesions else np.zeros(boxes.size(box), bool)
        roots = _winners(survey, namer, strokes, box, lesions)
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


def _winners(
    survey: Survey, namer: StructureNamer | None, strokes: Strokes, box: Box, lesions: np.ndarray
) -> np.ndarray:
    """For each voxel of ``box``, the row of the stroke that spreads to it, or -1.

    Strokes that add a lesion or lie on one spread by the FLAIR, if there is one. No others change
    a lesion.
    """
    name_of = {code: name for name, code in strokes.classes.items()}
    rows = np.flatnonzero(boxes.holds(box, strokes.voxels))
    seeds, adds, spreads = strokes.voxels[rows], strokes.lesion[rows], strokes.spreading[rows]
    # A stroke that adds a lesion aims at no tissue's intensity, as one of the background does.
    names = [name_of.get(code, BACKGROUND) for code in strokes.codes[rows] * ~adds]
    spread = partial(spreading.spread, survey, namer, box, seeds, names, spreads)
    about_lesions = np.append(adds | lesions[*(seeds - boxes.corner(box)).T], False)
    roots = spread(survey.first)
    others = np.where(about_lesions[roots] | lesions, -1, roots)
    if survey.flair and about_lesions.any():
        roots = spread(survey.flair)
    return np.append(rows, -1)[np.where(about_lesions[roots], roots, others)]
