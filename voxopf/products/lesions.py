"""The map of white-matter lesions, their load and their count."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.lesions import FROM_MASK, Lesions
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Contrast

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
NO_LOAD = Figure(
    "lesions_missing",
    "No lesion load is given",
    "",
    None,
    "lesions_missing",
    meaning="Why a scan with anatomy has no lesion load.",
)
_PAINTED = "strokes"


def _why_not(contrast: Contrast) -> str:
    kind = f"{contrast.name} with GM and WM reversed" if contrast.is_infantile else contrast.name
    return f"the contrast ({kind}) cannot show lesions; a FLAIR or an adult's T1 can"


def _make(result: Segmentation, maker: MapMaker) -> Values:
    lesions = result.lesions
    assert lesions is not None
    if not lesions.source and not len(lesions.voxels):
        maker.maps.clear()
        return {LOAD: None, NO_LOAD: _why_not(result.survey.first)}
    if maker.maps:
        maker.by_chunk("Marking lesions", partial(_mark, lesions))
    count = len(np.unique(lesions.numbers()))
    white = lesions.become_white(result.model, result.plan.settings.tissue_convention)
    return {
        LOAD: lesions.millilitres,
        COUNT: count,
        SOURCE: lesions.source or _PAINTED,
        ARE_WHITE: white,
    }


def _mark(lesions: Lesions, box: Box) -> tuple[Blocks, None]:
    return {LESIONS: lesions.within(box)}, None


def _method(record: Mapping[str, Any]) -> str:
    if (source := SOURCE.value(record)) == FROM_MASK:
        return "White-matter lesions were given as a mask, and counted as white matter."
    if source in (None, _PAINTED):
        return "White-matter lesions were not sought, since the contrast cannot show them."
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
    (LOAD, COUNT, SOURCE, ARE_WHITE, NO_LOAD),
    always_measured=True,
    applies=lambda result: result.lesions is not None,
    method=_method,
)
