"""A region is recognised by where a cell lies in the template, and by the anatomy around it.

Every cell on the left side is mirrored onto the right, so one model serves both hemispheres. The
shipped parcels were trained on these features, so a change to them means training those again.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from voxopf.anatomy.classes import CORTICES, NUCLEI, STEM, VENTRICLES, WHITE
from voxopf.anatomy.prediction import Anatomy
from voxopf.anatomy.structures import codes_of
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.cells import MaskCells
from voxopf.geometry.coarse import CoarseGrid
from voxopf.geometry.interpolation import sample, trilinear
from voxopf.geometry.transforms import Affine, cell_centres
from voxopf.register.affine import fit_landmarks

POSITION, PAPERS_THREE, SIDE = slice(0, 3), slice(-4, -1), -1
"""These columns hold the template coordinates, the paper's features, and 1 on the right or -1."""
_NETWORK_CLASSES = (*VENTRICLES, *CORTICES, *NUCLEI, *WHITE, *STEM, "lesion")
_DEEP_GROUPS = (
    VENTRICLES,
    ("thalamus", "putamen", "hippocampus"),
    ("caudate", "pallidum", "amygdala"),
    ("accumbens", *STEM),
    ("cerebellar_cortex", "cerebellar_white_matter"),
)
"""The members of a group seldom touch, so one blurred map shows the borders of them all."""


@dataclass(frozen=True)
class RegionVector:
    """These constants make a cell's vector. Each ``_mm`` lists the widths of Gaussian blurs.

    The image, the cerebral white matter and the whole brain each give their blurred values and
    gradients. ``core_rounds`` counts the rounds of diffusion that lead to the core of a gyrus.
    ``waves`` sine waves of ``wavelengths`` in mm let the metric treat each place in its own way.
    """

    name: ClassVar = "region_vector"
    halo: ClassVar = 0  # The vectors are computed for the whole brain at once.

    image_mm: tuple[float, ...] = (0.6, 1.2, 2.5)
    surface_mm: tuple[float, ...] = (0.7, 1.2)
    white_mm: tuple[float, ...] = (2.4, 5.0)
    brain_mm: tuple[float, ...] = (2.0, 6.0)
    core_rounds: tuple[int, ...] = (1, 5, 20)
    waves: int = 24
    wavelengths: tuple[float, ...] = (35.0, 160.0)

    @property
    def width(self) -> int:
        blurs = len(self.image_mm) + len(self.white_mm) + len(self.brain_mm)
        directions = 3 + len(self.core_rounds) + blurs
        values = blurs + len(self.surface_mm) + len(_DEEP_GROUPS) + len(_NETWORK_CLASSES) + 6
        return 3 * directions + values + 2 * self.waves

    def with_waves(self, vectors: np.ndarray) -> np.ndarray:
        """Return the vectors (n, width), with the sines and cosines of their positions behind."""
        number = np.arange(self.waves)
        height, angle = 1 - (number + 0.5) / self.waves, number * np.pi * (3 - 5**0.5)
        ring = np.sqrt(1 - height**2)
        directions = np.array([ring * np.cos(angle), ring * np.sin(angle), height])
        lengths = np.geomspace(min(self.wavelengths), max(self.wavelengths), self.waves)[
            number * 7 % self.waves
        ]
        frequencies = (2 * np.pi * directions / lengths).astype(np.float32)
        phases = np.einsum("na,aw->nw", vectors[:, POSITION], frequencies)
        return np.hstack([vectors, np.sin(phases), np.cos(phases)])


class Brain(NamedTuple):
    """The structure ``codes`` and the ``image`` lie on a ``grid`` of about 1 mm.

    In the image the darkest tissue is 0 and the brightest 1. ``positions`` (x, y, z, 3) are the
    template coordinates of the ``anatomy``'s cells.
    """

    grid: CoarseGrid
    codes: np.ndarray
    image: np.ndarray
    anatomy: Anatomy
    positions: np.ndarray

    def locate(self, cells: MaskCells, rows: np.ndarray | slice) -> np.ndarray:
        """Return the coordinates (n, 3) on the anatomy's grid of some ``rows`` of the cells."""
        to_anatomy = np.linalg.solve(self.anatomy.grid.to_voxels, self.grid.to_voxels)
        return Affine(to_anatomy / np.r_[cells.spacing, 1])(cells.coordinates[rows])

    def mirrored_positions(self, cells: MaskCells) -> np.ndarray:
        """Return the cells' template coordinates (n, 3), with the left side mirrored."""
        fields = np.concatenate([self.positions, self.anatomy.right[..., None]], axis=-1)
        values = sample(fields, self.locate(cells, slice(None)))
        values[values[:, 3] <= 0, 0] *= -1
        return values[:, POSITION]

    def share_of(self, *classes: str) -> np.ndarray:
        return np.isin(np.arange(256), codes_of(*classes)).astype(np.float32).take(self.codes)


class RegionFeatures:
    """This class blurs a brain's maps once, and then reads the vectors of any of its ``cells``."""

    def __init__(self, brain: Brain, cells: MaskCells, constants: RegionVector) -> None:
        self._brain, self._cells = brain, cells

        def blurred(field: np.ndarray, millimetres: float) -> np.ndarray:
            return quick_blur(field, millimetres / brain.grid.spacing)

        def at_cells(field: np.ndarray) -> np.ndarray:
            return field.take(cells.flat)

        white = brain.share_of(*WHITE, "lesion")
        tissue = brain.share_of(*_NETWORK_CLASSES)
        self._images = [blurred(brain.image, mm) for mm in constants.image_mm]
        self._values = [*map(at_cells, self._images)]
        for millimetres in constants.surface_mm:
            self._white = blurred(white, millimetres)
            self._values.append(at_cells(self._white))
        self._values += [at_cells(blurred(brain.share_of(*group), 1.0)) for group in _DEEP_GROUPS]
        self._values.append(at_cells(blurred(tissue, constants.surface_mm[0])))
        onto_anatomy = brain.grid.coordinates(brain.anatomy.grid.centres())
        white = brain.share_of("white_matter", "lesion")
        white, tissue = (trilinear(blurred(own, 0.9), onto_anatomy) for own in (white, tissue))
        similarity, self._rotation = _fit_to_template(brain, tissue)
        wide_blurs = len(constants.white_mm) + len(constants.brain_mm)
        self._wide_directions = 3 * (2 + len(constants.core_rounds) + wide_blurs)
        width = self._wide_directions + wide_blurs + len(_NETWORK_CLASSES) + 1
        self._wide, column = np.empty((*white.shape, width), np.float32), 0
        for field in _wide_fields(brain, white, tissue, (similarity, self._rotation), constants):
            field = field.reshape(*white.shape, -1)
            self._wide[..., column : column + field.shape[3]] = field
            column += field.shape[3]

    def vectors(self, rows: np.ndarray | slice) -> np.ndarray:
        """Return the vectors of some ``rows`` of the cells, without their waves."""
        cells, image = self._cells, self._brain.image
        wide = sample(self._wide, self._brain.locate(cells, rows))
        side = np.where(wide[:, -1:] > 0, np.float32(1), np.float32(-1))
        wide[:, -1:] = (wide[:, -1:] * side).clip(max=3)
        normals = cells.gradient(self._white, rows)
        normals /= np.sqrt(np.einsum("na,na->n", normals, normals))[:, None] + np.float32(0.01)
        gradients = [normals, *(cells.gradient(own, rows) for own in self._images)]
        directions = np.hstack([wide[:, : self._wide_directions], *map(self._rotation, gradients)])
        directions[:, ::3] *= side
        flat = cells.flat[rows]
        around = image.take(flat + np.r_[0, cells.steps][:, None])
        values = [*(own[rows] for own in self._values), around[0], around.min(0), around.max(0)]
        return np.hstack([directions, wide[:, self._wide_directions :], np.transpose(values), side])


def _fit_to_template(brain: Brain, tissue: np.ndarray) -> tuple[np.ndarray, Affine]:
    """Return where a similarity transform puts the anatomy's cells, and its rotation."""
    grid = brain.anatomy.grid
    centres = cell_centres(np.diag([*grid.spacing, 1]), grid.shape)
    inside = (tissue >= tissue.max() / 2).nonzero()
    here, there = (own[inside][::29].astype(float) for own in (centres, brain.positions))
    rotation = fit_landmarks(here, there, may_scale=False) * [1, 1, 1, 0]
    return Affine(fit_landmarks(here, there))(centres), Affine(rotation)


def _wide_fields(
    brain: Brain,
    white: np.ndarray,
    tissue: np.ndarray,
    fit: tuple[np.ndarray, Affine],
    constants: RegionVector,
) -> Iterator[np.ndarray]:
    """Yield the features that lie on the anatomy's grid: directions (x, y, z, 3), and then values.

    The last value is positive on the right side.
    """
    anatomy, positions, (unwarped, rotation) = brain.anatomy, brain.positions, fit
    yield positions
    yield unwarped - positions
    yield from (core - positions for core in _gyral_cores(positions, white, tissue, constants))
    widths = ((white, constants.white_mm), (tissue, constants.brain_mm))
    blurred = [quick_blur(field, mm / anatomy.grid.spacing) for field, own in widths for mm in own]
    for field in blurred:
        yield rotation(np.stack(np.gradient(field, *anatomy.grid.spacing.tolist()), axis=-1))
    yield from blurred
    yield from (np.sqrt(anatomy.probability(name)) for name in _NETWORK_CLASSES)
    yield anatomy.right


def _gyral_cores(
    positions: np.ndarray, white: np.ndarray, tissue: np.ndarray, constants: RegionVector
) -> Iterator[np.ndarray]:
    """Yield the positions after diffusing through the white matter for longer and longer.

    Little passes a sulcus, so both of its banks move away from it, each into its own gyrus.
    """
    conductance = np.repeat((white**2 + 1e-3 * tissue + 1e-7)[..., None], 3, axis=-1)
    totals = quick_blur(conductance, 0.8)
    for number in range(1, max(constants.core_rounds) + 1):
        positions = quick_blur(positions * conductance, 0.8) / totals
        if number in constants.core_rounds:
            yield positions
