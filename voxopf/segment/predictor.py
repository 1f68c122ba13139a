"""The work on one chunk: its labels, and the other maps that were asked for."""

from typing import NamedTuple

import numpy as np

from voxopf.anatomy.structures import StructureNamer
from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.features.assembly import Block, FeatureSet
from voxopf.features.intensity import LEVELS, from_levels
from voxopf.features.recipe import Recipe
from voxopf.io.schemes import BACKGROUND, TISSUES
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.segment import fractions, nuisance
from voxopf.segment.maps import BIAS, CORRECTED, DEEP_WM, LABELS, MASK, STRUCTURES, MapKey, MapPlan
from voxopf.segment.priors import Priors
from voxopf.survey.findings import Survey

_ROWS = 2**17
"""Voxels classified at a time: few enough that their features stay in the processor's cache."""
_BORDER_PATCHES, _PATCH_EDGE = 24, 20


class _Classified(NamedTuple):
    """For each voxel of a block's mask: its class as the model numbers them, its tissue as experts
    would label it (if there is anatomy), and its value in each map."""

    classes: np.ndarray
    expert_tissues: np.ndarray
    columns: dict[MapKey, np.ndarray]


def chunk_halo(settings: Settings, survey: Survey) -> np.ndarray | int:
    """The voxels to classify around a chunk: fractions and masks depend on neighbours' labels."""
    if settings.masks and survey.anatomy:
        return nuisance.halo(survey.scan.grid.zooms)
    return int(settings.pve)


class ChunkPredictor:
    """All that a chunk's task needs. What is shared between tasks is built here, once."""

    def __init__(self, features: FeatureSet, model: FittedModel, plan: MapPlan) -> None:
        self.features, self.model, self.plan = features, model, plan
        self.survey = features.survey
        self._codes = np.array([plan.written.get(name, 0) for name in plan.codes])
        self._codes = self._codes.astype(plan.types[LABELS])
        model.classifier.predict(model.classifier.nodes[:1])  # Builds its index.
        if plan.probabilities:
            _ = model.calibration
        anatomy = self.survey.anatomy
        self._priors = Priors(self.survey, model) if anatomy else None
        self.namer = StructureNamer(anatomy) if anatomy else None
        if plan.fractions:
            usual = features.recipe.local == Recipe().local
            self._clean = features if usual else FeatureSet(self.survey, Recipe())
            self._borders = self._border_levels()

    def maps(self, box: Box) -> dict[MapKey, np.ndarray]:
        """The maps in a canonical box. Those that are all zero may be left out."""
        contrast, maps = self.survey.first, {}
        if BIAS in self.plan.types:
            maps[BIAS] = contrast.grid.interpolate(contrast.bias, box)
            values = np.nan_to_num(self.survey.scan.channels[0].read(box), posinf=0, neginf=0)
            maps[CORRECTED] = values / maps[BIAS]
        outer = boxes.grow(box, chunk_halo(self.plan.settings, self.survey))
        block = self.features.block(boxes.clip(outer, self.survey.scan.grid.shape))
        if block is None:
            return maps
        classes, expert_tissues, columns = self._classify(block)
        inner = boxes.shift(box, -boxes.corner(outer))
        if self.namer:
            tissues = _placed(expert_tissues, block, outer, fractions.NO_TISSUE)
            structures = self.namer.codes(tissues, outer)
            maps[STRUCTURES] = structures[inner]
            if DEEP_WM in self.plan.types:
                masks = nuisance.masks(structures, outer, self.survey)
                maps |= {key: mask[inner].view(np.uint8) for key, mask in masks.items()}
        for key, values in columns.items():
            maps[key] = _placed(values, block, outer, 0)[inner]
        if self.plan.fractions:
            means = self.survey.first.relative_means
            near = boxes.grow(inner, 1)
            tissues, image = self._tissues(block, classes, outer)
            mixed = fractions.mix(tissues[near], image[near], means, self._borders)
            maps |= zip(self.plan.fractions, mixed, strict=True)
        return maps

    def labels(self, stored: Box) -> np.ndarray:
        """The label map in a box of the file's own axes."""
        grid = self.survey.scan.grid
        labels = self.maps(grid.canonical_box(stored)).get(LABELS)
        if labels is None:
            return np.zeros(boxes.size(stored), self.plan.types[LABELS])
        return grid.to_stored(labels)

    def _classify(self, block: Block) -> _Classified:
        model, n, convention = self.model, len(block.local), self.plan.settings.convention
        classes, expert_tissues = np.empty(n, np.int32), np.empty(n, np.uint8)
        columns = {key: np.empty(n, np.float32) for key in self.plan.probabilities}
        if self._priors:
            priors = self._priors.of(block)
        for first in range(0, n, _ROWS):
            rows, helped = slice(first, first + _ROWS), None
            vectors = model.embed(self.features.vectors(block, rows))
            classes[rows] = winners = model.classifier.predict(vectors)
            if self._priors:
                here = np.ascontiguousarray(priors[:, rows])
                weighed = {
                    name: self._priors.weigh(here, vectors, winners, name)
                    for name in {convention, "anatomy"}
                }
                chosen = weighed[convention]
                classes[rows], helped = chosen.classes, (chosen.rows, chosen.starts)
                expert_tissues[rows] = self._priors.tissues(here, weighed["anatomy"].classes)
            if self.plan.probabilities:
                probabilities = model.probabilities(vectors, classes[rows], helped)
                for key, column in zip(self.plan.probabilities, probabilities.T, strict=True):
                    columns[key][rows] = column
        columns |= {LABELS: self._codes.take(classes), MASK: np.ones(n, np.uint8)}
        return _Classified(classes, expert_tissues, columns)

    def _tissues(
        self, block: Block, classes: np.ndarray, box: Box
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tissues and the clean image in ``box``. Other classes go by their intensity."""
        clean = block if self._clean is self.features else self._clean.block(block.box)
        assert clean is not None
        contrast = self.survey.first
        values = from_levels(clean.local[:, 0], contrast, LEVELS).astype(np.float32)
        numbers = {BACKGROUND: fractions.NO_TISSUE} | {n: i for i, n in enumerate(TISSUES)}
        tissues = np.array([numbers.get(name, -1) for name in self.plan.codes], np.int8)[classes]
        others = tissues < 0
        tissues[others] = np.abs(values[others, None] - contrast.relative_means).argmin(axis=1)
        return _placed(tissues, block, box, fractions.NO_TISSUE), _placed(values, block, box, 0)

    def _border_levels(self) -> np.ndarray:
        """Only labels can move them: a phantom's borders lie at the midpoints."""
        brain, patches = self.survey.brain, []
        count = _BORDER_PATCHES if self.model.training_voxels else 0
        for box in brain.patches(brain.coverage > 0, count, _PATCH_EDGE):
            if block := self.features.block(boxes.clip(box, self.survey.scan.grid.shape)):
                patches.append(self._tissues(block, self._classify(block).classes, box))
        return fractions.border_levels(patches, self.survey.first.relative_means)


def _placed(values: np.ndarray, block: Block, box: Box, elsewhere: int) -> np.ndarray:
    """A column of a block, as a map of ``box``."""
    # Padded: with strides of a power of two, changing the axis order thrashes the cache.
    placed = np.full(np.add(boxes.size(box), 2), elsewhere, values.dtype)[2:, 2:, 2:]
    placed[boxes.shift(block.box, -boxes.corner(box))][block.inside] = values
    return placed
