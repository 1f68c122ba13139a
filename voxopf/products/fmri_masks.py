"""This product makes masks for fMRI from the map of structures."""

import math
from functools import partial

import numpy as np

from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes, morphology
from voxopf.geometry.boxes import Box
from voxopf.products import structures
from voxopf.products.product import Product, Task, Values
from voxopf.results.maps import CORRECTED_VOXELS, Map, Maps
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

_WM_DEPTH, _VENTRICLE_DEPTH = 2.5, 1.5
"""A voxel of each nuisance mask lies at least this many mm from any other structure."""
_PLEXUS = 0.35
"""Past this share of the way from CSF's intensity to GM's lie the choroid plexus and the walls."""
_SURE = 0.8
"""The network must give a mask's structure more than this probability at each voxel of the mask."""


def _mask(name: str, description: str) -> Map:
    return Map(name, "u1", f"desc-{name}_mask", sidecar={"Description": description, "Type": "ROI"})


DEEP_WM = _mask("deepWM", "Pure white matter, for nuisance signals")
VENTRICLES = _mask("ventricles", "Pure ventricular CSF, for nuisance signals")
BBR_WM = _mask("bbrWM", "White matter, for boundary-based registration")


def _check(survey: Survey) -> None:
    if math.prod(survey.scan.grid.shape) > limits.CONNECTED_VOXELS:
        most = f"{limits.CONNECTED_VOXELS:,}"
        raise VoxopfError(f"{survey.scan.title}: --masks takes at most {most} voxels")


def _make(result: Result, task: Task) -> Values:
    maps = result.maps.only(structures.STRUCTURES, CORRECTED_VOXELS)
    task.maker.by_chunk("Making masks", partial(_nuisance_masks, task.survey, maps))
    codes = maps.read(structures.STRUCTURES, boxes.whole(result.grid.shape))
    white = np.isin(np.arange(256), codes_of(*WHITE, *MIXED_WHITE))[codes]
    task.maker.put(BBR_WM, _without_specks_and_holes(white))
    return {}


def _nuisance_masks(survey: Survey, maps: Maps, chunk: Box) -> tuple[Blocks, None]:
    """Return a chunk of the deep WM and ventricle masks, without any voxel that was corrected."""
    anatomy, zooms = survey.anatomy, survey.scan.grid.zooms
    assert anatomy is not None
    box = boxes.grow(chunk, np.ceil(_WM_DEPTH / zooms).astype(int))
    if not (codes := maps.read(structures.STRUCTURES, box)).any():
        return {}, None

    def core(name: str, depth: float) -> np.ndarray:
        eroded = morphology.erode(np.isin(codes, codes_of(name)), zooms, depth)
        return eroded & (anatomy.grid.interpolate(anatomy.probability(name), box) > _SURE)

    contrast = survey.first
    values = boxes.padded(contrast.volume.read, survey.scan.grid.shape, box)
    fluid, grey, _ = contrast.relative_means
    looks_fluid = (contrast.remove_bias(box, values) - fluid) / (grey - fluid) < _PLEXUS
    clear = morphology.erode(looks_fluid, zooms, 1.0)
    masks = {
        DEEP_WM: core("white_matter", _WM_DEPTH),
        VENTRICLES: core("lateral_ventricle", _VENTRICLE_DEPTH) & clear,
    }
    inner, trusted = boxes.shift(chunk, -boxes.corner(box)), maps.read(CORRECTED_VOXELS, chunk) == 0
    return {key: mask[inner] & trusted for key, mask in masks.items()}, None


def _without_specks_and_holes(white: np.ndarray) -> np.ndarray:
    """Return the mask with holes filled, and without pieces under a tenth of the largest."""
    if not white.any():
        return white
    pieces = morphology.components(white)
    sizes = np.bincount(pieces[white])
    return morphology.fill_holes((sizes >= 0.1 * sizes.max())[pieces])


PRODUCT = Product(
    "masks",
    "masks",
    _make,
    (DEEP_WM, VENTRICLES, BBR_WM),
    needs=(structures.PRODUCT,),
    check=_check,
    method="Masks of deep white matter and of the ventricles were eroded from the structures.",
)
PRODUCTS = (PRODUCT,)
