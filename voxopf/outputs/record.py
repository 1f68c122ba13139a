"""Making a result's record, and reading one back."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np

from voxopf import __version__
from voxopf.core.errors import log, recorded_warnings
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.schemes import BACKGROUND
from voxopf.io.tables import digest, format_json
from voxopf.outputs import privacy
from voxopf.outputs.identity import described
from voxopf.quality import control, scores
from voxopf.segment.figures import BRAIN
from voxopf.segment.maps import MASK
from voxopf.segment.record import Record, SurveyRecord, other_warnings
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey
from voxopf.survey.masks import Without

_TRAINED_ON = (
    "This scan was also trained on: Dice covers the training voxels, unseen Dice leaves them out."
)
_OTHER_NETWORK = (
    "The model was trained with another anatomy network, so labels may differ a little."
)
_LIBRARIES = ("numpy", "scipy", "numba", "nibabel", "dask", "onnxruntime")


def make_record(result: Segmentation, runner: Runner, earlier: Record | None = None) -> Record:
    """``earlier`` is the record before a correction, whose quality measures still hold."""
    survey, model, settings = result.survey, result.model, result.plan.settings
    record: Record = {
        "input": survey.scan.title,
        "contrasts": [contrast.name for contrast in survey.contrasts],
        "tissue_contrasts": [*result.tissue_contrasts],
        "volumes_ml": result.volumes_ml,
        "excluded_ml": _excluded_ml(result, runner),
        "mask": "truth" if result.mask_kind == "truth" else survey.brain.kind,
        "trained_on_this_scan": result.trained_on_this_scan,
        "survey": _survey(survey),
        "learning_curve": list(model.curve),
        "settings": described(
            result.uncorrected.plan.settings, model, result.mask_kind, result.given_contrasts
        ),
        "versions": {"voxopf": __version__}
        | {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules},
    }
    is_taught = bool(model.training_voxels) and settings.tissue_convention != "anatomy"
    record["convention"] = "trained" if is_taught else settings.tissue_convention
    record["classified"] = [name for name in model.codes if name != BACKGROUND]
    record["brain_ml"] = BRAIN.value(record)
    if result.dicom_folder:
        record["from_dicom"] = True
    if len(survey.contrasts) > 1:
        record["channels"] = [volume.title for volume in survey.scan.channels]
    if correction := result.correction:
        record["edits"] = {
            "painted_voxels": len(correction.strokes.codes),
            "changed_voxels": correction.changed_voxels,
            "changed_ml": correction.changed_voxels * survey.scan.grid.voxel_ml,
        }
        if result.lesions and correction.original.lesions:
            record["edits"]["changed_lesion_voxels"] = result.lesions.unlike(
                correction.original.lesions
            )
    record |= cast(Record, result.figures)
    if settings.probabilities:
        record["model_classes"] = result.plan.codes
        record["temperature"], record["calibration_error"] = model.calibration
    if result.truth is not None:
        record |= _scores(result)
    record["notes"] = [_TRAINED_ON] if "dice_unseen" in record else []
    record["notes"] += ["The mask was taken from the truth."] if record["mask"] == "truth" else []
    record["notes"] += result.notes
    if "exclude" in result.digests:
        record["notes"] += ["The voxels of a given mask were excluded."]
    if survey.lesion_mask:
        record["notes"] += ["The lesions are those of a given mask."]
    if edits := record.get("edits"):
        record["notes"] += [f"Painted corrections changed {edits['changed_ml']:.2f} mL."]
    if survey.network and model.network not in (None, survey.network):
        log.info("%s: %s", survey.scan.title, _OTHER_NETWORK)
        record["notes"] += [_OTHER_NETWORK]
    before = earlier or Record()
    warned_by_quality = [w for w in before.get("warnings", ()) if w not in other_warnings(before)]
    with recorded_warnings([*result.warnings, *warned_by_quality]) as warnings:
        record["qc"] = earlier["qc"] if earlier else control.assess(result, runner)
    record["qc"] = control.with_flags_of_figures(record, tell=True)
    record |= _anatomy(result, record, runner)
    record["warnings"], record["timings_s"] = [*dict.fromkeys(warnings)], result.timings
    return privacy.without_paths(record, privacy.titles_of(result.files_by_role))


def _excluded_ml(result: Segmentation, runner: Runner) -> float:
    """Return the mL that were left out of the brain, and that no stroke has painted back."""
    survey = result.survey
    if not isinstance(mask := survey.mask, Without):
        return 0.0

    def count(box: Box) -> int:
        if not (excluded := mask.excluded.classes(box) > 0).any():
            return 0
        excluded &= result.maps.read(MASK, box) == 0
        return int((excluded & mask.region.inside(box, survey.first.volume.read(box))).sum())

    return _millilitres(count, survey, runner)


def _millilitres(count: Callable[[Box], int], survey: Survey, runner: Runner) -> float:
    tiles = boxes.tiles(boxes.whole(survey.scan.grid.shape), 128)
    return sum(runner.local().map("Checking", count, tiles)) * survey.scan.grid.voxel_ml


def _mask_ml(result: Segmentation, runner: Runner) -> float:
    """The volumes add up to it, unless some tissues were left out."""
    if not result.plan.settings.tissues:
        return sum(result.volumes_ml.values())
    return _millilitres(lambda box: int(result.maps[MASK].raw(box).sum()), result.survey, runner)


def _anatomy(result: Segmentation, so_far: Record, runner: Runner) -> Record:
    survey = result.survey
    record = Record(priors="on" if survey.anatomy else "off", route=survey.first.route)
    record |= Record(network=survey.network, icv_ml=None)
    if not survey.anatomy:
        record["icv_missing"] = "Anatomy was not used."
    elif survey.stripped:
        record["icv_missing"] = "The scan is stripped, so the skull's inner surface is not seen."
    elif control.CUT_OFF in so_far["qc"]["flags"]:
        record["icv_missing"] = "The head is cut off by the field of view."
    else:
        # Our mask is drawn a little wide, and all of it counts as inside the skull.
        is_ours = survey.brain.kind == "extract"
        drawn_ml = _mask_ml(result, runner) + so_far["excluded_ml"] if is_ours else 0
        record["icv_ml"] = max(
            survey.anatomy.intracranial_ml * survey.scan.grid.shear_factor, drawn_ml
        )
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
    totals, voxel_ml = result.totals, result.survey.scan.grid.voxel_ml
    scored = scores.from_counts(totals.everywhere, totals.names, voxel_ml)
    record = Record(dice=scored.dice, mean_dice=scored.mean_dice, accuracy=scored.accuracy)
    if result.trained_on_this_scan:
        unseen = totals.everywhere - totals.trained_on
        dice = scores.from_counts(unseen, totals.names, voxel_ml).dice
        record["dice_unseen"] = dice if unseen[1:, 1:].any() else dict.fromkeys(dice)
    return record


def sealed(record: Record) -> Record:
    """With a digest of all else that it says, by which a change to it shows."""
    rest = {key: value for key, value in record.items() if key != "digest"}
    return record | Record(digest=digest(json.loads(format_json(rest))))


def read_record(path: Path) -> Record:
    """The record in a file of ours; empty if the file is missing or something else."""
    try:
        record = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    is_ours = isinstance(record, dict) and "fingerprint" in record and record.get("status")
    return cast(Record, record) if is_ours else {}
