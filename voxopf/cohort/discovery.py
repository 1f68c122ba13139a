"""Finding a batch's scans: in files, folders, DICOM exports and manifests."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from voxopf.cohort.manifest import read_manifest
from voxopf.cohort.naming import BatchEntry, name_scans
from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import dicom, names
from voxopf.io.images import Source
from voxopf.io.tables import digest
from voxopf.outputs.layout import OutputPaths, is_named_like_a_map
from voxopf.outputs.writing import forget_failure
from voxopf.segment.inputs import Inputs


def _holds_labels(path: Path) -> bool:
    return is_named_like_a_map(names.stem(path)) or names.suffix(path).startswith(".seg")


def expand(path: Path) -> list[Path]:
    """A file or a DICOM folder as it is; for another folder, the images in it."""
    if not path.exists() and (matches := sorted(glob.glob(str(path)))):  # noqa: PTH207
        return [scan for match in matches for scan in expand(Path(match))]  # Windows's shell won't.
    if not path.is_dir() or names.is_zarr(path):
        return [path]
    found = [
        file
        for file in sorted(path.iterdir())
        if names.suffix(file) and not names.suffix(file).startswith(".img") and file.name[0] != "."
    ]
    scans = [file for file in found if not _holds_labels(file)]
    if others := [file.name for file in found if _holds_labels(file)]:
        log.info("%s: passing over what is named like an output, such as %s", path, others[0])
    if found and not scans:
        raise VoxopfError(f"{path}: all its images are named like outputs; give them one by one")
    if not scans and dicom.holds_dicom(path):
        return [path]
    if not scans:
        raise VoxopfError(
            f"{path}: holds no image, and its folders are not searched; use 'voxopf bids' for BIDS"
        )
    return scans


def find_scans(
    images: Sequence[Path],
    manifest: Path | None,
    common: Inputs,
    folder: Path,
    series: str | None = None,
) -> list[BatchEntry]:
    """The scans in these files, folders and manifest. ``common`` has what goes with them all."""
    scans = [(replace(common, image=scan), "") for path in images for scan in expand(path)]
    scans += read_manifest(manifest, common) if manifest else []
    _check_shared(common, [inputs for inputs, _ in scans])
    images_only, failures = [], []
    for inputs, name in scans:
        paths = OutputPaths(folder, name or f"dicom-{digest(str(inputs.path.resolve()))[:8]}")
        try:
            images_only.append((_converted(inputs, series, paths), name))
        except VoxopfError as error:
            failures.append(BatchEntry(inputs, paths, True, error))
    entries = name_scans(images_only, folder) + failures
    shared = [
        str(f)
        for f in (common.mask, common.train, common.truth, common.exclude)
        if isinstance(f, Path)
    ]
    if shared and len(entries) > 1:
        log.info("%s: used for every scan; a --manifest can give each its own", ", ".join(shared))
    return entries


def _check_shared(common: Inputs, scans: list[Inputs]) -> None:
    """Refuse, for several scans, what can belong to only one."""
    if len({inputs.path.resolve() for inputs in scans}) < 2:
        return
    if common.edits:
        raise UsageError("--edits belong to one scan; for many, give a --manifest a column edits")
    if common.train:
        raise UsageError(
            "--train labels belong to one scan; for many, use 'voxopf train' and --model"
        )
    further = [inputs.channels for inputs in scans if inputs.channels]
    if len(further) > 1 and len({*further}) == 1:
        raise UsageError("a --channel belongs to one scan; for many, use a --manifest")


def _converted(inputs: Inputs, series: str | None, if_failed: OutputPaths) -> Inputs:
    """A DICOM series is written beside the results, and is an ordinary scan from then on."""

    def image(source: Source, chosen: str | None = None) -> Source:
        if not isinstance(source, Path) or not source.is_dir() or names.is_zarr(source):
            return source
        converted = dicom.convert(source, chosen, if_failed.folder)
        log.info("%s: converted to %s", source, converted)
        forget_failure(if_failed)
        return converted

    return replace(
        inputs, image=image(inputs.image, series), channels=tuple(map(image, inputs.channels))
    )
