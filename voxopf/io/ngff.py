"""This module reads and writes OME-Zarr's geometry (NGFF 0.1 to 0.6, and RFC 4)."""

import re
from collections.abc import Callable

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError, warn
from voxopf.io.units import millimetres_per

_DIRECTIONS = {
    "left-to-right": (1, 0, 0),
    "right-to-left": (-1, 0, 0),
    "posterior-to-anterior": (0, 1, 0),
    "anterior-to-posterior": (0, -1, 0),
    "inferior-to-superior": (0, 0, 1),
    "superior-to-inferior": (0, 0, -1),
}

Reader = Callable[[str], np.ndarray]
"""A reader returns the array at a path in the image's group."""


def check_version(version: object, title: str) -> None:
    if version and not re.match(r"0\.[1-6](?!\d)", str(version)):
        raise VoxopfError(
            f"{title}: is OME-Zarr {version}, and voxopf reads 0.1 to 0.6; convert it"
        )


def axes(multiscale: dict, transforms: list[dict] | None = None) -> list[dict]:
    """Return the axes of the finest level, or of the system that ``transforms`` lead to."""
    if systems := multiscale.get("coordinateSystems"):
        transforms = transforms or multiscale["datasets"][0]["coordinateTransformations"]
        output = transforms[-1].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((system for system in systems if system["name"] == name), systems[0])["axes"]
    return [{"name": a} if isinstance(a, str) else a for a in multiscale.get("axes", "tczyx")]


def affine(multiscale: dict, xyz: tuple[int, ...], read: Reader, title: str) -> np.ndarray:
    """Return the affine from voxels to RAS mm. ``xyz`` gives the array's axes of those names."""
    further = multiscale.get("coordinateTransformations") or []
    # From NGFF 0.6 on, each further transform leads to a coordinate system of its own.
    further = further[:1] if "coordinateSystems" in multiscale else further
    transforms = [*multiscale["datasets"][0].get("coordinateTransformations", []), *further]
    if not transforms:
        warn(f"{title}: records no voxel size, so 1 mm is assumed")
    world = axes(multiscale, transforms)
    sequence = {"type": "sequence", "transformations": transforms}
    matrix = _to_matrix(sequence, len(axes(multiscale)), read, title)
    rows = [[axis["name"].lower() for axis in world].index(name) for name in "xyz"]
    units = np.c_[[millimetres_per(world[row].get("unit"), title) for row in rows]]
    linear = units * matrix[np.ix_(rows, xyz)]
    origin = units[:, 0] * matrix[rows, -1]
    towards = np.array([_direction(world[row], n, title) for n, row in enumerate(rows)], float).T
    if not all(_orientation(world[row]) for row in rows):
        warn(f"{title}: records no orientation, so left and right are a guess: x points right")
    if np.linalg.matrix_rank(towards) < 3:
        raise VoxopfError(f"{title}: two of its axes have one orientation; mend them")
    return nib.affines.from_matvec(towards @ linear, towards @ origin)


def describe(affine: np.ndarray) -> dict:
    """Return an image's entry in ``multiscales``. The array's axes are the affine's, reversed.

    Each coordinate grows towards its axis's orientation. Version 0.4 cannot express a tilt.
    """
    towards = [sign * np.eye(3)[int(axis)] for axis, sign in nib.io_orientation(affine)[::-1]]
    values = [next(k for k, v in _DIRECTIONS.items() if (v == one).all()) for one in towards]
    transforms = [
        {"type": "scale", "scale": nib.affines.voxel_sizes(affine)[::-1].tolist()},
        {"type": "translation", "translation": (towards @ affine[:3, 3]).tolist()},
    ]
    space = {"type": "space", "unit": "millimeter"}
    return {
        "version": "0.4",
        "axes": [
            {"name": name, **space, "orientation": {"type": "anatomical", "value": value}}
            for name, value in zip("zyx", values, strict=True)
        ],
        "datasets": [{"path": "0", "coordinateTransformations": transforms}],
    }


def _orientation(axis: dict) -> str | None:
    given = axis.get("orientation") or axis.get("anatomicalOrientation")
    return given.get("value") if isinstance(given, dict) else given


def _direction(axis: dict, number: int, title: str) -> tuple[int, ...]:
    value = _orientation(axis)
    if value and value not in _DIRECTIONS:
        raise VoxopfError(f"{title}: its orientation '{value}' is not known for a human head")
    return _DIRECTIONS[value] if value else tuple(int(n == number) for n in range(3))


def _to_matrix(transform: dict, size: int, read: Reader, title: str) -> np.ndarray:
    """Return a coordinate transformation as a matrix in homogeneous coordinates."""
    kind = transform["type"]
    matrix = np.eye(size + 1)
    if kind == "sequence":
        for step in transform["transformations"]:
            matrix = _to_matrix(step, size, read, title) @ matrix
    elif kind in ("scale", "translation", "rotation", "affine"):
        values = np.array(transform.get(kind) or read(transform["path"]), float)
        if kind == "translation":
            matrix[:size, size] = values
        else:
            values = np.diag(values) if kind == "scale" else values
            matrix[: len(values), : values.shape[1]] = values
    elif kind != "identity":
        raise VoxopfError(f"{title}: its transformation '{kind}' is not one that voxopf can follow")
    return matrix
