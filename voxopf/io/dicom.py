"""This module turns a DICOM series into NIfTI, keeping no patient's tag and no folder's name."""

import hashlib
import json
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
from isal import igzip, igzip_lib

from voxopf.core.errors import VoxopfError
from voxopf.io import contrasts, names
from voxopf.io.dcm2niix import convert_series, shear_to_slices
from voxopf.io.dicom_series import Series, find_series
from voxopf.io.nifti import inflated
from voxopf.io.scratch import Scratch, whole_file, write_text
from voxopf.io.tables import content_digest, digest, format_json

_FREE_TEXT = ("descrip", "aux_file", "db_name", "intent_name")


def assign_series(sources: Sequence[object], series: object) -> list[str | None]:
    """Return a series number or None for each source. ``5,7`` go to the DICOM folders in order."""
    given = series if isinstance(series, list | tuple) else [] if series is None else [series]
    numbers = (part.strip() for one in given for part in str(one).split(","))
    return [next(numbers, None) if is_dicom_folder(source) else None for source in sources]


def is_dicom_folder(source: object) -> bool:
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    return bool(path and path.is_dir() and not names.is_zarr(path))


class Converted(NamedTuple):
    """A converted series has a NIfTI file, dcm2niix's complaints and the header's contrast."""

    file: Path
    notes: tuple[str, ...]
    contrast: str | None


def convert(folder: Path, name: str | None, into: Path) -> Converted:
    """Return the NIfTI file of one series in ``into``. A series is converted there only once.

    A small hidden file, named by a digest of the series' files, remembers each conversion.
    """
    series_name, series = _choose_series(folder, name.partition("_")[0] if name else None)
    content = sorted(str(content_digest(one.path)) for one in series.slices)
    receipt = into / f".converted-{digest([series_name, name, content])[:16]}.json"
    if receipt.exists():
        file_name, notes, contrast = json.loads(receipt.read_text("utf-8"))
        if (file := into / Path(file_name).name).exists():
            check_kept(file)
            return Converted(file, tuple(notes), contrast)
    converted = _write_nifti(folder, name, series_name, series, into)
    write_text(receipt, format_json([converted.file.name, converted.notes, converted.contrast]))
    return converted


def _write_nifti(
    folder: Path, name: str | None, series_name: str, series: Series, into: Path
) -> Converted:
    """Write one series as NIfTI, under a name made of its number and a digest of its content."""
    with Scratch(into) as stage:
        chosen, stem, notes = _convert_chosen(folder, name, series_name, series, stage)
        with chosen.open("rb+") as file:
            header = nib.Nifti1Header(file.read(nib.Nifti1Header.sizeof_hdr), check=False)
            for field in _FREE_TEXT:
                header[field] = b""
            file.seek(0)
            file.write(header.binaryblock)
            file.seek(0)
            name = f"series{stem}-{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}.nii.gz"
            file.seek(0)
            with (
                (stage / name).open("wb") as raw,
                igzip.IGzipFile("", "wb", 1, raw, mtime=0) as zipped,
            ):
                shutil.copyfileobj(file, zipped)
        keep(stage / name, into)
        sidecar = chosen.with_suffix(".json")
        text = sidecar.read_text("utf-8", "replace") if sidecar.exists() else "{}"
        contrast = contrasts.from_dicom(json.loads(text, strict=False))
        return Converted(into / name, tuple(notes), contrast)


def keep(converted: Path, folder: Path) -> None:
    """Copy a converted series into a folder, unless it is there already."""
    check_kept(target := folder / converted.name)
    if not target.exists():
        with whole_file(target) as staged:
            shutil.copy(converted, staged)


def check_kept(target: Path) -> None:
    """Refuse a converted series that the user has changed, as by defacing."""
    if not target.exists():
        return
    content = hashlib.sha256()
    with suppress(EOFError, igzip_lib.IsalError):  # type: ignore[arg-type]
        for piece in inflated(target):
            content.update(piece)
    if not names.stem(target).endswith(content.hexdigest()[:8]):
        raise VoxopfError(
            f"{target}: was changed since voxopf wrote it; move it, or segment that file"
        )


def _choose_series(folder: Path, name: str | None) -> tuple[str, Series]:
    """Return the name and the headers of the series that is asked for, or of the only one."""
    series, lost = find_series(folder)
    again = "export the series again"
    if name in series or (name is None and len(series) == 1):
        own_name = name or next(iter(series))
        chosen = series[own_name]
        if chosen.fault:
            raise VoxopfError(f"{folder}: in series {chosen.number}, {chosen.fault}; {again}")
        if name or not lost:  # Otherwise the unreadable files may be the series that was meant.
            return own_name, chosen
    if lost and len(series) < 2:
        raise VoxopfError(f"{lost[0]}: is empty or cut short, so slices are missing; {again}")
    if not series:
        raise VoxopfError(f"{folder}: none of its DICOM files holds an image; {again}")
    raise _ask_for_choice(folder, name, {own: one.describe() for own, one in series.items()})


def _convert_chosen(
    folder: Path, name: str | None, series_name: str, series: Series, stage: Path
) -> tuple[Path, str, list[str]]:
    """Return the chosen NIfTI file, its name without a digest, and the notes on its conversion.

    A series may hold several volumes. Their names add dcm2niix's suffix, as in 5_e2 for an echo.
    """
    files, notes = convert_series(folder, series, stage)
    volumes = {series_name + file.stem.lstrip("-0123456789"): file for file in files}
    if name in volumes:
        file = volumes[name]
    elif len(files) == 1 and name in (None, series_name):
        file = files[0]
    else:
        shapes = {own: nib.Nifti1Image.from_filename(one).shape for own, one in volumes.items()}
        choices = {own: " x ".join(map(str, shape)) for own, shape in shapes.items()}
        raise _ask_for_choice(folder, None if name == series_name else name, choices)
    instances = {one.instance for one in series.slices}
    if len(instances) > 1 and min(instances) > 1:
        notes.append(f"Its slices start at number {min(instances)}, so some may be missing.")
    if tilt := shear_to_slices(file, series):
        notes.append(f"Its slices are tilted by {tilt:.0f}°, as its header says.")
    stem = file.stem + series_name.removeprefix(str(series.number))
    return file, stem, [f"dcm2niix, on series {series.number}: {note}" for note in notes]


def _ask_for_choice(folder: Path, name: str | None, choices: dict[str, str]) -> VoxopfError:
    listed = ", ".join(f"{own} ({description})" for own, description in choices.items())
    cause = f"has no series {name}" if name else f"holds {len(choices)} series"
    return VoxopfError(
        f"{folder}: {cause}; choose with --series: {listed}. A --channel's follows, as in 5,7"
    )
