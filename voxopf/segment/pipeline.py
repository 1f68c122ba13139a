"""One scan from end to end: read, survey, train if need be, classify chunk by chunk, score."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from voxopf import boxes
from voxopf.errors import UsageError, VoxopfError, recorded_warnings
from voxopf.features.context import Context
from voxopf.features.masks import Labelled
from voxopf.features.survey import Survey, survey
from voxopf.io import names
from voxopf.io.images import Source, open_volume
from voxopf.io.labels import LabelMap, open_labels, open_mask
from voxopf.io.schemes import BACKGROUND, table_beside
from voxopf.io.scratch import Scratch
from voxopf.io.stores import new_stores
from voxopf.io.volume import Volume
from voxopf.parallel import Runner
from voxopf.segment import checks, training
from voxopf.segment.chunks import Segmenter, Tally
from voxopf.segment.model import Parts
from voxopf.segment.record import make_record
from voxopf.segment.result import Result
from voxopf.segment.settings import CHUNK, MASKS, Settings, Training, check, select


@dataclass(frozen=True, eq=False)
class Inputs:
    """A scan and what goes with it. ``mask`` is a kind of mask, or a source."""

    image: Source
    mask: Any = "auto"
    train: Source = None
    truth: Source = None

    @property
    def mask_kind(self) -> str:
        return self.mask if isinstance(self.mask, str) and self.mask in MASKS else "file"

    def files(self) -> dict[str, list[Path]]:
        """Every file that has a say in the result, by its role."""
        found = {}
        for role in ("image", "mask", "train", "truth"):
            if isinstance(path := getattr(self, role), Path):
                found[role] = [path]
                if names.suffix(path).startswith((".hdr", ".img")):
                    twins = path.parent.glob("*")
                    found[role] = sorted(p for p in twins if names.stem(p) == names.stem(path))
                if role in ("train", "truth") and (table := table_beside(path)):
                    found[role].append(table)
        return found

    def every_file(self) -> list[Path]:
        return [file for files in self.files().values() for file in files]


@dataclass(frozen=True)
class Resources:
    """How a job is run. None of it changes a result."""

    runner: Runner = field(default_factory=Runner)
    chunk: int = CHUNK
    scratch: Path | None = None

    def __post_init__(self) -> None:
        check("chunk", self.chunk)
        check("threads", self.runner.threads)


@contextmanager
def _timed(timings: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    timings[stage] = round(time.perf_counter() - start, 3)


def _labels(source: Source, scheme: str | None, title: str, on: Volume, at: Resources) -> Any:
    if source is None:
        return None
    return open_labels(source, scheme, title=title, scratch=at.scratch).on(on.grid)


def _survey(
    volume: Volume, inputs: Inputs, truth: LabelMap | None, only: Any, resources: Resources
) -> Survey:
    mask: str | Labelled = inputs.mask_kind
    if mask == "file":
        mask = Labelled(open_mask(inputs.mask, scratch=resources.scratch).on(volume.grid))
    elif mask == "truth":
        assert truth is not None
        mask = Labelled(truth, select(only, truth.names, truth.volume.title))
    return survey(volume, mask, resources.runner)


def paired(
    images: Sequence[Any], labels: Sequence[Any], masks: Sequence[Any]
) -> list[tuple[Any, ...]]:
    """Each training image with its labels and mask. One mask serves them all."""
    if not images or len(images) != len(labels) or len(masks) not in (1, len(images)):
        raise UsageError("give one label map for each image, and one mask for all or for each")
    return list(zip(images, labels, [*masks] * (len(images) // len(masks)), strict=True))


def labelled_scan(
    inputs: Inputs, how: Training, tissues: Any, resources: Resources
) -> tuple[Survey, LabelMap]:
    """A scan to learn from. Its labels stand in for the truth in ``--mask truth``."""
    if tissues and inputs.mask_kind != "truth":
        raise UsageError("in training, --tissues goes with --mask truth")
    volume = open_volume(inputs.image, scratch=resources.scratch)
    labels = _labels(inputs.train, how.label_scheme, "labels", volume, resources)
    return _survey(volume, inputs, labels, tissues, resources), labels


def train_model(
    subjects: Sequence[Inputs], how: Training, tissues: Any, resources: Resources
) -> Parts:
    scans = (labelled_scan(inputs, how, tissues, resources) for inputs in subjects)
    return training.from_labels(scans, len(subjects), how, resources.runner)


def check_together(inputs: Inputs, has_model: bool, settings: Settings) -> None:
    """Refuse options that contradict each other, before any work."""
    if has_model and inputs.train is not None:
        raise UsageError("give --model or --train, not both")
    if has_model and settings.training != Training(label_scheme=settings.training.label_scheme):
        raise UsageError("a saved model fixes the method and its training; leave those options out")
    if inputs.mask_kind == "truth" and inputs.truth is None:
        raise UsageError("--mask truth needs --truth")


def prepare(
    inputs: Inputs,
    parts: Parts | None,
    settings: Settings,
    resources: Resources,
    timings: dict[str, float],
) -> Segmenter:
    """Everything up to the chunks."""
    check_together(inputs, parts is not None, settings)
    how = settings.training
    with _timed(timings, "read"):
        volume = open_volume(inputs.image, scratch=resources.scratch)
        truth = _labels(inputs.truth, settings.truth_scheme, "truth", volume, resources)
        labels = _labels(inputs.train, how.label_scheme, "labels", volume, resources)
    with _timed(timings, "survey"):
        found = _survey(volume, inputs, truth, settings.tissues, resources)
        if settings.pve and not found.looks_t1:
            raise VoxopfError(f"{volume.title}: does not look T1-weighted, which --pve needs")
        if labels is None or settings.pve:
            checks.contrast(found, parts)
        if truth is not None:
            checks.truth(found, truth)
    with _timed(timings, "train"):
        if labels is not None:
            parts = training.from_labels([(found, labels)], 1, how, resources.runner)
        parts = parts or training.from_phantom(found, how)
        # What is built on first use is built here, before tasks share it.
        parts.classifier.predict(parts.classifier.nodes[:1])
        if settings.probabilities:
            _ = parts.calibration
    classes = tuple(name for name in parts.codes if name != BACKGROUND)
    context = Context(found, parts.recipe) if parts.recipe.scales else None
    written = select(settings.tissues, classes, "the model")
    maps = (truth, labels, found.mask.labels if isinstance(found.mask, Labelled) else None)
    files = (*volume.files, *(file for m in maps if m for file in m.volume.files))
    return Segmenter(found, parts, settings, written, truth, context, files)


def _classify(
    segmenter: Segmenter, resources: Resources
) -> tuple[dict[str, Any], Scratch | None, list[Tally]]:
    grid, runner, chunk = segmenter.survey.volume.grid, resources.runner, int(resources.chunk)
    file_format = segmenter.settings.format
    stores, folder = new_stores(grid, segmenter.types, chunk, file_format, resources.scratch)
    in_reach = stores if folder or runner.client is None else {}
    chunks = boxes.tiles(boxes.whole(grid.stored_shape), chunk)
    tallies = runner.map("Classifying", partial(segmenter.run, in_reach), chunks)
    for box, tally in zip(chunks, tallies, strict=True):
        for key, block in tally.not_stored.items():
            stores[key][box] = block
    return stores, folder, tallies


def segment(
    inputs: Inputs, parts: Parts | None, settings: Settings, resources: Resources
) -> Result:
    timings: dict[str, float] = {}
    with recorded_warnings() as warned:
        segmenter = prepare(inputs, parts, settings, resources, timings)
        with _timed(timings, "classify"):
            stores, folder, tallies = _classify(segmenter, resources)
        record = make_record(segmenter, inputs.mask_kind, tallies)
        checks.volumes(segmenter.survey, record["volumes_ml"])
    return Result(segmenter, stores, {**record, "warnings": warned, "timings_s": timings}, folder)
