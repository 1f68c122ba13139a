"""A record is the content of ``NAME_dseg.json``, the one source of the tables and the reports."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from voxopf.io.tables import digest

FORMAT = 1
"""This is the current record format. See :mod:`voxopf.results.upgrading` for earlier ones."""

ByClass = dict[str, float]
ScoreByClass = dict[str, float | None]


class SurveyRecord(TypedDict, total=False):
    tissue_means: Annotated[
        list[float],
        "The mean intensities of CSF, GM and WM after bias correction, in the scan's units.",
    ]
    noise: Annotated[float, "The noise's standard deviation, as a share of the brightest tissue."]
    offset: Annotated[
        float, "The constant that was subtracted to restore the scan's zero, in its units."
    ]
    bias_range: Annotated[
        list[float], "The bias field's 1st and 99th percentiles in the brain, as factors."
    ]
    not_finite_voxels: Annotated[int, "The number of voxels that are NaN or infinite."]


class QualityRecord(TypedDict, total=False):
    cnr: Annotated[
        float, "The gap between the means of GM and WM, over the root of their summed variances."
    ]
    cjv: Annotated[float, "The sum of the spreads of GM and WM, over the gap between their means."]
    snr: Annotated[float, "A tissue's mean over its spread, averaged over the three tissues."]
    ghosting: Annotated[
        float | None, "How unevenly the air is lit, as a share of the brightest tissue."
    ]
    ripple: Annotated[
        float | None, "The detail in deep WM beyond noise, as a share of the gap to GM."
    ]
    cut_cm2: Annotated[
        float | None, "The area in cm² over which the brain meets the edge of the image."
    ]
    fading_ml: Annotated[
        float | None, "The mL of the largest piece of cortex that is only fading signal."
    ]
    abnormal_ml: Annotated[float | None, "The mL that look like a mass, an infarct or a cavity."]
    dimmest: Annotated[
        float | None, "The dimmest region's intensity, as a share of what is expected."
    ]
    masked_out: Annotated[float | None, "The share of the cortex's core outside the user's mask."]
    voxel_mm: Annotated[list[float], "The voxels' edges in mm, by the header."]
    resolution_mm: Annotated[
        float | None, "The measured resolution in mm, along the coarsest axis."
    ]
    blur_mm: Annotated[float | None, "The mean width of the sharpest borders, in mm."]
    anatomy_confidence: Annotated[float | None, "How sure the network is of a brain, from 0 to 1."]
    flags: Annotated[list[str], "A word for each reason to look at the scan."]
    sentences: Annotated[list[str], "A sentence for each of those flags."]


class ProductRecord(TypedDict):
    """This holds the voxopf ``version`` that made a product, and the setting it was ``made_with``.

    That setting is False if only the product's measures were taken.
    """

    version: str
    made_with: object


class Record(TypedDict, total=False):
    """A key is missing where it does not apply. The products' measures stand beside these.

    Each key is annotated with its meaning, from which docs/columns.md is made.
    """

    record_format: Annotated[int, "The number of the record's format."]
    name: Annotated[str, "The result's name, with which its files' names start."]
    status: Annotated[str, "The word ok, failed, refused or incomplete."]
    error: Annotated[str, "Why the scan failed or was refused."]
    input: Annotated[str, "The name of the scan's file, or else the result's name."]
    from_dicom: Annotated[bool, "Whether the scan was converted from DICOM."]
    channels: Annotated[list[str], "The titles of the scan and its further channels."]
    contrasts: Annotated[list[str], "The contrast of the scan and of each channel."]
    tissue_contrasts: Annotated[list[str], "The contrasts that decided the tissues."]
    volumes_ml: Annotated[ByClass, "Each class's volume, in mL."]
    brain_ml: Annotated[float | None, "GM and WM together, in mL."]
    excluded_ml: Annotated[float, "The mL that were left out as a mass or by --exclude."]
    mask: Annotated[
        str, "How the mask was found: extract, nonzero, feathered, file, truth or none."
    ]
    convention: Annotated[str, "The tissues' convention: appearance, anatomy or trained."]
    classified: Annotated[
        list[str], "The classes that the classifier knows. Any others were painted."
    ]
    priors: Annotated[str, "Whether anatomy was used: on or off."]
    route: Annotated[str, "What told the tissues' means apart: anatomy or intensity."]
    network: Annotated[str | None, "The id of the anatomy network."]
    icv_ml: Annotated[float | None, "The intracranial volume, in mL."]
    icv_missing: Annotated[str, "Why there is no intracranial volume."]
    edits: Annotated[
        dict[str, float], "The numbers of painted and of changed voxels, and the changed mL."
    ]
    qc: Annotated[QualityRecord, "The quality measures and flags."]
    trained_on_this_scan: Annotated[bool, "Whether the model was trained on this very scan."]
    survey: Annotated[SurveyRecord, "What was measured in the whole scan before it was labelled."]
    learning_curve: Annotated[list[float], "The paper's accuracy on Z2, round by round."]
    settings: Annotated[dict[str, object], "Every option that the result was made with."]
    versions: Annotated[dict[str, str], "The versions of voxopf and of its libraries."]
    temperature: Annotated[float, "The temperature that turns path costs into probabilities."]
    calibration_error: Annotated[
        float, "The probabilities' expected calibration error, from 0 to 1."
    ]
    dice: Annotated[ScoreByClass, "Each class's overlap with the truth, from 0 to 1."]
    dice_unseen: Annotated[
        ScoreByClass, "Each class's Dice without the voxels that were trained on."
    ]
    mean_dice: Annotated[float | None, "The mean of the classes' Dice."]
    accuracy: Annotated[float | None, "The paper's accuracy against the truth, from 0 to 1."]
    notes: Annotated[list[str], "Sentences on how the result came about."]
    warnings: Annotated[list[str], "The warnings that were given while it was made."]
    timings_s: Annotated[dict[str, float], "The seconds that each stage took."]
    codes: Annotated[
        dict[str, int], "The code of every class, even of one that the labels leave out."
    ]
    trained_on_labels: Annotated[
        bool, "Whether the model learned from labels, and not a simulation."
    ]
    stripped: Annotated[bool, "Whether the scan came without its skull."]
    lesions_from: Annotated[str, "The contrasts that lesions were found in, or the word mask."]
    lesions_are_wm: Annotated[bool, "Whether lesions are labelled as white matter."]
    products: Annotated[
        dict[str, ProductRecord], "The version and the setting that made each product."
    ]
    algorithm: Annotated[str | None, "A digest of all that voxopf brings to the labels."]
    inputs: Annotated[dict[str, str | None], "A digest of each input by its role, if it is known."]
    # These are added when the result is written.
    location: Annotated[str | None, "A short checksum of where the scan lay, which hides its path."]
    folder_location: Annotated[str, "The same checksum of a failed scan's folder."]
    contrast_in_names: Annotated[str, "The contrast that stands in the names of files."]
    sources: Annotated[list[str], "In BIDS, the names of the input files."]
    outputs: Annotated[list[str], "The names of the result's files."]
    output_bytes: list[int | None]  # Only records from before 0.4 have this key.
    output_digests: Annotated[dict[str, str | None], "A digest of each of those files."]
    digest: Annotated[str, "A digest of the rest of the record, which shows an edit."]


def other_warnings(record: Record) -> list[str]:
    """Return the warnings that no quality flag repeats."""
    sentences = tuple(record.get("qc", {}).get("sentences", ()))
    return [text for text in record.get("warnings", ()) if not text.endswith(sentences)]


def fingerprint(record: Mapping[str, Any]) -> str:
    """Return short digests of what a reviewer judges, joined by hyphens.

    The first is of the scan and its labels, and each further one is of a model's, an atlas's or an
    image's product. The whole starts with a letter, so that no spreadsheet takes it for a number.
    """
    labels = [record.get("inputs", {}).get("image"), record.get("volumes_ml"), record.get("edits")]
    parts = ["r" + digest(labels)[:10]]
    for key, made in sorted(record.get("products", {}).items()):
        if key.count(":") == 1:
            volumes = [own["volume_ml"] for own in record.get(f"{key}:sizes", {}).values()]
            parts.append(digest([key, made["made_with"], volumes])[:6])
    return "-".join(parts)


def still_holds(judged: str, present: str) -> bool:
    """Return whether a result still has all that was judged, by the two fingerprints."""
    return {*judged.split("-")} <= {*present.split("-")}
