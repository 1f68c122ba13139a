"""Converting the public functions' loose arguments to the library's typed ones."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np

from voxopf.api.model import Model
from voxopf.core.errors import UsageError, recorded_warnings
from voxopf.geometry.grids import Grid
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.dicom import assign_series
from voxopf.io.images import PathLike, Source, open_series, open_volume
from voxopf.io.volume import Voxels
from voxopf.segment.inputs import COMPANIONS, Inputs
from voxopf.segment.resources import Resources

Image = Source | Voxels
"""An image is a path, a nibabel image, a pair of an array and its affine, or a bare array."""
Images = Source | Sequence[Source] | Mapping[str, Source]
Models = Model | PathLike | Sequence[Model | PathLike] | Mapping[str, Model | PathLike]
"""Images and models are given as one, as a list, or as a dictionary that names them."""


def _is_bare(image: object) -> bool:
    """Return whether an image is an array with no affine of its own."""
    return hasattr(image, "dtype") and not hasattr(image, "affine")


def with_affine(image: Image, grid: Grid) -> Source:
    """Return a bare array with the affine of ``grid``, and any other image unchanged."""
    if not _is_bare(image):
        return cast(Source, image)
    array = cast(Voxels, image)
    if (*array.shape, 1)[:3] != grid.stored_shape:
        raise UsageError(
            f"an array of shape {array.shape} is not on the image's grid; add its affine"
        )
    return array, grid.stored_affine


def inputs(given: Mapping[str, Any], at: Resources) -> Inputs:
    """Return a scan's inputs, picked from all the arguments of a public function."""
    with recorded_warnings() as warnings:  # Opening a scan here may warn about its header.
        found = _inputs(given, at)
    return replace(found, warnings=tuple(warnings))


def _inputs(given: Mapping[str, Any], at: Resources) -> Inputs:
    scan, affine = given["image"], given.get("affine")
    if affine is not None and not _is_bare(scan):
        raise UsageError("affine goes with an array; this image has its own")
    scan = scan if affine is None else (scan, affine)
    sources: list[Any] = [scan, *listed(given.get("channel"))]
    scan, *channels = (
        source if series is None else open_series(Path(source).expanduser(), series, at.scratch)
        for source, series in zip(sources, assign_series(sources, given.get("series")), strict=True)
    )
    maps = {role: given[role] for role in COMPANIONS if given.get(role) is not None}
    if any(map(_is_bare, (*maps.values(), *channels))):
        scan = open_volume(scan, scratch=at.scratch)
        maps = {role: with_affine(image, scan.grid) for role, image in maps.items()}
        channels = [with_affine(image, scan.grid) for image in channels]
    contrasts = parse_contrasts(given.get("contrasts"))
    return Inputs(scan, channels=tuple(channels), contrasts=contrasts, **maps)


def listed(images: Image | Sequence[Image] | None) -> list[Image]:
    """Return one image or several as a list. A pair of an array and its affine is one image."""
    if not isinstance(images, list | tuple):
        return [] if images is None else [cast(Image, images)]
    is_pair = len(images) == 2 and isinstance(images[1], np.ndarray) and images[1].shape == (4, 4)
    return [cast(Image, images)] if is_pair and isinstance(images, tuple) else list(images)
