"""The subjects' records of change, and the table and the sentences that are rebuilt from them."""

import json
from collections import Counter
from collections.abc import Container, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from voxopf.cohort.rows import Row
from voxopf.core.errors import VoxopfError
from voxopf.io.tables import digest
from voxopf.outputs.layout import CHANGE_PAGE, CHANGE_RECORD
from voxopf.results.record import Record

FORMAT = 1
"""This is the format of ``SUBJECT_change.json``."""
ChangeRecord = dict[str, Any]

COLUMNS = {
    "subject": "The person.",
    "name": "The visit's name, as in summary.tsv.",
    "visit": "The visit's number, from 1.",
    "days": "The days since the first visit.",
    "years": "The time since the first visit, in years of 365.25 days.",
    "region": "The brain (GM and WM), a tissue, the ventricles, a structure or a parcel.",
    "volume_ml": "The region's volume in mL, measured with all the subject's visits together.",
    "change_percent": "Its change since the first visit, in per cent of its volume then.",
    "change_percent_a_year": "That change divided by the years, in per cent a year.",
    "flags": "A word for each reason to look at the subject's page before its figures are used.",
}
LESION_COLUMNS = {
    f"{kind}_{ending}": f"The {what} of the {kind} lesions since the visit before, "
    "in the row of the brain."
    for kind in ("new", "grown", "shrunk")
    for ending, what in (("lesion_count", "number"), ("lesions_ml", "changed mL"))
}
KEYS = {
    "change_format": "The number of the file's format.",
    "subject": COLUMNS["subject"],
    "version": "The version of voxopf that measured the change.",
    "likeness": "The least correlation between the aligned brains' detail, from 0 to 1.",
    "flags": "A word for each reason to look at the subject's page.",
    "sentences": "A sentence for each of those flags.",
    "made_of": "A digest of the visits and their days, by which a rerun knows its work.",
    "outputs": "The subject's other files.",
    "visits": "The visits in order, each with the keys below.",
    **{f"visits.{key}": COLUMNS[key] for key in ("name", "days")},
    "visits.change_percent": "Each region's change since the first visit, in per cent.",
    "visits.volumes_ml": "Each region's volume, in mL.",
    "visits.skull_scale_percent": "The scanner's drift that was taken out, in per cent of volume.",
    "visits.qc_flags": "The flags of the visit's own result.",
    "visits.basis": "A digest of that result, which shows when the change is out of date.",
    **{
        f"visits.{key}": text.partition(", in the row")[0] + "."
        for key, text in LESION_COLUMNS.items()
    },
}
"""These are the keys of ``SUBJECT_change.json``."""
_DAYS_A_YEAR = 365.25


def read_change(path: Path) -> ChangeRecord:
    """Return the record in a file. It is empty if the file is missing, or is not ours."""
    try:
        saved = json.loads(path.read_text("utf-8"))
    except (OSError, ValueError):
        return {}
    if not isinstance(saved, dict) or "change_format" not in saved:
        return {}
    if saved["change_format"] > FORMAT:
        raise VoxopfError(f"{path}: was written by a later release of voxopf; upgrade voxopf")
    return saved


def change_files(root: Path) -> list[Path]:
    return sorted([*root.glob(f"*_{CHANGE_RECORD}"), *root.glob(f"sub-*/*_{CHANGE_RECORD}")])


def page_of(record: Path) -> Path:
    return record.with_name(record.name.removesuffix(CHANGE_RECORD) + CHANGE_PAGE)


def basis_of(record: Record) -> str:
    """Return a digest of what a visit's result brings to a change: its inputs and its labels."""
    return digest([record["inputs"], record["volumes_ml"], record.get("structures_ml")])[:16]


def shared_visits(subjects: Sequence[ChangeRecord]) -> list[str]:
    """Return the names of the visits that several subjects have, as after one is renamed."""
    counts = Counter(visit["name"] for change in subjects for visit in change["visits"])
    return [name for name, count in counts.items() if count > 1]


def rows_of(
    change: ChangeRecord,
    results: Mapping[str, Record] | None = None,
    marked: Mapping[str, Container[str]] | None = None,
) -> Iterator[Row]:
    """Yield a subject's rows of ``change.tsv``. ``results`` are the folder's records by name.

    ``marked`` has further flags, each with the names of the visits that raise it.
    """
    flags = [*change["flags"]]
    for flag, names in (marked or {}).items():
        flags += [flag] if any(own["name"] in names for own in change["visits"]) else []
    for visit in change["visits"] if results is not None else ():
        own = results.get(visit["name"], {}) if results else {}
        if visit["basis"] != ("volumes_ml" in own and basis_of(own)) and "out_of_date" not in flags:
            flags.append("out_of_date")
    for number, visit in enumerate(change["visits"], 1):
        years = None if visit["days"] is None else visit["days"] / _DAYS_A_YEAR
        for region, percent in visit["change_percent"].items():
            yield {
                "subject": change["subject"],
                "name": visit["name"],
                "visit": number,
                "days": visit["days"],
                "years": years and round(years, 4),
                "region": region,
                "volume_ml": round(visit["volumes_ml"][region], 4),
                "change_percent": round(percent, 4),
                "change_percent_a_year": round(percent / years, 4) if years else None,
                "flags": ",".join(flags),
            } | {
                column: (value := visit[column]) and round(value, 4)
                for column in LESION_COLUMNS
                if region == "brain" and column in visit
            }


def sentences(changes: Sequence[ChangeRecord]) -> str:
    """Return the paragraph of ``methods.md`` on change."""
    scaled = sum("no_skull_scale" not in change["flags"] for change in changes)
    text = (
        "For each subject, the visits were aligned in their mean space, so that none was favoured, "
        "and each was resampled once. "
    )
    if scaled:
        some = "" if scaled == len(changes) else f", in {scaled} of the {len(changes)} subjects"
        text += "The scanner's drift in scale was taken from the skull, as in SIENA "
        text += f"(Smith et al., 2002){some}. "
    if scaled < len(changes):
        text += f"No drift in scale was corrected in {len(changes) - scaled} "
        text += f"of the {len(changes)} subjects. "
    text += (
        "The visits' intensities were matched, and they were registered nonlinearly to their mean. "
        "A region's volume at a visit was the sum of the Jacobian's determinant over the region."
    )
    if any("new_lesion_count" in change["visits"][0] for change in changes):
        text += (
            " Lesions that came, grew or shrank were found in each two successive FLAIRs by an "
            "optimum-path forest, trained on changes that were painted into patients' scans."
        )
    return text
