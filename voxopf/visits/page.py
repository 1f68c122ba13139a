"""This module makes the self-contained HTML page of a subject's change."""

from functools import partial

from voxopf.cohort.changes import ChangeRecord
from voxopf.report.rendering import render
from voxopf.report.scan_page import draw_jpeg
from voxopf.visits import pictures
from voxopf.visits.measuring import Measured


def page(record: ChangeRecord, measured: Measured) -> str:
    numbers = range(len(record["visits"]))
    return render(
        "change.html",
        record=record,
        slices=[draw_jpeg(partial(pictures.draw_visit, measured.comparison), n) for n in numbers],
        change=draw_jpeg(pictures.draw_change, measured),
        lesions={n: draw_jpeg(pictures.draw_lesions, own) for n, own in measured.lesions.items()},
    )
