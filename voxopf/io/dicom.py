"""DICOM, through dcm2niix. No tag about the patient is kept, nor a file named after the folder."""

import hashlib
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
from isal import igzip, igzip_lib

from voxopf.core.errors import VoxopfError
from voxopf.io import contrasts, names
from voxopf.io.dcm2niix import Series, convert_all
from voxopf.io.nifti import inflated
from voxopf.io.scratch import Scratch, whole_file

_FREE_TEXT = ("descrip", "aux_file", "db_name", "intent_name")


def assign_series(sources: Sequence[object], series: object) -> list[str | None]:
    """One for each source. The numbers, as in ``5,7``, go to the DICOM folders in their order."""
    given = series if isinstance(series, list | tuple) else [] if series is None else [series]
    numbers = (part.strip() for one in given for part in str(one).split(","))
    return [next(numbers, None) if is_dicom_folder(source) else None for source in sources]


def is_dicom_folder(source: object) -> bool:
    path = Path(source).expanduser() if isinstance(source, str | Path) else None
    return bool(path and path.is_dir() and not names.is_zarr(path))


class Converted(NamedTuple):
    """A series as a NIfTI ``file``, the converter's complaints, and the header's ``contrast``."""

    file: Path
    notes: tuple[str, ...]
    contrast: str | None


def convert(folder: Path, series: str | None, into: Path) -> Converted:
    """Write one series as NIfTI, under a name made of its number and a digest of its content."""
    with Scratch(into) as stage:
        chosen = _choose(folder, series, *convert_all(folder, stage))
        assert chosen.file is not None
        with chosen.file.open("rb+") as file:
            header = nib.Nifti1Header(file.read(nib.Nifti1Header.sizeof_hdr), check=False)
            for field in _FREE_TEXT:
                header[field] = b""
            file.seek(0)
            file.write(header.binaryblock)
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:8]
            name = f"series{chosen.file.stem}-{digest}.nii.gz"
            file.seek(0)
            with (
                (stage / name).open("wb") as raw,
                igzip.IGzipFile("", "wb", 1, raw, mtime=0) as zipped,
            ):
                shutil.copyfileobj(file, zipped)
        keep(stage / name, into)
        notes = tuple(f"dcm2niix, on series {chosen.number}: {c}" for c in chosen.complaints)
        return Converted(into / name, notes, contrasts.from_dicom(chosen.facts))


def keep(converted: Path, folder: Path) -> None:
    """Copy a converted series there, unless it is there already."""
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


def _choose(folder: Path, name: str | None, series: dict[str, Series], lost: list[Path]) -> Series:
    again = "export the series again"
    if name in series or (name is None and len(series) == 1):
        chosen = series[name or next(iter(series))]
        if chosen.fault:
            raise VoxopfError(f"{folder}: in series {chosen.number}, {chosen.fault}; {again}")
        if name or not lost:  # Or the series that was meant may be the one that is lost.
            return chosen
    if lost and len(series) < 2:
        raise VoxopfError(f"{lost[0]}: is empty or cut short, so slices are missing; {again}")
    if not series:
        raise VoxopfError(f"{folder}: dcm2niix could make no volume of it; {again}")
    in_order = sorted(series, key=lambda own: (series[own].number, own))
    listed = ", ".join(f"{own} ({series[own].describe()})" for own in in_order)
    cause = f"has no series {name}" if name else f"holds {len(series)} series"
    raise VoxopfError(
        f"{folder}: {cause}; choose with --series: {listed}. A --channel's follows, as in 5,7"
    )
