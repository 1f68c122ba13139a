"""A result as the files of FSL's FAST: their names, types and class order."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core import boxes
from voxopf.core.errors import UsageError
from voxopf.io.nifti import as_image, write_nifti
from voxopf.io.scratch import Scratch, publish, refuse_to_replace
from voxopf.products.fractions import FRACTIONS
from voxopf.segment.maps import LABELS, MASK
from voxopf.segment.segmentation import Segmentation

_SUFFIXES = {
    "NIFTI": ".nii",
    "NIFTI_GZ": ".nii.gz",
    "NIFTI_PAIR": ".hdr",
    "NIFTI_PAIR_GZ": ".hdr.gz",
}
_MIXELTYPES = np.array([0, 0, 1, 3, 2, 4, 5, 5], np.int32)
"""By the tissues that a voxel holds, as bits: 1 CSF, 2 GM, 4 WM."""


def suffix_of(output_type: str) -> str:
    if output_type not in _SUFFIXES:
        raise UsageError(f"FSLOUTPUTTYPE cannot be {output_type}; use {', '.join(_SUFFIXES)}")
    return _SUFFIXES[output_type]


@dataclass(frozen=True)
class FastFiles:
    """Which files to write. Fractions and probabilities are written if the result has them."""

    base: Path
    suffix: str
    segments: bool
    bias: bool
    restored: bool


def _maps(
    result: Segmentation, files: FastFiles, order: Sequence[int]
) -> Iterator[tuple[str, np.ndarray]]:
    """Each file's ending, and its voxels in the scan's own axis order."""
    grid, plan = result.survey.scan.grid, result.plan
    stores = {key: volume.data for key, volume in result.maps.items()}
    labels = np.asarray(stores[LABELS], np.int32)
    yield "seg", labels
    held = np.zeros(labels.shape, np.uint8)
    for number, key in enumerate(FRACTIONS if plan.settings.pve else ()):
        yield f"pve_{number}", (fraction := np.asarray(stores[key]))
        held += (fraction > 0) * np.uint8(1 << number)
    if plan.settings.pve:
        yield "pveseg", labels  # A voxel's largest fraction is its label's.
        yield "mixeltype", _MIXELTYPES[held]
    for number in range(3 * files.segments):
        yield f"seg_{number}", (labels == number + 1).astype(np.int32)
    for number, key in enumerate(plan.probabilities):
        yield f"prob_{number}", np.asarray(stores[key])
    whole, inside = boxes.whole(grid.shape), np.asarray(stores[MASK]) > 0
    for channel, position in enumerate(order if files.bias or files.restored else ()):
        contrast, nth = result.survey.contrasts[channel], f"_{position + 1}" * (len(order) > 1)
        bias = np.where(inside, grid.to_stored(contrast.grid.interpolate(contrast.bias, whole)), 1)
        if files.bias:
            yield f"bias{nth}", bias
        if files.restored:
            yield (
                f"restore{nth}",
                grid.to_stored(result.survey.scan.channels[channel].read(whole)) / bias,
            )


def write(result: Segmentation, files: FastFiles, order: Sequence[int]) -> list[Path]:
    """``order`` gives each channel's place on the command line. Earlier outputs are replaced."""
    folder, grid = files.base.parent, result.survey.scan.grid
    with Scratch(folder) as stage:
        for ending, values in _maps(result, files, order):
            path = stage / f"{files.base.name}_{ending}{files.suffix}"
            if ".hdr" in files.suffix:
                nib.save(nib.Nifti1Pair.from_image(as_image(values, grid)), path)
            else:
                write_nifti(path, values, grid)
        targets = [folder / path.name for path in sorted(stage.iterdir())]
        refuse_to_replace(targets, result.files)
        for target in targets:
            publish(stage / target.name, target)
    return targets
