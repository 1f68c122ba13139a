"""Writing a result as the files of FSL's FAST, with their names, types and class order."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core.errors import UsageError, log, warn
from voxopf.geometry import boxes
from voxopf.io import names
from voxopf.io.nifti import as_image, write_nifti
from voxopf.io.scratch import InputFiles, Scratch, publish
from voxopf.labels.schemes import TISSUES
from voxopf.products.fractions import FRACTIONS
from voxopf.results.maps import LABELS, MASK, probability_maps
from voxopf.results.result import Result
from voxopf.survey.findings import Survey

_SUFFIXES = {
    "NIFTI": ".nii",
    "NIFTI_GZ": ".nii.gz",
    "NIFTI_PAIR": ".hdr",
    "NIFTI_PAIR_GZ": ".hdr.gz",
}
_MIXELTYPES = np.array([0, 0, 1, 3, 2, 4, 5, 5], np.int32)
"""This table gives FAST's mixel type for a bit mask in which bit n means that pve_n is over 0."""
_ENDING = re.compile(r"(seg|pve|prob|bias|restore)(_\d)?|pveseg|mixeltype")


def suffix_of(output_type: str) -> str:
    if output_type not in _SUFFIXES:
        raise UsageError(f"FSLOUTPUTTYPE cannot be {output_type}; use {', '.join(_SUFFIXES)}")
    return _SUFFIXES[output_type]


@dataclass(frozen=True)
class FastFiles:
    """Which files to write. Fractions and probabilities are written if the result has them.

    Classes are numbered by rising mean intensity in channel 1, or by falling mean if ``falling``.
    """

    base: Path
    suffix: str
    segments: bool
    bias: bool
    restored: bool
    falling: bool


def _maps(
    result: Result, survey: Survey, files: FastFiles, channels: Sequence[int]
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the ending of each file's name, and its voxels in the scan's own axis order."""
    grid, settings = result.grid, result.record["settings"]
    stores = {key: volume.data for key, volume in result.maps.items()}
    tissues = np.argsort(survey.contrasts[channels.index(1)].means)[:: -1 if files.falling else 1]
    if tissues.tolist() != [0, 1, 2]:
        in_order = ", ".join(TISSUES[tissue] for tissue in tissues)
        log.info("As in FAST, the classes go by intensity. Here they are %s.", in_order)
    labels = np.r_[0, np.argsort(tissues) + 1].astype(np.int32)[np.asarray(stores[LABELS])]
    yield "seg", labels
    held = np.zeros(labels.shape, np.uint8)
    for number, tissue in enumerate(tissues):
        if settings["pve"]:
            yield f"pve_{number}", (fraction := np.asarray(stores[FRACTIONS[tissue]]))
            held += (fraction > 0) * np.uint8(1 << number)
        if files.segments:
            yield f"seg_{number}", (labels == number + 1).astype(np.int32)
        if settings["probabilities"]:
            yield f"prob_{number}", np.asarray(stores[probability_maps(result.classes)[tissue]])
    if settings["pve"]:
        yield "pveseg", labels  # A voxel's label is the tissue with its largest fraction.
        yield "mixeltype", _MIXELTYPES[held]
    whole, inside = boxes.whole(grid.shape), np.asarray(stores[MASK]) > 0
    for position, channel in enumerate(channels if files.bias or files.restored else ()):
        contrast, nth = survey.contrasts[position], f"_{channel}" if len(channels) > 1 else ""
        values = grid.to_stored(survey.scan.channels[position].read(whole))
        bias = np.where(inside, grid.to_stored(contrast.grid.interpolate(contrast.bias, whole)), 1)
        if not position and survey.offset > 0:  # The field scales only what lies above the offset.
            flat = (values - survey.offset) / bias + survey.offset
            bias = np.divide(values, flat, out=np.ones_like(bias), where=inside & (flat > 0))
        if files.bias:
            yield f"bias{nth}", bias
        if files.restored:
            yield f"restore{nth}", values / bias


def _signature(values: np.ndarray) -> bytes:
    """Return a digest of the voxels, which in a header marks the file as voxopf's and unedited."""
    return b"voxopf " + hashlib.sha256(values.tobytes("F")).hexdigest()[:16].encode()


def _find_stale_files(base: Path, written: Sequence[Path]) -> Iterator[Path]:
    """Yield the unchanged files of an earlier voxopf run that this run has not replaced."""
    for path in sorted(base.parent.iterdir()):
        start, _, ending = names.stem(path).partition(f"{base.name}_")
        is_header = names.suffix(path) in _SUFFIXES.values()
        if is_header and not start and _ENDING.fullmatch(ending) and path not in written:
            with suppress(Exception):  # A file that cannot be read is not voxopf's.
                image = nib.load(path)
                if image.header["descrip"] == _signature(np.asarray(image.dataobj)):  # type: ignore[index,attr-defined]
                    yield from (Path(f.filename or "") for f in image.file_map.values())
                    continue
            warn(f"{path}: is not of this run. It is left alone, as it is not as voxopf wrote it")


def write(result: Result, survey: Survey, files: FastFiles, channels: Sequence[int]) -> list[Path]:
    """Write FAST's files over any earlier ones. ``channels`` has FAST's number for each channel."""
    folder, grid = files.base.parent, result.grid
    inputs = [file for volume in survey.scan.channels for file in volume.files]
    with Scratch(folder) as stage:
        for ending, values in _maps(result, survey, files, channels):
            path = stage / f"{files.base.name}_{ending}{files.suffix}"
            signed = replace(grid, header=grid.header.copy())
            signed.header["descrip"] = _signature(values)
            if ".hdr" in files.suffix:
                nib.save(nib.Nifti1Pair.from_image(as_image(values, signed)), path)
            else:
                write_nifti(path, values, signed)
        targets = [folder / path.name for path in sorted(stage.iterdir())]
        InputFiles(inputs).protect(targets)
        for target in targets:
            publish(stage / target.name, target)
    inputs = [
        path for path in folder.iterdir() if path.exists() and any(map(path.samefile, inputs))
    ]
    for path in [*_find_stale_files(files.base, [*targets, *inputs])]:
        path.unlink()
    return targets
