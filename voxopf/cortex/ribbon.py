"""This module restores thin blades of white matter and tight sulci to the cortical ribbon.

Both are narrower than a voxel, so they are too faint to win a voxel's label. Sharpening brings them
back, and leaves a plain border where it was.
"""

from dataclasses import dataclass

import numpy as np

from voxopf.geometry import morphology
from voxopf.geometry.blur import quick_blur

OTHER, FLUID, CORTEX, WHITE, NUCLEUS, VENTRICLE = range(6)
"""These are the kinds of cell. ``FLUID`` is all that may lie on the cortex's outside. Nuclei and
ventricles hold the white matter together, but their border is not a white surface."""

_DENOISING_MM, _SHARPENING_MM, _SHARPENING = 0.7, 1.0, 1.5
_WHITE_LEVEL = 0.5
"""The white surface lies at this share of the way from GM's intensity to WM's."""
_PIAL_LEVEL = 0.6
"""The pial surface lies over half-way from CSF to GM, as vessels and membranes lighten a sulcus."""
_PURE_CSF = 0.97
"""CSF's intensity is this quantile of the ventricles' intensities, counted from GM's side."""
_AT_A_ROOT = 0.15
"""A blade may be this much fainter where it joins the white matter, as sharpening dims it there."""
_LEAST_PIECE = 0.05
"""A piece of white matter under this share of the largest piece is a vessel, or noise."""


@dataclass(frozen=True, eq=False)
class Ribbon:
    """In ``kinds``, restored cells are no longer cortex. ``whiteness`` is positive in white matter
    and ``greyness`` is negative in fluid, so their zeros are the white and pial surfaces."""

    kinds: np.ndarray
    whiteness: np.ndarray
    greyness: np.ndarray


def restore_ribbon(
    kinds: np.ndarray, image: np.ndarray, means: np.ndarray, fixed: np.ndarray, spacing: np.ndarray
) -> Ribbon:
    """Return the ribbon with its blades and sulci restored. ``fixed`` cells keep their kind.

    ``means`` are those of CSF, GM and WM in ``image``. GM's must lie between the other two.
    """
    fluid, grey, white = means.astype(np.float32)
    image = quick_blur(image, _DENOISING_MM / spacing)
    # Take CSF's intensity from the purest 3 % of the ventricles, as narrow ones' mean is unstable.
    if len(ventricles := (image[kinds == VENTRICLE] - grey) / (fluid - grey)):
        fluid = grey + (fluid - grey) * np.float32(max(np.quantile(ventricles, _PURE_CSF), 1))

    def sharpen(start: float, end: float, most: float) -> np.ndarray:
        share = ((image - start) / (end - start)).clip(0, most)
        return share + _SHARPENING * (share - quick_blur(share, _SHARPENING_MM / spacing))

    whiteness = sharpen(grey, white, 1.1) - _WHITE_LEVEL
    greyness = sharpen(fluid, grey, 1) - _PIAL_LEVEL
    free = (kinds == CORTEX) & ~fixed
    kinds = kinds.copy()
    inner = (kinds >= WHITE) | (free & (whiteness > -_AT_A_ROOT))
    pieces = morphology.components(inner)[inner]
    sizes = np.bincount(pieces, minlength=1)
    inner[inner] = sizes[pieces] > _LEAST_PIECE * sizes.max()
    inner &= ~free | (whiteness > 0)
    kinds[free & (greyness <= 0)] = FLUID
    kinds[free & inner] = WHITE
    kinds[(kinds == WHITE) & ~inner] = OTHER
    # Where the labels overrule the image, a surface lies just inside the cell that they overrule.
    whiteness = np.where(inner, whiteness.clip(min=0.05), whiteness.clip(max=-0.01))
    greyness = np.where(kinds == FLUID, -np.abs(greyness), greyness.clip(min=0.01))
    return Ribbon(kinds, whiteness, greyness)
