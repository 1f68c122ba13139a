"""Making a result's record, and reading one back."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import cast

import numpy as np

from voxopf import __version__
from voxopf.io.schemes import TISSUES
from voxopf.quality import scores
from voxopf.segment.record import Record, SurveyRecord
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

_TRAINED_ON = (
    "This scan was also trained on: Dice covers the training voxels, unseen Dice leaves them out."
)
_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "dask", "onnxruntime")


def make_record(result: Segmentation) -> Record:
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
        "versions": {"voxopf": __version__}
        | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
    }
    if settings.pve:
        sums = result.totals.fractions * survey.scan.grid.voxel_ml
        record["pve_volumes_ml"] = dict(zip(TISSUES, sums.tolist(), strict=True))
    if settings.probabilities:
        record["temperature"], record["calibration_error"] = model.calibration
    if result.truth is not None:
        record |= _scores(result)
    record["notes"] = [_TRAINED_ON] if "dice_unseen" in record else []
    record["notes"] += ["The mask was taken from the truth."] if record["mask"] == "truth" else []
    record["warnings"], record["timings_s"] = result.warnings, result.timings
    return record


def _survey(survey: Survey) -> SurveyRecord:
    contrast = survey.first
    return {
        "tissue_means": contrast.means.tolist(),
        "noise": contrast.noise,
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
