"""Masks for fMRI, from the map of structures."""

import numpy as np

from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.anatomy.structures import codes_of
from voxopf.core import boxes, morphology
from voxopf.core.boxes import Box
from voxopf.segment.maps import BBR_WM, DEEP_WM, VENTRICLES, MapKey
from voxopf.survey.findings import Survey

_WM_DEPTH, _VENTRICLE_DEPTH = 2.5, 1.5
"""In mm: how far a voxel of each nuisance mask lies from any other structure."""
_PLEXUS = 0.35
"""Of the way from CSF's intensity to GM's. Beyond it lie the choroid plexus and the walls."""
_SURE = 0.8
"""The least probability that the network must give that structure there."""


def halo(zooms: np.ndarray) -> np.ndarray:
    return np.ceil(_WM_DEPTH / zooms).astype(int)


def masks(structures: np.ndarray, box: Box, survey: Survey) -> dict[MapKey, np.ndarray]:
    """``structures`` is the map of ``box``. The masks hold within its halo.

    That for registration is still rough: see :func:`mend_surface`.
    """
    anatomy, zooms = survey.anatomy, survey.scan.grid.zooms
    assert anatomy is not None

    def core(name: str, depth: float) -> np.ndarray:
        eroded = morphology.erode(np.isin(structures, codes_of(name)), zooms, depth)
        return eroded & (anatomy.grid.interpolate(anatomy.probability(name), box) > _SURE)

    contrast, within = survey.first, boxes.clip(box, survey.scan.grid.shape)
    values = np.pad(contrast.volume.read(within), boxes.margins(within, box))
    fluid, grey, _ = contrast.relative_means
    looks_fluid = (contrast.relative(box, values) - fluid) / (grey - fluid) < _PLEXUS
    clear = morphology.erode(looks_fluid, zooms, 1.0)
    return {
        DEEP_WM: core("white_matter", _WM_DEPTH),
        VENTRICLES: core("lateral_ventricle", _VENTRICLE_DEPTH) & clear,
        BBR_WM: np.isin(structures, codes_of(*WHITE, *MIXED_WHITE)),
    }


def mend_surface(white: np.ndarray) -> np.ndarray:
    """A whole map of white matter without its specks and holes. Only its main piece stays."""
    if not white.any():
        return white
    pieces = morphology.components(white)
    sizes = np.bincount(pieces[white])
    return morphology.fill_holes((sizes >= 0.1 * sizes.max())[pieces])
