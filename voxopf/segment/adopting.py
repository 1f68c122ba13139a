"""This module takes over a saved result's labels, whichever release or user last changed them.

A saved result may lack the maps that its products start from. The scan is then labelled again, and
those maps are brought into line with the saved labels. The saved labels themselves never change.
"""

from dataclasses import replace

import numpy as np

from voxopf.core.errors import Occupied
from voxopf.geometry import boxes, morphology
from voxopf.geometry.boxes import Box
from voxopf.results.maps import CORRECTED_VOXELS, LABELS, LESION_VOXELS, MASK, Map, Maps
from voxopf.results.result import Result
from voxopf.segment.correction import Changes, apply_changes
from voxopf.segment.lesions import lesions_in
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation

_TILE = 128


def adopt(
    fresh: Segmentation, saved: Result, is_edited: bool, resources: Resources
) -> Segmentation:
    """Return ``fresh`` with the labels of ``saved``, which a user may have edited."""
    mend = "give a copy of the file as --edits, with --overwrite"
    if not saved.grid.is_same_as(fresh.survey.scan.grid):
        raise Occupied(f"{saved.maps[LABELS].title}: is no longer on its scan's grid; {mend}")
    fresh = _with_saved_corrections(fresh, saved)
    is_same_algorithm = saved.record["algorithm"] == fresh.identity["algorithm"]
    classes = fresh.plan.codes | saved.classes
    voxels, codes, has_painted, were_lesions = [], [], [], []
    for tile in boxes.tiles(boxes.whole(saved.grid.shape), _TILE):
        theirs, differs = _compare(fresh, saved, boxes.grow(tile, 2), is_edited)
        painted = differs if is_edited else np.zeros_like(differs)
        if is_edited and not is_same_algorithm:
            # Another release changes single voxels along borders, while a stroke changes a patch.
            cells = np.ones(3)
            painted = morphology.dilate(morphology.erode(differs, cells, 1), cells, 1.5)
            painted |= ~np.isin(theirs, [0, *fresh.plan.codes.values()])
        at = np.nonzero(differs[2:-2, 2:-2, 2:-2])
        voxels.append(np.transpose(at) + boxes.corner(tile))
        codes.append(theirs[2:-2, 2:-2, 2:-2][at])
        were_lesions.append(saved.maps.read(LESION_VOXELS, tile)[at] > 0)
        has_painted.append(painted[2:-2, 2:-2, 2:-2][at])
    new_codes = np.concatenate(codes)
    if unknown := {*np.unique(new_codes).tolist()} - {0, *classes.values()}:
        raise Occupied(
            f"{saved.maps[LABELS].title}: was changed, and its code {min(unknown):g} has no name; "
            + mend
        )
    if not len(new_codes):
        return fresh
    is_lesion = np.concatenate(were_lesions) & (new_codes == classes.get("WM"))
    changes = Changes(
        np.vstack(voxels), new_codes.astype(np.uint16), np.concatenate(has_painted), is_lesion
    )
    return apply_changes(fresh, changes, classes, resources)


def _with_saved_corrections(fresh: Segmentation, saved: Result) -> Segmentation:
    """Return ``fresh`` with the saved lesions and corrected voxels, which labels do not show."""
    if LESION_VOXELS in saved.maps and fresh.lesions:
        fresh = replace(fresh, lesions=lesions_in(saved.maps[LESION_VOXELS], fresh.lesions.source))
    elif saved.record.get("edits", {}).get("changed_lesion_voxels") and not fresh.correction:
        raise Occupied(
            f"{saved.maps[LABELS].title}: its edits changed lesions, whose map was not saved; "
            "give the same --edits again"
        )
    return replace(
        fresh, maps=Maps(fresh.maps | saved.maps.only(CORRECTED_VOXELS)), correction=None
    )


def _compare(
    fresh: Segmentation, saved: Result, box: Box, is_edited: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the saved labels in a box, and where they differ from the fresh ones."""
    theirs = saved.maps.read(LABELS, box)
    differs = theirs != fresh.maps.read(LABELS, box)
    # With --tissues, a 0 inside the mask may be a class that another release left out there.
    if fresh.plan.settings.tissues and not is_edited:
        differs &= (theirs > 0) | (saved.maps.read(MASK, box) == 0)
    return theirs, differs


def have_same_map(one: Result | Segmentation, other: Result, key: Map = LABELS) -> bool:
    labels, others = one.maps[key], other.maps[key]
    tiles = boxes.tiles(boxes.whole(labels.grid.shape), _TILE)
    return labels.grid.is_same_as(others.grid) and all(
        np.array_equal(labels.raw(tile), others.raw(tile)) for tile in tiles
    )
