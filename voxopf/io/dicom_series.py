"""This module sorts a folder's DICOM files into series, and finds missing slices, by headers."""

import io
import math
import re
import warnings
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from voxopf.core.errors import VoxopfError, optional, printable
from voxopf.io import dicom_files

_CT_AND_MR = {f"1.2.840.10008.5.1.4.1.1.{end}" for end in ("2", "2.1", "4", "4.1")}
"""These SOP classes are those of CT and MR images, plain and enhanced."""
_PIXEL_KEYWORDS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_UNDEFINED_LENGTH = 0xFFFFFFFF
_STUB_BYTES = 512
_SAME_POSITION_MM = 0.01
_SPACING_TOLERANCE_MM = 0.2


@dataclass
class Slice:
    """A slice is one file's header. Slices of one ``kind`` and orientation make a stack."""

    path: Path
    series: tuple[int, str]
    description: str
    instance: int
    shape: tuple[int, ...]
    kind: tuple[object, ...]
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    thickness: float
    is_cut: bool


@dataclass
class Series:
    """A series must not be used if it has a ``fault``, which says why."""

    number: int
    slices: list[Slice]
    fault: str = ""

    def describe(self) -> str:
        first = self.slices[0]
        depth = sum({(one.instance, one.position): one.shape[2] for one in self.slices}.values())
        size = f"{first.shape[0]} x {first.shape[1]} x {depth}"
        parts = (first.description, size, self.fault and "not whole")
        return printable(", ".join(filter(None, parts)))


def find_series(folder: Path) -> tuple[dict[str, Series], list[Path]]:
    """Return the folder's series by name, and the files of slices that cannot be read at all."""
    files = [*dicom_files.every_file(folder)]
    dicoms = {path for path in files if dicom_files.is_dicom(path)}
    if not dicoms:
        raise VoxopfError(f"{folder}: is a folder with no DICOM file; give an image")
    pydicom = optional("pydicom", f"{folder}: reading DICOM")
    slices, lost = [], []
    for path in sorted(dicoms):
        try:
            if found := _read_slice(pydicom, path):
                slices.append(found)
        except Exception:  # A damaged header makes pydicom fail in many different ways.
            lost.append(path)
    names = {_name_pattern(one.path) for one in slices}
    for path in files:
        if path not in dicoms and _name_pattern(path) in names and _is_blank(path):
            lost.append(path)
    series = _group_slices(slices)
    for path in {path.parent: path for path in lost}.values():
        count = sum(other.parent == path.parent for other in lost)
        for one in _series_that_may_own(path.parent, count, [*series.values()]):
            one.fault = f"slices are missing, as {path.name} is empty or cut short"
    return series, lost


def _name_pattern(path: Path) -> Path:
    return path.with_name(re.sub("[0-9]+", "0", path.name))


def _is_blank(path: Path) -> bool:
    return not any(dicom_files.first_bytes(path)[: dicom_files.PREAMBLE])


def _read_slice(pydicom: Any, path: Path) -> Slice | None:
    """Return a file's header, or None if the file is meant to hold no image, like a report."""
    preamble = dicom_files.missing_preamble(path)
    size = len(preamble) + path.stat().st_size
    with (
        io.BytesIO(preamble + path.read_bytes()) if preamble else path.open("rb") as file,
        warnings.catch_warnings(),
    ):
        # The warnings of pydicom quote the values of tags, which may identify the patient.
        warnings.filterwarnings("ignore", module="pydicom")
        header = pydicom.dcmread(file, defer_size=1024, force=True)
        keyword = next((keyword for keyword in _PIXEL_KEYWORDS if keyword in header), None)
        if keyword is None:
            sop_class = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
            if size < _STUB_BYTES or sop_class in _CT_AND_MR:
                raise EOFError("the file ends before its pixels")
            return None
        pixels = header.get_item(keyword, keep_deferred=True)
        syntax = header.file_meta.get("TransferSyntaxUID")
        is_deflated = syntax == pydicom.uid.DeflatedExplicitVRLittleEndian
        is_compressed = is_deflated or pixels.length == _UNDEFINED_LENGTH
        shape = tuple(_integer(header, key) for key in ("Columns", "Rows", "NumberOfFrames"))
        return Slice(
            path=path,
            series=(_integer(header, "SeriesNumber"), str(header.get("SeriesInstanceUID", ""))),
            description=str(header.get("SeriesDescription") or ""),
            instance=_integer(header, "InstanceNumber"),
            shape=shape,
            kind=(
                shape,
                _numbers(header, "EchoTime"),
                "DERIVED" in (header.get("ImageType") or ""),
            ),
            position=_numbers(header, "ImagePositionPatient"),
            orientation=_numbers(header, "ImageOrientationPatient"),
            thickness=max(_numbers(header, "SliceThickness"), default=0) or np.inf,
            is_cut=not is_compressed and pixels.value_tell + pixels.length > size,
        )


def _numbers(header: Any, keyword: str) -> tuple[float, ...]:
    """Return a tag's numbers. A tag that is absent, empty or malformed has none."""
    try:
        values = np.array(header.get(keyword), float).ravel()
    except (TypeError, ValueError):
        return ()
    return tuple(values.tolist()) if np.isfinite(values).all() else ()


def _integer(header: Any, keyword: str) -> int:
    return int(max(_numbers(header, keyword), default=1))


def _group_slices(slices: list[Slice]) -> dict[str, Series]:
    """Name series that share a number 5, 5a, 5b and so on, in dcm2niix's order: by UID's CRC."""
    groups = defaultdict(list)
    for one in slices:
        groups[one.series].append(one)
    series: dict[str, Series] = {}
    for number, uid in sorted(groups, key=lambda key: (key[0], zlib.crc32(key[1].encode()))):
        earlier = sum(other.number == number for other in series.values())
        letters = "z" * ((earlier - 1) // 26) + chr(ord("a") + (earlier - 1) % 26)
        name = f"{number}{letters if earlier else ''}"
        series[name] = Series(number, groups[number, uid], _find_fault(groups[number, uid]))
    return series


def _count_skipped(slices: list[Slice]) -> int:
    """Return how many instance numbers are absent between the first and the last."""
    instances = {one.instance for one in slices}
    return max(instances) - min(instances) + 1 - len(instances)


def _series_that_may_own(folder: Path, lost_count: int, series: list[Series]) -> list[Series]:
    """Return the series that may own a folder's unreadable slices.

    If gaps in the instance numbers account for all those slices, only the series with gaps do.
    """
    gaps = []
    for one in series:
        if here := [own for own in one.slices if own.path.parent == folder]:
            gaps.append((one, _count_skipped(here)))
    is_explained = sum(count for _, count in gaps) >= lost_count
    return [one for one, count in gaps if count or not is_explained]


def _find_fault(slices: list[Slice]) -> str:
    """Return why a series is not whole, or an empty text. A file's copies count once."""
    if cut := [one.instance for one in slices if one.is_cut]:
        return f"slices are missing, as number {cut[0]} is cut short"
    located = [one for one in slices if len(one.position) == 3 and len(one.orientation) == 6]
    stacks = {(one.kind, *np.round(one.orientation, 2)): one for one in located}
    for example in stacks.values():
        stack = {
            (one.instance, one.position)
            for one in located
            if one.kind == example.kind and math.dist(one.orientation, example.orientation) < 0.01
        }
        normal = np.cross(example.orientation[:3], example.orientation[3:])
        steps = np.diff(np.sort([normal @ position for _, position in stack]))
        boundaries = np.flatnonzero(steps > _SAME_POSITION_MM)
        if not len(boundaries):
            continue
        spacings = steps[boundaries]
        if np.abs(spacings - spacings[0]).max() > _SPACING_TOLERANCE_MM:
            return (
                f"slices are missing (they lie {spacings.min():g} to {spacings.max():g} mm apart)"
            )
        if np.ptp(np.diff([-1, *boundaries, len(steps)])):
            return "slices are missing (some positions have fewer images than others)"
        if _count_skipped(slices) and spacings[0] > 1.9 * example.thickness:
            return "slices are missing, at even steps"
    return ""
