"""The content of ``NAME_dseg.json``: the one source of the tables and the reports."""

from typing import TypedDict

ByClass = dict[str, float]
ScoreByClass = dict[str, float | None]


class SurveyRecord(TypedDict, total=False):
    tissue_means: list[float]
    noise: float
    bias_range: list[float]
    not_finite_voxels: int


class Record(TypedDict, total=False):
    """A key is missing where it does not apply, or where an earlier release wrote the file."""

    name: str
    status: str
    error: str
    input: str
    volumes_ml: ByClass
    pve_volumes_ml: ByClass
    mask: str
    trained_on_this_scan: bool
    survey: SurveyRecord
    learning_curve: list[float]
    settings: dict[str, object]
    versions: dict[str, str]
    temperature: float
    calibration_error: float
    dice: ScoreByClass
    dice_unseen: ScoreByClass
    mean_dice: float | None
    accuracy: float | None
    notes: list[str]
    warnings: list[str]
    timings_s: dict[str, float]
    # Added when the result is written. See voxopf.outputs.identity.
    fingerprint: str | None
    algorithm: str
    source: str | None
    outputs: list[str]
    output_bytes: list[int | None]
