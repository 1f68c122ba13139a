"""A scan that has been read and surveyed, ready to be labelled any number of times."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial

from voxopf.core import limits
from voxopf.core.boxes import Box
from voxopf.core.errors import VoxopfError, recorded_warnings
from voxopf.features.assembly import FeatureSet
from voxopf.io.images import Source, open_volume
from voxopf.io.labels import LabelMap, check_comparable, open_labels, open_mask
from voxopf.io.unpacking import unpacked
from voxopf.io.volume import Scan
from voxopf.model import files, training
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.options import Settings, select
from voxopf.segment import checks
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.correction import correct
from voxopf.segment.counting import Counter, Tally
from voxopf.segment.inputs import Inputs
from voxopf.segment.lesions import Lesions, check_mask, find_lesions, given_lesions
from voxopf.segment.maps import LABELS, MapPlan
from voxopf.segment.predictor import ChunkPredictor
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.masks import Labelled
from voxopf.survey.steps import SurveyRequest, survey_scan

_STAGES = {
    "read": "Opening",
    "survey": "Surveying",
    "train": "Training",
    "lesions": "Finding lesions",
    "classify": "Labelling",
}


class PreparedScan:
    """Keeps a scan's survey and, with ``keep_features``, the features of a scan that fits in
    memory. New labels then cost only training and classifying.

    The runner in ``resources`` is told of each stage's progress, and can cancel it.
    """

    def __init__(
        self,
        inputs: Inputs,
        model: FittedModel | None,
        settings: Settings,
        resources: Resources,
        keep_features: bool = False,
    ) -> None:
        self.inputs, self._model, self.settings, self.resources = inputs, model, settings, resources
        self._timings: dict[str, float] = {}
        method = METHODS[settings.training.method]
        recipe = (model or method).recipe
        with recorded_warnings(inputs.warnings) as self.warnings:
            with self._stage("read"):
                sources = (inputs.image, *inputs.channels)
                volumes = [open_volume(source, scratch=resources.scratch) for source in sources]
                self.scan, self._files = Scan((*volumes,)), [f for v in volumes for f in v.files]
                checks.size(self.scan, resources.chunk, resources.runner.threads)
                resources.check_reach(volumes, settings.format)
                if model:
                    checks.channels(self.scan, recipe)
                self.truth = self.open_labels(inputs.truth, settings.truth_scheme, "truth")
                self.labels = self.open_labels(inputs.train, settings.training.label_scheme)
                excluded = self._open_mask(inputs.exclude, may_be_empty=True)
                if lesion_mask := self._open_mask(inputs.lesion_mask, may_be_empty=True):
                    check_mask(lesion_mask, self.scan.grid)
                needed = bool(settings.anatomy_needed_for)
                request = SurveyRequest(
                    self._mask(),
                    excluded,
                    lesion_mask,
                    settings.priors,
                    recipe.survey,
                    needed,
                    inputs.hints,
                )
                # Elsewhere, all of the copy would pass through this one process.
                if not (resources.runner.scheduler or resources.lazy):
                    self.scan = Scan(
                        tuple(unpacked(v, resources.runner, resources.scratch) for v in volumes)
                    )
            with self._stage("survey"):
                self.survey = survey_scan(self.scan, request, resources.runner)
                if self.truth:
                    checks.truth(self.survey, self.truth)
        if recipe.needs_anatomy and not self.survey.anatomy:
            if model:
                raise VoxopfError(
                    f"{self.scan.title}: the model needs anatomy, and has none of this scan; give "
                    "--priors on, or train it with --priors off"
                )
            recipe = method.plain_recipe or recipe
        with recorded_warnings(self.warnings) as self.warnings:
            recipe = recipe if model else recipe.with_channels_of(self.survey)
        keep = keep_features and math.prod(self.scan.grid.shape) <= limits.IN_MEMORY_VOXELS
        self.features = FeatureSet(self.survey, recipe, keep)

    @cached_property
    def lesions(self) -> Lesions | None:
        with self._stage("lesions"):
            if self.survey.lesion_mask:
                return given_lesions(self.survey, self.survey.lesion_mask, self.resources.runner)
            return find_lesions(self.survey, self.resources.runner) if self.survey.anatomy else None

    def open_labels(
        self, source: Source | None, scheme: str | None, title: str = "labels"
    ) -> LabelMap | None:
        """A label map, on this scan's grid."""
        if source is None:
            return None
        labels = open_labels(source, scheme, title=title, scratch=self.resources.scratch)
        self._files += labels.volume.files
        return labels.on(self.scan.grid)

    def predictor(self, labels: LabelMap | None = None) -> ChunkPredictor:
        """With no model, train one: on ``labels``, on those of the inputs, or on a phantom."""
        model, labels, how = self._model, labels or self.labels, self.settings.training
        if model or not labels:
            checks.contrast(self.survey, model)
        with self._stage("train"):
            if labels and not model:
                model = training.from_labels(
                    [(self.features, labels)], 1, how, self.resources.runner
                )
            model = model or training.from_phantom(self.features, how, self.resources.runner)
            if self.truth:
                check_comparable(model.codes, self.truth)
            plan = MapPlan(model.codes, self.settings, self.survey.anatomy is not None)
        return ChunkPredictor(self.features, model, plan, self.lesions)

    def segment(self, labels: LabelMap | None = None) -> Segmentation:
        digests = self.inputs.digests | ({"train": None} if labels else {})
        digests |= {"model": files.digest(self._model)} if self._model else {}
        with recorded_warnings(self.warnings) as warnings:
            predictor = self.predictor(labels)
            model, plan = predictor.model, predictor.plan
            with self._stage("classify"):
                counter = Counter(plan, self.truth, model, self.survey)
                maker = MapMaker(plan.maps, self.scan.grid, self.settings.format, self.resources)
                totals = counter.total(
                    maker.by_chunk("Classifying", partial(_label, predictor, counter))
                )
            job = (self.inputs.mask_kind, (*self._files,), digests, warnings, dict(self._timings))
            notes = (*self.inputs.notes, *(n for v in self.scan.channels for n in v.notes))
            result = Segmentation(
                *(self.survey, model, plan, maker.maps, totals, self.lesions, self.truth, *job),
                notes=notes,
                dicom_folder=self.inputs.dicom_folder or self.scan.channels[0].dicom_folder,
            )
            checks.volumes(self.survey, result.volumes_ml)
            if self.inputs.edits is not None:
                scheme = self.settings.training.label_scheme
                result = correct(result, self.inputs.edits, scheme, self.resources)
        warnings = [*dict.fromkeys(warnings + result.warnings)]
        return replace(result, digests=digests, warnings=warnings)

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.resources.runner.report(_STAGES[name])
        start = time.perf_counter()
        yield
        self._timings[name] = round(time.perf_counter() - start, 3)

    def _open_mask(self, source: Source | None, may_be_empty: bool = False) -> LabelMap | None:
        if source is None:
            return None
        mask = open_mask(source, scratch=self.resources.scratch, may_be_empty=may_be_empty)
        self._files += mask.volume.files
        return mask.on(self.scan.grid)

    def _mask(self) -> str | Labelled:
        """In training, the labels stand in for the truth."""
        kind, truth = self.inputs.mask_kind, self.truth or self.labels
        if kind == "file" and (mask := self._open_mask(self.inputs.mask)):
            return Labelled(mask)
        if kind == "truth" and truth:
            return Labelled(truth, select(self.settings.tissues, truth.names, truth.volume.title))
        return kind


def _label(predictor: ChunkPredictor, counter: Counter, box: Box) -> tuple[Blocks, Tally]:
    blocks = predictor.maps(box)
    return blocks, counter.tally(box, blocks.get(LABELS))
