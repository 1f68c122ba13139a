"""Guess a scan's contrast, or weighting, from the intensities of its tissues."""

import numpy as np

from voxopf.io.contrasts import FLAIR, OTHER, PDW, T1W, T2W

_BRIGHTEST_LIMBIC_IN_T1 = 0.95
"""The hippocampus and amygdala are at most .90 of WM in a T1, and at least 1.01 in a FLAIR. They
are thick, so CSF does not dim them as it dims the thin cortex of an atrophic brain."""
_BRIGHTEST_CSF_IN_FLAIR, _BRIGHTEST_GM_IN_FLAIR = 0.33, 1.5
"""These are shares of WM. In real FLAIRs CSF is at most .23, and GM at most 1.22."""
_BRIGHTEST_GM_IN_INFANT = 1.6
"""An infant's GM is under this multiple of WM. PET and double inversion recovery exceed it."""
_BRIGHT_LESIONS = 1.1
"""Only a FLAIR has dark CSF together with lesions that are this much brighter than GM."""
_LEAST_CSF_IN_T2 = 1.35
"""In a T2, CSF exceeds this multiple of the brighter tissue. In proton density it is dimmer."""


def guess_contrast(
    means: np.ndarray, limbic: float | None = None, lesions: float | None = None
) -> str:
    """Return the contrast's name, from the ``means`` of CSF, GM and WM.

    With anatomy, the median intensities of the ``limbic`` GM and of any ``lesions`` help.
    """
    fluid, grey, white = means
    if fluid > min(grey, white):
        return T2W if fluid > _LEAST_CSF_IN_T2 * max(grey, white) else PDW
    if max(grey, (limbic or 0) / _BRIGHTEST_LIMBIC_IN_T1) < white:
        return T1W
    if lesions and lesions > _BRIGHT_LESIONS * max(grey, white):
        return FLAIR
    if fluid < _BRIGHTEST_CSF_IN_FLAIR * white and grey < _BRIGHTEST_GM_IN_FLAIR * white:
        return FLAIR
    if fluid > 0.75 * white:
        return PDW
    # An infant's WM is not yet myelinated, so in a T1 it is darker than GM.
    return T1W if grey < _BRIGHTEST_GM_IN_INFANT * white else OTHER
