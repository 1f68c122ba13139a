"""Finding a batch's scans: in files, folders, DICOM exports and manifests."""

import glob
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from voxopf.cohort.manifest import read_manifest
from voxopf.cohort.naming import BatchEntry, name_scans
from voxopf.core.errors import UsageError, VoxopfError, log, one_line, warn
from voxopf.io import dicom, dicom_files, names
from voxopf.io.images import files_of
from voxopf.io.tables import digest
from voxopf.outputs.folder import Folder, forget_failure
from voxopf.outputs.layout import KEPT, OutputPaths
from voxopf.segment.inputs import COMPANIONS, Inputs

_FOREIGN = (".mha", ".mhd", ".par", ".head", ".mif", ".mif.gz", ".vtk", ".gipl")
"""voxopf cannot read these image formats. Each such file gets a summary row that says so."""


def _is_image(path: Path) -> bool:
    """Return whether a file is an image. Of a .hdr and .img pair, only the header counts."""
    if names.suffix(path).startswith(".img"):
        return len(files_of(path)) == 1
    return bool(names.suffix(path)) or path.name.lower().endswith(_FOREIGN)


def _holds_a_scan(folder: Path) -> bool:
    with suppress(OSError):
        return any(_is_image(f) or dicom_files.is_dicom(f) for f in dicom_files.every_file(folder))
    return False


def _is_label_map(path: Path) -> bool:
    """Return whether a file is a label map, judged by its format or a BIDS table beside it."""
    stem = names.stem(path)
    has_table = stem.endswith("_dseg") and path.with_name(f"{stem}.tsv").is_file()
    return has_table or names.suffix(path).startswith(".seg")


def expand(path: Path) -> list[Path]:
    """Return the scans in a folder, or the path itself if it is a file or a DICOM folder."""
    if not path.exists() and (matches := sorted(glob.glob(str(path)))):  # noqa: PTH207
        # The Windows shell does not expand wildcards, so they are expanded here.
        return [scan for match in matches for scan in expand(Path(match))]
    if not path.is_dir() or names.is_zarr(path):
        return [path]
    entries = [entry for entry in sorted(path.iterdir()) if entry.name[0] != "."]
    found = [entry for entry in entries if _is_image(entry)]
    ours = {n for record in Folder(path).records().values() for n in record.get("outputs", ())}
    theirs = [file for file in found if file.name not in ours]
    scans = [file for file in theirs if not _is_label_map(file)]
    if label_maps := [file.name for file in theirs if file not in scans]:
        log.info("%s: passing over the label maps %s", path, ", ".join(label_maps))
    if not scans and dicom_files.holds_dicom(path):
        return [path]
    others = [entry for entry in entries if not names.suffix(entry)]
    if any(entry.is_file() and dicom_files.is_dicom(entry) for entry in others):
        warn(f"{path}: holds images, so its DICOM files are passed over; else move them apart")
    for folder in filter(Path.is_dir, others) if scans else ():
        if folder.name != KEPT and not Folder(folder).records() and _holds_a_scan(folder):
            warn(f"{folder}: is not searched; to segment its scans too, name it")
    if found and not scans:
        raise VoxopfError(f"{path}: holds only results and label maps; give a folder of scans")
    if not scans:
        raise VoxopfError(
            f"{path}: holds no image, and its folders are not searched; use 'voxopf bids' for BIDS"
        )
    return scans


def find_scans(
    images: Sequence[Path],
    manifest: Path | None,
    shared: Mapping[str, Any],
    folder: Path,
    series: object = None,
) -> list[BatchEntry]:
    """Return the scans in the files, folders and manifest. ``shared`` inputs go with every scan."""
    if len(images) == 1 and images[0].suffix.lower() in (".csv", ".tsv"):
        raise UsageError(f"{images[0]}: is a table; if it lists scans, give it as --manifest")
    scans = [(Inputs(scan, **shared), "") for path in images for scan in expand(path)]
    listed = read_manifest(manifest, shared) if manifest else []
    scans += [(inputs, row.get("name", "")) for inputs, row in listed]
    _check_shared(shared, [inputs for inputs, _ in scans])
    entries = as_entries(scans, folder, series)
    files = [str(shared[role]) for role in COMPANIONS if isinstance(shared.get(role), Path)]
    if files and len(entries) > 1:
        log.info("%s: used for every scan; a --manifest can give each its own", ", ".join(files))
    return entries


def as_entries(
    scans: Sequence[tuple[Inputs, str]], folder: Path, series: object
) -> list[BatchEntry]:
    """Return an entry for each scan and its name, if any. DICOM series are converted on the way."""
    images_only, failures = [], []
    for inputs, name in scans:
        paths = OutputPaths(folder, name or f"dicom-{digest(str(inputs.path.resolve()))[:8]}")
        try:
            images_only.append((_convert_dicom(inputs, series, paths), name))
        except (VoxopfError, PermissionError) as error:
            source = None if name else inputs.path
            problem = VoxopfError(one_line(error))
            failures.append(BatchEntry(inputs, paths, problem, private_source=source))
    return name_scans(images_only, folder) + failures


def _check_shared(shared: Mapping[str, Any], scans: list[Inputs]) -> None:
    """Refuse an input that can belong to only one scan, if it is given for several."""
    if len({inputs.path.resolve() for inputs in scans}) < 2:
        return
    if shared.get("edits"):
        raise UsageError("--edits belong to one scan; for many, give a --manifest a column edits")
    if shared.get("lesion_mask"):
        raise UsageError(
            "a --lesion-mask belongs to one scan; for many, give a --manifest a column lesion_mask"
        )
    if shared.get("train"):
        raise UsageError(
            "--train labels belong to one scan; for many, use 'voxopf train' and --model"
        )
    further = [inputs.channels for inputs in scans if inputs.channels]
    if len(further) > 1 and len({*further}) == 1:
        raise UsageError("a --channel belongs to one scan; for many, use a --manifest")


def _convert_dicom(inputs: Inputs, series: object, if_failed: OutputPaths) -> Inputs:
    """Convert any DICOM series to a file beside the results, and return inputs that name it."""
    sources: list[Any] = [inputs.image, *inputs.channels]
    notes, contrasts = inputs.notes, list[str | None]([None] * len(sources))
    for number, chosen in enumerate(dicom.assign_series(sources, series)):
        if dicom.is_dicom_folder(folder := sources[number]):
            converted = dicom.convert(folder, chosen, if_failed.folder)
            sources[number], contrasts[number] = converted.file, converted.contrast
            log.info("%s: is read from %s", folder, sources[number])
            notes += converted.notes
    if sources != [inputs.image, *inputs.channels]:
        forget_failure(if_failed)
    if sources[0] != inputs.image:
        inputs = replace(inputs, dicom_folder=inputs.path)
    inputs = replace(inputs, notes=notes, header_contrasts=tuple(contrasts))
    return replace(inputs, image=sources[0], channels=tuple(sources[1:]))
