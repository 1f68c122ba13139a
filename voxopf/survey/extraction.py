"""Brain extraction without anatomy: thresholds, a watershed and morphology."""

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry import morphology as morph
from voxopf.geometry.blur import blur
from voxopf.geometry.interpolation import trilinear
from voxopf.survey.bias import fit_bias
from voxopf.survey.tissues import tissue_means
from voxopf.survey.watershed import INSIDE, OUTSIDE, watershed

# Intensities, as shares of grey matter's.
_TISSUE, _FLUID, _BONE = 0.72, (0.2, 0.65), 0.27
# Radii in mm: of the widest bridge to the scalp, of the widest gap to close, of the CSF around.
_BRIDGE, _SULCUS, _RIM = 3.5, 16.0, 3.5
_CORE_LEVEL, _CORE_RADIUS = 0.62, 5.5
"""The core is brighter than this share of typical tissue, and thicker than the scalp, in mm."""
_SCALP_LEVEL, _SKULL_DIP = 0.4, 0.75
"""A ray enters the head at this share of the core's intensity, and dips to this at the skull."""
_NEAR_CORE, _SCALP_AND_SKULL, _SKIN = 16.0, 30, 8
"""In mm: how far a brain reaches from its core; how deep to look for a skull; the skin's depth."""
_CORE_BELOW_SKIN, _CORE_TO_CORTEX = 10.0, 9.0
"""In mm. Core nearer the skin is scalp; and a rough brain is the rest, grown by the cortex."""
_FAT = 1.25
"""As a share of white matter. Nothing brighter is brain."""
_SEED_RADIUS = 2.6
"""In mm. White matter is thicker than this, and fat and marrow seldom are."""
_CROWN_TO_BASE = 135.0
"""In mm. What lies lower than this is mostly face and neck."""
LARGEST_BRAIN_ML = 2600
_VIEWS = ((0, 1), (0, -1), (1, 1), (1, -1), (2, -1))
"""An axis and a direction along it: from the four sides, and from above."""


def find_core(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The large, thick pieces of bright tissue near the top. In a T1 they are in the brain."""
    values = image.ravel()[::7]
    values = values[values > 0]
    if not len(values):
        return np.zeros(image.shape, bool)
    threshold = values.mean()
    for _ in range(6):  # Settles at a fixed share of the level of what is not air or bone.
        threshold = _CORE_LEVEL * np.median(values[values >= threshold])
    thickness = morph.squared_distance(image <= threshold, spacing, 7.0)
    thick = thickness > min(_CORE_RADIUS**2, 0.5 * thickness.max())
    areas = thick.sum(axis=(0, 1))
    crown = np.flatnonzero(areas >= 0.05 * areas.max())[-1]
    thick[..., : max(crown - int(_CROWN_TO_BASE / spacing[2]), 0)] = False
    return morph.main_parts(thick, spacing)


def is_stripped(
    image: np.ndarray, core: np.ndarray, signal: np.ndarray, spacing: np.ndarray
) -> bool:
    """Whether the signal is a brain's: not too large, near the core, and with no skull in it."""
    if not core.any():
        return True
    if np.count_nonzero(signal) * spacing.prod() > 1000 * LARGEST_BRAIN_ML:
        return False
    if morph.dilate(core, spacing, _NEAR_CORE)[signal].mean() < 0.5:
        return False
    dips = 0
    for axis, way in _VIEWS:
        viewed, through = (np.moveaxis(a, axis, 0)[::way] for a in (image, core))
        rays = viewed[:, through.any(axis=0)]
        first = (rays > _SCALP_LEVEL * np.median(image[core])).argmax(axis=0)
        depths = np.minimum(
            first + np.arange(int(_SCALP_AND_SKULL / spacing[axis]))[:, None], len(rays) - 1
        )
        profile = np.median(np.take_along_axis(rays, depths, 0), axis=1)
        scalp, brain = np.maximum.accumulate(profile), np.maximum.accumulate(profile[::-1])[::-1]
        dips += bool((profile < _SKULL_DIP * np.minimum(scalp, brain)).any())
    return dips < 2


def is_plausible(brain: np.ndarray, spacing: np.ndarray) -> bool:
    """Whether a brain has a brain's size. In a slab it may be small."""
    millilitres = np.count_nonzero(brain) * spacing.prod() / 1000
    return millilitres < LARGEST_BRAIN_ML and (
        millilitres > 600 or min(brain.shape * spacing) < 100
    )


def outline(image: np.ndarray, core: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    """A field that is positive in the brain and the CSF around it, and the level of bone."""
    margin = np.ceil(50 / spacing).astype(int)
    box = boxes.clip(boxes.grow(boxes.around(core), margin), image.shape)
    level = np.full(image.shape, -1, np.float32)
    image, core = image[box], core[box]
    # The radii mean little in coarse cells, so those are split.
    parts = np.ceil(spacing / 2.45).astype(int)
    axes = zip(image.shape, parts, strict=True)
    places = [((np.arange(n * k) + 0.5) / k - 0.5).clip(0, n - 1) for n, k in axes]
    fine, grey = _outline(trilinear(image, places), trilinear(core, places) > 0.5, spacing / parts)
    level[box] = fine.reshape(np.column_stack([image.shape, parts]).ravel()).mean(axis=(1, 3, 5))
    return level, _BONE * grey


def _outline(image: np.ndarray, core: np.ndarray, spacing: np.ndarray) -> tuple[np.ndarray, float]:
    skin = _skin(image > _SCALP_LEVEL * np.median(image[core]), spacing)
    deep = core & ~morph.dilate(skin, spacing, _CORE_BELOW_SKIN)
    rough = morph.dilate(deep if deep.sum() > 0.2 * core.sum() else core, spacing, _CORE_TO_CORTEX)
    image = image / fit_bias(image, rough, degree=2)
    _, grey, white = tissue_means(image, rough, rough)
    brain = _brain_tissue(image, rough, skin, spacing, grey, white)
    pad = np.ceil(_SULCUS / spacing).astype(int) + 1
    wide = morph.dilate(np.pad(brain, np.c_[pad, pad]), spacing, _SULCUS)
    closed = morph.erode(wide, spacing, _SULCUS)[boxes.between(pad, pad + image.shape)]
    closed = morph.fill_holes(closed)
    fluid = (image > _FLUID[0] * grey) & (image < _FLUID[1] * grey)
    mask = closed | (morph.dilate(closed, spacing, _RIM) & fluid)
    return blur(mask, 3.0 / spacing) - np.float32(0.5), float(grey)


def _skin(bright: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The first few mm of tissue behind air."""
    skin = np.zeros(bright.shape, bool)
    for axis, way in _VIEWS:
        viewed, marked = (np.moveaxis(a, axis, 0)[::way] for a in (bright, skin))
        first = viewed.argmax(axis=0)
        rays = np.nonzero(first)
        for step in range(int(_SKIN / spacing[axis]) + 1):
            marked[(np.minimum(first[rays] + step, len(viewed) - 1), *rays)] = True
    return skin


def _brain_tissue(
    image: np.ndarray,
    rough: np.ndarray,
    skin: np.ndarray,
    spacing: np.ndarray,
    grey: float,
    white: float,
) -> np.ndarray:
    """Grey and white matter: the thick tissue that hangs on the white matter, not on the scalp."""
    tissue = (image > _TISSUE * grey) & (image < _FAT * white)
    relief = blur(np.minimum(image, 1.1 * white), 2.0 / spacing)
    whitish = rough & tissue & (relief > (grey + white) / 2)
    seed = morph.main_parts(morph.erode(whitish, spacing, _SEED_RADIUS), spacing)
    if not seed.any():
        return rough & tissue
    suspect = skin.copy()
    suspect[..., 0] = True  # The neck leaves through the floor.
    sides = watershed(relief, morph.erode(tissue, spacing, _BRIDGE) | seed, seed, suspect)
    return tissue & (sides != OUTSIDE) & morph.dilate(sides == INSIDE, spacing, _BRIDGE + 1.5)
