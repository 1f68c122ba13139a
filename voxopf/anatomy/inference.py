"""From a reduced copy of a scan to its anatomy."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from voxopf.anatomy import network, recognition
from voxopf.anatomy.backends import STAGE
from voxopf.anatomy.network import CELL_MM, SIDE_MULTIPLE
from voxopf.anatomy.orientations import OTHER_ORIENTATIONS, UPRIGHT, Orientation
from voxopf.anatomy.prediction import Anatomy
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes, morphology
from voxopf.geometry.boxes import Box
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.interpolation import trilinear

_HEAD_LEVEL = 0.2
"""Of the brightest cells. Where the image is darker, there is no head."""
_NEAR_ENOUGH = 0.07
"""Cells within this share of 2 mm are taken as they are: resampling would only blur them."""
_MARGIN = 2
"""Cells of air to show the network, on each side."""
_CROWN_TO_NECK = 96
"""In cells. The network is first shown only this much, as a long neck would double its time."""
_MOST_CELLS = 176
_RULED_OUT = -9.0
"""Where every class's logit trails that of the outside by more, none has a chance."""
_FIELD_OF_VIEW_MM = (40, 90, 700)
"""The least along any axis, and the least and most along the longest, for a human brain."""
_PROBE = 32
"""The edge, in cells, of the cube at the brain's centre in which other orientations are tried."""
_PROMISING = 0.35
"""The confidence in that cube at which an orientation is tried on the whole head."""


def find_anatomy(
    image: np.ndarray, grid: CoarseGrid, runner: Runner, insist: bool
) -> Anatomy | None:
    """``image`` is the scan on ``grid``. None if no human brain is recognised in it.

    With ``insist``, returns the network's best guess if it has any.
    """
    extent, (thinnest, shortest, longest) = grid.spacing * grid.shape, _FIELD_OF_VIEW_MM
    if extent.max() > longest or (
        not insist and (extent.min() < thinnest or extent.max() < shortest)
    ):
        return None
    head, own = _head_at_2_mm(image, grid)
    whole = boxes.whole(head.shape)
    top = (*whole[:2], slice(max(head.shape[2] - _CROWN_TO_NECK, 0), head.shape[2]))
    guess = _infer(head[top], own.crop(top), UPRIGHT, runner)
    fits = guess and guess.recognised and guess.grid.origin[2] > own.crop(top).origin[2]
    if top != whole and not fits:
        guess = _infer(head, own, UPRIGHT, runner)
    if guess and not guess.recognised and (other := _best_orientation(head, own, guess, runner)):
        turned = _infer(head, own, other, runner)
        guess = turned if turned and turned.recognised else guess
    return guess if guess and (insist or guess.recognised) else None


def _best_orientation(
    head: np.ndarray, grid: CoarseGrid, guess: Anatomy, runner: Runner
) -> Orientation | None:
    """Even in a turned head, the network finds roughly where the brain is."""
    current = network.current()
    cells = np.argwhere(guess.intracranial >= 0.5 * guess.intracranial.max())
    centre = np.rint(cells.mean(axis=0) + (guess.grid.origin - grid.origin) / grid.step)
    cube = np.pad(network.scaled(head), _PROBE // 2)[boxes.between(centre, centre + _PROBE)]

    def confidence(orientation: Orientation) -> float:
        logits = current.logits(orientation.apply(cube), Runner())
        return recognition.confidence(network.softmax(logits[:-1]), current.classes)

    scores = runner.local().map("Trying other orientations", confidence, OTHER_ORIENTATIONS)
    return OTHER_ORIENTATIONS[np.argmax(scores)] if max(scores) > _PROMISING else None


def _head_at_2_mm(image: np.ndarray, grid: CoarseGrid) -> tuple[np.ndarray, CoarseGrid]:
    """The head, with a margin, on a grid that the network can take."""
    bright = image > _HEAD_LEVEL * np.quantile(image[::2, ::2, ::2], 0.995)
    scale = np.where(np.abs(grid.spacing / CELL_MM - 1) < _NEAR_ENOUGH, 1, CELL_MM / grid.spacing)
    first, shape = [], []
    for axis in range(3):
        passed = np.cumsum(bright.sum(axis=tuple({0, 1, 2} - {axis})))
        low, high = np.searchsorted(passed, passed[-1] * np.array([0.0002, 0.9998]))
        cells = (high + 1 - low) / scale[axis] + 2 * _MARGIN
        shape.append(min(SIDE_MULTIPLE * int(np.ceil(cells / SIDE_MULTIPLE)), _MOST_CELLS))
        # Whole cells: where both grids have 2 mm, nothing is then blurred.
        first.append(np.floor((low + high + 1 - shape[-1] * scale[axis]) / 2))
    origin = grid.origin + np.array(first) * grid.step
    own = CoarseGrid(origin, grid.step * scale, tuple(shape), grid.spacing * scale)
    bordered = CoarseGrid(
        grid.origin - grid.step, grid.step, tuple(np.add(grid.shape, 2)), grid.spacing
    )
    image, places = np.pad(image, 1), bordered.places(own.centres())
    if (scale == 1).all():  # The same values, without waiting for Numba.
        return image[np.ix_(*(np.rint(along).astype(int) for along in places))], own
    return trilinear(image, places), own


class _Slab(NamedTuple):
    """Some planes of the head. The ``probabilities`` cover only a ``box`` of them, if any."""

    inside: np.ndarray
    right: np.ndarray
    box: Box
    probabilities: np.ndarray


def _condensed(current: network.Network, logits: np.ndarray) -> _Slab:
    for name, shift in current.logit_shifts.items():
        logits[current.classes.index(name)] += shift
    lead = logits[1:-1].max(axis=0) - logits[0]
    possible = lead > _RULED_OUT
    box = boxes.around(possible) if possible.any() else boxes.whole((0, 0, 0))
    probabilities = network.softmax(logits[:-1, *box])
    return _Slab(lead > 0, logits[-1].copy(), box, probabilities)


def _infer(
    head: np.ndarray, grid: CoarseGrid, orientation: Orientation, runner: Runner
) -> Anatomy | None:
    """Run the network, and keep the largest piece that it finds: specks appear in the neck."""
    runner.report(STAGE)
    runner = replace(runner, progress=None)  # Its many short passes would each restart the bar.
    current, image = network.current(), orientation.apply(network.scaled(head))
    slabs = current.backend(image, runner, partial(_condensed, current))
    inside = np.concatenate([slab.inside for slab in slabs])
    if not inside.any():
        return None
    pieces = morphology.components(inside)
    largest = pieces == np.bincount(pieces[inside]).argmax()
    box = boxes.clip(boxes.grow(boxes.around(largest), 3), inside.shape)
    near = morphology.dilate(largest[box], grid.spacing[list(orientation.order)], 2 * CELL_MM)
    probabilities = np.zeros((len(current.classes), *near.shape), np.float32)
    probabilities[0] = 1

    def paste(number: int) -> None:
        slab = slabs[number]
        place = boxes.shift(slab.box, [number * len(slab.inside), 0, 0] - boxes.corner(box))
        target = boxes.clip(place, near.shape)
        source = boxes.shift(target, -boxes.corner(place))
        np.copyto(probabilities[:, *target], slab.probabilities[:, *source], where=near[target])

    runner.local().map(STAGE, paste, range(len(slabs)))
    right = np.concatenate([slab.right for slab in slabs])[box]
    upright = boxes.clip(boxes.grow(boxes.around(orientation.undo(largest)), 3), grid.shape)
    probabilities = np.ascontiguousarray(orientation.undo(probabilities))
    right = np.ascontiguousarray(orientation.undo(right))
    turned = orientation != UPRIGHT
    return Anatomy(current.id, current.classes, grid.crop(upright), probabilities, right, turned)
