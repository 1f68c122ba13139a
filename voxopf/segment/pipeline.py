"""One scan from end to end: read, survey, train if need be, classify chunk by chunk, score."""

import math
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from voxopf import __version__, boxes, limits
from voxopf.errors import UsageError, VoxopfError, recorded_warnings, warn
from voxopf.features.context import Context
from voxopf.features.masks import Labelled
from voxopf.features.survey import Survey, survey
from voxopf.io.images import Source, open_volume
from voxopf.io.labels import LabelMap, open_labels, open_mask
from voxopf.io.schemes import BACKGROUND
from voxopf.io.scratch import Scratch
from voxopf.io.volume import Volume
from voxopf.parallel import Runner
from voxopf.quality import scores
from voxopf.segment import training
from voxopf.segment.chunks import Segmenter, Tally
from voxopf.segment.model import Parts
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


def train_model(
    subjects: Sequence[Inputs], how: Training, tissues: Any, resources: Resources
) -> Parts:
    """Here the labels stand in for the truth in ``--mask truth``."""

    if tissues and any(inputs.mask_kind != "truth" for inputs in subjects):
        raise UsageError("in training, --tissues goes with --mask truth")

    def surveyed() -> Iterator[tuple[Survey, LabelMap]]:
        for inputs in subjects:
            volume = open_volume(inputs.image, scratch=resources.scratch)
            labels = _labels(inputs.train, how.label_scheme, "labels", volume, resources)
            yield _survey(volume, inputs, labels, tissues, resources), labels

    return training.from_labels(surveyed(), len(subjects), how, resources.runner)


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
        if (labels is None or settings.pve) and not found.looks_t1():
            if settings.pve:
                raise VoxopfError(f"{volume.title}: does not look T1-weighted, which --pve needs")
            warn(
                f"{volume.title}: does not look T1-weighted, so tissues may be swapped; "
                "for another contrast, draw labels on it and give --train"
            )
        if truth is not None and truth.assumed:
            training.check_order(_intensities(found, truth), truth)
    with _timed(timings, "train"):
        if labels is not None:
            parts = training.from_labels([(found, labels)], 1, how, resources.runner)
        parts = parts or training.from_phantom(found, how)
        parts.classifier.predict(
            parts.classifier.nodes[:1]
        )  # Builds its index before tasks share it.
        if settings.probabilities:
            _ = parts.calibration
    classes = tuple(name for name in parts.codes if name != BACKGROUND)
    context = Context(found, parts.recipe) if parts.recipe.scales else None
    written = select(settings.tissues, classes, "the model")
    maps = (truth, labels, found.mask.labels if isinstance(found.mask, Labelled) else None)
    files = (*volume.files, *(file for m in maps if m for file in m.volume.files))
    return Segmenter(found, parts, settings, written, truth, context, files)


def _intensities(found: Survey, labels: LabelMap) -> dict[str, float]:
    """Each class's mean intensity around the middle of the brain."""
    brain = found.lattice.voxels(boxes.whole(found.lattice.shape))
    centre = boxes.corner(brain) + np.array(boxes.size(brain)) // 2
    box = boxes.clip(boxes.grow(boxes.between(centre, centre), 64), found.volume.grid.shape)
    values, classes = np.nan_to_num(found.volume.read(box)), labels.classes(box)
    chosen = {name: values[classes == i + 1] for i, name in enumerate(labels.names)}
    return {name: float(np.median(part)) for name, part in chosen.items() if len(part)}


def segment(
    inputs: Inputs, parts: Parts | None, settings: Settings, resources: Resources
) -> Result:
    timings: dict[str, float] = {}
    with recorded_warnings() as warned:
        segmenter = prepare(inputs, parts, settings, resources, timings)
    grid, runner = segmenter.survey.volume.grid, resources.runner
    with _timed(timings, "classify"):
        stores, folder = _stores(segmenter, resources)
        in_reach = stores if folder or runner.client is None else {}
        chunks = boxes.tiles(boxes.whole(grid.stored_shape), int(resources.chunk))
        tallies = runner.map("Classifying", partial(segmenter.run, in_reach), chunks)
        for chunk, tally in zip(chunks, tallies, strict=True):
            for key, block in tally.not_stored.items():
                stores[key][chunk] = block
    record = {**_record(segmenter, inputs, tallies), "warnings": warned, "timings_s": timings}
    return Result(segmenter, stores, record, folder)


def _stores(segmenter: Segmenter, resources: Resources) -> tuple[dict[str, Any], Scratch | None]:
    """Arrays in memory for a small scan; otherwise Zarr arrays, which any worker can write."""
    grid, types = segmenter.survey.volume.grid, segmenter.types
    size = math.prod(grid.shape) * max(len(types) / 10, 1)
    if size <= limits.IN_MEMORY_VOXELS and segmenter.settings.format != "zarr":
        return {key: np.zeros(grid.stored_shape, t, order="F") for key, t in types.items()}, None
    from voxopf.io.omezarr import create_zarr

    folder = Scratch(resources.scratch)
    chunk = int(resources.chunk)
    return {k: create_zarr(folder.path / k, grid, t, chunk) for k, t in types.items()}, folder


def _record(segmenter: Segmenter, inputs: Inputs, tallies: list[Tally]) -> dict[str, Any]:
    """The content of ``NAME_dseg.json``."""
    found, parts, settings = segmenter.survey, segmenter.parts, segmenter.settings
    voxel_ml = found.volume.grid.voxel_ml
    counts = np.sum([tally.counts for tally in tallies], axis=0)
    scored = scores.from_counts(counts, segmenter.scored, voxel_ml)
    described = asdict(settings)
    del described["training"]
    described |= {**asdict(parts.training), "mask": inputs.mask_kind}
    libraries = ("numpy", "scipy", "numba", "nibabel", "dask")
    record: dict[str, Any] = {
        "input": found.volume.title,
        "volumes_ml": {name: scored.volumes_ml[name] for name in segmenter.written},
        "mask": "truth" if inputs.mask_kind == "truth" else found.mask_kind,
        "trained_on_this_scan": segmenter.seen is not None,
        "survey": {
            "tissue_means": found.means.tolist(),
            "noise": found.noise,
            "bias_range": np.percentile(found.bias[found.share > 0], [1, 99]).tolist(),
            "not_finite_voxels": int(found.not_finite),
        },
        "learning_curve": list(parts.curve),
        "settings": described,
        "versions": {"voxopf": __version__}
        | {n: sys.modules[n].__version__ for n in libraries if n in sys.modules},
    }
    if settings.pve:
        sums = np.sum([tally.fractions for tally in tallies], axis=0) * voxel_ml
        record["pve_volumes_ml"] = dict(zip(segmenter.pve_maps, sums.tolist(), strict=True))
    if settings.probabilities:
        record["temperature"], record["calibration_error"] = parts.calibration
    if segmenter.truth is not None:
        record |= {"dice": scored.dice, "mean_dice": scored.mean_dice, "accuracy": scored.accuracy}
        if segmenter.seen is not None:
            unseen = counts - np.sum([tally.seen for tally in tallies], axis=0)
            record["dice_unseen"] = scores.from_counts(unseen, segmenter.scored, voxel_ml).dice
    record["notes"] = [
        note
        for note, holds in (
            (
                "This scan was also trained on: Dice covers the training voxels too, unseen Dice leaves them out.",
                "dice_unseen" in record,
            ),
            ("The mask was taken from the truth.", inputs.mask_kind == "truth"),
        )
        if holds
    ]
    return record
