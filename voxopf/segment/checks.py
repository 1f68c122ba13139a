"""These checks warn of input that can be segmented, but probably not as the user intends."""

import math

import nibabel as nib
import numpy as np

from voxopf.core import limits
from voxopf.core.errors import UsageError, VoxopfError, log, warn
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.io.volume import Scan
from voxopf.labels.label_maps import LabelMap, check_order
from voxopf.labels.schemes import TISSUES
from voxopf.model.fitted import FittedModel
from voxopf.segment.identity import Job
from voxopf.survey.extraction import LARGEST_BRAIN_ML
from voxopf.survey.findings import Survey

_VOXELS_A_MINUTE = 10**9
"""One core segments roughly this many voxels in a minute."""


def size(scan: Scan, chunk: int, threads: int) -> None:
    """Refuse a job with too many chunks, and tell the user how long a large scan will take."""
    if math.prod(-(-n // chunk) for n in scan.grid.shape) > limits.CHUNKS:
        raise UsageError(f"{scan.title}: would be over {limits.CHUNKS:,} chunks; raise --chunk")
    if (voxels := math.prod(scan.grid.shape)) > limits.ANNOUNCED_VOXELS:
        minutes = math.ceil(voxels / _VOXELS_A_MINUTE / threads)
        log.warning("%s: has %.1e voxels; expect about %d minutes", scan.title, voxels, minutes)


def shear(scan: Scan) -> None:
    """Warn if ITK would put a sheared scan's maps half a millimetre or more from their place."""
    corners = np.indices((2, 2, 2)).reshape(3, 8).T * scan.grid.shape
    points = nib.affines.apply_affine(scan.grid.affine, corners)
    errors = nib.affines.apply_affine(scan.grid.to_itk_world, points) - points
    if (worst := np.linalg.norm(errors, axis=1).max()) >= 0.5:
        warn(
            f"{scan.title}: its grid is sheared, which ITK and ANTs cannot read from NIfTI. They "
            f"put its maps up to {worst:.0f} mm off, and the transforms follow them; to use such "
            "programs with the scan, first resample it onto a grid of right angles"
        )


def contrast(survey: Survey, model: FittedModel | None) -> None:
    """Warn if the contrast does not suit the model. Without labels, only tissue means guide it."""
    title, names = survey.scan.title, tuple(contrast.name for contrast in survey.contrasts)
    # Without anatomy the first channel is always called T1w, so its name is not compared.
    start = 0 if model and survey.anatomy and model.recipe.channels[0] != "T1w" else 1
    if model and names[start:] != model.recipe.channels[start:]:
        warn(
            f"{title}: looks like {', '.join(names)}, and the model's scans like "
            f"{', '.join(model.recipe.channels)}; check the scans and their order"
        )
    csf(survey)
    if survey.first.is_identified and (not model or survey.first.looks_t1 in model.looks_t1):
        return
    if survey.first.looks_t1 not in (model.looks_t1 if model else (True,)):
        cause = "is T1-weighted, unlike the model's scans" if survey.first.looks_t1 else ""
        first = "" if model or survey.looked_for_anatomy else "give --priors on, or "
        warn(
            f"{title}: {cause or 'does not look T1-weighted'}, so tissues may be swapped; "
            f"{first}draw labels on it and give --train"
        )


def csf(survey: Survey) -> None:
    if not survey.first.saw_csf:
        warn(
            f"{survey.scan.title}: too little CSF is seen to measure it, so grey matter may be "
            "taken for it; give the whole brain with its ventricles, or labels and --train"
        )


def wrong_channels(scan: Scan, recipe: Recipe) -> VoxopfError:
    further = ", ".join(recipe.channels[1:])
    mend = f"give a --channel for {further}" if further else "give no --channel but a FLAIR"
    return VoxopfError(
        f"{scan.title}: the model's channels are {', '.join(recipe.channels)}; {mend}"
    )


def anatomy(survey: Survey, job: Job) -> None:
    title = survey.scan.title
    flags = job.settings.anatomy_needed_for or (job.lesion_model and "the --model of lesions")
    if not survey.anatomy and flags:
        warn(f"{title}: no human brain was recognised, so {flags} had no effect; try --priors on")


def truth(survey: Survey, labels: LabelMap) -> None:
    """Check the truth's assumed label scheme against the intensities in the brain's middle."""
    if not labels.assumed or (survey.anatomy and not survey.first.looks_t1):
        return
    brain = survey.brain.grid.voxels(boxes.whole(survey.brain.grid.shape))
    centre = boxes.corner(brain) + np.array(boxes.size(brain)) // 2
    box = boxes.clip(boxes.grow(boxes.between(centre, centre), 64), survey.scan.grid.shape)
    values, classes = np.nan_to_num(survey.first.volume.read(box)), labels.classes(box)
    chosen = {name: values[classes == i + 1] for i, name in enumerate(labels.names)}
    check_order(
        {name: float(np.median(part)) for name, part in chosen.items() if len(part)}, labels
    )


def volumes(survey: Survey, millilitres: dict[str, float]) -> None:
    title, tissues = survey.scan.title, [millilitres[n] for n in TISSUES if n in millilitres]
    if survey.brain.kind == "none":
        return
    if sum(tissues) > LARGEST_BRAIN_ML:
        warn(
            f"{title}: its tissues fill {sum(tissues):,.0f} mL, more than a brain; strip the scan, "
            "or let 'voxopf segment' find the mask"
        )
    elif len(tissues) > 1 and min(tissues) < 1e-3 * sum(tissues):
        warn(f"{title}: a tissue is all but missing; check that the mask and the model fit it")
