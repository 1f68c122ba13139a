"""The map of structures, and their volumes."""

from functools import partial

import numpy as np

from voxopf.anatomy.structures import StructureNamer, codes_of
from voxopf.geometry.boxes import Box
from voxopf.io import freesurfer
from voxopf.products.product import Product, Values
from voxopf.segment.chunks import Blocks, MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.lesions import Lesions
from voxopf.segment.maps import ANATOMICAL_TISSUES, Map, Maps
from voxopf.segment.segmentation import Segmentation

STRUCTURES = Map(
    "structures",
    "u1",
    "desc-structures_dseg",
    "seg-structures_dseg",
    sidecar={"Description": "Structures, in FreeSurfer's codes", "Manual": False},
    table=freesurfer.STRUCTURES,
)
VOLUMES = Figure(
    "structures_ml",
    "Structures",
    "mL",
    2,
    "{}",
    "Structure",
    "structures.tsv",
    (*freesurfer.STRUCTURES,),
    meaning="The voxels of {}, with tissues as experts label them, whatever the convention.",
)


def _make(result: Segmentation, maker: MapMaker) -> Values:
    assert result.survey.anatomy and result.lesions
    namer, voxel_ml = StructureNamer(result.survey.anatomy), result.survey.scan.grid.voxel_ml
    name = partial(_name, namer, result.lesions, result.maps.only(ANATOMICAL_TISSUES))
    counts = np.sum(maker.by_chunk("Naming structures", name), axis=0)
    return {VOLUMES: {n: float(counts[c] * voxel_ml) for n, c in freesurfer.STRUCTURES.items()}}


def _name(
    namer: StructureNamer, lesions: Lesions, maps: Maps, box: Box
) -> tuple[Blocks, np.ndarray]:
    codes = namer.codes(maps.read(ANATOMICAL_TISSUES, box), box)
    at = np.nonzero(lesions.within(box))
    # As in FreeSurfer, lesions of the brainstem and cerebellum stay part of those.
    codes[at] = np.where(
        np.isin(codes[at], codes_of("white_matter")), codes_of("lesion"), codes[at]
    )
    return {STRUCTURES: codes}, np.bincount(codes[codes > 0], minlength=256)


PRODUCT = Product(
    "structures",
    _make,
    (STRUCTURES,),
    (VOLUMES,),
    always_measured=True,
    method="Structures were taken from the network, with their borders refined by tissue labels "
    "in which the deep nuclei are wholly grey matter.",
)
