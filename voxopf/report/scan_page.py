"""Self-contained HTML of one scan: its report, and its card in a notebook."""

import io
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from voxopf.labels import freesurfer
from voxopf.labels.sides import split_side
from voxopf.pictures import plots, slices
from voxopf.pictures.canvas import Canvas
from voxopf.pictures.view import View
from voxopf.products import catalogue
from voxopf.report import stacks
from voxopf.report.rendering import render
from voxopf.results import measures
from voxopf.results.measures import Measure
from voxopf.results.record import Record, fingerprint
from voxopf.results.result import Result
from voxopf.survey.findings import Survey

_DRAWING = threading.Lock()
"""Threads draw one at a time, because Matplotlib's fonts are not safe to share between them."""
_WHAT_TO_LOOK_FOR = {
    "Axial slices": "Grey matter should form an unbroken ribbon of even width, from the lowest "
    "slice to the highest, with no dura or skull in it.",
    "Errors against the truth": "Thin lines along the borders are usual. A solid patch is a real "
    "disagreement, and a line on one side only means that the truth is shifted.",
    "Mask": "The outline should hold all of the brain and the CSF around it, and no bone or eye.",
    "Intensity by tissue": "Each tissue should have a peak of its own. If the peaks of GM and WM "
    "merge, the scan has too little contrast for reliable volumes.",
    "Bias field": "The field should be smooth. If it shows the shape of the ventricles or of the "
    "cortex, it has taken anatomy for bias.",
}


def card(view: View, record: Record) -> str:
    with _DRAWING:
        picture = slices.overlay(view)._repr_png_()
    shown = measures.shown(catalogue.measures(record["products"]), record)
    return render("card.html", record=record, shown=shown, picture=picture)


def draw_jpeg(draw: Callable[[Any], Canvas], subject: object) -> bytes:
    options = {"quality": 80, "optimize": True}
    with _DRAWING:
        draw(subject).savefig(buffer := io.BytesIO(), format="jpeg", dpi=110, pil_kwargs=options)
    return buffer.getvalue()


class _SidedRow(NamedTuple):
    """A table row with a left and a right cell for each measure, or one cell if it has no side.

    A cell is a text, and the value that it is sorted by.
    """

    name: str
    colour: str
    cells: list[list[tuple[str, float | None]]]


def _pair_sides(
    values: Mapping[Measure, Mapping[str, Any]], colours: Mapping[str, str]
) -> list[_SidedRow]:
    rests: dict[str, list[str]] = {}
    for name in next(iter(values.values())):
        rests.setdefault(split_side(name)[1].removeprefix("ctx- -"), []).append(name)
    pairs = []
    for rest, names in rests.items():
        is_pair = sorted(split_side(name)[0] for name in names) == [-1, 1]
        pairs += [(rest, sorted(names, key=split_side))] if is_pair else [(n, [n]) for n in names]
    return [
        _SidedRow(
            plain,
            colours.get(names[0], "none"),
            [
                [(measure.text(own.get(name)), own.get(name)) for name in names]
                for measure, own in values.items()
            ],
        )
        for plain, names in pairs
    ]


def page(name: str, depth: int, result: Result, survey: Survey, view: View) -> str:
    """Return the HTML report of a scan, which will lie ``depth`` folders below the index."""
    record = result.record
    drawings: dict[str, Callable[[View], Canvas]] = {"Axial slices": slices.mosaic}
    captions = dict(_WHAT_TO_LOOK_FOR)
    for picture in catalogue.pictures(record["products"]):
        if picture.of in result.maps:
            drawings[picture.title] = partial(picture.draw, result, survey)
            captions[picture.title] = picture.caption.format_map(record)
    if view.truth is not None:
        drawings["Errors against the truth"] = slices.errors
    drawings |= {"Mask": slices.mask_outline, "Intensity by tissue": plots.histograms}
    drawings |= {"Bias field": slices.bias_field}
    shown = measures.shown(catalogue.measures(record["products"]), record)
    tables: dict[str, dict[Measure, Any]] = {}
    for measure, values in shown.others.items():
        tables.setdefault(measure.by, {})[measure] = values
    colours = dict.fromkeys(tables, freesurfer.COLOURS) | {k.title: k.colours for k in result.maps}
    return render(
        "page.html",
        name=name,
        fingerprint=fingerprint(record),
        root="../" * depth,
        record=record,
        shown=shown,
        quality=measures.QUALITY,
        tables={by: ([*values], _pair_sides(values, colours[by])) for by, values in tables.items()},
        pictures={title: draw_jpeg(draw, view) for title, draw in drawings.items()},
        captions=captions,
        compared={m: m.draw_names() for m in shown.others if m.draw_names},
        viewer=stacks.viewer(result, survey.first.volume, view)._asdict(),
    )
