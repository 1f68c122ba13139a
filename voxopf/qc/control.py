"""This module gathers one scan's quality measures, and raises the flags that they call for."""

from collections.abc import Callable
from typing import Any

import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.core.errors import log, warn
from voxopf.core.parallel import Runner
from voxopf.qc import artefacts, linearity
from voxopf.qc.input_flags import flags_of_input
from voxopf.results.record import QualityRecord
from voxopf.survey.findings import Survey

CUT_OFF = "cut_off"

_BY_ANATOMY: tuple[Callable[[Survey, Anatomy], Any], ...] = (
    *(linearity.distortion, artefacts.fading_ml, artefacts.ripple),
    *(artefacts.ghosting, artefacts.exposed_cm2, artefacts.masked_out, artefacts.dimmest),
)
_MOST_CUT_CM2, _MOST_CUT_CM2_IF_STRIPPED = 5.0, 23.0
"""A stripped scan's limit is higher, as a tight mask exposes up to 18 cm² of a whole brain."""
_LEAST_SIDE = 0.35
_MOST_FADING_ML = 1.0
_DIMMEST = 0.79
"""In sound scans, no region has under .84 of the intensity that its tissues predict."""
_MOST_MASKED_OUT = 0.006
"""A mask that cuts this share off the core of the cortex has taken about 4 % of GM."""
_MOST_GHOSTING, _MOST_RIPPLE = 0.02, 0.15
_MOST_RIPPLE_IF_STRIPPED = 0.08
"""A stripped scan has no air to show ghosts, so ripple alone must reveal motion."""
_LEAST_CNR = 2.25
_BRAIN_ML = (600, 2300)
"""The three tissues together range from a one-year-old's volume to the largest adult's."""
_SHORTEST_BRAIN_MM = 110
_WARNED_OF = ("orientation", "size")
"""These flags point to a wrong header, so they are raised as warnings too."""


def assess(survey: Survey, mask_kind: str, runner: Runner) -> QualityRecord:
    """Return a scan's quality measures and flags, and tell the user of each flag."""
    anatomy = survey.anatomy
    means, sigmas = survey.first.relative_means, survey.first.sigmas
    gap = abs(means[2] - means[1])
    found: dict[Callable, Any] = {}
    if anatomy:
        values = runner.local().map("Checking", lambda how: how(survey, anatomy), _BY_ANATOMY)
        found = dict(zip(_BY_ANATOMY, values, strict=True))
    abnormality, resolution = survey.abnormality, survey.resolution
    pieces = abnormality.pieces if abnormality else []
    record = QualityRecord(
        cnr=survey.first.cnr,
        cjv=float(sigmas[1:].sum() / gap),
        snr=float(np.mean(means / sigmas)),
        ghosting=found.get(artefacts.ghosting),
        ripple=found.get(artefacts.ripple),
        cut_cm2=found.get(artefacts.exposed_cm2),
        fading_ml=found.get(artefacts.fading_ml),
        abnormal_ml=float(sum(ml for ml, _ in pieces)) if anatomy else None,
        dimmest=found.get(artefacts.dimmest),
        masked_out=None if mask_kind == "truth" else found.get(artefacts.masked_out),
        voxel_mm=survey.scan.grid.zooms.tolist(),
        resolution_mm=resolution.coarsest if resolution else None,
        blur_mm=resolution.blur if resolution else None,
        anatomy_confidence=anatomy.confidence if anatomy else None,
    )
    raised = _find_flags(survey, record, found.get(linearity.distortion)) | flags_of_input(survey)
    for flag, sentence in raised.items():
        if flag in _WARNED_OF:
            warn(f"{survey.scan.title}: {sentence}")
        else:
            log.warning("%s: %s", survey.scan.title, sentence)
    return record | QualityRecord(flags=[*raised], sentences=[*raised.values()])


def _find_flags(survey: Survey, measured: QualityRecord, distortion: str | None) -> dict[str, str]:
    anatomy, flags = survey.anatomy, {}
    zooms = survey.scan.grid.zooms
    most_cut = _MOST_CUT_CM2_IF_STRIPPED if survey.stripped else _MOST_CUT_CM2
    is_one_sided = anatomy and artefacts.smaller_side(anatomy) < _LEAST_SIDE
    if (measured["cut_cm2"] or 0) > most_cut or is_one_sided:
        flags[CUT_OFF] = (
            "Part of the brain is cut off, by the field of view or a blank region, so "
            "its volumes are too small."
        )
    if (measured["fading_ml"] or 0) > _MOST_FADING_ML or (measured["dimmest"] or 1) < _DIMMEST:
        flags["signal_loss"] = (
            "The signal fades away in part of the brain, as near metal or at 7 T, so tissue there "
            "is lost or mislabelled; give --exclude for it."
        )
    if survey.soft_edge:
        flags["soft_edge"] = (
            "The stripped brain has a soft edge, so its outer CSF and cortex are less sure; "
            "the scan before stripping is better."
        )
    if survey.first.enhanced:
        flags["enhanced"] = (
            "Vessels and dura are bright, as with gadolinium, so the cortex's outer border is less "
            "sure; compare it only with scans like it."
        )
    if distortion:
        flags["not_linear"] = (
            f"The intensities look {distortion}, which moves the borders between "
            "tissues; give the scan as the scanner made it."
        )
    most_ripple = _MOST_RIPPLE_IF_STRIPPED if survey.stripped else _MOST_RIPPLE
    if (measured["ghosting"] or 0) > _MOST_GHOSTING or (measured["ripple"] or 0) > most_ripple:
        flags["motion"] = (
            "There are ghosts or ripples, as when the head moves, so borders may be off."
        )
    if measured["cnr"] < _LEAST_CNR:
        flags["low_cnr"] = (
            f"Grey and white matter are hard to tell apart (CNR {measured['cnr']:.1f}), "
            "so their volumes are less sure."
        )
    if anatomy and survey.first.csf_is_faint:
        flags["faint_csf"] = (
            "CSF looks much like grey matter, as in a proton-density scan, so all three volumes "
            "are less sure; give a T1 if there is one."
        )
    if (measured["masked_out"] or 0) > _MOST_MASKED_OUT:
        flags["tight_mask"] = (
            "The given mask cuts into the cortex, so the volumes and maps are too small; widen it, "
            "or leave out --mask."
        )
    if size := _describe_odd_size(survey, CUT_OFF in flags):
        voxel = " x ".join(f"{zoom:.3g}" for zoom in zooms)
        flags["size"] = f"The brain {size}, which is unlikely; check the voxel size, {voxel} mm."
    if anatomy and anatomy.turned:
        flags["orientation"] = (
            "The head does not lie as the header says, so left and right are a guess; "
            "mend its orientation."
        )
    if anatomy and not anatomy.recognised:
        flags["not_recognised"] = "No human brain was recognised, so the anatomy is a guess."
    elif not anatomy and survey.looked_for_anatomy:
        flags["not_recognised"] = "No human brain was recognised, so tissues go by intensity alone."
    return flags


def _describe_odd_size(survey: Survey, cut_off: bool) -> str:
    brain, anatomy = survey.brain, survey.anatomy
    if anatomy:
        millilitres, (least, most) = anatomy.intracranial_ml, _BRAIN_ML
        odd = millilitres > most or (millilitres < least and not cut_off)
        return f"fills {millilitres:,.0f} mL" if odd else ""
    length = max(brain.grid.spacing * brain.grid.shape)
    return (
        f"is {length:.3g} mm long" if length < _SHORTEST_BRAIN_MM and brain.kind != "file" else ""
    )
