"""Checking that a cohort's results were all made alike, so that their measures can be compared."""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from voxopf.products import catalogue
from voxopf.results import measures
from voxopf.results.measures import Mixture
from voxopf.results.record import Record

_UNLIKE_VOXELS, _UNLIKE_BLURS = 1.15, 1.18
"""Two scans differ if their voxel sizes or blurs are this many times apart. Scans of different
people with one protocol have blurs within about a tenth of each other."""


def _model(record: Record) -> str:
    settings, inputs = record["settings"], record["inputs"]
    source = "own labels" if "train" in inputs else "no labels"
    source = f"file {(inputs['model'] or '')[:8]}" if "model" in inputs else source
    source += f", lesions by file {own[:8]}" if (own := inputs.get("lesion_model")) else ""
    anatomy = f"network {record.get('network') or 'unnamed'}"
    anatomy = anatomy if record.get("priors") == "on" else "no anatomy"
    return f"{settings['method']} {settings['classifier']} from {source} and {anatomy}"


def _tissue_channels(record: Record) -> str | None:
    return "+".join(record["tissue_contrasts"])


def _voxel_sizes(records: Sequence[Record]) -> list[str | None]:
    sizes = [sorted(record.get("qc", {}).get("voxel_mm", ())) for record in records]
    return _group_sizes(sizes, _UNLIKE_VOXELS, "voxels of {} mm")


def _resolutions(records: Sequence[Record]) -> list[str | None]:
    blurs = (record.get("qc", {}).get("blur_mm") for record in records)
    return _group_sizes(
        [[blur] if blur else [] for blur in blurs], _UNLIKE_BLURS, "borders of about {} mm"
    )


def _group_sizes(sizes: list[list[float]], ratio: float, title: str) -> list[str | None]:
    """Name each scan's sizes, and give one name to those within a ``ratio`` of a typical scan's."""
    named: dict[int, str] = {}
    while rest := [n for n, own in enumerate(sizes) if own and n not in named]:
        typical = sizes[sorted(rest, key=lambda n: math.prod(sizes[n]))[len(rest) // 2]]
        name = title.format(" x ".join(f"{size:.2g}" for size in typical))
        for number in rest:
            if np.abs(np.log(np.divide(sizes[number], typical))).max() < math.log(ratio):
                named[number] = name
    return [named.get(number) for number in range(len(sizes))]


def _for_each_result(value_of: Callable[[Record], object]) -> Callable[[Sequence[Record]], list]:
    return lambda records: [value_of(r) if "volumes_ml" in r else None for r in records]


def _aspects(records: Sequence[Record]) -> dict[Mixture, Callable[[Sequence[Record]], list]]:
    """Return each thing in which scans may differ, with a function that finds it in each record."""
    by_protocol = "allow for the protocol in your model"
    by_channel = "give each set a folder of its own, and pair a person's scans in a --manifest"
    declared = catalogue.measures(catalogue.keys_in(*records))
    return {
        Mixture("versions"): _for_each_result(measures.VERSION.value),
        Mixture("conventions"): _for_each_result(measures.CONVENTION.value),
        Mixture("models"): _for_each_result(_model),
        Mixture("channels", mend=by_channel): _for_each_result(_tissue_channels),
        **{m.must_match: _for_each_result(m.value) for m in declared if m.must_match},
        Mixture("voxel sizes", mend=by_protocol): _voxel_sizes,
        Mixture("resolutions", mend=by_protocol): _resolutions,
    }


class Mixing(NamedTuple):
    """The ways in which a cohort is mixed. ``sentences`` has one for each aspect that differs, and
    ``flags`` has, for each scan, the aspects in which it differs from most scans."""

    sentences: list[str]
    flags: list[list[str]]


def mixing(records: Sequence[Record]) -> Mixing:
    found = Mixing([], [[] for _ in records])
    for aspect, find_values in _aspects(records).items():
        name, values = aspect.name, find_values(records)
        if len(counts := Counter(filter(None, values)).most_common()) > 1:
            listed = "; ".join(f"{count} with {value}" for value, count in counts)
            found.sentences.append(
                f"The scans mix {name} ({listed}), so their {aspect.affected} cannot be compared; "
                f"{aspect.mend}."
            )
            for flags, value in zip(found.flags, values, strict=True):
                if value not in (None, counts[0][0]):
                    flags.append(re.sub(r"\W+", "_", f"mixed {name}"))
    return found
