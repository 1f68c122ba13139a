"""DICOM, through dcm2niix. Nothing about the patient is kept, not even the folder's name."""

import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import nibabel as nib
from isal import igzip

from voxopf.core.errors import VoxopfError, optional
from voxopf.io.scratch import Scratch, publish

_PREAMBLE = 128
_FREE_TEXT = ("descrip", "aux_file", "db_name", "intent_name")
_MOST_TRIED = 200


def holds_dicom(folder: Path) -> bool:
    """Scanners give their files any name, and nest them, so this goes by content."""
    files = (path for path in folder.rglob("*") if path.is_file())
    for _, path in zip(range(_MOST_TRIED), files, strict=False):
        with path.open("rb") as file:
            if file.read(_PREAMBLE + 4)[_PREAMBLE:] == b"DICM":
                return True
    return False


def convert(folder: Path, series: str | None, into: Path) -> Path:
    """Write one series as NIfTI, under a name made of its number and a digest of its voxels."""
    if not holds_dicom(folder):
        raise VoxopfError(f"{folder}: is a folder with no DICOM file; give an image")
    program = optional("dcm2niix", f"{folder}: reading DICOM").bin
    with Scratch(into) as stage:
        flags = ["-g", "i", "-z", "n", "-b", "y", "-ba", "y", "-c", "", "-f", "%s", "-d", "9"]
        subprocess.run([program, *flags, "-o", stage, folder.absolute()], capture_output=True)
        chosen = _choose(folder, series, {path.stem: path for path in stage.glob("*.nii")})
        with chosen.open("rb+") as file:
            header = nib.Nifti1Header(file.read(nib.Nifti1Header.sizeof_hdr), check=False)
            for field in _FREE_TEXT:
                header[field] = b""
            file.seek(0)
            file.write(header.binaryblock)
            file.seek(0)
            name = (
                f"series{chosen.stem}-{hashlib.file_digest(file, 'sha256').hexdigest()[:8]}.nii.gz"
            )
            file.seek(0)
            with (
                (stage / name).open("wb") as raw,
                igzip.IGzipFile("", "wb", 1, raw, mtime=0) as zipped,
            ):
                shutil.copyfileobj(file, zipped)
        publish(stage / name, into / name)
    return into / name


def _choose(folder: Path, series: str | None, converted: dict[str, Path]) -> Path:
    if not converted:
        raise VoxopfError(f"{folder}: dcm2niix could make no volume of it; export the series again")
    if series in converted or (series is None and len(converted) == 1):
        return converted[series or next(iter(converted))]
    in_order = sorted(converted, key=lambda name: (int(re.findall(r"^\d*", name)[0] or 0), name))
    listed = ", ".join(f"{name} ({_described(converted[name])})" for name in in_order)
    cause = f"has no series {series}" if series else f"holds {len(converted)} series"
    raise VoxopfError(
        f"{folder}: {cause}; choose with --series: {listed}. "
        "A --channel needs a folder of one series"
    )


def _described(converted: Path) -> str:
    sidecar = converted.with_suffix(".json")
    facts = (
        json.loads(sidecar.read_text("utf-8", "replace"), strict=False) if sidecar.exists() else {}
    )
    shape = " x ".join(map(str, nib.Nifti1Image.from_filename(converted).shape))
    return ", ".join(filter(None, (facts.get("SeriesDescription"), shape)))
