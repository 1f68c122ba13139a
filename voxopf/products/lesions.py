"""The map of white-matter lesions, their load and their count."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from voxopf.core.boxes import Box
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.lesions import FROM_MASK, Lesions
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation

LESIONS = Map(
    "lesions",
    "u1",
    "desc-lesions_mask",
    sidecar={"Description": "White-matter lesions", "Type": "Lesion"},
    table={"Lesion": 1},
)
LOAD = Figure(
    "lesions_ml",
    "Lesions",
    "mL",
    1,
    "lesions_ml",
    meaning="White-matter lesions, by default part of WM. From a T1 alone, 1 mL may be none.",
)
COUNT = Figure(
    "lesion_count",
    "Number of lesions",
    "",
    0,
    "lesion_count",
    meaning="Pieces that share no face. Rough, and from a T1 alone mostly false.",
    is_shown=False,
)
SOURCE = Figure(
    "lesions_from",
    "Lesions were found from",
    "",
    None,
    "lesions_from",
    meaning="The contrasts that they were found in; mask for the user's own.",
)
ARE_WHITE = Figure("lesions_are_wm", "Lesions count as WM", "", None, table="", is_shown=False)


def _make(result: Segmentation, maker: MapMaker) -> Values:
    lesions = result.lesions
    assert lesions is not None
    if maker.maps:
        maker.by_chunk("Marking lesions", partial(_mark, lesions))
    count = len(np.unique(lesions.numbers()))
    white = lesions.become_white(result.model, result.plan.settings.convention)
    return {LOAD: lesions.millilitres, COUNT: count, SOURCE: lesions.source, ARE_WHITE: white}


def _mark(lesions: Lesions, box: Box) -> tuple[Blocks, None]:
    return {LESIONS: lesions.within(box)}, None


def _method(record: Mapping[str, Any]) -> str:
    if (source := SOURCE.value(record)) == FROM_MASK:
        return "White-matter lesions were given as a mask, and counted as white matter."
    return (
        f"White-matter lesions were found in the {source.replace('+', ' and ')} by an "
        "optimum-path forest, trained on two patients with multiple sclerosis (Lesjak et al., "
        "2018) and on simulated lesions"
        + ", and counted as white matter" * bool(ARE_WHITE.value(record))
        + "."
    )


PRODUCT = Product(
    "lesions",
    _make,
    (LESIONS,),
    (LOAD, COUNT, SOURCE, ARE_WHITE),
    always_measured=True,
    method=_method,
)
