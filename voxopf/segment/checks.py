"""Warnings for input that can be segmented, but probably not as the user means."""

import numpy as np

from voxopf.core import boxes
from voxopf.core.errors import VoxopfError, warn
from voxopf.io.labels import LabelMap, check_order
from voxopf.io.schemes import TISSUES
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.survey.extraction import LARGEST_BRAIN_ML
from voxopf.survey.findings import Survey

_BRIGHTEST_CSF = 0.5
"""As a share of white matter, in any T1."""


def contrast(survey: Survey, model: FittedModel | None, fractions: bool) -> None:
    """With no labels on the scan, all rests on its three tissue means."""
    title = survey.scan.title
    if survey.first.spreads is not None and (not model or survey.first.looks_t1 in model.looks_t1):
        return  # Anatomy has said which tissue is which.
    if fractions and not survey.first.looks_t1:
        raise VoxopfError(f"{title}: does not look T1-weighted, which --pve needs")
    if survey.first.looks_t1 not in (model.looks_t1 if model else (True,)):
        cause = "is T1-weighted, unlike the model's scans" if survey.first.looks_t1 else ""
        warn(
            f"{title}: {cause or 'does not look T1-weighted'}, so tissues may be swapped; "
            "draw labels on it and give --train"
        )
    elif survey.first.looks_t1 and survey.first.relative_means[0] > _BRIGHTEST_CSF:
        warn(
            f"{title}: nothing in the mask is as dark as CSF, so grey matter may be taken for it; "
            "give a mask of the whole brain, or labels and --train"
        )


def anatomy(survey: Survey, settings: Settings) -> None:
    title = survey.scan.title
    if not survey.anatomy and (flags := settings.anatomy_needed_for):
        warn(f"{title}: no human brain was recognised, so {flags} had no effect; try --priors on")


def truth(survey: Survey, labels: LabelMap) -> None:
    """Check an assumed scheme against the intensities around the middle of the brain."""
    if not labels.assumed:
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
        warn(f"{title}: its tissues fill {sum(tissues):,.0f} mL, more than a brain; check the mask")
    elif len(tissues) > 1 and min(tissues) < 1e-3 * sum(tissues):
        warn(f"{title}: a tissue is all but missing; check that the mask and the model fit it")
