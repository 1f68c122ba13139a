"""The cohort's tables and index. They are rebuilt from the records, so jobs can share a folder."""

from pathlib import Path

from voxopf.cohort import outliers
from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.freesurfer import STRUCTURES
from voxopf.io.schemes import TISSUES
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_table, read_table
from voxopf.outputs.layout import FAILURE, INDEX, RECORD, STRUCTURE_TABLE, SUMMARY, OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.record import Record

Row = dict[str, str | float | None]

_OUR_COLUMNS = ("name", "status", "error", "notes", "input")
_BY_TISSUE = {
    "volumes_ml": "{}_ml",
    "pve_volumes_ml": "{}_pve_ml",
    "dice": "dice_{}",
    "dice_unseen": "dice_unseen_{}",
}
_LAST_COLUMNS = (
    "ICV_ml",
    *(f"{tissue}_of_ICV" for tissue in TISSUES),
    "CNR",
    "CJV",
    "SNR",
    "qc_flags",
)
"""Here a missing value is an empty cell, which R reads as NA. The others have kept ``n/a``."""


def check_folder(folder: Path) -> None:
    """Refuse a folder in which the summary would replace a file of the user's."""
    if folder.exists() and not folder.is_dir():
        raise VoxopfError(f"{folder}: is a file; give a folder to write into")
    if not folder.exists() and names.suffix(folder):
        raise UsageError(f"{folder}: is named like an image; give a folder to write into")
    if not _is_ours_or_free(folder / SUMMARY, _OUR_COLUMNS):
        raise VoxopfError(f"{folder / SUMMARY}: is not voxopf's and would be overwritten; move it")


def _is_ours_or_free(table: Path, columns: tuple[str, ...]) -> bool:
    try:
        return not table.is_file() or read_table(table, columns) is not None
    except VoxopfError:
        return False


def read_records(folder: Path, nested: bool) -> dict[OutputPaths, Record]:
    """A failure is the later news, since a success removes its file."""
    records: dict[OutputPaths, Record] = {}
    for ending in (RECORD, FAILURE):
        for path in folder.glob(("sub-*/**/" if nested else "") + f"*_{ending}"):
            if record := read_record(path):
                records[OutputPaths(path.parent, path.name.removesuffix(f"_{ending}"), nested)] = (
                    record
                )
    return dict(sorted(records.items(), key=lambda item: item[0].record))


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)


def row(record: Record, outlying: list[str]) -> Row:
    cells: Row = {"name": record["name"], "status": record["status"]}
    for key, column in _BY_TISSUE.items():
        for tissue, value in record.get(key, {}).items():  # type: ignore[attr-defined]
            cells[column.format(tissue)] = _rounded(value)
    cells["error"] = record.get("error")
    cells["notes"] = " ".join(record.get("warnings", []) + record.get("notes", [])) or None
    cells["input"] = record.get("input")
    icv, volumes, quality = record.get("icv_ml"), record.get("volumes_ml", {}), record.get("qc", {})
    shares = [volumes[tissue] / icv if icv and tissue in volumes else None for tissue in TISSUES]
    figures = [icv, *shares, quality.get("cnr"), quality.get("cjv"), quality.get("snr")]
    flags = ",".join([*quality.get("flags", []), *map(outliers.flag, outlying)])
    return cells | dict(zip(_LAST_COLUMNS, [*map(_rounded, figures), flags], strict=True))


def _write_summary(path: Path, rows: list[Row]) -> None:
    last = ("error", "notes", "input", *_LAST_COLUMNS)
    first = dict.fromkeys(["name", "status", *(c for row in rows for c in row if c not in last)])
    write_text(path, format_table(rows, [*first, *last], blank=_LAST_COLUMNS))


def _write_structures(path: Path, records: list[Record]) -> None:
    if not _is_ours_or_free(path, ("name", "icv_ml", *(name.lower() for name in STRUCTURES))):
        log.info("%s: is not voxopf's, so the table is voxopf_%s", path, path.name)
        path = path.with_name(f"voxopf_{path.name}")
    columns = ["ICV_ml", *STRUCTURES]
    rows = [
        {"name": record["name"], "ICV_ml": _rounded(record.get("icv_ml"))}
        | {name: _rounded(ml) for name, ml in record.get("structures_ml", {}).items()}
        for record in records
    ]
    write_text(path, format_table(rows, ["name", *columns], blank=columns))


def _write_index(
    folder: Path, records: dict[OutputPaths, Record], outlying: list[list[str]]
) -> None:
    from voxopf.quality import report

    rows = []
    for (paths, record), far in zip(records.items(), outlying, strict=True):
        page, thumbnail = (
            path.relative_to(folder) if path.name in record.get("outputs", ()) else None
            for path in (paths.report, paths.thumbnail)
        )
        figures = {name: figure.value for name, figure in outliers.figures(record).items()}
        rows.append(report.IndexRow(record, figures, far, page, thumbnail))
    index = folder / INDEX
    ours = not index.exists() or report.GENERATOR in index.read_bytes()
    write_text(index if ours else folder / f"voxopf_{INDEX}", report.index(rows))


def rebuild(folder: Path, nested: bool = False, with_index: bool = False) -> dict[OutputPaths, Row]:
    """Write until nothing has changed meanwhile: the last job to write then leaves all rows.

    Returns the summary's rows.
    """
    check_folder(folder)
    written, rows = None, []
    while (by_paths := read_records(folder, nested)) != written:
        records = list(by_paths.values())
        outlying = outliers.outliers([outliers.figures(record) for record in records])
        rows = [row(record, far) for record, far in zip(records, outlying, strict=True)]
        _write_summary(folder / SUMMARY, rows)
        if (
            any("structures_ml" in record for record in records)
            or (folder / STRUCTURE_TABLE).exists()
        ):
            _write_structures(folder / STRUCTURE_TABLE, records)
        reported = any(record.get("settings", {}).get("report") for record in records)
        if with_index or (reported and len(records) > 1):
            _write_index(folder, by_paths, outlying)
        written = by_paths
    return dict(zip(by_paths, rows, strict=True))
