"""A scan's cortical thickness, measured on the reduced brain."""

from functools import partial

import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.core.boxes import Box
from voxopf.cortex import thickness
from voxopf.cortex.cells import Cells
from voxopf.cortex.ribbon import CORTEX, FLUID, NUCLEUS, OTHER, VENTRICLE, WHITE, restored
from voxopf.products.brain import ReducedBrain
from voxopf.segment.maps import CORRECTED_VOXELS
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Contrast, Survey

_LARGEST_VOXEL_MM = 1.5
_LEAST_CNR = 2.0

_KINDS = np.full(256, OTHER, np.uint8)
"""By a structure's code."""
_KINDS[[0, *codes_of("csf", "cerebellar_cortex")]] = FLUID
_KINDS[codes_of("cortex")] = CORTEX
_KINDS[codes_of("white_matter", "lesion")] = WHITE
_KINDS[codes_of(*NUCLEI, "ventral_diencephalon")] = NUCLEUS
_KINDS[codes_of("lateral_ventricle")] = VENTRICLE


def why_not(survey: Survey) -> str | None:
    """Why this scan's thickness cannot be measured, if so."""
    contrast, largest = survey.first, survey.scan.grid.zooms.max()
    if largest > _LARGEST_VOXEL_MM:
        return f"voxels of {largest:.3g} mm are too large; it takes {_LARGEST_VOXEL_MM} mm or less"
    if contrast.name not in ("T1w", "T2w") or contrast.cnr < _LEAST_CNR:
        how = f"{contrast.name}, CNR {contrast.cnr:.1f}"
        return f"the contrast hardly parts grey from white matter ({how})"
    return "the contrast hardly parts grey matter from CSF" if contrast.csf_is_faint else None


def measure(
    result: Segmentation, brain: ReducedBrain, codes: np.ndarray, cortex: Cells
) -> thickness.Thickness:
    """``codes`` are the reduced brain's structures. Painted corrections stay as they are."""
    contrast = result.survey.first
    image = brain.averaged(partial(_intensities, contrast))
    # The scalp, or the zeros about a stripped brain, must not darken or lighten the cortex.
    image[codes == 0] = contrast.relative_means[0]
    corrected = brain.picked(partial(result.maps.read, CORRECTED_VOXELS)) > 0
    ribbon = restored(_KINDS.take(codes), image, contrast.relative_means, corrected, cortex.spacing)
    return thickness.measure(ribbon, cortex)


def _intensities(contrast: Contrast, box: Box) -> np.ndarray:
    values = np.nan_to_num(contrast.volume.read(box), posinf=0, neginf=0)
    return contrast.relative(box, values)
