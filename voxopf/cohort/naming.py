"""Giving each scan of a batch a name of its own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from voxopf.cohort import summary
from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import digest
from voxopf.outputs.identity import Job
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.inputs import Inputs


@dataclass(frozen=True, eq=False)
class BatchEntry:
    """``named`` says that the user chose the name.

    ``problem`` is why a DICOM folder could not be converted.
    """

    inputs: Inputs
    paths: OutputPaths
    named: bool = False
    problem: VoxopfError | None = None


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
        if vars(replace(first, image=inputs.image)) != vars(inputs):
            raise UsageError(
                f"{inputs.path}: is listed twice, with other files beside it; give each a name"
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


def with_moved_scans(entries: Sequence[BatchEntry], folder: Path, job: Job) -> list[BatchEntry]:
    """A scan that has moved takes the name of its earlier result, which would else go stale."""
    orphans = {
        paths: record
        for paths, record in summary.read_records(folder, nested=False).items()
        if record.get("source") and not Path(record["source"] or "").exists()
    }
    taken, moved = {entry.paths for entry in entries}, list(entries)
    for number, entry in enumerate(entries if orphans.keys() - taken else ()):
        identity, own = job.identify(entry.inputs), read_record(entry.paths.record)
        keys = {identity.scan_digest, identity.fingerprint, identity.former}
        if entry.named or keys & {own.get("scan_digest"), own.get("fingerprint")}:
            continue
        for paths, record in orphans.items():
            if paths not in taken and keys & {record.get("scan_digest"), record["fingerprint"]}:
                moved[number] = replace(entry, paths=paths)
                taken.add(paths)
                break
    return moved
