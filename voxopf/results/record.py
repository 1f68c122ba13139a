"""A record is the content of ``NAME_dseg.json``, the one source of the tables and the reports."""

from typing import TypedDict

FORMAT = 1
"""This is the current record format. See :mod:`voxopf.results.upgrading` for earlier ones."""

ByClass = dict[str, float]
ScoreByClass = dict[str, float | None]


class SurveyRecord(TypedDict, total=False):
    tissue_means: list[float]
    noise: float
    offset: float
    bias_range: list[float]
    not_finite_voxels: int


class QualityRecord(TypedDict, total=False):
    """Each of the ``flags`` is a word, and ``sentences`` explains each flag in full."""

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


class ProductRecord(TypedDict):
    """This holds the voxopf ``version`` that made a product, and the setting it was ``made_with``.

    That setting is False if only the product's measures were taken.
    """

    version: str
    made_with: object


class Record(TypedDict, total=False):
    """A key is missing where it does not apply. The products' measures stand beside these.

    ``codes`` has every class of the model and the edits, even those that the labels leave out.
    ``inputs`` has a digest of each input by its role, or None where that is not known.
    ``algorithm`` is a digest of all that voxopf brings to the labels.
    """

    record_format: int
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
    temperature: float
    calibration_error: float
    dice: ScoreByClass
    dice_unseen: ScoreByClass
    mean_dice: float | None
    accuracy: float | None
    notes: list[str]
    warnings: list[str]
    timings_s: dict[str, float]
    codes: dict[str, int]
    trained_on_labels: bool
    stripped: bool
    lesions_from: str
    lesions_are_wm: bool
    products: dict[str, ProductRecord]
    algorithm: str | None
    inputs: dict[str, str | None]
    # These are added when the result is written.
    location: str | None
    folder_location: str
    contrast_in_names: str
    sources: list[str]
    outputs: list[str]
    output_bytes: list[int | None]
    output_digests: dict[str, str | None]
    digest: str


def other_warnings(record: Record) -> list[str]:
    """Return the warnings that no quality flag repeats."""
    sentences = tuple(record.get("qc", {}).get("sentences", ()))
    return [text for text in record.get("warnings", ()) if not text.endswith(sentences)]
