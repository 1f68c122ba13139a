"""This product estimates partial-volume fractions that agree with the labels.

A voxel is pure unless a face neighbour has another tissue. There it is a linear mix of the two,
which is half and half at the intensity where the labels change. So a voxel's largest fraction is
its label's, whichever model gave that.
"""

import itertools
from collections.abc import Sequence
from functools import partial

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.core.jit import kernel
from voxopf.features.assembly import FeatureSet
from voxopf.features.intensity import LEVELS, from_levels
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.transposing import in_c_order
from voxopf.labels.schemes import FAST, TISSUES
from voxopf.products.product import Product, Task, Values
from voxopf.results.maps import (
    ALL_LABELS,
    ANATOMICAL_TISSUES,
    CORRECTED_VOXELS,
    LABELS,
    LESION_VOXELS,
    Map,
)
from voxopf.results.measures import TISSUE, Measure
from voxopf.results.result import Result
from voxopf.segment import checks
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

FRACTION = Map(
    "fraction",
    "f4",
    "label-{}_pve",
    "label-{}_desc-pve_probseg",
    {"Description": "The partial-volume fraction of a tissue", "Manual": False},
)
FRACTIONS = tuple(map(FRACTION.of_class, TISSUES))
VOLUMES = Measure(
    "pve_volumes_ml",
    "From fractions",
    "mL",
    1,
    "{}_pve_ml",
    TISSUE,
    leads=True,
    meaning="The sum of the fractions of {}.",
)

NO_TISSUE = 3
"""This value means "no tissue" in a map of tissues, which numbers CSF, GM and WM from 0."""
_MOST = 0.499
_FEWEST_FACES = 200
_BORDER_PATCHES, _PATCH_EDGE = 24, 20
_UNIT = 2**16
"""Fractions are summed as integers, so that the order of the chunks cannot change a volume."""


def _check(survey: Survey) -> None:
    checks.csf(survey)
    if not (survey.first.is_identified or survey.first.looks_t1):
        raise VoxopfError(f"{survey.scan.title}: does not look T1-weighted, which --pve needs")


def _select_leading_contrast(result: Result, survey: Survey) -> Survey:
    """Return the survey of the leading contrast among those that the tissues were found from."""
    names, leader = [own.name for own in survey.contrasts], result.record["tissue_contrasts"][0]
    return survey.with_channels([names.index(leader) if leader in names else 0])


class _Reader:
    """A reader gives a result's tissues, and its scan without bias and noise."""

    def __init__(self, result: Result, survey: Survey, by_anatomy: bool) -> None:
        self.features = FeatureSet(survey, Recipe())
        labels = ALL_LABELS if ALL_LABELS in result.maps else LABELS
        self._labels = ANATOMICAL_TISSUES if by_anatomy else labels
        self.maps = result.maps.only(self._labels, CORRECTED_VOXELS, LESION_VOXELS)
        codes = FAST if by_anatomy else result.record["codes"]
        self._tissue_of = np.full(max(codes.values()) + 1, NO_TISSUE, np.int8)
        for name, code in codes.items():
            if code:
                self._tissue_of[code] = TISSUES.index(name) if name in TISSUES else -1

    def __call__(self, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """Return a box's tissues and image. A model's other classes become the tissue nearest in
        intensity, but lesions become WM, and other classes that were painted become no tissue."""
        survey, tissues = (
            self.features.survey,
            self._tissue_of[in_c_order(self.maps.read(self._labels, box), np.uint16)],
        )
        image = np.zeros(tissues.shape, np.float32)
        if (tissues == NO_TISSUE).all():
            return tissues, image
        if block := self.features.block(boxes.clip(box, survey.scan.grid.shape)):
            values = from_levels(block.local[:, 0], survey.first, LEVELS).astype(np.float32)
            image = block.to_image(values, box)
        if (others := tissues < 0).any():
            nearest = np.abs(image[others, None] - survey.first.relative_means).argmin(axis=1)
            nearest[self.maps.read(LESION_VOXELS, box)[others] > 0] = TISSUES.index("WM")
            tissues[others] = np.where(
                self.maps.read(CORRECTED_VOXELS, box)[others], NO_TISSUE, nearest
            )
        return tissues, image


def _make(result: Result, task: Task) -> Values:
    return {VOLUMES: fill_fractions(result, task, FRACTIONS, by_anatomy=False)}


def fill_fractions(
    result: Result, task: Task, keys: Sequence[Map], by_anatomy: bool
) -> dict[str, float]:
    """Fill a map for each tissue, and return their volumes in mL.

    With ``by_anatomy``, the fractions follow the tissues as experts label them, and not the labels.
    """
    # Only training on labels shifts the borders. A phantom's lie midway between the tissue means.
    survey = _select_leading_contrast(result, task.survey)
    count = _BORDER_PATCHES if result.record["trained_on_labels"] else 0
    patches = survey.brain.patches(survey.brain.coverage > 0, count, _PATCH_EDGE)
    read = _Reader(result, survey, by_anatomy)
    borders = border_levels([*map(read, patches)], survey.first.relative_means)
    work = partial(_mix_chunk, read, keys, borders)
    millilitres = np.sum(task.maker.by_chunk("Mixing tissues", work), 0) / _UNIT
    return dict(zip(TISSUES, (millilitres * survey.scan.grid.voxel_ml).tolist(), strict=True))


def _mix_chunk(
    read: _Reader, keys: Sequence[Map], borders: np.ndarray, box: Box
) -> tuple[Blocks, np.ndarray]:
    """Return a chunk's fractions and their sums. Corrected voxels and lesions are pure tissue."""
    tissues, image = read(boxes.grow(box, 1))
    if (tissues == NO_TISSUE).all():
        return {}, np.zeros(3, np.int64)
    mixed = mix(tissues, image, read.features.survey.first.relative_means, borders)
    inner = tissues[1:-1, 1:-1, 1:-1]
    corrected = boxes.nonzero(read.maps.read(CORRECTED_VOXELS, box))
    mixed[:, *np.array(corrected)] = inner[corrected] == np.c_[:3]
    lesions = np.array(boxes.nonzero(read.maps.read(LESION_VOXELS, box)))
    white = lesions[:, inner[*lesions] == TISSUES.index("WM")]
    mixed[:, *white] = np.c_[[0, 0, 1]]
    sums = np.array([np.rint(own * _UNIT).sum(dtype=np.int64) for own in mixed])
    return dict(zip(keys, mixed, strict=True)), sums


def border_levels(patches: list[tuple[np.ndarray, np.ndarray]], means: np.ndarray) -> np.ndarray:
    """Return, for each pair of tissues (3, 3), the mean intensity on the faces between them.

    A patch is a map of tissues and its image. Tissues that seldom touch get their midpoint.
    """
    totals, faces = np.zeros((2, 4, 4))
    for (tissues, image), axis in itertools.product(patches, range(3)):
        kinds, values = np.moveaxis(tissues, axis, 0), np.moveaxis(image, axis, 0)
        np.add.at(totals, (kinds[1:], kinds[:-1]), (values[1:] + values[:-1]) / 2)
        np.add.at(faces, (kinds[1:], kinds[:-1]), 1)
    totals, faces = (totals + totals.T)[:3, :3], (faces + faces.T)[:3, :3]
    return np.where(faces < _FEWEST_FACES, np.add.outer(means, means) / 2, totals / faces.clip(1))


def mix(
    tissues: np.ndarray, image: np.ndarray, means: np.ndarray, borders: np.ndarray
) -> np.ndarray:
    """Return the CSF, GM and WM fractions (3, x, y, z) of all but a tissue map's outer voxels."""
    out = np.zeros((3, *np.subtract(tissues.shape, 2)), np.float32)
    steps = means - means[:, None]
    slopes = 1 / np.where(np.abs(steps) < 1e-6, 1e-6, steps)
    _mix(np.ascontiguousarray(tissues, np.uint8), np.ascontiguousarray(image), slopes, borders, out)
    return out


@kernel
def _mix(
    tissues: np.ndarray, image: np.ndarray, slopes: np.ndarray, borders: np.ndarray, out: np.ndarray
) -> None:
    for x in range(1, tissues.shape[0] - 1):
        for y in range(1, tissues.shape[1] - 1):
            for z in range(1, tissues.shape[2] - 1):
                own = tissues[x, y, z]
                if own == NO_TISSUE:
                    continue
                near = (1 << tissues[x - 1, y, z]) | (1 << tissues[x + 1, y, z])
                near |= (1 << tissues[x, y - 1, z]) | (1 << tissues[x, y + 1, z])
                near |= (1 << tissues[x, y, z - 1]) | (1 << tissues[x, y, z + 1])
                partner, most = own, 0.0
                for other in range(3):
                    if other != own and near >> other & 1:
                        part = 0.5 + (image[x, y, z] - borders[own, other]) * slopes[own, other]
                        if part > most:
                            partner, most = other, part
                out[partner, x - 1, y - 1, z - 1] = min(most, _MOST)
                out[own, x - 1, y - 1, z - 1] = 1 - min(most, _MOST)


PRODUCT: Product = Product(
    "fractions",
    "pve",
    _make,
    FRACTIONS,
    (VOLUMES,),
    check=_check,
    method="Partial-volume fractions were estimated at the tissues' borders by a linear mixture.",
)
PRODUCTS = (PRODUCT,)
