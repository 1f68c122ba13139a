"""The cortical ribbon, with the thin blades of white matter and the tight sulci restored.

Both are narrower than a voxel, so they are too faint to win one. Sharpening brings them back, and
leaves a plain border where it was.
"""

from dataclasses import dataclass

import numpy as np

from voxopf.geometry import morphology
from voxopf.geometry.blur import quick_blur

OTHER, FLUID, CORTEX, WHITE, NUCLEUS, VENTRICLE = range(6)
"""Kinds of cell. ``FLUID`` is all that may lie on the cortex's outside. The last two hold the white
matter together, but their border is no white surface."""

_DENOISING_MM, _SHARPENING_MM, _SHARPENING = 0.7, 1.0, 1.5
_WHITE_LEVEL = 0.5
"""On the way from GM's intensity to WM's."""
_PIAL_LEVEL = 0.6
"""On the way from CSF's to GM's. Over a half, since vessels and membranes lighten a sulcus."""
_PURE_CSF = 0.97
"""A quantile of the ventricles, counted from GM's side."""
_AT_A_ROOT = 0.15
"""A blade may be so much fainter where it joins the white matter, which sharpening sets off."""
_LEAST_PIECE = 0.05
"""Of the largest. A smaller piece of white is a vessel, or noise."""


@dataclass(frozen=True, eq=False)
class Ribbon:
    """``kinds`` has the cortex less what was restored. Where that is white, ``whiteness`` is over
    0, and where it is fluid, ``greyness`` is under 0. So their zeros are the two surfaces."""

    kinds: np.ndarray
    whiteness: np.ndarray
    greyness: np.ndarray


def restored(
    kinds: np.ndarray, image: np.ndarray, means: np.ndarray, fixed: np.ndarray, spacing: np.ndarray
) -> Ribbon:
    """``means`` are those of CSF, GM and WM in ``image``; GM's must lie between the other two.

    Cells that are ``fixed`` keep their kind.
    """
    fluid, grey, white = means.astype(np.float32)
    image = quick_blur(image, _DENOISING_MM / spacing)
    # Slit ventricles have few pure cells, so their mean wavers from scan to scan. Their core less.
    if len(ventricles := (image[kinds == VENTRICLE] - grey) / (fluid - grey)):
        fluid = grey + (fluid - grey) * np.float32(max(np.quantile(ventricles, _PURE_CSF), 1))

    def sharpened(start: float, end: float, most: float) -> np.ndarray:
        share = ((image - start) / (end - start)).clip(0, most)
        return share + _SHARPENING * (share - quick_blur(share, _SHARPENING_MM / spacing))

    whiteness = sharpened(grey, white, 1.1) - _WHITE_LEVEL
    greyness = sharpened(fluid, grey, 1) - _PIAL_LEVEL
    free, kinds = (kinds == CORTEX) & ~fixed, kinds.copy()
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
