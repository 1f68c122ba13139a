"""This module applies anatomical priors to a voxel's tissue, by lowering the tissues' path costs.

The forest finds how far each tissue's best path trails the winner's. A tissue that anatomy favours
gets a head start, which is larger when intensity separates the two tissues poorly.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from voxopf.anatomy.classes import CORTICES, NUCLEI, STEM, WHITE
from voxopf.core.jit import kernel
from voxopf.features.assembly import Block
from voxopf.features.intensity import LEVELS, to_levels
from voxopf.features.lesions import shows_lesions
from voxopf.geometry.blur import blur
from voxopf.labels.schemes import TISSUES
from voxopf.model.fitted import FittedModel
from voxopf.model.methods import METHODS
from voxopf.opf.cells import OVERRULE
from voxopf.opf.forest import Forest
from voxopf.segment.dura import DuraFinder
from voxopf.survey.findings import Contrast, Survey

CSF, GM, WM, OTHER = range(4)


@dataclass(frozen=True)
class Convention:
    """A convention sets how much anatomy counts against intensity.

    Attributes
    ----------
    weight, floor
        Anatomy adds log odds of ``weight`` times log(its probability + ``floor``).
    grey
        This factor scales the probability of GM, which experts draw thicker than the network does.
    by_structure
        If this is true, each deep structure has one tissue. Otherwise it may be GM or WM.
    """

    weight: float
    floor: float
    grey: float
    by_structure: bool


CONVENTIONS = {
    "appearance": Convention(0.5, 0.05, 1.0, by_structure=False),
    "anatomy": Convention(3.0, 0.02, 1.3, by_structure=True),
}
_NOT_BRAIN, _NOT_BRAIN_IN_GIVEN_MASK = 0.9, 0.9999
"""A voxel this likely to be CSF or outside is CSF, which keeps dura and vessels out of GM and WM.
The threshold is higher where the user's mask or stripping says that the voxel is brain."""
_NOT_BRAIN_IF_ENHANCED = 0.65
"""With gadolinium, vessels and dura are as bright as tissue, so intensity cannot keep them out."""
_NEVER = 2.0
"""No probability reaches this threshold, so it switches a rule off."""
_RULED_OUT, _MOSTLY_FLUID = 0.02, 0.4
"""Relabel WM as CSF where P(WM) is under the first and P(CSF) over the second: a bright vessel.
If the convention goes by structure, the same holds for GM, as in the choroid plexus."""
_LEAST_LESION = 0.2
"""A voxel in the white matter becomes WM if P(lesion) exceeds both this and P(its own tissue)."""
_LESION_BLUR_MM, _THIN, _THICK = 2.0, 0.15, 0.3
"""After this blur, the ventricles' thin lining has a lesion probability under ``_THIN``, and a true
lesion has one over ``_THICK``."""
_HARDLY_APART = 8.0
"""Intensity is trusted even less between tissues whose squared gap is under this many variances."""
_LEFT_TO_INTENSITY = 0.05
"""In deep structures, the anatomy convention leaves intensity this share of its GM-WM weight."""


def log_odds_per_cost(contrast: Contrast) -> np.ndarray:
    """Return the log odds per unit of path cost for each tissue pair (3, 3), by separation."""
    means, variances = contrast.relative_means, np.square(contrast.spreads) + 0.02**2
    levels = to_levels(means, contrast, LEVELS)
    separation = np.square(means - means[:, None]) / (np.add.outer(variances, variances) / 2)
    separation *= separation / (separation + _HARDLY_APART)
    return separation / (np.abs(levels - levels[:, None]) + np.eye(3)) + np.eye(3)


def _lesion_fields(survey: Survey) -> list[np.ndarray]:
    """Return the probability of a lesion, and the same only where it is high throughout.

    The network also takes the thin lining of sound ventricles for a lesion. Experts label that
    lining as WM, but by appearance it keeps the tissue that it looks like.
    """
    assert survey.anatomy is not None
    probability = survey.lesion_probability * np.float32(shows_lesions(survey.first))
    solidity = blur(probability, _LESION_BLUR_MM / survey.anatomy.grid.spacing)
    return [probability, probability * ((solidity - _THIN) / (_THICK - _THIN)).clip(0, 1)]


class Weighed(NamedTuple):
    """This holds every voxel's class, and the ``rows`` with ``head_starts`` (rows, classes)."""

    classes: np.ndarray
    rows: np.ndarray
    head_starts: np.ndarray


class Priors:
    """These are one head's priors for one model. Classes other than the tissues are left alone."""

    def __init__(self, survey: Survey, model: FittedModel) -> None:
        assert survey.anatomy is not None
        self._grid, self._model = survey.anatomy.grid, model
        self._fields = [survey.anatomy.probability(*c) for c in (CORTICES, NUCLEI, WHITE, STEM)]
        # An abnormal region may be of any tissue, so intensity decides there.
        for field in self._fields[::2]:
            field += survey.anatomy.probability("abnormal") / 3
        self._fields[3] += survey.anatomy.probability("lesion")
        self._fields += _lesion_fields(survey)
        self._tissue_of = np.array(
            [TISSUES.index(n) if n in TISSUES else OTHER for n in model.codes], np.uint8
        )
        self._not_brain = _NOT_BRAIN if survey.brain.kind == "extract" else _NOT_BRAIN_IN_GIVEN_MASK
        self._not_brain = _NOT_BRAIN_IF_ENHANCED if survey.first.enhanced else self._not_brain
        self._dura = DuraFinder(survey, self._not_brain)
        self._slopes = np.ones((4, 4), np.float32)
        in_levels = METHODS[model.training.method].costs_are_levels
        if in_levels and isinstance(model.classifier, Forest) and survey.first.route == "anatomy":
            self._slopes[:3, :3] = log_odds_per_cost(survey.first)
        else:
            self._slopes /= model.calibration[0]

    def of(self, block: Block) -> np.ndarray:
        """Return (6, n) priors for a block's voxels: cortices, nuclei, plain and mixed WM, lesions
        and thick lesions. Lesions are part of the mixed WM. In the dura all six are 0."""
        priors = self._grid.interpolate_inside(self._fields, block.box, block.inside)
        if self._dura.least_outside < 1:
            rows = np.flatnonzero(1 - priors[:4].sum(axis=0) > self._dura.least_outside)
            priors[:, rows[self._dura.is_dura(block.box, block.voxels(rows))]] = 0
        return priors

    def weigh(
        self, priors: np.ndarray, vectors: np.ndarray, winners: np.ndarray, convention: str
    ) -> Weighed:
        """Return the classes under the priors. Only voxels with a head start are reclassified."""
        rule, use = CONVENTIONS[convention], self._model.priors
        if not rule.by_structure and use != "weigh":
            rule = replace(rule, weight=0.0)
        veto = self._not_brain if rule.by_structure or use != "none" else _NEVER
        rows, head_starts = find_head_starts(
            priors, self._tissue_of.take(winners), self._slopes, rule, veto
        )
        head_starts = head_starts.take(self._tissue_of, axis=1)
        classes = winners.astype(np.int32)
        if len(rows):
            classes[rows] = self._model.classifier.predict_with_head_starts(
                vectors.take(rows, axis=0), head_starts
            )
        return Weighed(classes, rows, head_starts)

    def tissues(self, priors: np.ndarray, classes: np.ndarray) -> np.ndarray:
        """Return each voxel's tissue from its class. If the class is no tissue, anatomy decides."""
        tissues = self._tissue_of.take(classes)
        if len(others := np.flatnonzero(tissues == OTHER)):
            grey, white = priors[:2, others].sum(axis=0), priors[2:4, others].sum(axis=0)
            tissues[others] = np.argmax([1 - grey - white, grey, white], axis=0)
        return tissues


def find_head_starts(
    priors: np.ndarray, winners: np.ndarray, slopes: np.ndarray, rule: Convention, not_brain: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels with a head start, and what to take off each tissue's path cost (n, 4).

    Only a tissue that anatomy finds likelier than the forest's winner gets a head start.
    """
    rows, head_starts = np.empty(len(winners), np.int64), np.empty((len(winners), 4), np.float32)
    terms = (rule.weight, rule.floor, rule.grey, not_brain, rule.by_structure)
    count = _find_head_starts(priors, winners, slopes, *terms, rows, head_starts)
    return rows[:count], head_starts[:count]


@kernel
def _find_head_starts(
    priors: np.ndarray,
    winners: np.ndarray,
    slopes: np.ndarray,
    weight: float,
    floor: float,
    favour: float,
    not_brain: float,
    by_structure: bool,
    rows: np.ndarray,
    out: np.ndarray,
) -> int:
    count = 0
    for n in range(len(winners)):
        winner, nuclei, mixed = winners[n], priors[1, n], priors[3, n]
        grey, white = priors[0, n] + nuclei, priors[2, n] + mixed
        fluid = np.float32(1) - grey - white
        if winner == OTHER:
            continue
        rows[count] = n
        out[count, CSF] = out[count, GM] = out[count, WM] = out[count, OTHER] = 0
        own = (fluid, grey, white)[winner]
        is_stray = own < _RULED_OUT and fluid > _MOSTLY_FLUID
        if fluid > not_brain or (
            is_stray and (by_structure or winner == WM) and not_brain < _NEVER
        ):
            out[count, CSF] = OVERRULE
            count += winner != CSF
            continue
        # The rim of a lesion, or a faint one, looks like GM.
        lesion = priors[4 if by_structure else 5, n]
        if lesion > max(own, _LEAST_LESION) and white > 0.5 and not_brain < _NEVER:
            out[count, WM] = OVERRULE
            count += winner != WM
            continue
        probabilities = (
            (fluid, np.float32(favour) * grey, white)
            if by_structure
            else (fluid, grey + mixed, white + nuclei)
        )
        for tissue in range(3):
            if probabilities[tissue] > probabilities[winner]:
                odds = (probabilities[tissue] + floor) / (probabilities[winner] + floor)
                start = weight * np.log(odds) / slopes[winner, tissue]
                if by_structure and tissue != CSF and winner != CSF:
                    start /= (
                        _LEFT_TO_INTENSITY + (1 - _LEFT_TO_INTENSITY) * (1 - nuclei - mixed) ** 2
                    )
                out[count, tissue] = start
        count += out[count, CSF] + out[count, GM] + out[count, WM] > 0
    return count
