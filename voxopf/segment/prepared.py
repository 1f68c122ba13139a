"""This module reads and surveys a scan once, so that it can be labelled any number of times."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.features.assembly import FeatureSet
from voxopf.features.recipe import Recipe
from voxopf.geometry.boxes import Box
from voxopf.io.images import Source, open_volume
from voxopf.io.unpacking import unpacked
from voxopf.io.volume import Scan
from voxopf.labels.label_maps import LabelMap, check_comparable, open_labels
from voxopf.labels.masks import open_mask
from voxopf.labels.schemes import BACKGROUND, TISSUES
from voxopf.model import training
from voxopf.model.methods import METHODS
from voxopf.options import select
from voxopf.results.maps import LABELS
from voxopf.segment import checks
from voxopf.segment.channels import for_tissues
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.correction import correct
from voxopf.segment.counting import Tally, VoxelCounter
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.lesions import Lesions, check_mask, find_lesions, given_lesions
from voxopf.segment.plan import MapPlan
from voxopf.segment.predictor import ChunkPredictor
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.masks import Labelled
from voxopf.survey.placement import may_follow_a_channel, place_on_scan, possible_channels
from voxopf.survey.steps import SurveyRequest, survey_scan

_STAGES = {
    "read": "Opening",
    "survey": "Surveying",
    "train": "Training",
    "lesions": "Finding lesions",
    "classify": "Labelling",
}


class PreparedScan:
    """A prepared scan keeps its survey and, with ``keep_features``, its features if they fit in
    memory. New labels then cost only training and classifying.

    The runner in ``resources`` is told of each stage's progress, and can cancel the stage.
    """

    def __init__(
        self, inputs: Inputs, job: Job, resources: Resources, keep_features: bool = False
    ) -> None:
        model, settings = job.model, job.settings
        self.inputs, self.job, self.resources = inputs, job, resources
        self._model, self.settings = model, settings
        self.warnings: list[str] = []
        self._timings: dict[str, float] = {}
        method = METHODS[settings.training.method]
        recipe = (model or method).recipe
        with self._stage("read"):
            sources = (inputs.image, *inputs.channels)
            volumes = [open_volume(source, scratch=resources.scratch) for source in sources]
            self.scan, self._opened = Scan((*volumes,)), [*volumes]
            checks.size(self.scan, resources.chunk, resources.runner.threads)
            checks.shear(self.scan)
            resources.check_reach(volumes, settings.format)
            if model and len(volumes) < len(recipe.channels):
                raise checks.wrong_channels(self.scan, recipe)
            self.truth = self.open_labels(inputs.truth, settings.truth_scheme, "truth")
            self.labels = self.open_labels(inputs.train, settings.training.label_scheme)
            request = self._request(recipe)
            # A cluster or lazy run skips unpacking, which would pass every voxel through here.
            if not (resources.runner.scheduler or resources.lazy):
                self.scan = Scan(
                    tuple(unpacked(v, resources.runner, resources.scratch) for v in volumes)
                )
        with self._stage("survey"):
            self.survey = survey_scan(self.scan, request, resources.runner)
            self.truth, self.labels = (self._aligned(m) for m in (self.truth, self.labels))
            if self.truth:
                checks.truth(self.survey, self.truth)
        if recipe.needs_anatomy and not self.survey.anatomy:
            if model:
                raise VoxopfError(
                    f"{self.scan.title}: the model needs anatomy, and has none of this scan; "
                    "give --priors on, or train it with --priors off"
                )
            recipe = method.plain_recipe or recipe
        tissue_survey = for_tissues(self.survey, model, is_trained_here=bool(self.labels))
        recipe = recipe if model else recipe.with_channels_of(tissue_survey)
        keep = keep_features and math.prod(self.scan.grid.shape) <= limits.IN_MEMORY_VOXELS
        self.features = FeatureSet(tissue_survey, recipe, keep)

    def _request(self, recipe: Recipe) -> SurveyRequest:
        inputs, settings = self.inputs, self.settings
        if lesion_mask := self._open_mask(inputs.lesion_mask, "lesion mask", may_be_empty=True):
            check_mask(lesion_mask)
        # A user's own class may be the very mass that would be left out, so the mass is kept.
        taught = self._model.codes if self._model else self.labels.names if self.labels else ()
        has_own_classes = not {*taught} <= {*TISSUES, BACKGROUND}
        return SurveyRequest(
            mask=self._mask(),
            exclude=self._open_mask(inputs.exclude, "mask to exclude", may_be_empty=True),
            lesion_mask=lesion_mask,
            priors=settings.priors,
            rules=recipe.survey,
            needs_anatomy=bool(settings.anatomy_needed_for),
            hints=inputs.hints,
            stated=inputs.stated_contrasts(self.scan.channels),
            keep_abnormal=settings.keep_abnormal or has_own_classes,
        )

    @cached_property
    def lesions(self) -> Lesions | None:
        with self._stage("lesions"):
            if self.survey.lesion_mask:
                return given_lesions(self.survey, self.survey.lesion_mask, self.resources.runner)
            if self.survey.anatomy:
                return find_lesions(self.survey, self.resources.runner, self.job.lesion_model)
            return None

    def open_labels(
        self, source: Source | None, scheme: str | None, title: str = "labels"
    ) -> LabelMap | None:
        """Return a label map on this scan's grid, unless it lies on a further channel's."""
        if source is None:
            return None
        labels = open_labels(source, scheme, title=title, scratch=self.resources.scratch)
        self._opened.append(labels.volume)
        return labels.on(self.scan.grid) if 0 in possible_channels(labels, self.scan) else labels

    def _aligned(self, labels: LabelMap | None) -> LabelMap | None:
        """Return labels from :meth:`open_labels` on this scan's grid, once channels are aligned."""
        if labels is None or not may_follow_a_channel(labels, self.scan):
            return labels
        return place_on_scan(labels, self.survey, self.resources.runner)

    def predictor(self, labels: LabelMap | None = None) -> ChunkPredictor:
        """Return a predictor. Without a model, train on ``labels``, the inputs' or a phantom."""
        model, labels, how = self._model, labels or self.labels, self.settings.training
        if model or not labels:
            checks.contrast(self.features.survey, model)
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

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(file for volume in self._opened for file in volume.files)

    def segment(self, labels: LabelMap | None = None) -> Segmentation:
        """Label the scan, and apply the edits among its inputs."""
        identity = self.job.identify(self.inputs)
        identity["inputs"] |= {"train": None} if labels else {}
        predictor = self.predictor(labels)
        model, plan = predictor.model, predictor.plan
        with self._stage("classify"):
            counter = VoxelCounter(plan, self.truth, model, self.survey)
            maker = MapMaker(plan.maps, self.scan.grid, self.settings.format, self.resources)
            tallies = maker.by_chunk("Classifying", partial(_label, predictor, counter))
        result = Segmentation(
            inputs=self.inputs,
            identity=identity,
            survey=self.survey,
            model=model,
            plan=plan,
            maps=maker.maps,
            totals=counter.total(tallies),
            lesions=self.lesions,
            truth=self.truth,
            tissue_contrasts=tuple(own.name for own in self.features.survey.contrasts),
            files=self.files,
            notes=(*self.inputs.notes, *(note for own in self._opened for note in own.notes)),
            timings=dict(self._timings),
        )
        checks.volumes(self.survey, result.volumes_ml)
        if self.inputs.edits is None:
            return result
        scheme = self.settings.training.label_scheme
        return replace(
            correct(result, self.inputs.edits, scheme, self.resources), identity=identity
        )

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        self.resources.runner.report(_STAGES[name])
        start = time.perf_counter()
        yield
        self._timings[name] = round(time.perf_counter() - start, 3)

    def _open_mask(
        self, source: Source | None, title: str = "mask", may_be_empty: bool = False
    ) -> LabelMap | None:
        if source is None:
            return None
        scratch = self.resources.scratch
        mask = open_mask(source, title=title, scratch=scratch, may_be_empty=may_be_empty)
        self._opened.append(mask.volume)
        return mask

    def _mask(self) -> str | Labelled:
        """Return the brain's mask or its kind. In training, the labels stand in for the truth."""
        kind, truth = self.inputs.mask_kind, self.truth or self.labels
        if kind == "file" and (mask := self._open_mask(self.inputs.mask)):
            return Labelled(mask)
        if kind == "truth" and truth:
            return Labelled(truth, select(self.settings.tissues, truth.names, truth.volume.title))
        return kind


def _label(predictor: ChunkPredictor, counter: VoxelCounter, box: Box) -> tuple[Blocks, Tally]:
    blocks = predictor.maps(box)
    return blocks, counter.tally(box, blocks.get(LABELS))
