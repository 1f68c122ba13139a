"""A small product with an input file, a map, a measure, a picture, a flag and a reference."""

from functools import partial

import numpy as np

from voxopf.geometry import boxes
from voxopf.geometry.grids import plain_grid
from voxopf.labels.masks import open_mask
from voxopf.products.product import Family, Flag, Picture, Product
from voxopf.results.maps import LABELS, Map
from voxopf.results.measures import Measure


def half_resolution(grid):
    return plain_grid(tuple((n + 1) // 2 for n in grid.shape), grid.affine @ np.diag([2, 2, 2, 1]))


SKETCH = Map(
    "sketch",
    "u2",
    name="sketch",
    bids_name="desc-sketch_dseg",
    sidecar={"Description": "White matter, roughly"},
    table={"Sketched": 40_000},
    grid=half_resolution,
)
CELLS = Measure("sketched_cells", "Sketched", "cells", digits=0, column="sketched")


def make(key, result, task):
    whole = boxes.whole(result.grid.shape)
    region = open_mask(task.settings.input(key)).on(result.grid).classes(whole) > 0
    white = (region & (result.maps.read(LABELS, whole) == result.classes["WM"]))[::2, ::2, ::2]
    task.maker.put(SKETCH, white * 40_000)
    return {CELLS: int(white.sum())}


def draw(result, survey, view):
    from voxopf.pictures import slices

    return slices.with_and_without(view, "Sketch")


def build(key, stem):
    product = Product(
        key,
        key,
        partial(make, key),
        maps=(SKETCH,),
        measures=(CELLS,),
        pictures=(Picture("The sketch", SKETCH, draw),),
        flags=(Flag("sketchy", "The sketch is small.", lambda r: CELLS.value(r) < 9000),),
        method="White matter was sketched (Papa et al., 2009).",
        references={"Papa et al., 2009": "Papa JP, Falcão AX, Suzuki CTN (2009)."},
    )
    return [product]


PRODUCTS = [Family("sketch", build)]
