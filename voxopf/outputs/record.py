"""Making a result's record, and reading one back."""

import json
import sys
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import cast

import numpy as np

from voxopf import __version__
from voxopf.core.errors import recorded_warnings
from voxopf.io.freesurfer import STRUCTURES
from voxopf.io.schemes import TISSUES
from voxopf.quality import control, scores
from voxopf.segment.correction import Corrected
from voxopf.segment.record import QualityRecord, Record, SurveyRecord
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

_TRAINED_ON = (
    "This scan was also trained on: Dice covers the training voxels, unseen Dice leaves them out."
)
_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "onnxruntime")


def make_record(result: Segmentation, earlier: Record | None = None) -> Record:
    """``earlier`` is the record before a correction, whose quality measures still hold."""
    survey, model, settings = result.survey, result.model, result.plan.settings
    described = asdict(settings)
    del described["training"]
    record: Record = {
        "input": survey.scan.title,
        "volumes_ml": result.volumes_ml,
        "mask": "truth" if result.mask_kind == "truth" else survey.brain.kind,
        "trained_on_this_scan": result.trained_on_this_scan,
        "survey": _survey(survey),
        "learning_curve": list(model.curve),
        "settings": described | asdict(model.training) | {"mask": result.mask_kind},
        "versions": {"voxopf": __version__, "dask": metadata.version("dask")}
        | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
    }
    if len(survey.contrasts) > 1:
        record["channels"] = [volume.title for volume in survey.scan.channels]
    if isinstance(result, Corrected):
        record["edits"] = {
            "painted_voxels": len(result.strokes.codes),
            "changed_voxels": result.changed_voxels,
            "changed_ml": result.changed_voxels * survey.scan.grid.voxel_ml,
        }
    if settings.pve:
        sums = result.totals.fractions * survey.scan.grid.voxel_ml
        record["pve_volumes_ml"] = dict(zip(TISSUES, sums.tolist(), strict=True))
    if settings.probabilities:
        record["model_classes"] = result.plan.codes
        record["temperature"], record["calibration_error"] = model.calibration
    if result.truth is not None:
        record |= _scores(result)
    record["notes"] = [_TRAINED_ON] if "dice_unseen" in record else []
    record["notes"] += ["The mask was taken from the truth."] if record["mask"] == "truth" else []
    if survey.excluded:
        record["notes"] += [f"The voxels of {survey.excluded.volume.title} were excluded."]
    if edits := record.get("edits"):
        record["notes"] += [f"Painted corrections changed {edits['changed_ml']:.2f} mL."]
    with recorded_warnings() as warnings:
        record |= _anatomy(result, earlier["qc"] if earlier else control.assess(result))
    record["warnings"], record["timings_s"] = (
        earlier["warnings"] if earlier else result.warnings + warnings,
        result.timings,
    )
    return record


def _anatomy(result: Segmentation, quality: QualityRecord) -> Record:
    survey, voxel_ml = result.survey, result.maps.grid.voxel_ml
    record = Record(priors="on" if survey.anatomy else "off", icv_ml=None)
    if not survey.anatomy:
        record["icv_missing"] = "Anatomy was not used."
    elif survey.stripped:
        record["icv_missing"] = "The scan is stripped, so the skull's inner surface is not seen."
    elif control.CUT_OFF in quality["flags"]:
        record["icv_missing"] = "The head is cut off by the field of view."
    else:
        record["icv_ml"] = survey.anatomy.intracranial_ml
    if survey.anatomy:
        counts = result.totals.structures
        record["structures_ml"] = {n: float(counts[c] * voxel_ml) for n, c in STRUCTURES.items()}
    record["qc"] = quality
    return record


def _survey(survey: Survey) -> SurveyRecord:
    contrast = survey.first
    return {
        "tissue_means": contrast.means.tolist(),
        "noise": contrast.noise,
        "offset": survey.offset,
        "bias_range": np.percentile(contrast.bias[survey.brain.coverage > 0], [1, 99]).tolist(),
        "not_finite_voxels": survey.census.not_finite,
    }


def _scores(result: Segmentation) -> Record:
    totals, voxel_ml = result.totals, result.maps.grid.voxel_ml
    scored = scores.from_counts(totals.everywhere, totals.names, voxel_ml)
    record = Record(dice=scored.dice, mean_dice=scored.mean_dice, accuracy=scored.accuracy)
    if result.trained_on_this_scan:
        unseen = totals.everywhere - totals.trained_on
        dice = scores.from_counts(unseen, totals.names, voxel_ml).dice
        record["dice_unseen"] = dice if unseen[1:, 1:].any() else dict.fromkeys(dice)
    return record


def read_record(path: Path) -> Record:
    """The record in a file of ours; empty if the file is missing or something else."""
    try:
        record = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    return cast(Record, record) if isinstance(record, dict) and "fingerprint" in record else {}
