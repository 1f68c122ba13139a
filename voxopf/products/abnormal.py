"""The mask of what looks like a mass or cavity. It is written whenever there is one."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from voxopf.geometry.boxes import Box
from voxopf.io.labels import LabelMap
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation

ABNORMAL = Map(
    "abnormal",
    "u1",
    "desc-abnormal_mask",
    sidecar={"Description": "What looks like a cavity, infarct or tumour", "Type": "Lesion"},
    table={"Mass or cavity": 1},
)
IS_LEFT_OUT = Figure(
    "abnormal_left_out", "The mass or cavity is left out", "", None, table="", is_shown=False
)


def _make(result: Segmentation, maker: MapMaker) -> Values:
    abnormality = result.survey.abnormality
    assert abnormality is not None
    maker.by_chunk("Marking the mass or cavity", partial(_mark, abnormality.mask))
    return {IS_LEFT_OUT: abnormality.is_left_out}


def _mark(mask: LabelMap, box: Box) -> tuple[Blocks, None]:
    return {ABNORMAL: mask.classes(box)}, None


def _method(record: Mapping[str, Any]) -> str:
    if IS_LEFT_OUT.value(record):
        return "What the network took for a mass or cavity was left out of all fits and tissues."
    return "What the network took for a mass or cavity was labelled by its intensity."


PRODUCT = Product(
    "",
    _make,
    (ABNORMAL,),
    (IS_LEFT_OUT,),
    always_measured=True,
    applies=lambda result: result.survey.abnormality is not None,
    beyond_the_mask=True,
    method=_method,
)
