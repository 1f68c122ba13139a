"""Where an OME-Zarr image's voxels lie, by its metadata (NGFF 0.1 to 0.6, and RFC 4)."""

import re
from collections.abc import Callable

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError, warn
from voxopf.io.units import millimetres_per

_TOWARDS = {
    "left-to-right": (1, 0, 0),
    "right-to-left": (-1, 0, 0),
    "posterior-to-anterior": (0, 1, 0),
    "anterior-to-posterior": (0, -1, 0),
    "inferior-to-superior": (0, 0, 1),
    "superior-to-inferior": (0, 0, -1),
}

Reader = Callable[[str], np.ndarray]
"""Reads an array of the image's group by its path."""


def check_version(version: object, title: str) -> None:
    if version and not re.match(r"0\.[1-6](?!\d)", str(version)):
        raise VoxopfError(
            f"{title}: is OME-Zarr {version}, and voxopf reads 0.1 to 0.6; convert it"
        )


def axes(scales: dict, changes: list[dict] | None = None) -> list[dict]:
    """Those of the finest level, or of the coordinate system that ``changes`` lead to."""
    if systems := scales.get("coordinateSystems"):
        output = (changes or scales["datasets"][0]["coordinateTransformations"])[-1].get("output")
        name = output.get("name") if isinstance(output, dict) else output
        return next((system for system in systems if system["name"] == name), systems[0])["axes"]
    return [{"name": a} if isinstance(a, str) else a for a in scales.get("axes", "tczyx")]


def affine(scales: dict, xyz: tuple[int, ...], read: Reader, title: str) -> np.ndarray:
    """From voxels to RAS mm. ``xyz`` says which of the array's axes have those names."""
    further = scales.get("coordinateTransformations") or []
    # From 0.6 on, each of these leads to a coordinate system of its own.
    further = further[:1] if "coordinateSystems" in scales else further
    changes = [*scales["datasets"][0].get("coordinateTransformations", []), *further]
    if not changes:
        warn(f"{title}: records no voxel size, so 1 mm is assumed")
    own, world = axes(scales), axes(scales, changes)
    matrix = _matrix({"type": "sequence", "transformations": changes}, len(own), read, title)
    rows = [[axis["name"].lower() for axis in world].index(name) for name in "xyz"]
    units = np.c_[[millimetres_per(world[row].get("unit"), title) for row in rows]]
    linear, origin = units * matrix[np.ix_(rows, xyz)], units[:, 0] * matrix[rows, -1]
    towards = np.array([_direction(world[row], n, title) for n, row in enumerate(rows)], float).T
    if not all(_orientation(world[row]) for row in rows):
        warn(f"{title}: records no orientation, so left and right are a guess: x points right")
    if np.linalg.matrix_rank(towards) < 3:
        raise VoxopfError(f"{title}: two of its axes have one orientation; mend them")
    return nib.affines.from_matvec(towards @ linear, towards @ origin)


def describe(affine: np.ndarray) -> dict:
    """An image's entry in ``multiscales``. Its array's axes are the affine's, in reverse.

    Each coordinate grows towards its axis's orientation. Version 0.4 cannot express a tilt.
    """
    towards = [sign * np.eye(3)[int(axis)] for axis, sign in nib.io_orientation(affine)[::-1]]
    values = [next(k for k, v in _TOWARDS.items() if (v == one).all()) for one in towards]
    changes = [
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
        "datasets": [{"path": "0", "coordinateTransformations": changes}],
    }


def _orientation(axis: dict) -> str | None:
    given = axis.get("orientation") or axis.get("anatomicalOrientation")
    return given.get("value") if isinstance(given, dict) else given


def _direction(axis: dict, number: int, title: str) -> tuple[int, ...]:
    value = _orientation(axis)
    if value and value not in _TOWARDS:
        raise VoxopfError(f"{title}: its orientation '{value}' is not known for a human head")
    return _TOWARDS[value] if value else tuple(int(n == number) for n in range(3))


def _matrix(change: dict, size: int, read: Reader, title: str) -> np.ndarray:
    """A coordinate transformation, in homogeneous coordinates."""
    kind, matrix = change["type"], np.eye(size + 1)
    if kind == "sequence":
        for step in change["transformations"]:
            matrix = _matrix(step, size, read, title) @ matrix
    elif kind in ("scale", "translation", "rotation", "affine"):
        values = np.array(change[kind] if change.get(kind) else read(change["path"]), float)
        if kind == "translation":
            matrix[:size, size] = values
        else:
            values = np.diag(values) if kind == "scale" else values
            matrix[: len(values), : values.shape[1]] = values
    elif kind != "identity":
        raise VoxopfError(f"{title}: its transformation '{kind}' is not one that voxopf can follow")
    return matrix
