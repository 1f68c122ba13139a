"""This module reads BrainWeb's raw files. They have no header, so their size tells the geometry."""

import re
from pathlib import Path

import nibabel as nib
import numpy as np
from isal import igzip

from voxopf.core.errors import VoxopfError
from voxopf.geometry.grids import Grid, plain_grid
from voxopf.io import names

_NORMAL_ORIGIN = (-90.0, -126.0, -72.0)
_GEOMETRIES = [
    ((181, 217, 181), (1, 1, 1), _NORMAL_ORIGIN),
    *(
        ((181, 217, n), (1, 1, mm), _NORMAL_ORIGIN)
        for n, mm in ((60, 3), (36, 5), (26, 7), (20, 9))
    ),
    ((362, 434, 362), (0.5, 0.5, 0.5), (-90.25, -126.25, -72.25)),
    ((256, 256, 181), (1, 1, 1), (-127.75, -145.75, -72.25)),
]
_TWELVE_BITS = 4095


def read_raw(path: Path) -> tuple[np.ndarray, Grid]:
    width = 2 if ".raws" in names.suffix(path) else 1
    by_size = {int(np.prod(geometry[0])) * width: geometry for geometry in _GEOMETRIES}
    with igzip.open(path, "rb") if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(max(by_size) + 1)
    if len(content) not in by_size:
        raise VoxopfError(
            f"{path}: no BrainWeb volume has this size, and a raw file has no header; "
            "download it again, as MINC"
        )
    shape, steps, origin = by_size[len(content)]
    values = np.frombuffer(content, np.uint8)
    if width == 2:  # BrainWeb documents big-endian files, but little-endian ones exist too.
        values = min((np.frombuffer(content, order) for order in (">u2", "<u2")), key=np.max)
        if values.max() > _TWELVE_BITS:
            raise VoxopfError(f"{path}: is not 12-bit data in either byte order; use MINC")
        if re.match(r"(subject\d\d|phantom_.*)_crisp", path.name, re.I) and values.max() > 15:
            values = np.rint(values / np.float32(16)).astype(np.uint8)  # Codes are stored x 16.
    affine = nib.affines.from_matvec(np.diag(np.array(steps, float)), origin)
    return values.reshape(shape, order="F"), plain_grid(shape, affine)
