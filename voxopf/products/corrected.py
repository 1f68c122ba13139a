"""This product is the scan without its bias field, and the bias field itself."""

from functools import partial

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.products.product import Product, Task, Values
from voxopf.results.maps import Map
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

CORRECTED = Map(
    "corrected",
    "f4",
    "corrected",
    "desc-corrected_T1w",
    {"Description": "The scan less any offset, divided by its bias field"},
)
BIAS = Map("bias", "f4", "bias", "desc-bias_fieldmap")


def _make(result: Result, task: Task) -> Values:
    task.maker.by_chunk("Removing the bias", partial(_remove_bias, task.survey))
    return {}


def _remove_bias(survey: Survey, box: Box) -> tuple[Blocks, None]:
    bias = survey.first.grid.interpolate(survey.first.bias, box)
    values = np.nan_to_num(survey.scan.channels[0].read(box), posinf=0, neginf=0)
    if survey.offset:  # The bias scales only the signal above the offset. Background becomes 0.
        values = np.where(survey.first.volume.read(box), values - np.float32(survey.offset), 0)
    return {CORRECTED: values / bias, BIAS: bias}, None


PRODUCT = Product("corrected", "save_corrected", _make, (CORRECTED, BIAS), beyond_the_mask=True)
PRODUCTS = (PRODUCT,)
