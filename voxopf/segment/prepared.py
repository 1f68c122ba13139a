"""A scan that has been read and surveyed, ready for any number of models."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from voxopf.core import boxes, limits
from voxopf.core.errors import VoxopfError, recorded_warnings
from voxopf.features.assembly import FeatureSet
from voxopf.features.recipe import Recipe
from voxopf.io import stores
from voxopf.io.images import Source, open_volume
from voxopf.io.labels import LabelMap, check_comparable, open_labels, open_mask
from voxopf.io.unpacking import unpacked
from voxopf.io.volume import Scan
from voxopf.model import training
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.options import Settings, select
from voxopf.segment import checks
from voxopf.segment.correction import correct
from voxopf.segment.inputs import Inputs
from voxopf.segment.maps import MapPlan
from voxopf.segment.predictor import ChunkPredictor, chunk_halo
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation, chunks_of, run_chunks
from voxopf.survey.masks import Labelled
from voxopf.survey.steps import SurveyRequest, survey_scan

_STAGES = {"read": "Opening", "survey": "Surveying", "train": "Training", "classify": "Labelling"}
_CHUNKS_AHEAD = 4
"""For each thread. Their features are held until they are classified."""


class PreparedScan:
    """Keeps a scan's survey and, with ``keep_features``, the features of a scan that fits in
    memory. New labels then cost only training and classifying.

    The runner in ``resources`` is told of each stage's progress, and can cancel it. ``recipe`` is
    that of the model to be used; by default, that of the method in ``settings``.
    """

    def __init__(
        self,
        inputs: Inputs,
        settings: Settings,
        resources: Resources,
        recipe: Recipe | None = None,
        keep_features: bool = False,
    ) -> None:
        self.inputs, self.settings, self.resources = inputs, settings, resources
        self._timings: dict[str, float] = {}
        self._features: dict[Recipe, FeatureSet] = {}
        self._recipe = recipe or METHODS[settings.training.method].recipe
        with recorded_warnings() as self._warnings:
            with self._stage("read"):
                self.scan = Scan(
                    tuple(
                        open_volume(source, scratch=resources.scratch)
                        for source in (inputs.image, *inputs.channels)
                    )
                )
                checks.size(self.scan, settings)
                if recipe:
                    checks.channels(self.scan, recipe)
                self._files = [file for volume in self.scan.channels for file in volume.files]
                self.truth = self.open_labels(inputs.truth, settings.truth_scheme, "truth")
                self.labels = self.open_labels(inputs.train, settings.training.label_scheme)
                request = self._request()
                if self._runs_here:  # A copy would else all pass through this one machine.
                    self.scan = Scan(
                        tuple(
                            unpacked(v, resources.runner, resources.scratch)
                            for v in self.scan.channels
                        )
                    )
            with self._stage("survey"):
                self.survey = survey_scan(self.scan, request, resources.runner)
                checks.anatomy(self.survey, settings)
                if self.truth:
                    checks.truth(self.survey, self.truth)
        if self._recipe.needs_anatomy and not self.survey.anatomy:
            if recipe:
                raise VoxopfError(
                    f"{self.scan.title}: the model needs anatomy, and has none of this scan; give "
                    "--priors on, or train it with --priors off"
                )
            self._recipe = METHODS[settings.training.method].plain_recipe or self._recipe
        if not recipe:
            self._recipe = self._recipe.with_channels_of(self.survey)
        self._fits_in_memory = math.prod(self.scan.grid.shape) <= limits.IN_MEMORY_VOXELS
        self._keep = keep_features and self._fits_in_memory

    def open_labels(
        self, source: Source | None, scheme: str | None, title: str = "labels"
    ) -> LabelMap | None:
        """A label map, on this scan's grid."""
        if source is None:
            return None
        labels = open_labels(source, scheme, title=title, scratch=self.resources.scratch)
        self._files += labels.volume.files
        return labels.on(self.scan.grid)

    def features(self, recipe: Recipe | None = None) -> FeatureSet:
        recipe = recipe or self._recipe
        if recipe not in self._features:
            self._features[recipe] = FeatureSet(self.survey, recipe, self._keep)
        return self._features[recipe]

    def predictor(
        self, model: FittedModel | None = None, labels: LabelMap | None = None
    ) -> ChunkPredictor:
        """With no model, train one: on ``labels``, on those of the inputs, or on a phantom."""
        labels, how = labels or self.labels, self.settings.training
        if model or not labels or self.settings.pve:
            checks.contrast(self.survey, model, self.settings.pve)
        with self._stage("train"):
            if labels and not model:
                checks.not_a_copy(self.survey, labels, self.settings.convention)
                model = training.from_labels(
                    [(self.features(), labels)], 1, how, self.resources.runner
                )
            elif not model:
                with self.resources.runner.meanwhile(self._look_ahead(self.features())):
                    model = training.from_phantom(self.features(), how)
            plan = MapPlan(model.codes, self.settings, self.survey.anatomy is not None)
            if self.truth:
                check_comparable(model.codes, self.truth)
            return ChunkPredictor(self.features(model.recipe), model, plan)

    def segment(
        self, model: FittedModel | None = None, labels: LabelMap | None = None
    ) -> Segmentation:
        with recorded_warnings() as warnings:
            warnings += self._warnings
            predictor = self.predictor(model, labels)
            with self._stage("classify"):
                maps, totals = run_chunks(predictor, self.truth, self.resources)
            segmentation = Segmentation(
                predictor,
                predictor.plan,
                maps,
                totals,
                self.truth,
                self.inputs.mask_kind,
                tuple(self._files),
                warnings,
                dict(self._timings),
            )
            checks.volumes(self.survey, segmentation.volumes_ml)
        if self.inputs.edits is None:
            return segmentation
        scheme = self.settings.training.label_scheme
        return correct(segmentation, self.inputs.edits, scheme, self.resources.scratch)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.resources.runner.report(_STAGES[name])
        start = time.perf_counter()
        yield
        self._timings[name] = round(time.perf_counter() - start, 3)

    @property
    def _runs_here(self) -> bool:
        return not (self.resources.runner.client or self.resources.lazy)

    def _look_ahead(self, features: FeatureSet) -> list[Callable[[], object]]:
        """Work for spare threads while a phantom is trained on: the first chunks' features."""
        if not self._runs_here:
            return []
        if not self._fits_in_memory:  # Those chunks are a far corner, with no brain in it.
            return [stores.import_zarr]
        grid, halo = self.scan.grid, chunk_halo(self.settings, self.survey)
        first = chunks_of(grid, self.resources)[: _CHUNKS_AHEAD * self.resources.runner.threads]
        return [
            partial(features.make_ahead, boxes.clip(boxes.grow(chunk, halo), grid.shape))
            for chunk in map(grid.canonical_box, first)
        ]

    def _request(self) -> SurveyRequest:
        settings, exclude = self.settings, self.inputs.exclude
        excluded = None if exclude is None else self._open_mask(exclude, may_be_empty=True)
        wanted = bool(settings.anatomy_needed_for)
        return SurveyRequest(
            self._mask(), excluded, settings.priors, self._recipe.survey, wanted, self.inputs.hints
        )

    def _open_mask(self, source: Source, may_be_empty: bool = False) -> LabelMap:
        mask = open_mask(source, scratch=self.resources.scratch, may_be_empty=may_be_empty)
        self._files += mask.volume.files
        return mask.on(self.scan.grid)

    def _mask(self) -> str | Labelled:
        """In training, the labels stand in for the truth."""
        kind, truth = self.inputs.mask_kind, self.truth or self.labels
        if kind == "file":
            return Labelled(self._open_mask(self.inputs.mask))
        if kind == "truth":
            assert truth is not None
            return Labelled(truth, select(self.settings.tissues, truth.names, truth.volume.title))
        return kind
