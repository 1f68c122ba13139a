"""This module labels one chunk of a scan."""

import numpy as np

from voxopf.features.assembly import Block, FeatureSet
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.labels.schemes import BACKGROUND, TISSUES, names_a_disease
from voxopf.model.fitted import FittedModel
from voxopf.results.maps import ANATOMICAL_TISSUES, LABELS, MASK
from voxopf.segment.chunks import Blocks
from voxopf.segment.lesions import Lesions
from voxopf.segment.plan import MapPlan
from voxopf.segment.priors import WM, Priors

_ROWS = 2**17
"""This many voxels are classified at a time, so that their features stay in the CPU's cache."""


class ChunkPredictor:
    """A predictor holds all that labelling a chunk needs. It builds what the tasks share once."""

    def __init__(
        self, features: FeatureSet, model: FittedModel, plan: MapPlan, lesions: Lesions | None
    ) -> None:
        self.features, self.model, self.plan, self._lesions = features, model, plan, lesions
        self._codes = np.array([*plan.codes.values()], plan.dtype)
        model.classifier.predict(model.classifier.nodes[:1])  # This builds the classifier's index.
        if plan.probabilities:
            _ = model.calibration
        self._priors = Priors(features.survey, model) if features.survey.anatomy else None

    def maps(self, box: Box) -> Blocks:
        if (block := self.features.block(box)) is None:
            return {}
        return {key: block.to_image(column, box) for key, column in self._classify(block).items()}

    def labels(self, stored: Box) -> np.ndarray:
        """Return the label map in a box that is given in the file's own axes."""
        grid = self.features.survey.scan.grid
        labels = self.maps(grid.canonical_box(stored)).get(LABELS)
        if labels is None:
            return np.zeros(boxes.size(stored), self.plan.dtype)
        return grid.to_stored(labels)

    def _classify(self, block: Block) -> Blocks:
        """Return each map's value at each voxel of the block's mask."""
        model, n, convention = self.model, len(block.local), self.plan.settings.tissue_convention
        classes = np.empty(n, np.int32)
        columns: Blocks = {key: np.empty(n, np.float32) for key in self.plan.probabilities}
        if self._priors:
            priors, columns[ANATOMICAL_TISSUES] = self._priors.of(block), np.empty(n, np.uint8)
        for first in range(0, n, _ROWS):
            rows, favoured = slice(first, first + _ROWS), None
            vectors = model.embed(self.features.vectors(block, rows))
            classes[rows] = winners = model.classifier.predict(vectors)
            if self._priors:
                here = np.ascontiguousarray(priors[:, rows])
                weighed = {
                    name: self._priors.weigh(here, vectors, winners, name)
                    for name in {convention, "anatomy"}
                }
                chosen = weighed[convention]
                classes[rows], favoured = chosen.classes, (chosen.rows, chosen.head_starts)
                tissues = self._priors.tissues(here, weighed["anatomy"].classes)
                columns[ANATOMICAL_TISSUES][rows] = tissues + 1
            if self.plan.probabilities:
                probabilities = model.probabilities(vectors, classes[rows], favoured)
                for key, column in zip(self.plan.probabilities, probabilities.T, strict=True):
                    columns[key][rows] = column
        if self._lesions:
            self._whiten(self._lesions, block, classes, columns)
        return columns | self.plan.labels(self._codes.take(classes)) | {MASK: np.ones(n, np.uint8)}

    def _whiten(self, lesions: Lesions, block: Block, classes: np.ndarray, columns: Blocks) -> None:
        """Relabel lesions as WM, unless the model has put them in a class for diseased tissue."""
        rows, names = np.flatnonzero(lesions.within(block.box)[block.inside]), [*self.plan.codes]
        if self._priors:
            columns[ANATOMICAL_TISSUES][rows] = WM + 1
        if not lesions.become_white(self.model, self.plan.settings.tissue_convention):
            return
        is_kept = np.array([name == BACKGROUND or names_a_disease(name) for name in names])
        rows = rows[~is_kept[classes[rows]]]
        if "WM" in names:
            classes[rows] = names.index("WM")
        elif len(rows) and not {*names} <= {*TISSUES, BACKGROUND}:
            classes[rows] = self._classes_if_white(block, rows)
        for number, key in enumerate(self.plan.probabilities):
            columns[key][rows] = classes[rows] == number

    def _classes_if_white(self, block: Block, rows: np.ndarray) -> np.ndarray:
        """Return the classes that these voxels would get if they had the intensity of sound WM."""
        shape = (2 * self.features.halo + 1,) * 3
        levels = (contrast.relative_means[WM] for contrast in self.features.survey.contrasts)
        white = self.features.simulated([np.full(shape, level, np.float32) for level in levels])
        vectors = self.features.vectors(block, rows)
        vectors[:, : white.shape[1]] = white
        return self.model.classifier.predict(self.model.embed(vectors))
