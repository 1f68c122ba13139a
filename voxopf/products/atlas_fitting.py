"""This module checks an atlas against the template, and fits it to a brain's own cortex."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from voxopf.anatomy.classes import CORTICES, NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.cortex.filling import UNDECIDED, fill_ribbon
from voxopf.cortex.vote import vote_on_borders
from voxopf.geometry import boxes, morphology
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.cells import MaskCells, normalise
from voxopf.geometry.grids import Grid
from voxopf.geometry.interpolation import sample_nearest
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine, Transform
from voxopf.labels.region_maps import RegionMap
from voxopf.labels.region_tables import Region
from voxopf.labels.sides import split_side
from voxopf.products import warp
from voxopf.register.affine import fit_landmarks

_LEFT, _RIGHT = codes_of("cortex")
_CODES = limits.CODE + 1
_LEAST_CORTEX = 0.3
"""A region is cortical if cortex is this share of its tissue, and most of its grey matter."""
_WHOLE_CORTEX = 0.7
"""An atlas that has this share of a hemisphere's cortex is taken to divide all of it."""
_GAP_MM = 3.0
"""In an atlas of fewer regions, gaps of up to twice this width are still filled."""
_OUTSIDE_FLAGGED, _OUTSIDE_REFUSED = 0.12, 0.3
_SHIFT_FLAGGED_MM, _SHIFT_REFUSED_MM = 3.0, 7.0
_FSL_GRIDS = {(182, 218, 182), (91, 109, 91), (364, 436, 364)}
_NORMAL_MM = 1.5
_WARP_BLUR_MM = 3.0
"""The warp's finest detail differs between a person's scans, and fits the cortex no better."""


class Ribbon(NamedTuple):
    """The cortex's ``cells`` each have a side, and a normal that points into the white matter."""

    cells: MaskCells
    is_right: np.ndarray
    normals: np.ndarray

    @classmethod
    def of(cls, structures: np.ndarray, spacing: np.ndarray) -> "Ribbon":
        cells = MaskCells((structures == _LEFT) | (structures == _RIGHT), spacing)
        white = np.isin(np.arange(256), codes_of("white_matter", "lesion")).take(structures)
        normals = normalise(cells.gradient(quick_blur(white, _NORMAL_MM / spacing)))
        return cls(cells, structures.take(cells.flat) == _RIGHT, normals)


@functools.cache
def _template_ribbon() -> Ribbon:
    return Ribbon.of(warp.template().codes, np.ones(3))


@dataclass(frozen=True, eq=False)
class Atlas:
    """An atlas is split into its cortical regions and the others, on the template's grid.

    ``cortical`` has a code for each cell of the template's ribbon, or 0 for none, or UNDECIDED.
    ``elsewhere`` is the map of the other regions. ``doubt`` says why it may not fit the template.
    """

    regions: list[Region]
    cortical: np.ndarray
    elsewhere: np.ndarray
    doubt: str

    @classmethod
    def of(cls, source: RegionMap) -> "Atlas":
        template, ribbon = warp.template(), _template_ribbon()
        grid, structures = source.labels.volume.grid, template.codes
        own = source.labels.classes(boxes.whole(grid.shape))
        to_atlas = Affine(np.linalg.solve(grid.affine, template.affine))
        codes = resample(
            own.__getitem__, own.shape, to_atlas, boxes.whole(structures.shape), "nearest"
        )
        doubt = _check_fit(source, codes, np.count_nonzero(own) * grid.voxel_ml)

        def count(mask: np.ndarray) -> np.ndarray:
            return np.bincount(codes[mask & (codes > 0)], minlength=_CODES)

        on_ribbon = codes.take(ribbon.cells.flat)
        left, right = (
            np.bincount(on_ribbon[ribbon.is_right == side], minlength=_CODES) for side in (0, 1)
        )
        _check_sides(source, codes)
        deep = np.isin(np.arange(256), codes_of(*CORTICES[1:], *NUCLEI)).take(structures)
        tissue = count((structures > 0) & (structures != codes_of("csf")[0]))
        is_cortical = (left + right > _LEAST_CORTEX * tissue) & (left + right > count(deep))
        is_cortical[0] = False
        # A region that only strays over the midline has no claim on the other hemisphere.
        has_claim = np.where(
            ribbon.is_right, (right > left / 10)[on_ribbon], (left > right / 10)[on_ribbon]
        )
        is_known = is_cortical[on_ribbon] & has_claim
        is_whole = np.array(
            [is_known[ribbon.is_right == side].mean() > _WHOLE_CORTEX for side in (0, 1)]
        )
        is_gap = is_whole[ribbon.is_right.astype(int)]
        if not is_whole.all():
            grown = morphology.dilate(is_cortical[codes], np.ones(3), _GAP_MM)
            is_gap |= morphology.erode(grown, np.ones(3), _GAP_MM).take(ribbon.cells.flat)
        cortical = np.where(is_known, on_ribbon.astype(np.int32), UNDECIDED * is_gap)
        return cls(source.regions, cortical, codes * ~is_cortical[codes], doubt)

    def fit(
        self,
        structures: np.ndarray,
        affine: np.ndarray,
        spacing: np.ndarray,
        to_template: Callable[[float], Transform],
    ) -> np.ndarray:
        """Return the atlas on the grid of a brain's ``structures``, whose edges are empty.

        ``to_template`` returns the brain's transform into the template, blurred by so many mm.
        """
        theirs, ribbon = _template_ribbon(), Ribbon.of(structures, spacing)

        def to_cells(indices: np.ndarray, blur_mm: float) -> np.ndarray:
            points = to_template(blur_mm)(Affine(affine)(indices))
            return Affine(warp.template().affine).inverse()(points)

        codes = np.zeros(structures.shape, np.uint16)
        if self.elsewhere.any():
            points = to_cells(np.argwhere(structures), 0)
            codes[structures > 0] = sample_nearest(self.elsewhere, np.zeros(3, int), points)
        if self.cortical.max() <= 0 or not len(ribbon.is_right):
            return codes
        here = ribbon.cells.coordinates
        there = to_cells(here / spacing, _WARP_BLUR_MM)
        met = sample_nearest(theirs.cells.numbers + 1, np.zeros(3, int), there) - 1
        rotation = fit_landmarks(here[::97].astype(float), there[::97].astype(float), False)
        normals = Affine(rotation * [1, 1, 1, 0])(ribbon.normals)
        # A cell that lands on the wrong bank of a sulcus faces the other way, and is not trusted.
        is_trusted = (met >= 0) & (theirs.is_right[met] == ribbon.is_right)
        is_trusted &= np.einsum("na,na->n", normals, theirs.normals[met]) > 0
        seeds = np.where(is_trusted, self.cortical[met], UNDECIDED)
        filled = fill_ribbon(ribbon.cells, seeds, ribbon.normals, ribbon.is_right).clip(0)
        present, numbers = np.unique(filled, return_inverse=True)
        likeness = np.c_[1.2 * ribbon.normals, 1e3 * ribbon.is_right].astype(np.float32)
        numbers = vote_on_borders(ribbon.cells, numbers, likeness)
        warped = codes.take(ribbon.cells.flat)
        codes.put(ribbon.cells.flat, np.where(warped > 0, warped, present[numbers]))
        return codes


def _check_fit(source: RegionMap, codes: np.ndarray, millilitres: float) -> str:
    """Refuse an atlas that is not in the template's space. Return any doubt that is left."""
    volume, brain = source.labels.volume, warp.template().codes > 0
    outside = 1 - np.count_nonzero(codes[brain]) / 1000 / millilitres
    shift = _find_shift(codes > 0)
    doubt = f"it lies {shift:.0f} mm off the template's cortex" if shift > _SHIFT_FLAGGED_MM else ""
    if outside > (_OUTSIDE_REFUSED if doubt else _OUTSIDE_FLAGGED):
        doubt = f"{outside:.0%} of it lies outside the template's brain"
    if outside > _OUTSIDE_REFUSED or shift > _SHIFT_REFUSED_MM:
        raise VoxopfError(
            f"{volume.title}: does not fit the template, as {doubt}; give an atlas in the space "
            f"{warp.SPACE}"
        )
    name = "".join(file.name for file in volume.files[:1])
    return doubt or (
        "it seems to be in FSL's MNI152 space" if _is_in_fsl_space(name, volume.grid) else ""
    )


def _is_in_fsl_space(name: str, grid: Grid) -> bool:
    return "2009" not in name and bool(grid.shape in _FSL_GRIDS or re.search("NLin6|FSLMNI", name))


def _find_shift(is_labelled: np.ndarray) -> float:
    """Return how many mm a map of the whole cortex would have to move to fit the template best."""
    structures = warp.template().codes[::2, ::2, ::2]
    cortex, labelled = np.isin(structures, (_LEFT, _RIGHT)), is_labelled[::2, ::2, ::2]
    if np.count_nonzero(labelled) < _WHOLE_CORTEX * np.count_nonzero(cortex):
        return 0.0
    # Cortex should be labelled, and what lies outside the brain should not. The rest may be either.
    wanted, size = cortex.astype(np.float32) - (structures == 0), [n + 16 for n in cortex.shape]
    spectra = [
        np.fft.rfftn(own, size, (0, 1, 2)) for own in (wanted + 1, labelled.astype(np.float32))
    ]
    scores = np.fft.irfftn(spectra[0] * spectra[1].conj(), size, (0, 1, 2))
    best = np.array(np.unravel_index(scores.argmax(), scores.shape))
    return float(2 * np.linalg.norm(np.minimum(best, np.subtract(size, best))))


def _check_sides(source: RegionMap, codes: np.ndarray) -> None:
    named = np.zeros(_CODES, np.int8)
    named[[own.code for own in source.regions]] = [
        split_side(own.name)[0] for own in source.regions
    ]
    affine = warp.template().affine
    sides = np.sign(affine[0, 3] + affine[0, 0] * np.arange(len(codes)))
    if np.sum(named[codes].sum(axis=(1, 2)) * sides) < 0:
        raise VoxopfError(
            f"{source.labels.volume.title}: is mirrored, as the regions that its table calls left "
            "lie on the right; mend its header or its table"
        )
