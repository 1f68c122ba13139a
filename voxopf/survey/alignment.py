"""Align a further contrast rigidly with the first contrast."""

import nibabel as nib
import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine
from voxopf.register.affine import fit_landmarks
from voxopf.register.rigid import BrainImage, register_rigidly
from voxopf.survey.findings import Survey

_LANDMARKS = (
    "thalamus",
    "caudate",
    "putamen",
    "hippocampus",
    "amygdala",
    "cerebellar_white_matter",
)
_FEWEST_LANDMARKS, _FEWEST_CELLS = 6, 30_000


def _to_world(survey: Survey, grid: CoarseGrid) -> np.ndarray:
    return survey.scan.grid.affine @ grid.to_voxels


def _find_landmarks(survey: Survey, anatomy: Anatomy) -> np.ndarray:
    """Return the world centres (12, 3) of the left and right landmarks, with NaN if out of view."""
    centres = []
    for name in _LANDMARKS:
        for side in (anatomy.right < 0, anatomy.right > 0):
            cells = np.argwhere((anatomy.probability(name) > 0.5) & side)
            centres.append(cells.mean(axis=0) if len(cells) > 20 else np.full(3, np.nan))
    return nib.affines.apply_affine(_to_world(survey, anatomy.grid), np.array(centres))


def align(fixed: Survey, moving: Survey) -> tuple[np.ndarray, float]:
    """Return the rigid transform (4, 4) from the fixed world to the moving one, and its score.

    The search starts from the headers, or else from the centres of the landmarks or of the brains.
    """
    images = _make_brain_image(fixed), _make_brain_image(moving)
    start = nib.affines.from_matvec(np.eye(3), images[1].centre - images[0].centre)
    if fixed.anatomy and moving.anatomy:
        here, there = _find_landmarks(fixed, fixed.anatomy), _find_landmarks(moving, moving.anatomy)
        if (seen := np.isfinite(here + there).all(axis=1)).sum() >= _FEWEST_LANDMARKS:
            start = fit_landmarks(here[seen], there[seen], may_scale=False)
    return register_rigidly(*images, [np.eye(4), start])


def _make_brain_image(survey: Survey) -> BrainImage:
    contrast, brain = survey.first, survey.brain
    values = contrast.corrected / contrast.brightest
    return BrainImage(values, brain.coverage, _to_world(survey, brain.grid), brain.grid.spacing)


def resample_anatomy_map(
    field: np.ndarray, moving: Survey, fixed: Survey, transform: np.ndarray
) -> np.ndarray:
    """Return a ``field`` of the moving scan's anatomy on the grid of the fixed scan's anatomy."""
    assert fixed.anatomy and moving.anatomy
    grid = fixed.anatomy.grid
    mapping = np.linalg.solve(
        _to_world(moving, moving.anatomy.grid), transform @ _to_world(fixed, grid)
    )
    whole = boxes.whole(grid.shape)
    return resample(field.__getitem__, field.shape, Affine(mapping), whole, "linear")


def correlate_anatomies(fixed: Survey, moving: Survey, transform: np.ndarray) -> float:
    """Return how well the two anatomies correlate where both scans see the brain, or else 0.

    Unlike intensities, anatomies agree whatever the contrast, the lesions and the slice thickness.
    """
    if not (fixed.anatomy and moving.anatomy):
        return 0.0
    seen = resample_anatomy_map(moving.anatomy.intracranial, moving, fixed, transform) > 0.9
    seen &= fixed.anatomy.intracranial > 0.9
    if np.count_nonzero(seen) < _FEWEST_CELLS:
        return 0.0
    correlations = []
    for names in (("white_matter", "lesion"), ("cortex",), ("csf", "lateral_ventricle")):
        there = resample_anatomy_map(moving.anatomy.probability(*names), moving, fixed, transform)
        correlations.append(np.corrcoef(fixed.anatomy.probability(*names)[seen], there[seen])[0, 1])
    return float(np.mean(correlations))
