"""This product warps the tissue fractions to the template, plain and modulated, for morphometry."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxopf.geometry.grids import Lattice
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine, cell_centres
from voxopf.labels.schemes import TISSUES
from voxopf.options import SPACE
from voxopf.products import fractions, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Product, Task, Values
from voxopf.register.jacobians import determinants
from voxopf.results.maps import Map
from voxopf.results.measures import Measure, Mixture
from voxopf.results.result import Result

CELLS = Lattice((-84, -120, -78), 1.5, (113, 137, 117))
_THERE = {
    "Manual": False,
    "SpatialReference": f"https://www.templateflow.org/browse/#tpl-{SPACE}",
    "Resolution": "1.5 mm",
}
WARPED = Map(
    "template fraction",
    "f4",
    f"space-{SPACE}_label-{{}}_pve",
    f"space-{SPACE}_label-{{}}_desc-pve_probseg",
    {"Description": "The partial-volume fraction of a tissue", **_THERE},
    grid=lambda _: warp.grid_of(CELLS),
)
MODULATED = replace(
    WARPED,
    key="modulated fraction",
    name=f"space-{SPACE}_label-{{}}_desc-modulated_pve",
    bids_name="",
    sidecar={},
)
"""BIDS has no name for the modulated maps: they can exceed 1, so they are no ``probseg``."""
_MODULATED_TISSUES = ("GM", "WM")
_BY_ANATOMY = tuple(map(Map("anatomical fraction", "f4").of_class, TISSUES))
"""These are the fractions on the scan's grid that are warped, unless a convention is given."""
CONVENTION = Measure(
    "template_convention",
    "Convention of the template's maps",
    "",
    None,
    "template_convention",
    meaning="The convention that the fractions in the template's space follow.",
    is_shown=False,
    must_match=Mixture("template conventions", "template maps"),
)


def _make_source(result: Result, task: Task) -> Values:
    fractions.fill_fractions(result, task, _BY_ANATOMY, by_anatomy=True)
    return {}


def _make(result: Result, task: Task) -> Values:
    brain, settings = ReducedBrain(result), task.settings
    sources = fractions.FRACTIONS if settings.convention else _BY_ANATOMY
    points = warp.template_to_scan(result)(cell_centres(CELLS.affine, CELLS.shape))
    jacobians = determinants(points) / np.float32(CELLS.size**3)
    coordinates = Affine(brain.affine).inverse()(points).reshape(-1, 3)
    own = np.empty((*brain.grid.shape, len(TISSUES)), np.float32)
    runner = task.maker.runner.local()

    def gather(number: int) -> None:
        own[..., number] = brain.average_voxels(result.maps[sources[number]].raw)

    runner.map("Warping", gather, range(len(TISSUES)))
    parts = runner.map("Warping", partial(sample, own), np.array_split(coordinates, runner.threads))
    for tissue, there in zip(
        TISSUES, np.concatenate(parts).T.reshape(-1, *CELLS.shape), strict=True
    ):
        task.maker.put(WARPED.of_class(tissue), there)
        if tissue in _MODULATED_TISSUES:
            task.maker.put(MODULATED.of_class(tissue), there * jacobians)
    return {CONVENTION: settings.template_convention}


def _method(record: Mapping[str, Any]) -> str:
    convention = CONVENTION.value(record)
    return (
        f'The fractions, by the convention "{convention}", were resampled there at 1.5 mm, and '
        "those of grey and white matter were modulated by the whole Jacobian (Good et al., 2001)."
    )


_SOURCE = Product(
    "anatomical_fractions",
    "space",
    _make_source,
    _BY_ANATOMY,
    applies=lambda result, settings: not settings.convention and result.record["priors"] == "on",
)
PRODUCT = Product(
    "template_fractions",
    "space",
    _make,
    (*map(WARPED.of_class, TISSUES), *map(MODULATED.of_class, _MODULATED_TISSUES)),
    (CONVENTION,),
    needs=(warp.PRODUCT, fractions.PRODUCT, _SOURCE),
    made_with=lambda settings: settings.template_convention,
    method=_method,
    references={
        "Good et al., 2001": "Good CD, Johnsrude IS, Ashburner J, et al. (2001). A voxel-based "
        "morphometric study of ageing in 465 normal adult human brains. NeuroImage 14.",
    },
)
PRODUCTS = (warp.PRODUCT, _SOURCE, PRODUCT)
