"""The public functions. Options are keyword-only, and named like the command line's flags."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from voxopf import boxes
from voxopf.errors import UsageError
from voxopf.io import schemes
from voxopf.io.images import open_volume
from voxopf.io.labels import open_labels
from voxopf.io.volume import Grid, Volume
from voxopf.parallel import Runner, connected, cores
from voxopf.quality import scores
from voxopf.quality.scores import Scores
from voxopf.segment import checks, pipeline
from voxopf.segment.model import Model, Parts
from voxopf.segment.modelfile import load_parts
from voxopf.segment.pipeline import Inputs, Resources
from voxopf.segment.result import Result
from voxopf.segment.settings import CHUNK, Settings, Training, parse_tissues, select

PathLike = str | os.PathLike[str]


@contextmanager
def _resources(
    chunk: int, threads: int | None, scheduler: str | None, scratch: PathLike | None
) -> Iterator[Resources]:
    with connected(scheduler) as client:
        runner = Runner(cores() if threads is None else threads, client)
        yield Resources(runner, chunk, None if scratch is None else Path(scratch))


def _is_bare(source: Any) -> bool:
    """Whether it is an array with no affine of its own."""
    return hasattr(source, "dtype") and not hasattr(source, "affine")


def _placed(source: Any, grid: Grid) -> Any:
    """A bare array of labels is taken to lie on the image's grid."""
    if not _is_bare(source):
        return source
    if (*source.shape, 1)[:3] != grid.stored_shape:
        raise UsageError(
            f"an array of shape {source.shape} is not on the image's grid; add its affine"
        )
    return source, grid.stored_affine


def _inputs(at: Resources, image: Any, affine: Any, *maps: Any) -> Inputs:
    """``maps`` are the mask, the labels to train on and, if there is one, the truth."""
    if affine is not None:
        if not _is_bare(image):
            raise UsageError("affine goes with an array; this image has its own")
        image = (image, affine)
    if not any(map(_is_bare, maps)):
        return Inputs(image, *maps)
    volume = open_volume(image, scratch=at.scratch)
    return Inputs(volume, *(_placed(source, volume.grid) for source in maps))


def _parts(model: Model | PathLike | None) -> Parts | None:
    if model is None:
        return None
    return (model if isinstance(model, Model) else load_model(model))._parts


def load_model(path: PathLike) -> Model:
    """Open a model file. A damaged or foreign one raises :class:`VoxopfError`."""
    return Model(load_parts(Path(path).expanduser()))


def segment_volume(
    image: Any,
    affine: Any = None,
    *,
    model: Model | PathLike | None = None,
    train: Any = None,
    truth: Any = None,
    mask: Any = "auto",
    tissues: str | Sequence[str] | None = None,
    probabilities: bool = False,
    pve: bool = False,
    save_corrected: bool = False,
    report: bool = False,
    format: str = "nifti",
    truth_scheme: str | None = None,
    chunk: int = CHUNK,
    threads: int | None = None,
    scheduler: str | None = None,
    scratch: PathLike | None = None,
    **training: Any,
) -> Result:
    """Label each voxel of a T1 scan.

    Parameters
    ----------
    image
        A path, a nibabel image, or an array (NumPy, Dask or Zarr) with its ``affine``.
    model, train
        A model or its file, or labels drawn on this scan. With neither, no labels are needed.
    truth
        Labels to score against. They never influence the result, unless ``mask="truth"``.
    mask
        "auto", "nonzero", "extract", "truth", "none", or an image.
    tissues
        Write and score only these, as in ``"gm,wm"``.
    probabilities, pve, save_corrected
        Also make these maps.
    report, format
        What :meth:`Result.save` writes: an HTML report; "nifti" or "zarr".
    chunk, threads, scheduler, scratch
        How it runs, which never changes a label. An active ``distributed.Client`` is used, and
        its workers must then be able to reach ``scratch``, the folder for large volumes' files.
    **training
        ``method``, ``classifier``, ``kernel``, ``zero_label``, ``z1``, ``z2``, ``iterations``,
        ``seed`` and ``label_scheme``, as for :func:`train`.
    """
    settings = Settings(
        Training(**training),
        parse_tissues(tissues),
        truth_scheme,
        probabilities,
        pve,
        save_corrected,
        report,
        format,
    )
    with _resources(chunk, threads, scheduler, scratch) as resources:
        inputs = _inputs(resources, image, affine, mask, train, truth)
        return pipeline.segment(inputs, _parts(model), settings, resources)


def segment_lazy(
    image: Any,
    affine: Any = None,
    *,
    model: Model | PathLike | None = None,
    train: Any = None,
    mask: Any = "auto",
    tissues: str | Sequence[str] | None = None,
    chunk: int = CHUNK,
    threads: int | None = None,
    scratch: PathLike | None = None,
    **training: Any,
) -> Any:
    """The label map as a lazy Dask array, in the input's axis order.

    The survey and any training run now; a chunk is classified when it is computed. The parameters
    are those of :func:`segment_volume`.
    """
    import dask
    import dask.array

    settings = Settings(Training(**training), parse_tissues(tissues))
    with _resources(chunk, threads, None, scratch) as resources:
        inputs = _inputs(resources, image, affine, mask, train)
        segmenter = pipeline.prepare(inputs, _parts(model), settings, resources, {})
    dtype, shape = segmenter.types["dseg"], segmenter.survey.volume.grid.stored_shape
    return dask.array.map_blocks(
        _lazy_chunk,
        dask.delayed(segmenter.labels, pure=False, traverse=False),
        chunks=dask.array.core.normalize_chunks(chunk, shape),
        meta=np.empty((0, 0, 0), dtype),
        dtype=dtype,
    )


def _lazy_chunk(labels: Any, block_info: Any = None) -> np.ndarray:
    return labels(boxes.between(*zip(*block_info[None]["array-location"], strict=True)))


def train(
    images: Any,
    labels: Any,
    *,
    method: str = "standard",
    classifier: str = "opf",
    kernel: str = "rbf",
    zero_label: str = "unlabelled",
    z1: int | None = None,
    z2: int | None = None,
    iterations: int = 10,
    seed: int = 0,
    label_scheme: str | None = None,
    mask: Any = "auto",
    tissues: str | Sequence[str] | None = None,
    threads: int | None = None,
    scratch: PathLike | None = None,
) -> Model:
    """Train a model on labelled scans.

    Parameters
    ----------
    images, labels
        Two lists of paths, nibabel images or ``(array, affine)`` pairs.
    method
        "standard"; "paper" for three raw features; "context" to learn conventions across subjects.
    classifier, kernel
        "opf", "svm" or "forest"; and the SVM's "rbf", "linear" or "poly".
    zero_label
        Whether 0 inside the mask is "unlabelled" or the class "background".
    z1, z2, iterations, seed
        The sizes of the training and evaluation sets, the rounds of learning, and their seed.
    label_scheme
        "fast", "bids", "brainweb", "brainweb20", or a list such as ``"1=CSF,2=GM,3=WM"``.
    mask, tissues
        One mask or kind of mask for all scans, or a list. "truth" means the labelled voxels, or
        only those of ``tissues``.
    """
    how = Training(method, classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme)
    images, labels, masks = map(_listed, (images, labels, mask))
    rows = pipeline.paired(images, labels, masks)
    with _resources(CHUNK, threads, None, scratch) as resources:
        subjects = [_inputs(resources, image, None, one, drawn) for image, drawn, one in rows]
        return Model(pipeline.train_model(subjects, how, parse_tissues(tissues), resources))


def _listed(sources: Any) -> list[Any]:
    pair = (
        isinstance(sources, tuple)
        and len(sources) == 2
        and getattr(sources[1], "shape", None) == (4, 4)
    )
    return list(sources) if isinstance(sources, list | tuple) and not pair else [sources]


def evaluate(
    segmentation: Any,
    truth: Any,
    *,
    tissues: str | Sequence[str] | None = None,
    label_scheme: str | None = None,
    truth_scheme: str | None = None,
    surface: bool = False,
) -> Scores:
    """Score a :class:`Result` or a label map against the truth, on the segmentation's grid.

    With ``surface``, adds the surface distances HD95 and mean.
    """
    if isinstance(segmentation, Result):
        grid, classes = segmentation._segmenter.survey.volume.grid, segmentation.classes
        own = schemes.Scheme(
            "the result's", {0: schemes.BACKGROUND} | {c: n for n, c in classes.items()}, classes
        )
        found = open_labels(Volume(segmentation._stores["dseg"], grid), own)
        tissues = tissues or segmentation._segmenter.settings.tissues
    else:
        found = open_labels(segmentation, label_scheme, title="segmentation")
    grid = found.volume.grid
    true = open_labels(_placed(truth, grid), truth_scheme, title="truth").on(grid)
    if isinstance(segmentation, Result):
        checks.truth(segmentation._segmenter.survey, true)
    names = select(
        parse_tissues(tissues), tuple(dict.fromkeys(found.names + true.names)), "each map"
    )
    scored = scores.compare_maps(found, true, names)
    if not surface:
        return scored
    from voxopf.quality.surface import surface_distances

    distances = {name: surface_distances(found, true, name) for name in names}
    hd95, mean = ({name: pair[i] for name, pair in distances.items()} for i in (0, 1))
    return replace(scored, hd95_mm=hd95, mean_surface_mm=mean)
