"""Brain extraction on the survey's lattice, by thresholds and morphology."""

import numpy as np

from voxopf import boxes
from voxopf.features import morphology as morph
from voxopf.features.bias import fit_bias
from voxopf.features.tissues import tissue_means

# Intensities, as shares of grey matter's.
_TISSUE, _FLUID, _BONE = 0.72, (0.2, 0.65), 0.27
# Radii in mm: of the widest bridge to the scalp, of the widest gap to close, of the CSF around.
_BRIDGE, _SULCUS, _RIM = 3.5, 16.0, 3.5


def find_core(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The largest thick piece of bright tissue. In a T1 that is the inside of the brain."""
    values = image.ravel()[::7]
    values = values[values > 0]
    if not len(values):
        return np.zeros(image.shape, bool)
    threshold = values.mean()
    for _ in range(6):  # Settles at a fixed share of the level of what is not air or bone.
        threshold = 0.62 * np.median(values[values >= threshold])
    thickness = morph.squared_distance(image <= threshold, spacing, 7.0)
    return morph.heaviest(thickness > min(6.0**2, 0.5 * thickness.max()))


def is_stripped(core: np.ndarray, signal: np.ndarray, spacing: np.ndarray) -> bool:
    """Whether nearly all signal lies close to the core. Skull, scalp, face and air do not."""
    near = morph.dilate(core, spacing, 16.0)
    return not core.any() or bool(near[signal].mean() > 0.85)


def outline(image: np.ndarray, core: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    """A field that is positive in the brain and the CSF around it, and the level of bone."""
    margin = np.ceil(36 / spacing).astype(int)
    box = boxes.clip(boxes.grow(boxes.around(core), margin), image.shape)
    level = np.full(image.shape, -1, np.float32)
    level[box], grey = _outline(np.ascontiguousarray(image[box]), core[box], spacing)
    return level, _BONE * grey


def _outline(image: np.ndarray, core: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    from_core = morph.squared_distance(core, spacing, 26.0)
    rough = from_core <= 7.0**2
    image = image / fit_bias(image, rough, degree=2)
    _, grey, white = tissue_means(image, rough)
    tissue = (image > _TISSUE * grey) & (image < 1.25 * white) & (from_core <= 26.0**2)
    inner = morph.heaviest(morph.erode(tissue, spacing, _BRIDGE), core)
    brain = tissue & morph.dilate(inner, spacing, _BRIDGE + 1.5)
    pad = np.ceil(_SULCUS / spacing).astype(int) + 1
    inside = boxes.between(pad, pad + image.shape)
    wide = morph.dilate(np.pad(brain, np.c_[pad, pad]), spacing, _SULCUS)
    closed = morph.fill_holes(morph.erode(wide, spacing, _SULCUS)[inside])
    rim = (
        morph.dilate(closed, spacing, _RIM)
        & (image > _FLUID[0] * grey)
        & (image < _FLUID[1] * grey)
    )
    mask = closed | rim
    return morph.smooth(mask, np.ones_like(mask), spacing, 3.0) - np.float32(0.5), float(grey)
