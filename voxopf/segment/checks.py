"""Warnings for input that can be segmented, but probably not as the user means."""

import itertools

import numpy as np

from voxopf import boxes
from voxopf.errors import warn
from voxopf.features.brain import LARGEST_BRAIN_ML
from voxopf.features.survey import Survey
from voxopf.io.labels import LabelMap
from voxopf.io.schemes import TISSUES
from voxopf.segment.model import Parts

_BRIGHTEST_CSF = 0.5
"""As a share of white matter, in any T1."""


def contrast(found: Survey, parts: Parts | None) -> None:
    """With no labels on the scan, all rests on its three tissue means."""
    title = found.volume.title
    if found.looks_t1 not in (parts.looks_t1 if parts else (True,)):
        cause = "is T1-weighted, unlike the model's scans" if found.looks_t1 else ""
        warn(
            f"{title}: {cause or 'does not look T1-weighted'}, so tissues may be swapped; "
            "draw labels on it and give --train"
        )
    elif found.looks_t1 and found.means[0] > _BRIGHTEST_CSF * found.means[2]:
        warn(
            f"{title}: nothing in the mask is as dark as CSF, so grey matter may be taken for it; "
            "give a mask of the whole brain, or labels and --train"
        )


def order(intensities: dict[str, float], labels: LabelMap) -> None:
    """A scheme that was only assumed should fit a T1."""
    found = [intensities[name] for name in TISSUES if name in intensities]
    if labels.assumed and any(a >= b for a, b in itertools.pairwise(found)):
        warn(
            f"{labels.volume.title}: intensity does not run CSF < GM < WM, as in a T1; if its "
            "codes are not 1 CSF, 2 GM, 3 WM, give its scheme (such as bids)"
        )


def truth(found: Survey, labels: LabelMap) -> None:
    """The same, from the intensities around the middle of the brain."""
    if not labels.assumed:
        return
    brain = found.lattice.voxels(boxes.whole(found.lattice.shape))
    centre = boxes.corner(brain) + np.array(boxes.size(brain)) // 2
    box = boxes.clip(boxes.grow(boxes.between(centre, centre), 64), found.volume.grid.shape)
    values, classes = np.nan_to_num(found.volume.read(box)), labels.classes(box)
    chosen = {name: values[classes == i + 1] for i, name in enumerate(labels.names)}
    order({name: float(np.median(part)) for name, part in chosen.items() if len(part)}, labels)


def volumes(found: Survey, millilitres: dict[str, float]) -> None:
    title, tissues = found.volume.title, [millilitres[n] for n in TISSUES if n in millilitres]
    if found.mask_kind == "none":
        return
    if sum(tissues) > LARGEST_BRAIN_ML:
        warn(f"{title}: its tissues fill {sum(tissues):,.0f} mL, more than a brain; check the mask")
    elif len(tissues) > 1 and min(tissues) < 1e-3 * sum(tissues):
        warn(f"{title}: a tissue is all but missing; check that the mask and the model fit it")
