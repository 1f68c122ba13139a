"""Running dcm2niix, and making out from its files and messages which series are whole."""

import json
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError, optional, printable
from voxopf.io import dicom_files

_FLAGS = ("-g", "i", "-z", "n", "-b", "y", "-ba", "y", "-c", "", "-f", "%s", "-v", "1", "-s", "y")
_SOME_CONVERTED = (0, 8)
"""Its exit statuses for all series, and for only some."""
_IMAGE = re.compile(
    r"^DICOM file: (.*)\n(?: .*\n)*? acq -?\d+ img (-?\d+) ser (\d+) .* valid 1 ", re.MULTILINE
)
_POSITION = re.compile(r"^DICOM file: (.*)\n patient position \S+\t(.*)$", re.MULTILINE)
_CONVERTED = re.compile(r"^Convert \d+ DICOM as (.*) \(.*\)$", re.MULTILINE)
_COMPLAINT = re.compile(r"^(?:Warning|Error): *(.*?)\s*$", re.MULTILINE)
_GAPS = re.compile("Missing images|Interslice distance varies|not divisible")


@dataclass
class Series:
    """``file`` is None if it could not be converted. ``fault`` says why it must not be used."""

    number: int
    file: Path | None
    fault: str = ""
    complaints: list[str] = field(default_factory=list)

    @property
    def facts(self) -> dict:
        if not self.file or not (sidecar := self.file.with_suffix(".json")).exists():
            return {}
        return json.loads(sidecar.read_text("utf-8", "replace"), strict=False)

    def describe(self) -> str:
        sides = nib.Nifti1Image.from_filename(self.file).shape if self.file else ()
        parts = (
            self.facts.get("SeriesDescription"),
            " x ".join(map(str, sides)),
            self.fault and "not whole",
        )
        return printable(", ".join(filter(None, parts)))


def convert_all(folder: Path, stage: Path) -> tuple[dict[str, Series], list[Path]]:
    """Every series by its name, and the files of slices that could not be read at all."""
    files, given = [*dicom_files.every_file(folder)], dict[str, Path]()
    for path in filter(dicom_files.is_dicom, files):
        if preamble := dicom_files.lost_preamble(path):
            (mended := stage / f"{len(given)}.dcm").write_bytes(preamble + path.read_bytes())
        given[str(mended if preamble else path.absolute())] = path
    if not given:
        raise VoxopfError(f"{folder}: is a folder with no DICOM file; give an image")
    (listed := stage / "files.txt").write_text("\n".join([*given, ""]), errors="surrogateescape")
    command = [optional("dcm2niix", f"{folder}: reading DICOM").bin, *_FLAGS, "-o", stage, listed]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    said = done.stdout.decode(errors="surrogateescape").replace("\r", "")
    images = {given[p]: (int(s), int(n)) for p, n, s in _IMAGE.findall(said) if p in given}
    series, parts = {}, _CONVERTED.split(said)
    for before, name in zip(parts[::2], (Path(p).name for p in parts[1::2]), strict=False):
        if found := re.fullmatch(r"(\d+)(?!.*_ROI\d).*", name):  # A ROI is an overlay plane.
            series[name] = _series(int(found[1]), stage / f"{name}.nii", before, images)
    places = [(images.get(given[p]), place) for p, place in _POSITION.findall(said) if p in given]
    for one in series.values():
        _follow_tilt(one, {place for image, place in places if image and image[0] == one.number})
    complaint = "; ".join(_complaints(parts[-1])[-2:]) or f"exit status {done.returncode}"
    if done.returncode not in _SOME_CONVERTED:
        series.clear()
    for number in {number for number, _ in images.values()} - {s.number for s in series.values()}:
        fault = f"slices are missing or cut short, or dcm2niix cannot decode them ({complaint})"
        series[str(number)] = Series(number, None, fault)
    beside: dict[Path, list[Path]] = {}
    for path in images:
        beside.setdefault(path.parent, []).append(path)
    lost = [
        f
        for f in files
        if f not in images and dicom_files.is_lost_slice(f, beside.get(f.parent, []))
    ]
    for path in lost:
        neighbours = {images[image] for image in beside.get(path.parent, ())}
        by_series = {s: [n for own, n in neighbours if own == s] for s, _ in neighbours}
        gaps = {s: max(held) - min(held) + 1 - len(held) for s, held in by_series.items()}
        # Unless the gaps account for all that this folder lost, any of its series may be short.
        is_known = sum(gaps.values()) >= sum(file.parent == path.parent for file in lost)
        numbers = {number for number, gap in gaps.items() if gap or not is_known}
        for one in (one for one in series.values() if one.number in numbers):
            one.fault = f"slices are missing, as {path.name} is empty or cut short"
    return series, lost


def _follow_tilt(series: Series, places: set[str]) -> None:
    """Shear the header, so that each slice lies where it says. dcm2niix stacks them upright."""
    assert series.file is not None
    with series.file.open("rb+") as file:
        header = nib.Nifti1Header.from_fileobj(file)
        affine, count = header.get_sform(), header["dim"][3]
        if len(places) != count or count < 2:
            return
        corners = np.loadtxt([*places]) * [-1, -1, 1]
        order = np.argsort(corners @ affine[:3, 2])
        step = (corners[order[-1]] - corners[order[0]]) / (count - 1)
        cosine = step @ affine[:3, 2] / np.linalg.norm(step) / np.linalg.norm(affine[:3, 2])
        if 0.5 < (tilt := np.degrees(np.arccos(min(cosine, 1)))) < 45:
            affine[:3, 2] = step
            header.set_sform(affine)
            header["qform_code"], header["pixdim"][3] = 0, np.linalg.norm(step)
            file.seek(0)
            file.write(header.binaryblock)
            series.complaints.append(f"Its slices are tilted by {tilt:.0f}°, as its header says.")


def _complaints(said: str) -> list[str]:
    """Without the paths, which may hold the patient's name."""
    lines = (
        re.sub(r"[:\s]*(?<!\S)['\"]?(/|[A-Z]:\\)\S.*", "", line)
        for line in _COMPLAINT.findall(said)
    )
    return [*dict.fromkeys(map(printable, lines))]


def _series(number: int, file: Path, said: str, images: dict[Path, tuple[int, int]]) -> Series:
    """``said`` is what dcm2niix printed on the way to this ``file``."""
    series = Series(number, file, complaints=_complaints(said))
    instances = sorted({instance for own, instance in images.values() if own == number})
    spacing = nib.Nifti1Image.from_filename(file).header["pixdim"][3]
    skips = instances and instances[-1] - instances[0] >= len(instances)
    if gaps := [*filter(_GAPS.search, series.complaints)]:
        series.fault = f"slices are missing ({gaps[-1]})"
    elif skips and spacing > 1.9 * series.facts.get("SliceThickness", spacing):
        series.fault = "slices are missing, at even steps"
    elif len(instances) > 1 and instances[0] > 1:
        series.complaints.append(
            f"Its slices start at number {instances[0]}, so some may be missing."
        )
    return series
