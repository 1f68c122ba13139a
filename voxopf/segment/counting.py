"""This module counts a result's labels chunk by chunk, for its volumes and scores."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from voxopf.core.jit import kernel
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.transposing import assign
from voxopf.labels.label_maps import LabelMap, renumbering
from voxopf.model.fitted import FittedModel
from voxopf.opf.learning import confusion
from voxopf.segment.plan import MapPlan
from voxopf.survey.findings import Survey


class Tally(NamedTuple):
    """A tally holds the non-zero ``cells`` of a chunk's two confusion matrices, and their
    ``counts``. Whole matrices would take much memory when there are many classes and chunks."""

    cells: tuple[np.ndarray, ...]
    counts: np.ndarray


class Totals(NamedTuple):
    """These confusion matrices list the background and then ``names``, with the truth by row."""

    names: tuple[str, ...]
    everywhere: np.ndarray
    trained_on: np.ndarray


@dataclass(frozen=True, eq=False)
class VoxelCounter:
    plan: MapPlan
    truth: LabelMap | None
    model: FittedModel
    survey: Survey

    @cached_property
    def names(self) -> tuple[str, ...]:
        extra = self.truth.names if self.truth and not self.plan.settings.tissues else ()
        return tuple(dict.fromkeys((*self.plan.written, *extra)))

    @cached_property
    def _training_voxels(self) -> np.ndarray:
        """Return the voxels (n, 3) of this scan that the model was trained on."""
        flat = self.model.training_voxels.get(self.survey.census.checksum, np.zeros(0, int))
        shape = self.survey.scan.grid.shape
        return np.column_stack(np.unravel_index(flat[flat < np.prod(shape)], shape))

    def tally(self, box: Box, codes: np.ndarray | None) -> Tally:
        n, written = len(self.names) + 1, list(self.plan.written.values())
        counts = np.zeros((2, n, n), np.int64)
        if self.truth:
            numbers = np.zeros(max(written) + 1, np.uint16)
            numbers[written] = np.arange(len(written)) + 1
            assert self.truth.lookup is not None
            classes = renumbering(self.truth.names, self.names)[self.truth.lookup]
            true = self.truth.codes(box).astype(np.uint16)
            labelled = np.zeros_like(true)  # It has the truth's layout, so both are read in order.
            if codes is not None:
                assign(labelled, codes)
            _count_pairs(true.ravel("K"), labelled.ravel("K"), classes, numbers, counts[0])
            voxels = self._training_voxels
            at = tuple((voxels[boxes.holds(box, voxels)] - boxes.corner(box)).T)
            counts[1] = confusion(classes[true[at]], numbers[labelled[at]], n)
        elif codes is not None:
            counts[0, 0, 1:] = [np.count_nonzero(codes == code) for code in written]
        return Tally(cells := np.nonzero(counts), counts[cells])

    def total(self, tallies: list[Tally]) -> Totals:
        counts = np.zeros((2, len(self.names) + 1, len(self.names) + 1), np.int64)
        for tally in tallies:
            counts[tally.cells] += tally.counts
        return Totals(self.names, counts[0], counts[1])


@kernel
def _count_pairs(
    true: np.ndarray, found: np.ndarray, rows: np.ndarray, columns: np.ndarray, counts: np.ndarray
) -> None:
    """Add each pair of codes to ``counts``, in the row and the column that the two tables give.

    Labels come in long runs, so each run is added at once.
    """
    start = 0
    for end in range(1, len(true) + 1):
        if end == len(true) or true[end] != true[start] or found[end] != found[start]:
            counts[rows[true[start]], columns[found[start]]] += end - start
            start = end
