"""A visit is a result, together with the images that it was made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import nibabel as nib
import numpy as np

from voxopf.anatomy.structures import codes_of
from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes
from voxopf.geometry.blur import weighted_blur
from voxopf.geometry.boxes import Box
from voxopf.geometry.interpolation import trilinear
from voxopf.geometry.resampling import Interpolation, resample
from voxopf.geometry.transforms import Affine
from voxopf.io.contrasts import FLAIR
from voxopf.io.volume import Volume
from voxopf.options import Settings
from voxopf.pipeline import segmenting
from voxopf.products import making, other_images, structures
from voxopf.products.brain import ReducedBrain
from voxopf.products.structures import STRUCTURES
from voxopf.register.halfway import Picture
from voxopf.results.maps import ANATOMICAL_TISSUES, MASK, Map, Maps
from voxopf.results.result import Result
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.resources import Resources
from voxopf.survey.reduction import block_sums

SKULL_MM = 14.0
"""The skull and the inner scalp lie within this distance of the brain's mask."""
_BIAS_MM, _BIAS_CELL_MM = 25.0, 4.0


@dataclass(frozen=True, eq=False)
class Visit:
    """The ``result`` has a map of structures. ``flair`` is the ``scan``, a channel or None."""

    name: str
    result: Result
    scan: Volume
    flair: Volume | None

    @cached_property
    def structures(self) -> Picture:
        return self.labels(STRUCTURES)

    @cached_property
    def picture(self) -> Picture:
        return self._picture_of(self.scan, np.eye(4))

    @cached_property
    def flair_picture(self) -> Picture:
        """Return the FLAIR's picture, placed in the scan's world."""
        if not self.flair or self.flair is self.scan:
            return self.picture
        transform = other_images.make_aligner(
            self.result, other_images.read_values(self.flair), self.flair.grid
        ).fit()
        values, affine = self._picture_of(self.flair, transform)
        return Picture(values, np.linalg.solve(transform, affine))

    def labels(self, key: Map) -> Picture:
        """Return one of the result's label maps in cells of about 1 mm."""
        brain = ReducedBrain(self.result)
        return Picture(brain.pick_voxels(partial(self.result.maps.read, key)), brain.picked_affine)

    def points_in(self, mask: np.ndarray, count: int) -> np.ndarray:
        """Return random points (n, 3) of the world, in a mask on the grid of the structures."""
        cells, rng = np.flatnonzero(mask), np.random.default_rng(0)
        indices = np.transpose(np.unravel_index(np.sort(rng.choice(cells, count)), mask.shape))
        # The points lie between cells, or interpolation's blur would favour some translations.
        return Affine(self.structures.affine)(indices + rng.uniform(-0.5, 0.5, indices.shape))

    def _picture_of(self, image: Volume, transform: np.ndarray) -> Picture:
        """Return an image's brain and skull in its own voxels, evened out so that WM is about 1.

        ``transform`` takes the scan's world to the image's. Voxels of 0.6 mm or less are averaged.
        """
        grid, extent = image.grid, self.result.maps[MASK].extent
        corners = np.indices((2, 2, 2)).reshape(3, 8).T * boxes.size(extent) + boxes.corner(extent)
        corners = nib.affines.apply_affine(
            np.linalg.solve(grid.affine, transform @ self.result.grid.affine), corners
        )
        margin = SKULL_MM / grid.zooms
        box = boxes.clip(
            boxes.between(corners.min(axis=0) - margin, corners.max(axis=0) + margin + 1),
            grid.shape,
        )
        values, step = _read_reduced(image, box)
        affine = grid.affine @ nib.affines.from_matvec(
            np.diag(step), boxes.corner(box) + (step - 1) / 2
        )
        thin = np.maximum(_BIAS_CELL_MM // (grid.zooms * step), 1).astype(int)
        few = values[:: thin[0], :: thin[1], :: thin[2]]
        codes = resample_picture(
            self.structures,
            np.linalg.solve(transform, affine @ np.diag([*thin, 1])),
            few.shape,
            "nearest",
        )
        is_white = np.isin(codes, codes_of("white_matter", "cerebellar_white_matter")) & (few > 0)
        level = np.median(few[is_white])
        ratios = np.log(np.where(is_white, few / level, 1)).clip(-0.5, 0.5)
        bias = weighted_blur(
            ratios, is_white.astype(np.float32), _BIAS_MM / (grid.zooms * step * thin)
        )
        axes = [
            np.minimum(np.arange(n) / own, m - 1)
            for n, own, m in zip(values.shape, thin, few.shape, strict=True)
        ]
        values /= trilinear(level * np.exp(bias), axes)
        return Picture(np.where(values > 0, values.clip(max=3), np.float32(np.nan)), affine)


def _read_reduced(image: Volume, box: Box) -> tuple[np.ndarray, np.ndarray]:
    step = np.maximum(1.25 // image.grid.zooms, 1).astype(int)
    shape = np.array(boxes.size(box)) // step
    values = np.empty(shape, np.float32)
    for tile in boxes.tiles(boxes.whole(shape), 128 // step):
        low = boxes.corner(box) + boxes.corner(tile) * step
        voxels = np.nan_to_num(
            image.read(boxes.between(low, low + boxes.size(tile) * step)), posinf=0, neginf=0
        )
        values[tile] = block_sums(voxels, step, np.float32)
    return values, step


def resample_picture(
    picture: Picture, affine: np.ndarray, shape: tuple[int, ...], how: Interpolation
) -> np.ndarray:
    """Return a picture on the grid that ``affine`` places in its world, with 0 for no data."""
    to_cells = Affine(np.linalg.solve(picture.affine, affine))
    return resample(
        picture.values.__getitem__, picture.values.shape, to_cells, boxes.whole(shape), how
    )


def visit_of(name: str, result: Result, channels: Sequence[Volume], resources: Resources) -> Visit:
    """Return a result's visit, with any maps that it lacked. The first channel is the scan."""
    record, scan = result.record, channels[0]
    if record["priors"] != "on":
        raise VoxopfError(
            f"{name}: no human brain was recognised in it, so its change cannot be measured"
        )
    if not scan.grid.is_same_as(result.grid):
        raise VoxopfError(f"{scan.title}: is not the scan of the result {name}; give that one")
    if STRUCTURES not in result.maps or ANATOMICAL_TISSUES not in result.maps:
        settings = Settings(structures=True, priors="on")
        prepared = segmenting.prepare_again(record, Inputs(scan), Job(settings), resources)
        if ANATOMICAL_TISSUES not in result.maps:
            result = Result(record, Maps(prepared.segment().result_maps | result.maps))
        result = making.add_products(
            result, [structures.PRODUCT], settings, lambda: prepared.survey, resources
        )
    flairs = (
        own
        for own, contrast in zip(channels, record["contrasts"], strict=False)
        if contrast == FLAIR
    )
    return Visit(name, result, scan, next(flairs, None))
