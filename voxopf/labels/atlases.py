"""An atlas is a label map, or a stack that has a map of probabilities for each region."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, one_line
from voxopf.io.images import Source, open_volume
from voxopf.io.volume import Volume

_FULL_RANGES = (1, 100, 255)


def open_atlas(source: Source) -> Volume:
    """Return an atlas as a label map. A stack's first map gets the code 1."""
    image: object = source
    if isinstance(source, tuple) and len(getattr(source[0], "shape", ())) == 4:
        image = nib.Nifti1Image(np.asarray(source[0], np.float32), source[1])
    elif isinstance(source, str | os.PathLike):
        with suppress(Exception):  # Opening it as a volume says what is wrong.
            image = nib.load(Path(source).expanduser(), keep_file_open=True)
    if not isinstance(image, SpatialImage) or len(image.shape) != 4 or image.shape[3] == 1:
        return open_volume(source, title="atlas")
    title = image.get_filename() or "atlas"
    if image.shape[3] > limits.CLASSES:
        raise VoxopfError(f"{title}: has {image.shape[3]:,} maps; {limits.CLASSES:,} can be")
    try:
        codes = _most_likely(image)
    except (OSError, EOFError, ValueError) as error:
        raise VoxopfError(f"{title}: is damaged or cut short ({one_line(error)})") from error
    volume = open_volume((codes, image.affine), title=title)
    return replace(volume, files=(Path(title),) if image.get_filename() else ())


def _most_likely(image: SpatialImage) -> np.ndarray:
    """Return each voxel's most likely region, or 0 where it is more likely to lie in none."""
    codes = np.zeros(image.shape[:3], np.uint16, order="F")
    best, total = (np.zeros_like(codes, np.float32) for _ in range(2))
    for number in range(image.shape[3]):
        values = np.nan_to_num(np.asarray(image.dataobj[..., number], np.float32)).clip(0)
        codes[values > best] = number + 1
        np.maximum(best, values, out=best)
        total += values
    top = float(best.max())
    certain = next((full for full in _FULL_RANGES if full / 2 < top <= 1.001 * full), top)
    return codes * (best >= certain - total)
