"""The content of ``NAME_dseg.json``: the one source of the tables and the reports."""

from typing import TypedDict

ByClass = dict[str, float]
ScoreByClass = dict[str, float | None]


class SurveyRecord(TypedDict, total=False):
    tissue_means: list[float]
    noise: float
    offset: float
    bias_range: list[float]
    not_finite_voxels: int


class QualityRecord(TypedDict, total=False):
    """``flags`` are words, and ``sentences`` say the same in full."""

    cnr: float
    cjv: float
    snr: float
    ghosting: float | None
    ripple: float | None
    cut_cm2: float | None
    fading_ml: float | None
    abnormal_ml: float | None
    dimmest: float | None
    masked_out: float | None
    voxel_mm: list[float]
    resolution_mm: float | None
    blur_mm: float | None
    anatomy_confidence: float | None
    flags: list[str]
    sentences: list[str]


class Record(TypedDict, total=False):
    """A key is missing where it does not apply, or where an earlier release wrote the file.

    The products' figures stand beside these.
    """

    name: str
    status: str
    error: str
    input: str
    from_dicom: bool
    channels: list[str]
    contrasts: list[str]
    tissue_contrasts: list[str]
    volumes_ml: ByClass
    brain_ml: float | None
    excluded_ml: float
    mask: str
    convention: str
    classified: list[str]
    priors: str
    route: str
    network: str | None
    icv_ml: float | None
    icv_missing: str
    edits: dict[str, float]
    qc: QualityRecord
    trained_on_this_scan: bool
    survey: SurveyRecord
    learning_curve: list[float]
    settings: dict[str, object]
    versions: dict[str, str]
    model_classes: dict[str, int]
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
    location: str | None
    folder_location: str
    source: str | None  # Before 0.5 a record held the scan's path.
    contrast_in_names: str
    scan_digest: str | None
    inputs: dict[str, str | None]
    outputs: list[str]
    output_bytes: list[int | None]
    output_digests: dict[str, str | None]
    digest: str


def other_warnings(record: Record) -> list[str]:
    """Those that no quality flag repeats."""
    sentences = tuple(record.get("qc", {}).get("sentences", ()))
    return [text for text in record.get("warnings", ()) if not text.endswith(sentences)]
