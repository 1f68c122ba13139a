"""This module reads NRRD files whole, including 3D Slicer's segmentations."""

import re
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import nibabel as nib
import nrrd
import numpy as np

from voxopf.core.errors import VoxopfError, warn
from voxopf.geometry.grids import plain_grid
from voxopf.io.shapes import check_fits_in_memory, checked_shape
from voxopf.io.units import millimetres_per
from voxopf.io.volume import Volume

_TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (-1, 1, 1)),
    **dict.fromkeys(("left-posterior-superior", "lps"), (-1, -1, 1)),
}


def _read_header(file: BinaryIO) -> dict:
    # The lines are decoded here, because pynrrd would drop the accents of a segment's name.
    # The header ends where a list of data files starts.
    lines = (line.decode(errors="replace") for line in file)
    fields = takewhile(lambda line: not re.match(r"data ?file: *LIST\b", line), lines)
    return nrrd.read_header(fields)


def files_of(path: Path) -> list[Path]:
    """Return the header's file, and the data file that the header names, if any."""
    with path.open("rb") as file:
        header = _read_header(file)
    detached = header.get("data file", header.get("datafile"))
    return [path, path.parent / detached] if detached else [path]


def read_nrrd(path: Path) -> Volume:
    title = str(path)
    files = files_of(path)
    with path.open("rb") as file:
        text = file.read(2**20).split(b"\n\n")[0]
        if re.search(rb"(?m)^data ?file: *(LIST\b|\S*%\d*d\S* +-?\d)", text):
            raise VoxopfError(f"{path}: has its voxels in several files; save it as one .nrrd")
        if not files[-1].is_file():
            raise VoxopfError(f"{path}: its data file {files[-1].name} is missing; put it beside")
        file.seek(0)
        header = _read_header(file)
        check_fits_in_memory(tuple(map(int, header["sizes"])), title)
        data = nrrd.read_data(header, file, title)
    affine, spatial = _read_geometry(header, title)
    data = np.moveaxis(data, spatial, range(len(spatial)))
    class_names = None
    if "Segment0_Name" in header:
        data, class_names = _merge_segments(header, data.reshape(*data.shape[:3], -1), title)
    shape = checked_shape(data.shape, data.dtype, affine, title)
    grid = plain_grid(shape, affine)
    return Volume(data.reshape(shape), grid, title, (*files,), class_names=class_names)


def _read_geometry(header: dict, title: str) -> tuple[np.ndarray, list[int]]:
    """Return the affine to RAS mm, and which of the array's axes are spatial."""
    signs = _TO_RAS.get(header.get("space", "").lower())
    if signs is None or "space directions" not in header:
        warn(f"{title}: records no orientation, so left and right are a guess: LPS, as in ITK")
    plain = np.diag(header.get("spacings", np.ones(header["dimension"])))[:, -3:]
    directions = np.array(header.get("space directions", plain), float)
    spatial = [n for n, step in enumerate(directions) if np.isfinite(step).all() and step.any()]
    if directions[spatial].shape != (3, 3):
        raise VoxopfError(f"{title}: does not have three axes in space; give a single 3D volume")
    # Without directions, each axis has a unit of its own.
    by_axis = header.get("units", [""] * len(directions))
    units = header.get("space units") or [by_axis[axis] for axis in spatial]
    scale = [millimetres_per(unit.strip('"'), title) for unit in units]
    affine = nib.affines.from_matvec(directions[spatial].T, header.get("space origin", np.zeros(3)))
    return np.diag([*np.multiply(signs or _TO_RAS["lps"], scale), 1]) @ affine, spatial


def _merge_segments(
    header: dict, layers: np.ndarray, title: str
) -> tuple[np.ndarray, dict[int, str]]:
    """Return one label map from Slicer's layers (x, y, z, layers), and its codes' names.

    A segment keeps its value as its code, unless one in another layer has taken that.
    """
    numbers = [match[1] for key in header if (match := re.fullmatch(r"Segment(\d+)_Name", key))]
    codes = np.zeros(layers.shape[:3], np.uint16)
    class_names: dict[int, str] = {}
    for number in numbers:
        value = int(header.get(f"Segment{number}_LabelValue", 1))
        name = header[f"Segment{number}_Name"]
        layer = int(header.get(f"Segment{number}_Layer") or (number if layers.shape[3] > 1 else 0))
        voxels = layers[..., layer] == value
        if taken := codes[voxels].max(initial=0):
            raise VoxopfError(
                f"{title}: the segments '{class_names[taken]}' and '{name}' overlap; "
                "give each voxel one"
            )
        code = max(class_names) + 1 if value in class_names else value
        codes[voxels] = code
        class_names[code] = name
    return codes, class_names
