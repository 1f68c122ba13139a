"""This module finds the anatomy in a reduced copy of a scan."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
"""Cells darker than this share of the brightest cells' intensity are not part of the head."""
_NEAR_ENOUGH = 0.07
"""Cells within this share of 2 mm are taken as they are, as resampling would only blur them."""
_MARGIN = 2
"""The network is shown this many cells of air on each side of the head."""
_CROWN_TO_NECK = 96
"""The network first sees this many cells from the top, as a long neck would double its time."""
_MOST_CELLS = 176
_RULED_OUT = -9.0
"""A cell is certainly outside if every class's logit trails the outside's by more than this."""
_FIELD_OF_VIEW_MM = (40, 90, 700)
"""A brain scan spans the first size on every axis, and between the other two on its longest."""
_PROBE = 32
"""Other orientations are tried in a cube at the brain's centre, with this edge in cells."""
_PROMISING = 0.35
"""An orientation is tried on the whole head if its confidence in the probe cube exceeds this."""


AnatomySource = Callable[[np.ndarray, CoarseGrid, Runner, bool], Anatomy | None]
_sources: list[AnatomySource] = []


@contextmanager
def supplied_by(source: AnatomySource) -> Iterator[None]:
    """Make every survey in this process ask ``source`` for its anatomy, as tests and scripts do."""
    _sources.append(source)
    try:
        yield
    finally:
        _sources.remove(source)


def find_anatomy(
    image: np.ndarray, grid: CoarseGrid, runner: Runner, insist: bool
) -> Anatomy | None:
    """Return the anatomy from the source that was supplied last, or else from the network."""
    return (_sources[-1] if _sources else infer_anatomy)(image, grid, runner, insist)


def infer_anatomy(
    image: np.ndarray, grid: CoarseGrid, runner: Runner, insist: bool, may_rotate: bool = True
) -> Anatomy | None:
    """Return the anatomy of ``image``, a scan on ``grid``, or None if no human brain is found.

    With ``insist``, return the network's best guess, if it has any. With ``may_rotate``, a head
    that is not recognised upright is tried in other orientations.
    """
    extent = grid.spacing * grid.shape
    thinnest, shortest, longest = _FIELD_OF_VIEW_MM
    is_too_small = extent.min() < thinnest or extent.max() < shortest
    if extent.max() > longest or (is_too_small and not insist):
        return None
    head, head_grid = _resample_head(image, grid)
    whole = boxes.whole(head.shape)
    top = (*whole[:2], slice(max(head.shape[2] - _CROWN_TO_NECK, 0), head.shape[2]))
    guess = _infer(head[top], head_grid.crop(top), UPRIGHT, runner)
    fits = guess and guess.recognised and guess.grid.origin[2] > head_grid.crop(top).origin[2]
    if top != whole and not fits:
        guess = _infer(head, head_grid, UPRIGHT, runner)
    is_doubtful = may_rotate and guess and not guess.recognised
    if guess and is_doubtful and (other := _best_orientation(head, head_grid, guess, runner)):
        reoriented = _infer(head, head_grid, other, runner)
        guess = reoriented if reoriented and reoriented.recognised else guess
    return guess if guess and (insist or guess.recognised) else None


def _best_orientation(
    head: np.ndarray, grid: CoarseGrid, guess: Anatomy, runner: Runner
) -> Orientation | None:
    """Return the best other orientation, if any. Even a rotated ``guess`` locates the brain."""
    current = network.current()
    cells = np.argwhere(guess.intracranial >= 0.5 * guess.intracranial.max())
    centre = np.rint(cells.mean(axis=0) + (guess.grid.origin - grid.origin) / grid.step)
    padded = np.pad(network.scale_intensities(head), _PROBE // 2)
    cube = padded[boxes.between(centre, centre + _PROBE)]

    def confidence(orientation: Orientation) -> float:
        logits = current.logits(orientation.apply(cube), Runner())
        return recognition.confidence(network.softmax(logits[:-1]), current.classes)

    scores = runner.local().map("Trying other orientations", confidence, OTHER_ORIENTATIONS)
    return OTHER_ORIENTATIONS[np.argmax(scores)] if max(scores) > _PROMISING else None


def _resample_head(image: np.ndarray, grid: CoarseGrid) -> tuple[np.ndarray, CoarseGrid]:
    """Return the head with a margin, and its 2 mm grid, whose shape the network can take."""
    bright = image > _HEAD_LEVEL * np.quantile(image[::2, ::2, ::2], 0.995)
    scale = np.where(np.abs(grid.spacing / CELL_MM - 1) < _NEAR_ENOUGH, 1, CELL_MM / grid.spacing)
    first, shape = [], []
    for axis in range(3):
        passed = np.cumsum(bright.sum(axis=tuple({0, 1, 2} - {axis})))
        low, high = np.searchsorted(passed, passed[-1] * np.array([0.0002, 0.9998]))
        cells = (high + 1 - low) / scale[axis] + 2 * _MARGIN
        shape.append(min(SIDE_MULTIPLE * int(np.ceil(cells / SIDE_MULTIPLE)), _MOST_CELLS))
        # The origin moves by whole cells, so nothing is blurred where both grids have 2 mm.
        first.append(np.floor((low + high + 1 - shape[-1] * scale[axis]) / 2))
    origin = grid.origin + np.array(first) * grid.step
    head_grid = CoarseGrid(origin, grid.step * scale, tuple(shape), grid.spacing * scale)
    bordered = CoarseGrid(
        grid.origin - grid.step, grid.step, tuple(np.add(grid.shape, 2)), grid.spacing
    )
    image = np.pad(image, 1)
    coordinates = bordered.coordinates(head_grid.centres())
    if (scale == 1).all():  # Indexing gives the same values, without waiting for Numba.
        return image[np.ix_(*(np.rint(along).astype(int) for along in coordinates))], head_grid
    return trilinear(image, coordinates), head_grid


class _Slab(NamedTuple):
    """A slab holds the results for some planes. Its ``probabilities`` cover only its ``box``."""

    inside: np.ndarray
    right: np.ndarray
    box: Box
    probabilities: np.ndarray


def _condense_logits(current: network.Network, logits: np.ndarray) -> _Slab:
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
    """Run the network and keep the largest piece that it finds, as specks appear in the neck."""
    runner.report(STAGE)
    runner = replace(runner, progress=None)  # Its many short passes would each restart the bar.
    current = network.current()
    image = orientation.apply(network.scale_intensities(head))
    slabs = current.backend(image, runner, partial(_condense_logits, current))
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
        slab_box = boxes.shift(slab.box, [number * len(slab.inside), 0, 0] - boxes.corner(box))
        target = boxes.clip(slab_box, near.shape)
        source = boxes.shift(target, -boxes.corner(slab_box))
        np.copyto(probabilities[:, *target], slab.probabilities[:, *source], where=near[target])

    runner.local().map(STAGE, paste, range(len(slabs)))
    right = np.concatenate([slab.right for slab in slabs])[box]
    upright = boxes.clip(boxes.grow(boxes.around(orientation.undo(largest)), 3), grid.shape)
    probabilities = np.ascontiguousarray(orientation.undo(probabilities))
    right = np.ascontiguousarray(orientation.undo(right))
    is_rotated = orientation != UPRIGHT
    cropped = grid.crop(upright)
    return Anatomy(current.id, current.classes, cropped, probabilities, right, is_rotated)
