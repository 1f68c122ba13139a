"""Giving each scan of a batch a name of its own."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

from voxopf.cohort.records import read_records
from voxopf.core.errors import UsageError, VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import digest
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import sources
from voxopf.segment.inputs import Inputs


@dataclass(frozen=True, eq=False)
class BatchEntry:
    """``problem`` is why there is no scan to open: then the entry gets a row, and no more.

    One that ``is_optional`` was not named by the user, and its lack is no error.
    """

    inputs: Inputs
    paths: OutputPaths
    problem: VoxopfError | None = None
    is_optional: bool = False


def _candidates(image: Path) -> list[str]:
    """The plain name, then the same behind ever more of its folders, then one that is unique."""
    parts = [*image.absolute().parent.parts[1:], names.stem(image)]
    ladder = ["_".join(parts[-n:]) for n in range(1, min(len(parts), 4) + 1)]
    *ladder, own = map(names.as_name, (*ladder, parts[-1]))
    return [*ladder, f"{own}_{digest(str(image.resolve()))[:8]}"]


def _is_candidate(name: str, ladder: list[str]) -> bool:
    """In a copied project, the last has the digest of another path."""
    return name in ladder or name[:-8] == ladder[-1][:-8]


def _distinct(entries: Sequence[tuple[Inputs, str]]) -> list[tuple[Inputs, str]]:
    distinct: dict[tuple[Path, str], Inputs] = {}
    for inputs, name in entries:
        first = distinct.setdefault((inputs.path.resolve(), name), inputs)
        if any(getattr(first, f.name) != getattr(inputs, f.name) for f in fields(Inputs)[1:]):
            raise UsageError(
                f"{inputs.path}: is listed twice, with other files beside it; give each a name"
            )
    for name, count in Counter(name.casefold() for _, name in distinct if name).items():
        if count > 1:
            raise UsageError(f"two scans are given the name '{name}'; make each its own")
    return [(inputs, name) for (_, name), inputs in distinct.items()]


def name_scans(entries: Sequence[tuple[Inputs, str]], folder: Path) -> list[BatchEntry]:
    """A scan keeps the name that the folder's records have for it, even if it has moved, or was
    copied along with the folder.

    New scans that would share a name, in this batch or with an earlier one, get their folders' too.
    """
    entries = _distinct(entries)
    ladders = [[name] if name else _candidates(inputs.path) for inputs, name in entries]
    claims = Counter(name.casefold() for ladder in ladders for name in ladder)
    records = {p.name: r for p, r in read_records(folder, False).items() if r.get("source")}
    places = {name: sources(record, folder) for name, record in records.items()}
    gone = {
        n: r.get("scan_digest") for n, r in records.items() if not any(map(Path.exists, places[n]))
    }
    by_place: dict[Path, list[str]] = {}
    for name, record in records.items():
        # Before 0.4, only the path as it was typed tells that a project was copied.
        typed = record.get("input") if "source_from_here" not in record else None
        for place in places[name] + ([Path(typed).resolve()] if typed else []):
            by_place.setdefault(place, []).append(name)
    known, given = [], {name for _, name in entries}
    for (inputs, name), ladder in zip(entries, ladders, strict=True):
        here = by_place.get(inputs.path.resolve(), [])
        own = [name] if name else [n for n in here if _is_candidate(n, ladder) and n not in known]
        with suppress(OSError):  # An unreadable scan fails later, and alone.
            own = own or [n for n in gone if n not in given and gone[n] == inputs.digests["image"]]
        known.append(min(own, key=lambda n: n not in ladder, default=""))
        gone.pop(known[-1], None)
    chosen, taken = [], records.keys() - gone.keys()
    for (inputs, _), ladder, name in zip(entries, ladders, known, strict=True):
        free = [n for n in ladder if claims[n.casefold()] == 1 and n not in taken]
        if (name := name or (free or ladder[-1:])[0]) != ladder[0]:
            log.info("%s: its results are called %s", inputs.path, name)
        chosen.append(BatchEntry(inputs, OutputPaths(folder, name)))
    return chosen
