"""This product is the map of structures, with their volumes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from voxopf.anatomy.structures import StructureNamer, codes_of
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.labels import freesurfer
from voxopf.products.product import Product, RegionRow, Task, Values
from voxopf.results.maps import ANATOMICAL_TISSUES, LESION_VOXELS, Map, Maps
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks

STRUCTURES = Map(
    "structures",
    "u1",
    "desc-structures_dseg",
    "seg-structures_dseg",
    sidecar={"Description": "Structures, in FreeSurfer's codes", "Manual": False},
    table=freesurfer.STRUCTURES,
)
_GREY = {*freesurfer.TISSUE_CODES["GM"]}


def _remark(record: Mapping[str, Any]) -> str:
    remark = "Structures and parcels always follow the convention anatomy. "
    if record["convention"] != "anatomy" and "GM" in record["volumes_ml"]:
        volumes = record["structures_ml"]
        total = sum(ml for name, ml in volumes.items() if freesurfer.STRUCTURES[name] in _GREY)
        remark += (
            f"So the grey ones sum to {total:.0f} mL, and not to the "
            f"{record['volumes_ml']['GM']:.0f} mL of GM above: pale grey matter, as in the "
            "thalamus, counts here. "
        )
    return remark + "Report these for a region, and do not add them to the tissues."


VOLUMES = Measure(
    "structures_ml",
    "Structures",
    "mL",
    2,
    "{}",
    "Structures",
    "structures.tsv",
    (*freesurfer.STRUCTURES,),
    meaning="The volume of {}, with tissues as experts label them, whatever the convention.",
    remark=_remark,
)


def _region_rows(record: Mapping[str, Any]) -> Iterator[RegionRow]:
    for name, millilitres in (VOLUMES.value(record) or {}).items():
        code = freesurfer.STRUCTURES[name]
        row = {"seg": "structures", "index": code, "region": name, "volume_ml": millilitres}
        yield row | {"gm_ml": millilitres if code in _GREY else 0.0}


def _make(result: Result, task: Task) -> Values:
    assert task.survey.anatomy is not None
    namer, voxel_ml = StructureNamer(task.survey.anatomy), result.grid.voxel_ml
    name = partial(_name, namer, result.maps.only(ANATOMICAL_TISSUES, LESION_VOXELS))
    counts = np.sum(task.maker.by_chunk("Naming structures", name), axis=0)
    return {VOLUMES: {n: float(counts[c] * voxel_ml) for n, c in freesurfer.STRUCTURES.items()}}


def _name(namer: StructureNamer, maps: Maps, box: Box) -> tuple[Blocks, np.ndarray]:
    if not (tissues := maps.read(ANATOMICAL_TISSUES, box)).any():
        return {}, np.zeros(256, int)
    codes = namer.codes(tissues, box)
    at = boxes.nonzero(maps.read(LESION_VOXELS, box))
    # As in FreeSurfer, lesions of the brainstem and cerebellum stay part of those.
    codes[at] = np.where(
        np.isin(codes[at], codes_of("white_matter")), codes_of("lesion"), codes[at]
    )
    return {STRUCTURES: codes}, np.bincount(codes[codes > 0], minlength=256)


PRODUCT = Product(
    "structures",
    "structures",
    _make,
    (STRUCTURES,),
    (VOLUMES,),
    always_measured=True,
    region_rows=_region_rows,
    method="Structures were taken from the network, with their borders refined by tissue labels "
    "in which the deep nuclei are wholly grey matter.",
)
PRODUCTS = (PRODUCT,)
