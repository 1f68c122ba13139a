"""The map of white-matter lesions, their load and their count."""

from functools import partial

import numpy as np

from voxopf.core.boxes import Box
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.lesions import Lesions
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation

LESIONS = Map(
    "lesions",
    "u1",
    "desc-lesions_mask",
    sidecar={"Description": "White-matter lesions", "Type": "Lesion"},
    table={"Lesion": 1},
)
LOAD = Figure("lesions_ml", "Lesions", "mL", 1, "lesions_ml")
COUNT = Figure("lesion_count", "Number of lesions", "", 0, "lesion_count")
SOURCE = Figure("lesions_from", "Lesions were found from", "", None, "lesions_from")


def _make(result: Segmentation, maker: MapMaker) -> Values:
    lesions = result.lesions
    assert lesions is not None
    if maker.maps:
        maker.by_chunk("Marking lesions", partial(_mark, lesions))
    count = len(np.unique(lesions.numbers()))
    return {LOAD: lesions.millilitres, COUNT: count, SOURCE: lesions.source}


def _mark(lesions: Lesions, box: Box) -> tuple[Blocks, None]:
    return {LESIONS: lesions.within(box)}, None


PRODUCT = Product("lesions", _make, (LESIONS,), (LOAD, COUNT, SOURCE), always_measured=True)
