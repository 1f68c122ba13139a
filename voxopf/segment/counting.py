"""Counting a result's voxels chunk by chunk, for volumes and scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.io.labels import LabelMap, renumbering
from voxopf.opf.learning import confusion
from voxopf.segment.maps import LABELS, STRUCTURES, MapKey, MapPlan

_FRACTION_UNIT = 2**16
"""Fractions are summed as integers, so that the order of the chunks cannot change a volume."""


@dataclass(frozen=True)
class Tally:
    """A chunk's counts and summed fractions.

    ``counts`` are the non-zero ``cells`` of two stacked confusion matrices: over all voxels, and
    over those that were trained on. Whole matrices would add up, with many classes and chunks.
    """

    cells: tuple[np.ndarray, ...]
    counts: np.ndarray
    fractions: np.ndarray
    structures: np.ndarray


@dataclass(frozen=True)
class Totals:
    """Confusion matrices over the background and then ``names``, with the truth by row.

    ``structures`` counts the voxels of each code.
    """

    names: tuple[str, ...]
    everywhere: np.ndarray
    trained_on: np.ndarray
    fractions: np.ndarray
    structures: np.ndarray


@dataclass(frozen=True, eq=False)
class Counter:
    """``training_voxels`` (n, 3) are those of this very scan that the model was trained on."""

    plan: MapPlan
    truth: LabelMap | None
    training_voxels: np.ndarray | None

    @cached_property
    def names(self) -> tuple[str, ...]:
        extra = self.truth.names if self.truth and not self.plan.settings.tissues else ()
        return tuple(dict.fromkeys((*self.plan.written, *extra)))

    def tally(self, box: Box, maps: dict[MapKey, np.ndarray]) -> Tally:
        fractions = [
            np.rint(maps.get(key, np.zeros(1)) * _FRACTION_UNIT).sum(dtype=np.int64)
            for key in self.plan.fractions
        ]
        counts = self._confusions(box, maps.get(LABELS))
        cells = np.nonzero(counts)
        named = maps.get(STRUCTURES, np.zeros(0, np.uint8))
        structures = np.bincount(named[named > 0], minlength=256)
        return Tally(cells, counts[cells], np.array(fractions) / _FRACTION_UNIT, structures)

    def total(self, tallies: list[Tally]) -> Totals:
        counts = np.zeros((2, len(self.names) + 1, len(self.names) + 1), np.int64)
        for tally in tallies:
            counts[tally.cells] += tally.counts
        fractions = np.sum([tally.fractions for tally in tallies], axis=0)
        return Totals(
            self.names, counts[0], counts[1], fractions, np.sum([t.structures for t in tallies], 0)
        )

    def _confusions(self, box: Box, codes: np.ndarray | None) -> np.ndarray:
        n, written = len(self.names) + 1, list(self.plan.written.values())
        counts = np.zeros((2, n, n), np.int64)
        if self.truth is None:
            if codes is not None:
                counts[0, 0, 1:] = [np.count_nonzero(codes == code) for code in written]
            return counts
        numbers = np.zeros(max(written) + 1, np.uint16)
        numbers[written] = np.arange(len(written)) + 1
        true = renumbering(self.truth.names, self.names)[self.truth.classes(box)]
        labelled = np.zeros_like(true) if codes is None else numbers[codes]
        counts[0] = confusion(true, labelled, n)
        if (voxels := self.training_voxels) is not None:
            at = tuple((voxels[boxes.holds(box, voxels)] - boxes.corner(box)).T)
            counts[1] = confusion(true[at], labelled[at], n)
        return counts
