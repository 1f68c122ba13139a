"""Self-contained HTML of one scan: its report, and its card in a notebook."""

import io
import threading
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from voxopf.io import freesurfer
from voxopf.products import catalogue, structures
from voxopf.quality import plots, product_pictures, slices, stacks
from voxopf.quality.canvas import Canvas
from voxopf.quality.pages import render
from voxopf.quality.view import View
from voxopf.segment import figures
from voxopf.segment.figures import Figure
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation

_DRAWING = threading.Lock()
"""Matplotlib's fonts are not safe to share between threads."""
_SIDES = (("Left-", "Right-"), ("ctx-lh-", "ctx-rh-"))


def card(view: View, record: Record) -> str:
    with _DRAWING:
        picture = slices.overlay(view)._repr_png_()
    shown = figures.shown(catalogue.figures(), record)
    return render("card.html", record=record, shown=shown, picture=picture)


def _jpeg(draw: Callable[[View], Canvas], view: View) -> bytes:
    options = {"quality": 80, "optimize": True}
    with _DRAWING:
        draw(view).savefig(buffer := io.BytesIO(), format="jpeg", dpi=110, pil_kwargs=options)
    return buffer.getvalue()


class _SidedRow(NamedTuple):
    """``cells`` has the left and the right for each figure. What has no side has one cell."""

    name: str
    colour: str
    cells: list[list[str]]


def _sided(values: Mapping[Figure, Mapping[str, Any]]) -> list[_SidedRow]:
    pairs: dict[str, list[str]] = {}
    for name in next(iter(values.values())):
        side = next((side for pair in _SIDES for side in pair if name.startswith(side)), "")
        pairs.setdefault(name.removeprefix(side), []).append(name)
    return [
        _SidedRow(
            plain,
            freesurfer.COLOURS.get(names[0], "none"),
            [[figure.text(own[name]) for name in names] for figure, own in values.items()],
        )
        for plain, names in pairs.items()
    ]


def _grey_structures_ml(record: Record) -> float:
    volumes, grey = structures.VOLUMES.value(record) or {}, freesurfer.TISSUE_CODES["GM"]
    return sum(ml for name, ml in volumes.items() if freesurfer.STRUCTURES[name] in grey)


def page(name: str, depth: int, result: Segmentation, view: View, record: Record) -> str:
    """It lies ``depth`` folders below the index."""
    drawings = {"Axial slices": slices.mosaic} | product_pictures.drawings(result)
    if view.truth is not None:
        drawings["Errors against the truth"] = slices.errors
    drawings |= {"Mask": slices.mask_outline, "Intensity by tissue": plots.histograms}
    drawings |= {"Bias field": slices.bias_field}
    shown, viewer = figures.shown(catalogue.figures(), record), stacks.viewer(result, view)
    tables: dict[str, dict[Figure, Any]] = {}
    for figure, values in shown.others.items():
        tables.setdefault(figure.by, {})[figure] = values
    return render(
        "page.html",
        name=name,
        root="../" * depth,
        record=record,
        shown=shown,
        quality=figures.QUALITY,
        grey_structures_ml=_grey_structures_ml(record),
        tables={by: ([*values], _sided(values)) for by, values in tables.items()},
        pictures={title: _jpeg(draw, view) for title, draw in drawings.items()},
        viewer=viewer._asdict(),
    )
