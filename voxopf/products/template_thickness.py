"""This product carries the cortical thickness into the template's space. See docs/vbm.md."""

import functools

import numpy as np

from voxopf.anatomy.structures import codes_of
from voxopf.geometry import morphology
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.interpolation import sample, sample_nearest
from voxopf.geometry.transforms import Affine, cell_centres
from voxopf.options import SPACE, Settings
from voxopf.products import parcels, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Product, Task, Values
from voxopf.products.template_fractions import CELLS
from voxopf.results.maps import Map
from voxopf.results.result import Result

THICKNESS = Map(
    "template thickness", "f4", f"space-{SPACE}_thickness", grid=lambda _: warp.grid_of(CELLS)
)
_BAND_MM = 2.0
_NEAR_MM, _FAR_MM, _FAR_WEIGHT = 2.0, 6.0, 0.02
"""Each cell gets a Gaussian mean of the first width. Far from any cortex, the second counts."""


@functools.cache
def _band() -> np.ndarray:
    """Return a mask of the cells that lie in or beside the template's cortex."""
    codes, affine = warp.template()
    near = morphology.dilate(np.isin(codes, codes_of("cortex")), np.ones(3), _BAND_MM)
    points = cell_centres(np.linalg.solve(affine, CELLS.affine), CELLS.shape).reshape(-1, 3)
    return sample_nearest(near, np.zeros(3, int), points).reshape(CELLS.shape)


def _make(result: Result, task: Task) -> Values:
    maps, brain = parcels.with_area(result, task), ReducedBrain(result)
    # Each piece of the white surface counts by its area, or thick cortex would count for more.
    area = brain.average_voxels(maps[parcels.AREA].raw)
    weighted = area * brain.pick_voxels(maps[parcels.THICKNESS].raw)
    step = np.maximum(_NEAR_MM // brain.grid.spacing, 1).astype(int)
    near = quick_blur(np.stack([weighted, area], axis=-1), _NEAR_MM / brain.grid.spacing)
    near = np.ascontiguousarray(near[:: step[0], :: step[1], :: step[2]])
    sums = near + _FAR_WEIGHT * quick_blur(near, _FAR_MM / (brain.grid.spacing * step))
    to_cells = Affine(brain.affine @ np.diag([*step, 1])).inverse()
    points = warp.template_to_scan(result)(cell_centres(CELLS.affine, CELLS.shape)[_band()])
    totals, weights = sample(sums, to_cells(points)).T
    values = np.zeros(CELLS.shape, np.float32)
    values[_band()] = np.divide(totals, weights, out=np.zeros_like(totals), where=weights > 0)
    task.maker.put(THICKNESS, values)
    return {}


def _applies(result: Result, settings: Settings) -> bool:
    record = result.record
    has_thickness = parcels.MEAN_THICKNESS.value(record) and settings.parcels
    return bool(has_thickness) and "template_thickness" not in record["products"]


PRODUCT = Product(
    "template_thickness",
    "space",
    _make,
    (THICKNESS,),
    applies=_applies,
    recounts=True,
    method="Thickness was averaged over the white surface with a Gaussian of 2 mm sigma, and "
    "resampled into a band around the template's cortex.",
)
PRODUCTS = (PRODUCT,)
