"""Whether a cohort's results were all made alike, so that their figures can be compared."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from voxopf.segment import figures
from voxopf.segment.record import Record


def _model(record: Record) -> str:
    settings, inputs = record["settings"], record.get("inputs", {})
    source = "own labels" if "train" in inputs else "no labels"
    source = source if inputs else "an unrecorded source"
    source = f"file {(inputs['model'] or '')[:8]}" if "model" in inputs else source
    anatomy = f"network {record.get('network') or 'unnamed'}"
    anatomy = anatomy if record.get("priors") == "on" else "no anatomy"
    return f"{settings['method']} {settings['classifier']} from {source} and {anatomy}"


_ASPECTS: dict[str, Callable[[Record], str | None]] = {
    "versions": figures.VERSION.value,
    "conventions": figures.CONVENTION.value,
    "models": _model,
    "channels": figures.CHANNELS.value,
}
_MENDS = {
    "channels": "give each set a folder of its own, and pair a person's scans in a --manifest"
}


class Mixing(NamedTuple):
    """A sentence for each aspect that differs, and for each scan a flag for each in which it
    differs from most."""

    sentences: list[str]
    flags: list[list[str]]


def mixing(records: Sequence[Record]) -> Mixing:
    found = Mixing([], [[] for _ in records])
    for aspect, of in _ASPECTS.items():
        values = [of(record) if "volumes_ml" in record else None for record in records]
        if len(counts := Counter(filter(None, values)).most_common()) > 1:
            listed = "; ".join(f"{count} with {value}" for value, count in counts)
            found.sentences.append(
                f"The scans mix {aspect} ({listed}), so their figures cannot be compared; "
                f"{_MENDS.get(aspect, 'make them alike, with --overwrite')}."
            )
            for flags, value in zip(found.flags, values, strict=True):
                flags += [f"mixed_{aspect}"] * (value not in (None, counts[0][0]))
    return found
