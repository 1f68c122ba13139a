"""This module reads painted corrections from a label map."""

from itertools import permutations
from pathlib import Path

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, log
from voxopf.core.parallel import SERIAL
from voxopf.geometry import boxes
from voxopf.io.images import Source, open_volume
from voxopf.labels import schemes
from voxopf.labels.label_maps import LabelMap, codes_in, scheme_of
from voxopf.labels.schemes import BACKGROUND, TISSUES
from voxopf.results.maps import LABELS
from voxopf.segment.segmentation import Segmentation, Strokes
from voxopf.survey.placement import place_on_scan, possible_channels

NOT_BRAIN = 255
"""Painting this code erases a voxel from the brain, unless a scheme says otherwise."""
LESION = 77
"""FreeSurfer's lesion code paints a lesion, which is WM, unless a scheme says otherwise."""
_COPY = 0.5
"""A map that repeats this share of a result's labels is an edited copy of them."""


def read_strokes(
    source: Source, scheme: str | None, result: Segmentation, scratch: Path | None
) -> Strokes:
    """Return the strokes. A code that no scheme names is the result's class, or else a new one.

    A class that the user names "lesion" stays a class of its own, and counts as a lesion too.
    """
    volume, classes = open_volume(source, title="edits", scratch=scratch), dict(result.plan.codes)
    meaning = {NOT_BRAIN: BACKGROUND} | {code: name for name, code in classes.items()}
    declared = scheme_of(volume, scheme)
    # A scheme that was only guessed from the file's name is ignored.
    if is_declared := bool(scheme) or declared not in schemes.KNOWN.values():
        meaning |= declared.meaning
    is_reserved = result.lesions and "WM" in classes and LESION not in meaning
    meaning |= {LESION: "WM"} if is_reserved else {}
    painted = [code for code in codes_in(volume) if code]
    if len(painted) > limits.CLASSES or any(not 0 < code <= limits.CODE for code in painted):
        raise VoxopfError(f"{volume.title}: does not look like a label map; paint codes from 1 up")
    # Number the painted codes from 1, and find the output code of each.
    lookup, codes = np.zeros(limits.CODE + 1, np.uint16), np.zeros(len(painted) + 1, np.uint16)
    lesion = np.zeros(len(codes), bool)
    for number, code in enumerate(painted, 1):
        name = meaning.get(code, f"class {code}")
        lesion[number] = (is_reserved and code == LESION) or name.lower() in ("lesion", "lesions")
        if name != BACKGROUND and name not in classes:
            classes[name] = max(classes.values()) + 1 if code in classes.values() else code
        lookup[code], codes[number] = number, classes.get(name, 0)
    edits, scan = LabelMap(volume, declared, (), lookup), result.survey.scan
    is_on_the_scan = 0 in possible_channels(edits, scan)
    edits = edits.on(scan.grid) if is_on_the_scan else place_on_scan(edits, result.survey, SERIAL)
    voxels, numbers, is_copy = _find_painted_voxels(edits, codes, lesion, result, is_declared)
    spreading = np.full(len(numbers), not is_copy)
    return Strokes(voxels, codes[numbers], lesion[numbers], spreading, classes, volume.files)


def _find_painted_voxels(
    edits: LabelMap, codes: np.ndarray, lesion: np.ndarray, result: Segmentation, is_declared: bool
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return painted voxels, their numbers, and whether the map is a copy (then only changes)."""
    tiles = boxes.tiles(boxes.whole(result.survey.scan.grid.shape), 120)
    used = [tile for tile in tiles if edits.mapping is not None or edits.volume.raw(tile).any()]
    tissues = [result.plan.codes[name] for name in TISSUES if name in result.plan.codes]
    orders = [np.arange(limits.CODE + 1) for _ in permutations(tissues)]
    for order, others in zip(orders, permutations(tissues), strict=True):
        order[tissues] = others
    repeated = np.zeros(len(orders))
    for tile in used:
        numbers = edits.classes(tile)
        painted, labels = codes[numbers[numbers > 0]], result.maps.read(LABELS, tile)[numbers > 0]
        repeated += [np.count_nonzero(order[painted] == labels) for order in orders]
    enough = _COPY * result.totals.everywhere[:, 1:].sum()
    if not is_declared and repeated.max() > max(enough, repeated[0]):
        raise VoxopfError(
            f"{edits.volume.title}: is a copy of the labels with its tissues in another order; "
            "name its codes with --label-scheme, such as bids"
        )
    if is_copy := repeated.max() > enough:
        log.info("%s: is a copy of the labels, so it is taken as it is", edits.volume.title)
    voxels, found = [np.zeros((0, 3), int)], [np.zeros(0, np.uint16)]
    for tile in tiles if is_copy else used:
        numbers = edits.classes(tile)
        chosen = codes[numbers] != result.maps.read(LABELS, tile) if is_copy else numbers > 0
        chosen |= lesion[numbers]
        voxels.append(np.argwhere(chosen) + boxes.corner(tile))
        found.append(numbers[chosen])
    return np.concatenate(voxels), np.concatenate(found), bool(is_copy)
