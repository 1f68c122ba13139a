"""This module builds the record that describes a scan's labels."""

import sys
from collections.abc import Callable

import numpy as np

from voxopf import __version__
from voxopf.core.errors import log
from voxopf.core.parallel import Runner
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.labels.schemes import BACKGROUND
from voxopf.qc import control
from voxopf.results.maps import MASK
from voxopf.results.measures import BRAIN
from voxopf.results.record import FORMAT, Record, SurveyRecord
from voxopf.scores import overlap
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


def describe(result: Segmentation, runner: Runner, earlier: Record | None = None) -> Record:
    """Return the record of a scan's labels, without its products and warnings.

    ``earlier`` is the record from before a correction, whose quality measures still hold.
    """
    survey, model, settings = result.survey, result.model, result.plan.settings
    mask_kind, is_trained = result.inputs.mask_kind, bool(model.training_voxels)
    is_taught = is_trained and settings.tissue_convention != "anatomy"
    libraries = {name: sys.modules[name].__version__ for name in _LIBRARIES if name in sys.modules}
    record = result.identity | Record(
        record_format=FORMAT,
        input=survey.scan.title,
        contrasts=[contrast.name for contrast in survey.contrasts],
        tissue_contrasts=[*result.tissue_contrasts],
        excluded_ml=_excluded_ml(result, runner),
        mask="truth" if mask_kind == "truth" else survey.brain.kind,
        stripped=survey.stripped,
        convention="trained" if is_taught else settings.tissue_convention,
        classified=[name for name in model.codes if name != BACKGROUND],
        trained_on_labels=is_trained,
        trained_on_this_scan=result.trained_on_this_scan,
        survey=_describe_survey(survey),
        learning_curve=list(model.curve),
        versions={"voxopf": __version__} | libraries,
        from_dicom=bool(result.inputs.dicom_folder or survey.scan.channels[0].dicom_folder),
        products={},
        timings_s=result.timings,
    )
    record |= _count_labels(result)
    if len(survey.contrasts) > 1:
        record["channels"] = [volume.title for volume in survey.scan.channels]
    if correction := result.correction:
        record["edits"] = {
            "painted_voxels": len(correction.strokes.codes),
            "changed_voxels": correction.changed_voxels,
            "changed_ml": correction.changed_voxels * survey.scan.grid.voxel_ml,
        }
    if settings.probabilities:
        record["temperature"], record["calibration_error"] = model.calibration
    record["notes"] = _collect_notes(result, record)
    record["qc"] = earlier["qc"] if earlier else control.assess(survey, mask_kind, runner)
    return record | describe_lesions(result) | _describe_anatomy(result, record, runner)


def recount(result: Segmentation, earlier: Record, runner: Runner) -> Record:
    """Return an ``earlier`` record with the volumes and scores of labels that have been edited."""
    record = earlier | _count_labels(result) | Record(excluded_ml=_excluded_ml(result, runner))
    return record | _describe_anatomy(result, record, runner)


def _count_labels(result: Segmentation) -> Record:
    """Return the part of a record that follows from counting the labels."""
    record = Record(volumes_ml=result.volumes_ml, codes=result.plan.codes)
    record["brain_ml"] = BRAIN.value(record)
    return record if result.truth is None else record | _score_against_truth(result)


def describe_lesions(result: Segmentation) -> Record:
    if not result.lesions or not result.lesions.source:
        return Record()
    are_white = result.lesions.become_white(result.model, result.plan.settings.tissue_convention)
    return Record(lesions_from=result.lesions.source, lesions_are_wm=are_white)


def _collect_notes(result: Segmentation, record: Record) -> list[str]:
    survey, notes = result.survey, []
    if "dice_unseen" in record:
        notes.append(_TRAINED_ON)
    if record["mask"] == "truth":
        notes.append("The mask was taken from the truth.")
    notes += result.notes
    if "exclude" in record["inputs"]:
        notes.append("The voxels of a given mask were excluded.")
    if survey.lesion_mask:
        notes.append("The lesions are those of a given mask.")
    if edits := record.get("edits"):
        notes.append(f"Painted corrections changed {edits['changed_ml']:.2f} mL.")
    if survey.network and result.model.network not in (None, survey.network):
        log.info("%s: %s", survey.scan.title, _OTHER_NETWORK)
        notes.append(_OTHER_NETWORK)
    return notes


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
    """Return the mask's volume. The classes add up to it, unless some were left out."""
    if not result.plan.settings.tissues:
        return sum(result.volumes_ml.values())
    return _millilitres(lambda box: int(result.maps[MASK].raw(box).sum()), result.survey, runner)


def _describe_anatomy(result: Segmentation, so_far: Record, runner: Runner) -> Record:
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
        # An extracted mask is a little wide, and all of it counts as inside the skull.
        is_ours = survey.brain.kind == "extract"
        drawn_ml = _mask_ml(result, runner) + so_far["excluded_ml"] if is_ours else 0
        record["icv_ml"] = max(
            survey.anatomy.intracranial_ml * survey.scan.grid.shear_factor, drawn_ml
        )
    return record


def _describe_survey(survey: Survey) -> SurveyRecord:
    contrast = survey.first
    return {
        "tissue_means": contrast.means.tolist(),
        "noise": contrast.noise,
        "offset": survey.offset,
        "bias_range": np.percentile(contrast.bias[survey.brain.coverage > 0], [1, 99]).tolist(),
        "not_finite_voxels": survey.census.not_finite,
    }


def _score_against_truth(result: Segmentation) -> Record:
    totals, voxel_ml = result.totals, result.survey.scan.grid.voxel_ml
    scored = overlap.from_counts(totals.everywhere, totals.names, voxel_ml)
    record = Record(dice=scored.dice, mean_dice=scored.mean_dice, accuracy=scored.accuracy)
    if result.trained_on_this_scan:
        unseen = totals.everywhere - totals.trained_on
        dice = overlap.from_counts(unseen, totals.names, voxel_ml).dice
        record["dice_unseen"] = dice if unseen[1:, 1:].any() else dict.fromkeys(dice)
    return record
