"""Finding a batch's scans, and giving each a name of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import digest, read_table
from voxopf.options import MASKS
from voxopf.outputs.layout import OutputPaths, is_named_like_a_map
from voxopf.outputs.record import read_record
from voxopf.segment.inputs import Inputs

_PATHS = ("image", "truth", "mask", "exclude")


@dataclass(frozen=True, eq=False)
class BatchEntry:
    """``named`` says that the user chose the name."""

    inputs: Inputs
    paths: OutputPaths
    named: bool = False


def expand(path: Path) -> list[Path]:
    """A file as it is; for a folder, the images in it."""
    if not path.is_dir() or names.is_zarr(path):
        return [path]
    found = [
        file
        for file in sorted(path.iterdir())
        if names.suffix(file) and not names.suffix(file).startswith(".img") and file.name[0] != "."
    ]
    scans = [file for file in found if not is_named_like_a_map(names.stem(file))]
    if others := [file.name for file in found if is_named_like_a_map(names.stem(file))]:
        log.info("%s: passing over what is named like an output, such as %s", path, others[0])
    if found and not scans:
        raise VoxopfError(f"{path}: all its images are named like outputs; give them one by one")
    if not scans:
        raise VoxopfError(
            f"{path}: holds no image, and its folders are not searched; "
            "use 'voxopf bids' for BIDS, and dcm2niix for DICOM"
        )
    return scans


def read_manifest(path: Path, common: Inputs) -> list[tuple[Inputs, str]]:
    """Each row's inputs and name. Paths are relative to the manifest."""
    entries = []
    rows = read_table(path, ("image",))
    if unused := [c for c in (rows[0] if rows else ()) if c and c not in (*_PATHS, "name")]:
        log.info("%s: has columns that voxopf does not use: %s", path, ", ".join(unused))
    for row in rows:
        row = {column: cell for column, cell in row.items() if cell not in ("", "n/a")}
        if "image" not in row:
            raise VoxopfError(f"{path}: a row has no image ({', '.join(row.values())}); fill it in")
        given = {
            column: cell
            if column == "mask" and cell in MASKS
            else path.parent / Path(cell).expanduser()
            for column, cell in row.items()
            if column in _PATHS
        }
        entries.append((replace(common, **given), row.get("name", "")))
    if not entries:
        raise VoxopfError(f"{path}: lists no scan; add a row for each")
    return entries


def find_scans(
    images: Sequence[Path], manifest: Path | None, common: Inputs, folder: Path
) -> list[BatchEntry]:
    """The scans in these files, folders and manifest. ``common`` has what goes with them all."""
    scans = [(replace(common, image=scan), "") for path in images for scan in expand(path)]
    scans += read_manifest(manifest, common) if manifest else []
    entries = name_scans(scans, folder)
    shared = [
        str(f)
        for f in (common.mask, common.train, common.truth, common.exclude)
        if isinstance(f, Path)
    ]
    if shared and len(entries) > 1:
        log.info("%s: used for every scan; a --manifest can give each its own", ", ".join(shared))
    return entries


def _candidates(image: Path) -> list[str]:
    """The plain name, then the same behind ever more of its folders, then one that is unique."""
    parts = [*image.absolute().parent.parts[1:], names.stem(image)]
    ladder = ["_".join(parts[-n:]) for n in range(1, min(len(parts), 4) + 1)]
    return [*ladder, f"{parts[-1]}_{digest(str(image.resolve()))[:8]}"]


def name_scans(entries: Sequence[tuple[Inputs, str]], folder: Path) -> list[BatchEntry]:
    """Scans that would share a name, in this batch or an earlier one, get their folders' too."""
    distinct: dict[tuple[Path, str], Inputs] = {}
    for inputs, name in entries:
        first = distinct.setdefault((inputs.path.resolve(), name), inputs)
        if (first.mask, first.truth, first.exclude) != (inputs.mask, inputs.truth, inputs.exclude):
            raise UsageError(
                f"{inputs.path}: is listed twice, with other masks or truths; give each a name"
            )
    entries = [(inputs, name) for (_, name), inputs in distinct.items()]
    given = [name.casefold() for _, name in entries if name]
    for name in given:
        if given.count(name) > 1:
            raise UsageError(f"two scans are given the name '{name}'; make each its own")
    ladders = [[name] if name else _candidates(inputs.path) for inputs, name in entries]
    wanted: dict[str, int] = {}
    for name in (name.casefold() for ladder in ladders for name in ladder):
        wanted[name] = wanted.get(name, 0) + 1
    chosen = []
    for (inputs, given_name), ladder in zip(entries, ladders, strict=True):
        source = str(inputs.path.resolve())
        owners = {
            name: read_record(OutputPaths(folder, name).record).get("source") for name in ladder
        }
        own = [
            name
            for name in ladder
            if owners[name] and Path(owners[name] or "").resolve() == Path(source)
        ]
        free = [
            name
            for name in ladder
            if wanted[name.casefold()] == 1
            and (not owners[name] or not Path(owners[name] or "").exists())
        ]
        name = (own or free or ladder[-1:])[0]
        if name != ladder[0]:
            log.info(
                "%s: another scan has its name, so its results are called %s", inputs.path, name
            )
        chosen.append(BatchEntry(inputs, OutputPaths(folder, name), bool(given_name)))
    return chosen
