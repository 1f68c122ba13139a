"""Aligning a further contrast with the first, rigidly."""

import nibabel as nib
import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.core import morphology
from voxopf.core.coarse import CoarseGrid, sample
from voxopf.survey.findings import Survey

_LANDMARKS = (
    "thalamus",
    "caudate",
    "putamen",
    "hippocampus",
    "amygdala",
    "cerebellar_white_matter",
)
_POINTS, _BINS = 30_000, 24
_BLURS_MM = (4.0, 1.0)
"""Coarse, then fine."""


def _world(survey: Survey, grid: CoarseGrid) -> np.ndarray:
    """The affine of a coarse grid over this scan."""
    return survey.scan.grid.affine @ grid.to_voxels


def _landmarks(survey: Survey, anatomy: Anatomy) -> np.ndarray:
    """The centres of some structures, left and right apart; NaN for one that is not in view."""
    centres = []
    for name in _LANDMARKS:
        for side in (anatomy.right < 0, anatomy.right > 0):
            cells = np.argwhere((anatomy.probability(name) > 0.5) & side)
            centres.append(cells.mean(axis=0) if len(cells) > 20 else np.full(3, np.nan))
    return nib.affines.apply_affine(_world(survey, anatomy.grid), np.array(centres))


def _starts(fixed: Survey, moving: Survey) -> list[np.ndarray]:
    """The headers' own claim, and one from the structures' centres or else the brains'."""
    from scipy.spatial.transform import Rotation

    if fixed.anatomy and moving.anatomy:
        here, there = _landmarks(fixed, fixed.anatomy), _landmarks(moving, moving.anatomy)
        if (seen := np.isfinite(here + there).all(axis=1)).sum() >= 6:
            here, there = here[seen], there[seen]
            turn = Rotation.align_vectors(there - there.mean(0), here - here.mean(0))[0].as_matrix()
            return [np.eye(4), nib.affines.from_matvec(turn, there.mean(0) - turn @ here.mean(0))]
    here, there = (
        nib.affines.apply_affine(_world(s, s.brain.grid), np.argwhere(s.brain.coverage > 0).mean(0))
        for s in (fixed, moving)
    )
    return [np.eye(4), nib.affines.from_matvec(np.eye(3), there - here)]


class _Mismatch:
    """What the fixed scan's intensity fails to say of the moving one's, at points in the brain."""

    def __init__(self, fixed: Survey, moving: Survey, blur: float) -> None:
        rng, brain = np.random.default_rng(0), fixed.brain
        cells = np.argwhere(morphology.erode(brain.coverage > 0.5, brain.grid.spacing, 3.0))
        cells = cells if len(cells) else np.argwhere(brain.coverage > 0)
        # Off the grid, or the blur of interpolation would favour some shifts.
        places = cells[rng.integers(len(cells), size=_POINTS)] + rng.uniform(
            -0.5, 0.5, (_POINTS, 3)
        )
        self.points = nib.affines.apply_affine(_world(fixed, brain.grid), places)
        values = sample(self._blurred(fixed, blur), places)[:, 0]
        low, high = np.quantile(values, [0.01, 0.99])
        self._bins = np.digitize(values, np.linspace(low, high, _BINS))
        self._moving = self._blurred(moving, blur)
        self._to_cells = np.linalg.inv(_world(moving, moving.brain.grid))

    @staticmethod
    def _blurred(survey: Survey, blur: float) -> np.ndarray:
        """The corrected image and where it is known, with a border of nothing."""
        contrast, known = survey.first, survey.brain.coverage > 0.5
        image = morphology.smooth(
            contrast.corrected / contrast.brightest, known, contrast.grid.spacing, blur
        )
        known = known.astype(np.float32)
        known[[0, -1]] = known[:, [0, -1]] = known[..., [0, -1]] = 0
        return np.stack([image, known], axis=-1)

    def _at(self, move: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        places = nib.affines.apply_affine(self._to_cells @ move, self.points)
        values, known = sample(self._moving, places).T.astype(float)
        return values, known

    def known(self, move: np.ndarray) -> np.ndarray:
        return self._at(move)[1] > 0.99

    def residuals(self, move: np.ndarray, known: np.ndarray) -> np.ndarray:
        """In standard deviations of the moving scan."""
        values, bins = self._at(move)[0][known], self._bins[known]
        expected = np.bincount(bins, values) / np.bincount(bins).clip(1)
        return (values - expected[bins]) / (values.std() + 1e-9)

    def explained(self, move: np.ndarray) -> float:
        """The correlation ratio: 0 for unrelated scans, and for those that barely overlap."""
        known = self.known(move)
        return 1 - float(self.residuals(move, known).var()) if known.mean() > 0.1 else 0.0


def carried_over(field: np.ndarray, moving: Survey, fixed: Survey, move: np.ndarray) -> np.ndarray:
    """A map on the grid of the moving scan's anatomy, on that of the fixed one's."""
    assert fixed.anatomy and moving.anatomy
    grid = fixed.anatomy.grid
    mapping = np.linalg.solve(_world(moving, moving.anatomy.grid), move @ _world(fixed, grid))
    places = nib.affines.apply_affine(mapping, np.indices(grid.shape).reshape(3, -1).T)
    return sample(np.pad(field, 1)[..., None], places + 1).reshape(grid.shape)


def anatomical_likeness(fixed: Survey, moving: Survey, move: np.ndarray) -> float:
    """Return how well the two anatomies correlate where both scans see the brain, or else 0.

    Unlike intensities, they agree whatever the contrasts, the lesions and the slices' thickness.
    """
    if not (fixed.anatomy and moving.anatomy):
        return 0.0
    seen = carried_over(moving.anatomy.intracranial, moving, fixed, move) > 0.9
    seen &= fixed.anatomy.intracranial > 0.9
    if np.count_nonzero(seen) < _POINTS:
        return 0.0
    correlations = []
    for names in (("white_matter", "lesion"), ("cortex",), ("csf", "lateral_ventricle")):
        there = carried_over(moving.anatomy.probability(*names), moving, fixed, move)
        correlations.append(np.corrcoef(fixed.anatomy.probability(*names)[seen], there[seen])[0, 1])
    return float(np.mean(correlations))


def align(fixed: Survey, moving: Survey) -> tuple[np.ndarray, float]:
    """The rigid map from the fixed scan's world to the other's, and how well they then agree."""
    mismatches = [_Mismatch(fixed, moving, blur) for blur in _BLURS_MM]
    move = max(_starts(fixed, moving), key=mismatches[0].explained)
    for mismatch in mismatches:
        move = _refined(mismatch, move) if mismatch.explained(move) else move
    return move.round(6), mismatches[-1].explained(move)


def _refined(mismatch: _Mismatch, start: np.ndarray) -> np.ndarray:
    from scipy.optimize import least_squares
    from scipy.spatial.transform import Rotation
    from threadpoolctl import threadpool_limits

    centre, known = mismatch.points.mean(axis=0), mismatch.known(start)

    def move(steps: np.ndarray) -> np.ndarray:
        """Degrees and mm, each about 100, so that a relative step in them is of a useful size."""
        turn = Rotation.from_rotvec(steps[:3] - 100, degrees=True).as_matrix()
        return start @ nib.affines.from_matvec(turn, centre - turn @ centre + steps[3:] - 100)

    with threadpool_limits(1, "blas"):  # Rounding may follow the number of threads.
        best = least_squares(
            lambda steps: mismatch.residuals(move(steps), known),
            np.full(6, 100.0),
            diff_step=1e-3,
            xtol=1e-5,
            max_nfev=25,
        )
    return move(best.x)
