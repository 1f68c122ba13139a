"""This product is the mask of an apparent mass or cavity. It is written whenever there is one."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from voxopf.geometry.boxes import Box
from voxopf.labels.label_maps import LabelMap
from voxopf.products.product import Picture, Product, Task, Values
from voxopf.results.maps import Map
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

ABNORMAL = Map(
    "abnormal",
    "u1",
    "desc-abnormal_mask",
    sidecar={"Description": "What looks like a cavity, infarct or tumour", "Type": "Lesion"},
    table={"Mass or cavity": 1},
)
IS_LEFT_OUT = Measure(
    "abnormal_left_out",
    "The mass or cavity is left out",
    "",
    None,
    table="",
    is_shown=False,
    meaning="Whether a mass or cavity was left out of the tissues.",
)


def _make(result: Result, task: Task) -> Values:
    abnormality = task.survey.abnormality
    assert abnormality is not None
    task.maker.by_chunk("Marking the mass or cavity", partial(_mark, abnormality.mask))
    return {IS_LEFT_OUT: abnormality.is_left_out}


def _mark(mask: LabelMap, box: Box) -> tuple[Blocks, None]:
    return {ABNORMAL: mask.classes(box)}, None


def _method(record: Mapping[str, Any]) -> str:
    if IS_LEFT_OUT.value(record):
        return "What the network took for a mass or cavity was left out of all fits and tissues."
    return "What the network took for a mass or cavity was labelled by its intensity."


def _draw(result: Result, survey: Survey, view: "View") -> "Canvas":
    from voxopf.pictures import slices

    return slices.with_and_without(view, "Abnormal")


_CAPTION = (
    "The mask should cover the mass, infarct or cavity, and little sound tissue. If it does not, "
    "correct it and give it as --exclude."
)
PRODUCT = Product(
    "abnormal",
    "",
    _make,
    (ABNORMAL,),
    (IS_LEFT_OUT,),
    (Picture("Mass or cavity", ABNORMAL, _draw, _CAPTION),),
    applies=lambda result, _: bool(result.record["qc"].get("abnormal_ml")),
    beyond_the_mask=True,
    method=_method,
)
