"""From the public functions' loose arguments to the library's typed ones."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from voxopf.api.model import Model, load_model
from voxopf.core.errors import UsageError
from voxopf.io.images import PathLike, Source, open_series, open_volume
from voxopf.io.volume import Grid, Voxels
from voxopf.model.fitted import FittedModel
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources

Image = Source | Voxels
"""A path, a nibabel image, a pair of an array and its affine, or a bare array."""


def _is_bare(image: object) -> bool:
    """Whether it is an array with no affine of its own."""
    return hasattr(image, "dtype") and not hasattr(image, "affine")


def placed(image: Image, grid: Grid) -> Source:
    """A bare array is taken to lie on the scan's grid."""
    if not _is_bare(image):
        return cast(Source, image)
    array = cast(Voxels, image)
    if (*array.shape, 1)[:3] != grid.stored_shape:
        raise UsageError(
            f"an array of shape {array.shape} is not on the image's grid; add its affine"
        )
    return array, grid.stored_affine


def inputs(
    at: Resources,
    image: Image,
    affine: ArrayLike | None,
    mask: Image,
    train: Image | None = None,
    truth: Image | None = None,
    exclude: Image | None = None,
    channel: Image | Sequence[Image] = (),
    series: int | str | None = None,
    edits: Image | None = None,
) -> Inputs:
    if affine is not None and not _is_bare(image):
        raise UsageError("affine goes with an array; this image has its own")
    scan, channels = cast(Source, image if affine is None else (image, affine)), listed(channel)
    if series is not None:
        scan = open_series(Path(cast(str, image)).expanduser(), str(series), at.scratch)
    volume = (
        open_volume(scan, scratch=at.scratch)
        if any(map(_is_bare, (mask, train, truth, exclude, edits, *channels)))
        else None
    )

    def on_grid(given: Image) -> Source:
        return placed(given, volume.grid) if volume else cast(Source, given)

    maps = (train, truth, exclude, edits)
    drawn, true, excluded, painted = (None if given is None else on_grid(given) for given in maps)
    return Inputs(
        volume or scan, on_grid(mask), drawn, true, excluded, tuple(map(on_grid, channels)), painted
    )


def fitted(model: Model | PathLike | None) -> FittedModel | None:
    if model is None:
        return None
    return (model if isinstance(model, Model) else load_model(model))._fitted


def listed(images: Image | Sequence[Image]) -> list[Image]:
    """One image or several. A pair of an array and its affine is one."""
    if not isinstance(images, list | tuple):
        return [cast(Image, images)]
    is_pair = len(images) == 2 and isinstance(images[1], np.ndarray) and images[1].shape == (4, 4)
    return [cast(Image, images)] if is_pair and isinstance(images, tuple) else list(images)
