"""This module measures a scan's cortical thickness on the reduced brain."""

from functools import partial

import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.cortex import thickness
from voxopf.cortex.ribbon import CORTEX, FLUID, NUCLEUS, OTHER, VENTRICLE, WHITE, restore_ribbon
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.cells import MaskCells
from voxopf.io.contrasts import T1W, T2W
from voxopf.products.brain import ReducedBrain
from voxopf.results.maps import CORRECTED_VOXELS
from voxopf.results.result import Result
from voxopf.survey.findings import Contrast, Resolution, Survey

_LARGEST_VOXEL_MM = 1.5
_LARGEST_ACQUIRED_MM = 1.65
"""This limit has a margin, since the spacing before resampling is known only to about a tenth."""
_WIDEST_BORDER_MM, _WIDEST_MEAN_BORDER_MM = 2.75, 2.45
"""Scans of 1.5 mm have borders of up to 2.5 mm along an axis, and 2.35 on average."""
_MOST_SHEAR = 0.99
_LEAST_CNR = 2.0
_USUAL_BLUR_MM, _UNSHARP_MM = 1.7, 1.0
_OVERSHOOTS = (1.0, 1.03)
_SHARE_RESTORED, _UNSHARP_RANGE = 0.5, (-0.5, 0.7)
"""Only this share of a blurred scan's sharpness is restored, since more would thin its cortex."""

_KINDS = np.full(256, OTHER, np.uint8)
"""This table gives the kind of tissue for each structure's code."""
_KINDS[[0, *codes_of("csf", "cerebellar_cortex")]] = FLUID
_KINDS[codes_of("cortex")] = CORTEX
_KINDS[codes_of("white_matter", "lesion")] = WHITE
_KINDS[codes_of(*NUCLEI, "ventral_diencephalon")] = NUCLEUS
_KINDS[codes_of("lateral_ventricle")] = VENTRICLE


def why_not(survey: Survey) -> str | None:
    """Return the reason why this scan's thickness cannot be measured, or None if it can."""
    contrast, largest = survey.first, survey.scan.grid.zooms.max()
    if largest > _LARGEST_VOXEL_MM:
        return f"voxels of {largest:.3g} mm are too large; it takes {_LARGEST_VOXEL_MM} mm or less"
    if survey.resolution and (reason := _too_coarse(survey.resolution)):
        return reason
    if survey.scan.grid.shear_factor < _MOST_SHEAR:
        return "the grid is sheared; resample the scan onto a grid of right angles"
    if contrast.name not in (T1W, T2W) or contrast.is_infantile or contrast.cnr < _LEAST_CNR:
        how = f"{contrast.name}, CNR {contrast.cnr:.1f}"
        return f"the contrast hardly parts grey from white matter ({how})"
    return "the contrast hardly parts grey matter from CSF" if contrast.csf_is_faint else None


def _too_coarse(resolution: Resolution) -> str | None:
    takes = f"it takes a scan that was acquired at {_LARGEST_VOXEL_MM} mm or less"
    if (acquired := resolution.spacings.max()) > _LARGEST_ACQUIRED_MM:
        return f"the scan was resampled from a resolution of about {acquired:.1f} mm; {takes}"
    borders = resolution.borders
    if borders is None:
        return None
    if borders.max() > _WIDEST_BORDER_MM or borders.mean() > _WIDEST_MEAN_BORDER_MM:
        return f"the resolution is too coarse, with borders {borders.max():.1f} mm wide; {takes}"
    return None


def _with_usual_sharpness(
    image: np.ndarray, spacing: np.ndarray, resolution: Resolution
) -> np.ndarray:
    """Undo a scanner's sharpening, or some of a blur, since either would bias the thickness."""
    if resolution.borders is None or not (blur := resolution.blur):
        return image
    # An unsharp mask adds to a border's gradient what a Gaussian would take from it.
    blurred_width = np.sqrt(blur**2 + 2 * np.pi * _UNSHARP_MM**2)
    amount = (1 / _USUAL_BLUR_MM - 1 / blur) / (1 / blur - 1 / blurred_width)
    amount = np.clip(min(amount, _SHARE_RESTORED * amount), *_UNSHARP_RANGE)
    if amount < 0:  # A filter makes borders overshoot. A scan that is truly sharp stays as it is.
        amount *= np.interp(resolution.borders.mean() / blur, _OVERSHOOTS, (0, 1))
    return image + np.float32(amount) * (image - quick_blur(image, _UNSHARP_MM / spacing))


def measure(
    result: Result, survey: Survey, brain: ReducedBrain, codes: np.ndarray, cortex: MaskCells
) -> thickness.Thickness:
    """Return the thickness from the reduced brain's structure ``codes``, keeping corrections."""
    contrast = survey.first
    image = brain.average_voxels(partial(_intensities, contrast))
    # The scalp, or the zeros about a stripped brain, must not darken or lighten the cortex.
    image[codes == 0] = contrast.relative_means[0]
    if resolution := survey.resolution:
        image = _with_usual_sharpness(image, cortex.spacing, resolution)
    corrected = brain.pick_voxels(partial(result.maps.read, CORRECTED_VOXELS)) > 0
    ribbon = restore_ribbon(
        _KINDS.take(codes), image, contrast.relative_means, corrected, cortex.spacing
    )
    return thickness.measure(ribbon, cortex)


def _intensities(contrast: Contrast, box: Box) -> np.ndarray:
    values = np.nan_to_num(contrast.volume.read(box), posinf=0, neginf=0)
    return contrast.remove_bias(box, values)
