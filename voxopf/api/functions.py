"""The public functions. Options are keyword-only and named like the flags; None gives a default."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.typing import ArrayLike

from voxopf.api import arguments
from voxopf.api.arguments import Image, Images, Models
from voxopf.api.model import Model
from voxopf.api.result import Result, result_of
from voxopf.cohort.manifest import read_manifest
from voxopf.core.errors import UsageError
from voxopf.geometry import boxes
from voxopf.geometry.grids import Grid
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.images import PathLike, Source
from voxopf.labels.label_maps import LabelMap, check_comparable, open_labels
from voxopf.options import MASK, Running, Settings, Training, parse_tissues, select, switch
from voxopf.pipeline import jobs, segmenting
from voxopf.scores import overlap
from voxopf.scores.overlap import Scores
from voxopf.segment.inputs import check_together, paired, shared_out
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import open_resources
from voxopf.teaching import training

if TYPE_CHECKING:
    import dask.array


def segment_volume(
    image: Image,
    affine: ArrayLike | None = None,
    *,
    model: Models | None = None,
    train: Image | None = None,
    truth: Image | None = None,
    edits: Image | None = None,
    mask: Image = MASK,
    exclude: Image | None = None,
    lesion_mask: Image | None = None,
    channel: Image | Sequence[Image] = (),
    contrasts: str | Sequence[str] | None = None,
    series: int | str | Sequence[int | str] | None = None,
    priors: str = Settings.priors,
    convention: str | None = None,
    keep_abnormal: bool = False,
    tissues: str | Sequence[str] | None = None,
    probabilities: bool = False,
    pve: bool = False,
    structures: bool = False,
    masks: bool = False,
    lesions: bool = False,
    space: str | None = None,
    parcels: bool = False,
    atlas: Images | None = None,
    measure: Images | None = None,
    save_corrected: bool = False,
    report: bool = False,
    format: str = Settings.format,
    truth_scheme: str | None = None,
    chunk: int = Running.chunk,
    threads: int | None = None,
    scheduler: str | None = None,
    scratch: PathLike | None = None,
    method: str = Training.method,
    classifier: str = Training.classifier,
    kernel: str = Training.kernel,
    zero_label: str = Training.zero_label,
    z1: int | None = Training.z1,
    z2: int | None = Training.z2,
    iterations: int = Training.iterations,
    seed: int = Training.seed,
    label_scheme: str | None = Training.label_scheme,
) -> Result:
    """Label each voxel of a scan.

    Parameters
    ----------
    image
        A path, a nibabel image, or an array (NumPy, Dask or Zarr) with its ``affine``.
    model, train
        A model or its file, or labels drawn on this scan. With neither, no labels are needed.
        A list may hold one model of tissues, one of lesions, and any number of regions. A
        dictionary gives models of regions their names, which are otherwise their files'.
    truth
        Labels to score against. They never influence the result, unless ``mask="truth"``.
    mask
        "auto", "nonzero", "extract", "truth", "none", or an image.
    edits
        Painted corrections, as for :meth:`Result.refine`.
    exclude
        A mask of a cavity, infarct or tumour. It is left out of every fit, and labelled 0.
    lesion_mask
        White-matter lesions, in place of those found. They are left out of every fit, and are WM.
    channel, series
        A further contrast of the same head, or a list of them; the series of each DICOM folder.
    contrasts
        What the scan and its channels are, in order, as in ``"T1w,FLAIR"``. The default is a guess.
    keep_abnormal
        Label what looks like a mass or cavity as tissue. By default it is left out.
    priors
        "auto" uses anatomical priors if it recognises a human brain. "on" and "off" force it.
    convention
        "appearance" gives a voxel the tissue that it looks like; "anatomy" labels as experts do.
        By default the tissues follow the first, and the maps in the template's space the second.
    tissues
        Write and score only these tissues, as in ``"gm,wm"``.
    probabilities, pve, structures, masks, lesions, parcels, save_corrected
        Also make these maps.
    space
        "mni" registers the scan to the template MNI152NLin2009cAsym, and makes fractions there.
    atlas, measure
        A label map in the template's space, and an image of this head to measure in each region.
        Each may be a list, or a dictionary that names them. See :attr:`Result.regions`.
    report, format
        Whether :meth:`Result.save` writes an HTML report, and its maps' format: "nifti" or "zarr".
    chunk, threads, scheduler, scratch
        How the work is run, which never changes a label. Dask's ``scheduler`` setting applies. A
        cluster's workers must be able to reach ``scratch``, the folder for large volumes' files.
    method, classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme
        These are the same as for :func:`train`.
    """
    settings, running = Settings.of(locals()), Running.of(locals())
    with open_resources(running) as resources:
        job, inputs = jobs.for_scan(jobs.open_job(settings), arguments.inputs(locals(), resources))
        prepared = segmenting.prepare(inputs, job, resources)
        return result_of(segmenting.segment(prepared), running)


def segment_lazy(
    image: Image,
    affine: ArrayLike | None = None,
    *,
    model: Models | None = None,
    train: Image | None = None,
    mask: Image = MASK,
    exclude: Image | None = None,
    lesion_mask: Image | None = None,
    channel: Image | Sequence[Image] = (),
    contrasts: str | Sequence[str] | None = None,
    series: int | str | Sequence[int | str] | None = None,
    priors: str = Settings.priors,
    convention: str | None = None,
    keep_abnormal: bool = False,
    tissues: str | Sequence[str] | None = None,
    chunk: int = Running.chunk,
    threads: int | None = None,
    scratch: PathLike | None = None,
    method: str = Training.method,
    classifier: str = Training.classifier,
    kernel: str = Training.kernel,
    zero_label: str = Training.zero_label,
    z1: int | None = Training.z1,
    z2: int | None = Training.z2,
    iterations: int = Training.iterations,
    seed: int = Training.seed,
    label_scheme: str | None = Training.label_scheme,
) -> "dask.array.Array":
    """Return the label map as a lazy Dask array, in the input's axis order.

    The survey and any training run now; a chunk is classified when it is computed. The parameters
    are those of :func:`segment_volume`.
    """
    import dask
    import dask.array

    settings, running = Settings.of(locals()), Running.of(locals())
    with open_resources(running) as resources:
        inputs, job = arguments.inputs(locals(), resources), jobs.open_job(settings)
        check_together(inputs, job.model is not None, settings)
        if job.settings.given:
            raise UsageError("segment_lazy labels only tissues; for regions, use segment_volume")
        prepared = PreparedScan(inputs, job, replace(resources, lazy=True))
        predictor = prepared.predictor()
    dtype, shape = predictor.plan.dtype, prepared.scan.grid.stored_shape
    return dask.array.map_blocks(
        _lazy_chunk,
        dask.delayed(predictor.labels, pure=False, traverse=False),
        chunks=dask.array.core.normalize_chunks(running.chunk, shape),
        meta=np.empty((0, 0, 0), dtype),
        dtype=dtype,
    )


def _lazy_chunk(
    labels: Callable[[boxes.Box], np.ndarray], block_info: dict | None = None
) -> np.ndarray:
    assert block_info is not None
    return labels(boxes.between(*zip(*block_info[None]["array-location"], strict=True)))


def train(
    images: Image | Sequence[Image] = (),
    labels: Image | Sequence[Image] = (),
    *,
    target: str = "tissues",
    manifest: PathLike | None = None,
    method: str = Training.method,
    classifier: str = Training.classifier,
    kernel: str = Training.kernel,
    zero_label: str | None = None,
    z1: int | None = Training.z1,
    z2: int | None = Training.z2,
    iterations: int = Training.iterations,
    seed: int = Training.seed,
    label_scheme: str | None = Training.label_scheme,
    mask: Image | Sequence[Image] = MASK,
    channel: Image | Sequence[Image] | Sequence[Sequence[Image]] = (),
    contrasts: str | Sequence[str] | None = None,
    priors: str = Settings.priors,
    tissues: str | Sequence[str] | None = None,
    threads: int | None = None,
    scratch: PathLike | None = None,
) -> Model:
    """Train a model on labelled scans.

    Parameters
    ----------
    images, labels
        Two lists of paths, nibabel images or ``(array, affine)`` pairs.
    target
        "tissues"; "regions" for label maps of any protocol; or "lesions" for masks of them.
    manifest
        A table with the columns image and labels, in place of those lists.
    method
        "standard"; "paper" for three raw features; "context" to learn conventions across subjects.
    classifier, kernel
        The classifier is "opf", "svm" or "forest". An SVM's kernel is "rbf", "linear" or "poly".
    zero_label
        Whether 0 inside the mask is "unlabelled" or the class "background". By default it is
        the first for tissues, and the second for regions.
    z1, z2, iterations, seed
        The sizes of the training and evaluation sets, the rounds of learning, and their seed.
    label_scheme
        "fast", "bids", "brainweb", "brainweb20", or a list such as ``"1=CSF,2=GM,3=WM"``.
    channel, contrasts
        The further contrasts, as one or a list for each image. ``contrasts`` says what each image
        and its channels are, as in ``"T1w,FLAIR"``.
    mask, tissues
        One mask or kind of mask for all scans, or a list. "truth" means the labelled voxels, or
        only those of ``tissues``.
    """
    (target, settings), running = training.settings_for(locals()), Running.of(locals())
    mask = MASK if mask is None else mask
    with open_resources(running) as at:
        if manifest:
            if arguments.listed(images) or arguments.listed(cast(Image, channel)):
                raise UsageError("give the scans either in a manifest, or as images and labels")
            shared = {"mask": mask, "contrasts": parse_contrasts(contrasts)}
            listed = read_manifest(Path(manifest).expanduser(), shared, to_train=True)
            return Model(training.train_model(target, [own for own, _ in listed], settings, at))
        rows = paired(*map(arguments.listed, (images, labels, mask)))
        given = [arguments.listed(own) for own in arguments.listed(cast(Image, channel))]
        if len({len(own) for own in given}) > 1:
            raise UsageError("give each image the same number of channels")
        every = [one for own in given for one in own]
        subjects = [
            arguments.inputs(
                {
                    "image": t1,
                    "mask": one,
                    "train": drawn,
                    "channel": [*more],
                    "contrasts": contrasts,
                },
                at,
            )
            for (t1, drawn, one), more in zip(rows, shared_out(every, len(rows)), strict=True)
        ]
        return Model(training.train_model(target, subjects, settings, at))


def evaluate(
    segmentation: Result | Image,
    truth: Image,
    *,
    tissues: str | Sequence[str] | None = None,
    label_scheme: str | None = None,
    truth_scheme: str | None = None,
    surface: bool = False,
) -> Scores:
    """Score a :class:`Result` or a label map against the truth, on the segmentation's grid.

    With ``surface``, the scores include the HD95 and the mean surface distance.
    """

    def truth_on(grid: Grid) -> LabelMap:
        return open_labels(arguments.with_affine(truth, grid), truth_scheme, title="truth").on(grid)

    if isinstance(segmentation, Result):
        true = truth_on(segmentation._grid)
        found, only = segmentation._scored_against(true)
        tissues = tissues or only
    else:
        found = open_labels(cast(Source, segmentation), label_scheme, title="segmentation")
        true = truth_on(found.volume.grid)
    check_comparable(found.names, true)
    names = select(
        None if tissues is None else parse_tissues(tissues),
        tuple(dict.fromkeys(found.names + true.names)),
        "each map",
    )
    scored = overlap.compare_maps(found, true, names)
    overlap.check_codes(scored, found, true)
    if not switch("surface", surface):
        return scored
    from voxopf.scores.surface import surface_distances

    distances = {name: surface_distances(found, true, name) for name in names}
    hd95, mean = ({name: pair[i] for name, pair in distances.items()} for i in (0, 1))
    return replace(scored, hd95_mm=hd95, mean_surface_mm=mean)
