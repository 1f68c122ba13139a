"""Whether a cohort's results were all made alike, so that their figures can be compared."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from voxopf.products import lesions, template_fractions
from voxopf.segment import figures
from voxopf.segment.record import Record

_UNLIKE_VOXELS, _UNLIKE_BLURS = 1.15, 1.18
"""Scans differ if their sizes are this many times another's. People of one protocol have blurs
within about a tenth of each other."""


def _model(record: Record) -> str:
    settings, inputs = record["settings"], record.get("inputs", {})
    source = "own labels" if "train" in inputs else "no labels"
    source = source if inputs else "an unrecorded source"
    source = f"file {(inputs['model'] or '')[:8]}" if "model" in inputs else source
    anatomy = f"network {record.get('network') or 'unnamed'}"
    anatomy = anatomy if record.get("priors") == "on" else "no anatomy"
    return f"{settings['method']} {settings['classifier']} from {source} and {anatomy}"


def _tissue_channels(record: Record) -> str | None:
    return "+".join(record.get("tissue_contrasts", ())) or figures.CHANNELS.value(record)


def _voxel_sizes(records: Sequence[Record]) -> list[str | None]:
    sizes = [sorted(record.get("qc", {}).get("voxel_mm", ())) for record in records]
    return _grouped(sizes, _UNLIKE_VOXELS, "voxels of {} mm")


def _resolutions(records: Sequence[Record]) -> list[str | None]:
    blurs = (record.get("qc", {}).get("blur_mm") for record in records)
    return _grouped(
        [[blur] if blur else [] for blur in blurs], _UNLIKE_BLURS, "borders of about {} mm"
    )


def _grouped(sizes: list[list[float]], ratio: float, title: str) -> list[str | None]:
    """Name each scan's sizes, and give one name to those within a ``ratio`` of a typical scan's."""
    named: dict[int, str] = {}
    while rest := [n for n, own in enumerate(sizes) if own and n not in named]:
        typical = sizes[sorted(rest, key=lambda n: math.prod(sizes[n]))[len(rest) // 2]]
        name = title.format(" x ".join(f"{size:.2g}" for size in typical))
        for number in rest:
            if np.abs(np.log(np.divide(sizes[number], typical))).max() < math.log(ratio):
                named[number] = name
    return [named.get(number) for number in range(len(sizes))]


def _each(value_of: Callable[[Record], object]) -> Callable[[Sequence[Record]], list]:
    return lambda records: [value_of(r) if "volumes_ml" in r else None for r in records]


class _Aspect(NamedTuple):
    """Something in which scans may differ, the figures that this affects, and how to mend it."""

    values: Callable[[Sequence[Record]], list]
    affected: str = "figures"
    mend: str = "make them alike, with --overwrite"


_BY_PROTOCOL = "allow for the protocol in your model"
_ASPECTS = {
    "versions": _Aspect(_each(figures.VERSION.value)),
    "conventions": _Aspect(_each(figures.CONVENTION.value)),
    "template conventions": _Aspect(_each(template_fractions.CONVENTION.value), "template maps"),
    "models": _Aspect(_each(_model)),
    "channels": _Aspect(
        _each(_tissue_channels),
        mend="give each set a folder of its own, and pair a person's scans in a --manifest",
    ),
    "lesion sources": _Aspect(
        _each(lesions.SOURCE.value), "lesion loads", "compare only loads of one lesions_from"
    ),
    "voxel sizes": _Aspect(_voxel_sizes, mend=_BY_PROTOCOL),
    "resolutions": _Aspect(_resolutions, mend=_BY_PROTOCOL),
}


class Mixing(NamedTuple):
    """A sentence for each aspect that differs, and for each scan a flag for each in which it
    differs from most."""

    sentences: list[str]
    flags: list[list[str]]


def mixing(records: Sequence[Record]) -> Mixing:
    found = Mixing([], [[] for _ in records])
    for name, aspect in _ASPECTS.items():
        values = aspect.values(records)
        if len(counts := Counter(filter(None, values)).most_common()) > 1:
            listed = "; ".join(f"{count} with {value}" for value, count in counts)
            found.sentences.append(
                f"The scans mix {name} ({listed}), so their {aspect.affected} cannot be compared; "
                f"{aspect.mend}."
            )
            for flags, value in zip(found.flags, values, strict=True):
                if value not in (None, counts[0][0]):
                    flags.append(f"mixed_{name.replace(' ', '_')}")
    return found
