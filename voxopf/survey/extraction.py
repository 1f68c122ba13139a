"""Extract the brain without anatomy, by thresholds, a watershed and morphology."""

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry import morphology as morph
from voxopf.geometry.blur import blur
from voxopf.geometry.interpolation import trilinear
from voxopf.survey.bias import fit_bias
from voxopf.survey.tissues import fit_tissue_means
from voxopf.survey.watershed import INSIDE, OUTSIDE, watershed

_TISSUE, _FLUID, _BONE = 0.72, (0.2, 0.65), 0.27
"""These bounds on the intensities of tissue, CSF and bone are shares of grey matter's."""
_BRIDGE_MM, _SULCUS_MM, _RIM_MM = 3.5, 16.0, 3.5
"""These are radii of the widest bridge to the scalp, the widest gap to close and the CSF rim."""
_CORE_LEVEL, _CORE_RADIUS = 0.62, 5.5
"""The core is brighter than this share of typical tissue. Its radius in mm exceeds the scalp's."""
_SCALP_LEVEL, _SKULL_DIP = 0.4, 0.75
"""A ray enters the head at this share of the core's intensity. It dips to this share at a skull."""
_NEAR_CORE, _SCALP_AND_SKULL, _SKIN = 16.0, 30, 8
"""A brain ends this many mm from its core, a skull is sought this deep, and skin is this thick."""
_CORE_BELOW_SKIN, _CORE_TO_CORTEX = 10.0, 9.0
"""Core within this many mm of the skin is scalp. The rest grows by this much into a rough brain."""
_FAT = 1.25
"""Nothing brighter than this multiple of white matter is brain."""
_SEED_RADIUS = 2.6
"""White matter survives an erosion by this many mm, and fat and marrow seldom do."""
_CROWN_TO_BASE = 135.0
"""Whatever lies more than this many mm below the crown is mostly face and neck."""
LARGEST_BRAIN_ML = 2600
_VIEWS = ((0, 1), (0, -1), (1, 1), (1, -1), (2, -1))
"""Rays enter the head from its four sides and from above, each along an (axis, direction)."""


def find_core(image: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return the large, thick pieces of bright tissue near the top. In a T1 they are brain."""
    values = image.ravel()[::7]
    values = values[values > 0]
    if not len(values):
        return np.zeros(image.shape, bool)
    threshold = values.mean()
    for _ in range(6):  # The threshold settles at a share of the median of all but air and bone.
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
    """Return whether the signal is a bare brain: not too large, near the core, and skull-free."""
    if not core.any():
        return True
    if np.count_nonzero(signal) * spacing.prod() > 1000 * LARGEST_BRAIN_ML:
        return False
    if morph.dilate(core, spacing, _NEAR_CORE)[signal].mean() < 0.5:
        return False
    dips = 0
    for axis, direction in _VIEWS:
        viewed, through = (np.moveaxis(a, axis, 0)[::direction] for a in (image, core))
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
    """Return whether a mask has a plausible volume for a brain. In a slab it may be small."""
    millilitres = np.count_nonzero(brain) * spacing.prod() / 1000
    is_slab = min(brain.shape * spacing) < 100
    return millilitres < LARGEST_BRAIN_ML and (millilitres > 600 or is_slab)


def outline_brain(
    image: np.ndarray, core: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, float]:
    """Return a field that is positive in the brain and its CSF, and the threshold for bone."""
    margin = np.ceil(50 / spacing).astype(int)
    box = boxes.clip(boxes.grow(boxes.around(core), margin), image.shape)
    level = np.full(image.shape, -1, np.float32)
    image, core = image[box], core[box]
    # The morphological radii mean little in coarse cells, so such cells are subdivided.
    parts = np.ceil(spacing / 2.45).astype(int)
    axes = zip(image.shape, parts, strict=True)
    coordinates = [((np.arange(n * k) + 0.5) / k - 0.5).clip(0, n - 1) for n, k in axes]
    fine, grey = _trace_brain(
        trilinear(image, coordinates), trilinear(core, coordinates) > 0.5, spacing / parts
    )
    level[box] = fine.reshape(np.column_stack([image.shape, parts]).ravel()).mean(axis=(1, 3, 5))
    return level, _BONE * grey


def _trace_brain(
    image: np.ndarray, core: np.ndarray, spacing: np.ndarray
) -> tuple[np.ndarray, float]:
    skin = _find_skin(image > _SCALP_LEVEL * np.median(image[core]), spacing)
    deep = core & ~morph.dilate(skin, spacing, _CORE_BELOW_SKIN)
    rough = morph.dilate(deep if deep.sum() > 0.2 * core.sum() else core, spacing, _CORE_TO_CORTEX)
    image = image / fit_bias(image, rough, degree=2)
    _, grey, white = fit_tissue_means(image, rough, rough)
    brain = _find_brain_tissue(image, rough, skin, spacing, grey, white)
    pad = np.ceil(_SULCUS_MM / spacing).astype(int) + 1
    wide = morph.dilate(np.pad(brain, np.c_[pad, pad]), spacing, _SULCUS_MM)
    closed = morph.erode(wide, spacing, _SULCUS_MM)[boxes.between(pad, pad + image.shape)]
    closed = morph.fill_holes(closed)
    fluid = (image > _FLUID[0] * grey) & (image < _FLUID[1] * grey)
    mask = closed | (morph.dilate(closed, spacing, _RIM_MM) & fluid)
    return blur(mask, 3.0 / spacing) - np.float32(0.5), float(grey)


def _find_skin(bright: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Return a mask of the first few mm of tissue that a ray meets after crossing air."""
    skin = np.zeros(bright.shape, bool)
    for axis, direction in _VIEWS:
        viewed, marked = (np.moveaxis(a, axis, 0)[::direction] for a in (bright, skin))
        first = viewed.argmax(axis=0)
        rays = np.nonzero(first)
        for step in range(int(_SKIN / spacing[axis]) + 1):
            marked[(np.minimum(first[rays] + step, len(viewed) - 1), *rays)] = True
    return skin


def _find_brain_tissue(
    image: np.ndarray,
    rough: np.ndarray,
    skin: np.ndarray,
    spacing: np.ndarray,
    grey: float,
    white: float,
) -> np.ndarray:
    """Return a mask of GM and WM: thick tissue that joins the white matter, and not the scalp."""
    tissue = (image > _TISSUE * grey) & (image < _FAT * white)
    relief = blur(np.minimum(image, 1.1 * white), 2.0 / spacing)
    whitish = rough & tissue & (relief > (grey + white) / 2)
    seed = morph.main_parts(morph.erode(whitish, spacing, _SEED_RADIUS), spacing)
    if not seed.any():
        return rough & tissue
    suspect = skin.copy()
    suspect[..., 0] = True  # The neck leaves the image through its lowest slice.
    sides = watershed(relief, morph.erode(tissue, spacing, _BRIDGE_MM) | seed, seed, suspect)
    return tissue & (sides != OUTSIDE) & morph.dilate(sides == INSIDE, spacing, _BRIDGE_MM + 1.5)
