"""The scan without its bias field, and that field."""

from functools import partial

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

CORRECTED = Map(
    "corrected",
    "f4",
    "corrected",
    "desc-corrected_T1w",
    {"Description": "The scan less any offset, divided by its bias field"},
)
BIAS = Map("bias", "f4", "bias", "desc-bias_fieldmap")


def _make(result: Segmentation, maker: MapMaker) -> Values:
    maker.by_chunk("Removing the bias", partial(_divide, result.survey))
    return {}


def _divide(survey: Survey, box: Box) -> tuple[Blocks, None]:
    bias = survey.first.grid.interpolate(survey.first.bias, box)
    values = np.nan_to_num(survey.scan.channels[0].read(box), posinf=0, neginf=0)
    if survey.offset:  # The field scales only what lies above it. The background becomes 0.
        values = np.where(survey.first.volume.read(box), values - np.float32(survey.offset), 0)
    return {CORRECTED: values / bias, BIAS: bias}, None


PRODUCT = Product("save_corrected", _make, (CORRECTED, BIAS), beyond_the_mask=True)
