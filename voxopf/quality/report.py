"""Self-contained HTML: a scan's report, a batch's index, and a result's card in a notebook."""

import base64
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np

from voxopf.core.errors import optional
from voxopf.products import catalogue
from voxopf.quality import plots, slices, stacks
from voxopf.quality.canvas import Canvas
from voxopf.quality.view import View
from voxopf.segment import figures
from voxopf.segment.record import Record, other_warnings

_jinja = optional("jinja2", "a report")
_TEMPLATES = _jinja.Environment(
    loader=_jinja.PackageLoader("voxopf.quality"), autoescape=True, trim_blocks=True
)
_DRAWING = threading.Lock()
"""Matplotlib's fonts are not safe to share between threads."""

_BARS = 24


def _inline(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64," + base64.b64encode(content).decode()


_TEMPLATES.filters["shown"] = lambda record: figures.shown(catalogue.figures(), record)
_TEMPLATES.filters["inline"] = _inline
_TEMPLATES.filters["link"] = lambda path: quote(f"./{path.as_posix()}", errors="surrogateescape")


def _picture(draw: Callable[[View], Canvas], view: View) -> str:
    with _DRAWING:
        return _inline(draw(view)._repr_png_(), "png")


def card(view: View, record: Record) -> str:
    picture = _picture(slices.overlay, view)
    return _TEMPLATES.get_template("card.html").render(record=record, picture=picture)


def page(name: str, view: View, record: Record) -> str:
    drawings = {
        "Labels": slices.overlay,
        "Mask": slices.mask_outline,
        "Axial slices": slices.mosaic,
    }
    if "Lesions" in view.overlays:
        drawings["Lesions"] = slices.lesions
    if view.truth is not None:
        drawings["Errors against the truth"] = slices.errors
    drawings |= {"Intensity by tissue": plots.histograms, "Bias field": slices.bias_field}
    pictures = {title: _picture(draw, view) for title, draw in drawings.items()}
    return _TEMPLATES.get_template("page.html").render(
        name=name,
        record=record,
        quality=figures.QUALITY,
        pictures=pictures,
        stacks=stacks.stacks(view),
    )


@dataclass(frozen=True)
class IndexRow:
    """``figures`` are by column, and ``outlying`` names those that lie far from the cohort's.

    ``report`` and ``thumbnail`` are paths from the index's folder, if there are such files.
    """

    record: Record
    figures: dict[str, float]
    outlying: list[str]
    report: Path | None
    thumbnail: Path | None

    @property
    def remarks(self) -> list[str]:
        record = self.record
        failure = [f"{record['status']}: {record.get('error', 'run it again')}"]
        return [
            *(failure if record["status"] != "ok" else []),
            *record.get("qc", {}).get("sentences", []),
            *other_warnings(record),
            *([f"Outlying: {', '.join(self.outlying)}."] if self.outlying else []),
        ]


def _histogram(values: list[float]) -> dict[str, object]:
    counts, edges = np.histogram(np.round(values, 6), _BARS)
    return {"heights": (counts / counts.max()).tolist(), "low": edges[0], "high": edges[-1]}


def index(rows: list[IndexRow]) -> str:
    """Scans with something to look at come first."""
    columns = dict.fromkeys(name for row in rows for name in row.figures)
    histograms = {
        name: _histogram([row.figures[name] for row in rows if name in row.figures])
        for name in columns
    }
    rows = sorted(rows, key=lambda row: not row.remarks)
    return _TEMPLATES.get_template("index.html").render(rows=rows, histograms=histograms)
