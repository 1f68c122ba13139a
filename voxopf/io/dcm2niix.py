"""This module runs dcm2niix on the files of one series."""

import subprocess
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError, optional, printable
from voxopf.io import dicom_files
from voxopf.io.dicom_series import Series

_FLAGS = ("-g", "i", "-z", "n", "-b", "y", "-ba", "y", "-c", "", "-f", "%s", "-s", "y", "-o", ".")
_ALL_OR_SOME_CONVERTED = (0, 8)
_BY_PRODUCTS = ("_ROI", "_Tilt", "_Eq")
"""With these marks dcm2niix names overlay planes, and the copies that it has resampled."""
_GAP_PHRASES = ("Missing images", "Interslice distance varies", "not divisible")
"""With these words dcm2niix reports gaps, also those that only private tags or frames reveal."""


def convert_series(folder: Path, series: Series, stage: Path) -> tuple[list[Path], list[str]]:
    """Return the NIfTI files of a series, such as one for each echo, and dcm2niix's complaints.

    The converter sees only numbered copies in ``stage``, by relative paths. So its complaints
    cannot name the patient's folder, and no path has to survive the locale's encoding.
    """
    program = optional("dcm2niix", f"{folder}: reading DICOM").bin
    copies = {f"{number}.dcm": one.path for number, one in enumerate(series.slices)}
    for name, path in copies.items():
        (stage / name).write_bytes(dicom_files.missing_preamble(path) + path.read_bytes())
    (stage / "files.txt").write_text("\n".join([*copies, ""]), "ascii")
    done = subprocess.run([program, *_FLAGS, "files.txt"], cwd=stage, capture_output=True)
    complaints = []
    for line in (done.stdout + b"\n" + done.stderr).decode(errors="replace").splitlines():
        level, _, text = line.partition(":")
        if level in ("Warning", "Error"):
            complaints.append(printable(text.strip()))
    complaints = [*dict.fromkeys(complaints)]
    files = [f for f in sorted(stage.glob("*.nii")) if not any(m in f.name for m in _BY_PRODUCTS)]
    gaps = [line for line in complaints if any(phrase in line for phrase in _GAP_PHRASES)]
    if gaps or not files or done.returncode not in _ALL_OR_SOME_CONVERTED:
        cause = "; ".join(gaps or complaints[-2:]) or f"exit status {done.returncode}"
        raise VoxopfError(
            f"{folder}: in series {series.number}, slices are missing or cut short, or dcm2niix "
            f"cannot decode them ({cause}); export the series again"
        )
    return files, complaints


def shear_to_slices(path: Path, series: Series) -> float | None:
    """Shear the affine so that each slice lies at its position, and return any tilt in degrees.

    This is needed because dcm2niix stacks the slices of a tilted gantry upright.
    """
    # The affine enters the digest in the scan's name, so this rounding to six digits must stay.
    positions = {
        tuple(float(f"{np.float32(mm):g}") for mm in one.position)
        for one in series.slices
        if len(one.position) == 3
    }
    with path.open("rb+") as file:
        header = nib.Nifti1Header.from_fileobj(file)
        count = header["dim"][3]
        if len(positions) != count or count < 2:
            return None
        affine = header.get_sform()
        corners = np.array([*positions]) * [-1, -1, 1]
        order = np.argsort(corners @ affine[:3, 2])
        step = (corners[order[-1]] - corners[order[0]]) / (count - 1)
        cosine = step @ affine[:3, 2] / np.linalg.norm(step) / np.linalg.norm(affine[:3, 2])
        tilt = np.degrees(np.arccos(min(cosine, 1)))
        if not 0.5 < tilt < 45:
            return None
        affine[:3, 2] = step
        header.set_sform(affine)
        header["qform_code"] = 0
        header["pixdim"][3] = np.linalg.norm(step)
        file.seek(0)
        file.write(header.binaryblock)
    return tilt
