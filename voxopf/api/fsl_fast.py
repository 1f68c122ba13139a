"""Standing in for FSL's ``fast``. This is not public in Python: see ``voxopf fast``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes
from voxopf.io import names
from voxopf.io.images import open_volume
from voxopf.options import Settings
from voxopf.outputs import fsl_fast
from voxopf.pipeline import segmenting
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.survey.findings import Hints

_EXTENSIONS = (".nii.gz", ".nii", ".hdr", ".hdr.gz")


def find_image(name: Path) -> Path:
    """Return the image file that a name stands for. As in FSL, the extension may be left out."""
    if name.is_file() or names.suffix(name):
        return name
    found = [path for end in _EXTENSIONS if (path := name.with_name(name.name + end)).is_file()]
    if len(found) > 1:
        raise VoxopfError(f"{name}: could be {found[0].name} or {found[1].name}; name the one")
    return found[0] if found else name


def run(
    images: Sequence[Path],
    settings: Settings,
    hints: Hints,
    files: fsl_fast.FastFiles,
    at: Resources,
) -> list[Path]:
    """Segment the images and write FAST's files. A T1 becomes the first channel, wherever it is."""
    Inputs(images[0], channels=tuple(images[1:]))  # This raises if there are too many channels.
    volumes = [open_volume(image, scratch=at.scratch) for image in images]
    if len({volume.grid.shape for volume in volumes}) > 1:
        raise VoxopfError(
            f"{images[-1]}: the channels differ in shape; use 'voxopf segment --channel'"
        )
    grid, order = volumes[0].grid, list(range(len(images)))
    above_zero = np.all([volume.raw(boxes.whole(grid.shape)) > 0 for volume in volumes], axis=0)
    mask = (grid.to_stored(above_zero), grid.stored_affine)

    def is_t1(number: int) -> bool:
        alone = Inputs(volumes[number], mask, hints=Hints(hints.has_bias))
        return PreparedScan(alone, Job(Settings(), None), at).survey.first.looks_t1

    if len(images) > 1 and (t1 := next(filter(is_t1, order), None)) is not None:
        order, hints = [t1, *(n for n in order if n != t1)], Hints(hints.has_bias)
    first, *further = (volumes[number] for number in order)
    inputs = Inputs(first, mask, channels=tuple(further), hints=hints)
    prepared = segmenting.prepare(inputs, Job(settings, None), at)
    result = segmenting.segment(prepared).result
    return fsl_fast.write(result, prepared.survey, files, [len(images) - n for n in order])
