"""This module checks whether a scan's intensities are still linear, as the scanner made them.

Borders are drawn halfway between the tissues' means, which needs linear intensities. A scanner adds
the same noise at every intensity, so the slope of any curve applied later shows in the noise.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxopf.anatomy.classes import NUCLEI, VENTRICLES
from voxopf.anatomy.prediction import Anatomy
from voxopf.geometry import boxes
from voxopf.survey.bias import flat_cells
from voxopf.survey.findings import Survey
from voxopf.survey.noise import robust_sigma

_MEASURED_IN = (VENTRICLES, ("cortex", *NUCLEI), ("white_matter",))
_SLABS, _REACH = 10, np.array([128, 128, 2])
"""Each tissue is sampled in this many thin slabs, reaching this many voxels from the centre."""
_FEWEST, _MOST = 40, 6000
_TAPS = np.array([1, -4, 6, -4, 1]) / np.sqrt(70)
_NOISE_FILTER = np.einsum("i,j,k->ijk", _TAPS, _TAPS, _TAPS)
"""Fourth differences along each axis cancel anatomy, and keep the noise's variance."""
_NO_NOISE = 0.0017
"""If CSF's noise is under this share of the brightest tissue, as in a simulation, the test ends."""
_MOST_AT_THE_TOP = 0.15
"""A scan is clipped if more than this share of a tissue's voxels have its very highest value."""
_LEAST_IN_CSF, _IN_WM = 0.48, (0.4, 1.35)
"""These limit the noise over GM's. Sound T1s, even filtered, have CSF over .53, WM .46 to 1.03."""
_FEWEST_SHADES = 32
"""A scan needs so many grey levels up to its brightest tissue, unless its noise hides the steps."""
_EVEN = 0.3
"""In an equalised scan, the steps between the brighter quantiles differ by under this share."""
_POWERS = (-0.85, 1.2)
"""From WM to CSF, noise may follow intensity to these powers. A square root gives -1."""
_BENT = "bent, as by a gamma curve or in a map of T1"


def distortion(survey: Survey, anatomy: Anatomy) -> str | None:
    """Return what seems to have been done to the intensities, in words for the user, or None."""
    values = survey.census.sample
    shades = np.unique(values[::7])
    step = np.median(np.diff(shades)) / survey.first.brightest if len(shades) > 3 else 0
    if step > max(1 / _FEWEST_SHADES, 2 * survey.first.noise):
        return "rounded to few grey levels"
    brighter = values[values >= np.quantile(values, 0.998) / 2]
    steps = np.diff(np.quantile(brighter, np.linspace(0, 0.995, 9)))
    if np.ptp(steps) < _EVEN * steps.mean():
        return "equalised"
    samples = [_sample(survey, anatomy, tissue) for tissue in range(3)]
    if min(len(values) for values, _ in samples) < _FEWEST:
        return None
    (csf, grey, white), means = (robust_sigma(noise) for _, noise in samples), survey.first.means
    if csf < _NO_NOISE * survey.first.brightest:
        return None
    if any(np.mean(values == values.max()) > _MOST_AT_THE_TOP for values, _ in samples[1:]):
        return "clipped"
    # Noise is truly less where there is no signal at all, as in a FLAIR's CSF.
    is_quiet = survey.first.looks_t1 and csf < _LEAST_IN_CSF * grey
    if is_quiet or not _IN_WM[0] * grey < white < _IN_WM[1] * grey:
        return _BENT
    contrast = np.log(max(means[0] / means[2], 0.01))
    power = np.log(csf / white) / np.copysign(max(abs(contrast), 0.7), contrast)
    return None if _POWERS[0] < power < _POWERS[1] else _BENT


def _sample(survey: Survey, anatomy: Anatomy, tissue: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the values of some pure voxels of a tissue, and the noise at each."""
    brain, first = survey.brain, survey.first
    gap = np.abs(np.delete(first.means, tissue) - first.means[tissue]).min()
    pure = anatomy.on(brain.grid, anatomy.probability(*_MEASURED_IN[tissue])) > 0.7
    pure &= (brain.coverage > 0.9) & (np.abs(first.corrected - first.means[tissue]) < gap / 4)
    if np.count_nonzero(pure) < _FEWEST:
        return np.zeros(0), np.zeros(0)
    flat = flat_cells(first.corrected, pure)
    cells = np.column_stack(np.unravel_index(flat[:: 1 + len(flat) // _MOST], pure.shape))
    voxels, cubes = brain.grid.origin + cells * brain.grid.step, []
    voxels = voxels[np.argsort(voxels[:, 2], kind="stable")]
    for centre in np.unique(voxels[len(voxels) // (2 * _SLABS) :: len(voxels) // _SLABS], axis=0):
        box = boxes.clip(
            boxes.between(centre - _REACH, centre + _REACH + 1), first.volume.grid.shape
        )
        corners = voxels[boxes.holds(boxes.grow(box, -2), voxels)] - boxes.corner(box) - 2
        if len(corners):
            cubes += [sliding_window_view(first.volume.read(box, "K"), (5, 5, 5))[*corners.T]]
    whole = np.concatenate([np.zeros((0, 5, 5, 5)), *cubes])
    whole = whole[np.isfinite(whole).all(axis=(1, 2, 3)) & whole.all(axis=(1, 2, 3))]
    return whole[:, 2, 2, 2], np.tensordot(whole, _NOISE_FILTER, 3)
