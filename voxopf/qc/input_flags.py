"""These flags say what kind of image a scan is: its contrast, resolution and abnormalities."""

import numpy as np

from voxopf.io.contrasts import OTHER, PDW, T1W, T2W
from voxopf.survey.findings import Abnormality, Contrast, Resolution, Survey

_ON_ONE_SIDE = 0.85
_LEAST_SEEN = 0.9
"""A channel is flagged if it covers less than this share of the brain's tissue."""
_THICK_MM, _RESAMPLED_MM = 2.5, 1.65
_WIDEST_BORDER_MM, _WIDEST_MEAN_BORDER_MM = 3.8, 2.6
_SHARPENED_MM, _OVERSHOOT = 1.52, 1.02
"""A T1 of 1 mm counts as sharpened if its blur is under ``_SHARPENED_MM`` and the ratio of its
borders' width to its blur, less its relative noise, is over ``_OVERSHOOT``."""


def flags_of_input(survey: Survey) -> dict[str, str]:
    """Return each flag with its sentence."""
    flags = {"abnormal": _describe_abnormality(survey.abnormality)} if survey.abnormality else {}
    return flags | _flags_of_contrasts(survey) | _flags_of_resolution(survey)


def _describe_abnormality(abnormality: Abnormality) -> str:
    def side(right: float) -> str:
        if max(right, 1 - right) < _ON_ONE_SIDE:
            return "across the midline"
        return "on the right" if right > 0.5 else "on the left"

    places = " and ".join(f"{ml:.0f} mL {side(right)}" for ml, right in abnormality.pieces)
    if abnormality.is_left_out:
        return (
            f"About {places} looks like a cavity, infarct or tumour, and is left out of the "
            "tissues. Check its mask; a corrected copy can be given as --exclude."
        )
    return (
        f"About {places} looks like a cavity, infarct or tumour. It is labelled by its intensity "
        "alone, so the volumes are off; its mask can be given as --exclude."
    )


def _flags_of_contrasts(survey: Survey) -> dict[str, str]:
    flags: dict[str, str] = {}
    for number, contrast in enumerate(survey.contrasts):
        subject = f"Channel {number}" if number else "The scan"
        if contrast.route == "anatomy" and (doubt := _doubt_of_contrast(contrast)):
            flags["contrast"] = f"{flags.get('contrast', '')} {subject} {doubt}.".strip()
        if contrast.share_seen < _LEAST_SEEN:
            flags["partial_channel"] = (
                f"{subject} covers only {contrast.share_seen:.0%} of the brain, so the rest goes "
                "by the first scan alone, and the figures are of mixed sources."
            )
    return flags


def _doubt_of_contrast(contrast: Contrast) -> str | None:
    stated, guess = contrast.stated, contrast.guess
    if contrast.name == OTHER:
        return "is no T1, T2, FLAIR or PD, so its tissues are a guess; else give --contrasts"
    if contrast.is_infantile:
        return (
            f"is taken for a {contrast.name} in which GM and WM are reversed, as in an infant. "
            "voxopf knows adults, so all its figures are less sure; else give --contrasts"
        )
    is_clearly_t1 = guess == T1W and contrast.looks_t1
    has_other_csf = (stated in (T2W, PDW)) != (guess in (T2W, PDW)) and PDW not in (stated, guess)
    if stated and stated != guess and (is_clearly_t1 or stated == T1W or has_other_csf):
        look = "no MR scan of an adult" if guess == OTHER else f"a {guess}"
        return f"is taken for a {stated}, as it is said to be, but it looks like {look}"
    return None


def _flags_of_resolution(survey: Survey) -> dict[str, str]:
    resolution = survey.resolution or Resolution(survey.scan.grid.zooms, None, None)
    borders = np.zeros(3) if resolution.borders is None else resolution.borders
    spacing, voxel = resolution.spacings.max(), survey.scan.grid.zooms.max()
    if spacing > _THICK_MM or borders.max() > _WIDEST_BORDER_MM:
        thickness = f"{voxel:.3g}" if voxel > _THICK_MM else f"about {resolution.coarsest:.1f}"
        return {"thick_slices": f"The slices are {thickness} mm thick, which blurs the cortex."}
    if borders.mean() > _WIDEST_MEAN_BORDER_MM or spacing > max(_RESAMPLED_MM, 1.2 * voxel):
        return {
            "blurred": "The scan is smoothed, or was resampled from larger voxels, so some WM "
            "passes for GM; give it as the scanner made it."
        }
    if resolution.blur and survey.first.name == T1W:
        fluid, _, white = survey.first.relative_means
        overshoot = borders.mean() / resolution.blur - survey.first.noise / abs(white - fluid)
        if resolution.blur < _SHARPENED_MM * min(voxel, 1) and overshoot > _OVERSHOOT:
            return {
                "sharpened": "The scan looks sharpened, as by a scanner's filter, so some GM "
                "passes for WM; give it unfiltered, or compare it only with scans like it."
            }
    return {}
