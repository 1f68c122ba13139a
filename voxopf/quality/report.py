"""Self-contained HTML: a scan's report, a batch's index, and a result's card in a notebook."""

import base64
import threading
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote

import numpy as np

from voxopf.core.errors import optional
from voxopf.quality import plots, slices
from voxopf.quality.canvas import Canvas
from voxopf.quality.view import View
from voxopf.segment.record import Record

_jinja = optional("jinja2", "a report")
_TEMPLATES = _jinja.Environment(
    loader=_jinja.PackageLoader("voxopf.quality"), autoescape=True, trim_blocks=True
)
_DRAWING = threading.Lock()
"""Matplotlib's fonts are not safe to share between threads."""

_FEWEST_SCANS = 5
_ROBUST_Z = 3.5


def _picture(draw: Callable[[View], Canvas], view: View) -> str:
    with _DRAWING:
        return "data:image/png;base64," + base64.b64encode(draw(view)._repr_png_()).decode()


def card(view: View, record: Record) -> str:
    picture = _picture(slices.overlay, view)
    return _TEMPLATES.get_template("card.html").render(record=record, picture=picture)


def page(name: str, view: View, record: Record) -> str:
    drawings = {
        "Labels": slices.overlay,
        "Mask": slices.mask_outline,
        "Axial slices": slices.mosaic,
    }
    if view.truth is not None:
        drawings["Errors against the truth"] = slices.errors
    drawings |= {"Intensity by tissue": plots.histograms, "Bias field": slices.bias_field}
    pictures = {title: _picture(draw, view) for title, draw in drawings.items()}
    return _TEMPLATES.get_template("page.html").render(name=name, record=record, pictures=pictures)


def _measures(record: Record) -> dict[str, tuple[float, float]]:
    """What is compared across scans: each value, and the least spread that it is judged by."""
    total = sum(record["volumes_ml"].values())
    found = {"total mL": (total, 0.03 * total)}
    for name, volume in record["volumes_ml"].items():
        found[f"{name} %"] = (100 * volume / (total or 1), 1.0)
    found["noise %"] = (100 * record["survey"]["noise"], 0.3)
    if (dice := record.get("mean_dice")) is not None:
        found["mean Dice"] = (dice, 0.005)
    return found


def outliers(measures: list[dict[str, tuple[float, float]]]) -> list[list[str]]:
    """For each scan, the measures that lie far from the batch's median."""
    flags: list[list[str]] = [[] for _ in measures]
    for name in dict.fromkeys(name for scan in measures for name in scan):
        rows = [i for i, scan in enumerate(measures) if name in scan]
        values, floors = np.array([measures[i][name] for i in rows]).T
        distance = np.abs(values - np.median(values))
        spread = max(1.4826 * np.median(distance), np.median(floors))
        for row, far in zip(rows, distance > _ROBUST_Z * spread, strict=True):
            flags[row] += [name] if far and len(rows) >= _FEWEST_SCANS else []
    return flags


def index(records: dict[Path, Record]) -> str:
    measures = [
        _measures(record) if record["status"] == "ok" else {} for record in records.values()
    ]
    rows = []
    for (report, record), measured, flags in zip(
        records.items(), measures, outliers(measures), strict=True
    ):
        link = quote(f"{report.parent.as_posix()}/{report.name}", errors="surrogateescape")
        link = link if report.name in record.get("outputs", ()) else ""
        rows.append({"record": record, "measures": measured, "flags": flags, "link": link})
    columns = dict.fromkeys(name for measured in measures for name in measured)
    return _TEMPLATES.get_template("index.html").render(rows=rows, columns=columns)
