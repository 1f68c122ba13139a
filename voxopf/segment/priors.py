"""Anatomy's say in a voxel's tissue: a handicap on each tissue's path cost.

The forest finds how far each tissue's best path trails the winner's. A tissue that anatomy favours
gets a head start, which is the larger the less intensity tells the two apart.
"""

import functools
import itertools
from dataclasses import dataclass

import numpy as np

from voxopf.anatomy.classes import CORTICES, MIXED_WHITE, NUCLEI, WHITE
from voxopf.core.jit import kernel
from voxopf.features.assembly import Block
from voxopf.features.intensity import LEVELS, to_levels
from voxopf.io.schemes import TISSUES
from voxopf.model.fitted import FittedModel
from voxopf.opf.forest import Forest
from voxopf.survey.findings import Contrast, Survey

CSF, GM, WM, OTHER = range(4)


@dataclass(frozen=True)
class Convention:
    """How much anatomy counts.

    Attributes
    ----------
    weight, floor
        The log odds that it adds are ``weight`` times log(its probability + ``floor``).
    grey
        A factor on the probability of GM. Experts draw it thicker than the network does.
    by_structure
        Whether deep structures have one tissue each. Otherwise they may be GM or WM.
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
It takes more where the user's mask or stripping says that the voxel is brain."""
_NEVER = 2.0
"""A probability that no voxel has."""
_RULED_OUT, _MOSTLY_FLUID = 0.02, 0.4
"""So is one that looks like WM, if WM is this unlikely and CSF this likely: a bright vessel.
By structure the same holds for GM, as in the choroid plexus."""
_FAR_BEHIND = -1e20
_REACHES = (0.02, 0.08, 0.3, np.inf)
"""Voxels are searched in groups, each as far as its head starts need."""
_HARDLY_APART = 8.0
"""In squared spreads. Between tissues nearer than this, intensity is trusted less still."""
OVERRULE = 1e30
"""A head start that no path cost makes up for."""
_LEFT_TO_INTENSITY = 0.05
"""By structure, the share of its say between GM and WM that intensity keeps in a deep one."""


def log_odds_per_cost(contrast: Contrast) -> np.ndarray:
    """For each two tissues (3, 3), from how far apart they lie for their spreads."""
    assert contrast.spreads is not None
    means, variances = contrast.relative_means, np.square(contrast.spreads) + 0.02**2
    levels = to_levels(means, contrast, LEVELS)
    separation = np.square(means - means[:, None]) / (np.add.outer(variances, variances) / 2)
    separation *= separation / (separation + _HARDLY_APART)
    return separation / (np.abs(levels - levels[:, None]) + np.eye(3)) + np.eye(3)


class Priors:
    """One head's priors, for one model. Classes other than the tissues are left alone."""

    def __init__(self, survey: Survey, model: FittedModel) -> None:
        assert survey.anatomy is not None
        self._grid, self._model = survey.anatomy.grid, model
        self._fields = [survey.anatomy.chance(*c) for c in (CORTICES, NUCLEI, WHITE, MIXED_WHITE)]
        self._tissue_of = np.array(
            [TISSUES.index(n) if n in TISSUES else OTHER for n in model.codes]
        )
        self._not_brain = _NOT_BRAIN if survey.brain.kind == "extract" else _NOT_BRAIN_IN_GIVEN_MASK
        self._slopes = np.ones((4, 4), np.float32)
        plain_forest = model.training.method == "standard" and isinstance(model.classifier, Forest)
        if plain_forest and survey.first.spreads is not None:
            self._slopes[:3, :3] = log_odds_per_cost(survey.first)
        else:
            self._slopes /= model.calibration[0]

    def of(self, block: Block) -> np.ndarray:
        """(4, n) for the voxels of a block: cortices, nuclei, plain and mixed white matter."""
        return np.array([self._grid.interpolate(f, block.box)[block.inside] for f in self._fields])

    def weigh(
        self, priors: np.ndarray, vectors: np.ndarray, winners: np.ndarray, convention: str
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The head starts and classes by ``convention``, and the tissues by anatomy.

        Only the voxels where some class has a head start need another search.
        """
        starts = {name: self._starts(priors, winners, name) for name in {convention, "anatomy"}}
        classes = {name: winners.copy() for name in starts}
        # By column, since NumPy is slow to reduce along so short an axis.
        columns = [column for own in starts.values() for column in own.T]
        most = functools.reduce(np.maximum, (c * (c < OVERRULE) for c in columns))
        rows = np.flatnonzero(functools.reduce(np.maximum, columns))
        evidence = self._evidence(vectors[rows], winners[rows], most[rows])
        for name, own in starts.items():
            helped = (own := own[rows]).any(axis=1)
            classes[name][rows[helped]] = (evidence + own).argmax(axis=1)[helped]
        tissues = self._tissue_of[classes["anatomy"]]
        if len(others := np.flatnonzero(tissues == OTHER)):  # Anatomy alone then names them.
            grey, white = priors[:2, others].sum(axis=0), priors[2:, others].sum(axis=0)
            tissues[others] = np.argmax([1 - grey - white, grey, white], axis=0)
        return starts[convention], classes[convention], tissues

    def _evidence(self, vectors: np.ndarray, winners: np.ndarray, starts: np.ndarray) -> np.ndarray:
        """A class that trails by more than a voxel's largest start needs no search."""
        classifier = self._model.classifier
        evidence = np.full((len(vectors), len(self._tissue_of)), _FAR_BEHIND)
        evidence[np.arange(len(vectors)), winners] = 0
        for low, reach in itertools.pairwise((0, *_REACHES)):
            if len(rows := np.flatnonzero((starts > low) & (starts <= reach))):
                some = vectors[rows]
                found = (
                    -classifier.index.margins(some, reach)
                    if isinstance(classifier, Forest)
                    else classifier.evidence(some)
                )
                evidence[rows] = found.clip(_FAR_BEHIND)
        return evidence

    def _starts(self, priors: np.ndarray, winners: np.ndarray, convention: str) -> np.ndarray:
        """What to take off each class's path cost (n, classes), given the forest's winners."""
        rule, say = CONVENTIONS[convention], self._model.priors
        weight = rule.weight if rule.by_structure or say == "weigh" else 0.0
        veto = self._not_brain if rule.by_structure or say != "none" else _NEVER
        starts = np.zeros((len(winners), 4), np.float32)
        tissues = self._tissue_of[winners]
        _head_starts(
            priors,
            tissues,
            self._slopes,
            weight,
            rule.floor,
            rule.grey,
            veto,
            rule.by_structure,
            starts,
        )
        return starts[:, self._tissue_of]


@kernel
def _head_starts(
    priors: np.ndarray,
    winners: np.ndarray,
    slopes: np.ndarray,
    weight: float,
    floor: float,
    favour: float,
    not_brain: float,
    by_structure: bool,
    out: np.ndarray,
) -> None:
    """Only a tissue that is likelier than the winner gets one."""
    for n in range(len(winners)):
        winner, nuclei, mixed = winners[n], priors[1, n], priors[3, n]
        grey, white = priors[0, n] + nuclei, priors[2, n] + mixed
        fluid = np.float32(1) - grey - white
        if winner == OTHER:
            continue
        is_stray = (fluid, grey, white)[winner] < _RULED_OUT and fluid > _MOSTLY_FLUID
        if fluid > not_brain or (
            is_stray and (by_structure or winner == WM) and not_brain < _NEVER
        ):
            out[n, CSF] = OVERRULE * (winner != CSF)
            continue
        chances = (
            (fluid, np.float32(favour) * grey, white)
            if by_structure
            else (fluid, grey + mixed, white + nuclei)
        )
        for tissue in range(3):
            if chances[tissue] > chances[winner]:
                odds = (chances[tissue] + floor) / (chances[winner] + floor)
                start = weight * np.log(odds) / slopes[winner, tissue]
                if by_structure and tissue != CSF and winner != CSF:
                    start /= (
                        _LEFT_TO_INTENSITY + (1 - _LEFT_TO_INTENSITY) * (1 - nuclei - mixed) ** 2
                    )
                out[n, tissue] = start
