"""The tissues' fractions in the template's space, plain and modulated, for morphometry."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from voxopf.geometry.grids import Lattice
from voxopf.geometry.interpolation import sample
from voxopf.geometry.transforms import Affine, cell_centres
from voxopf.io.schemes import TISSUES
from voxopf.options import SPACE
from voxopf.products import fractions, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Product, Values
from voxopf.register.jacobians import determinants
from voxopf.segment import figures
from voxopf.segment.chunks import MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.maps import Map
from voxopf.segment.segmentation import Segmentation

_CELLS = Lattice((-84, -120, -78), 1.5, (113, 137, 117))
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
    grid=lambda _: warp.grid_of(_CELLS),
)
MODULATED = replace(
    WARPED,
    key="modulated fraction",
    name=f"space-{SPACE}_label-{{}}_desc-modulated_pve",
    bids_name="",
    sidecar={},
)
"""BIDS has no name for these maps. Their values pass 1, so they are no ``probseg``."""
_MODULATED_TISSUES = ("GM", "WM")
_BY_ANATOMY = tuple(map(Map("anatomical fraction", "f4").of_class, TISSUES))
"""These are the fractions on the scan's grid that are warped, unless a convention is given."""
CONVENTION = Figure(
    "template_convention",
    "Convention of the template's maps",
    "",
    None,
    "template_convention",
    meaning="The convention that the fractions in the template's space follow.",
    is_shown=False,
)


def _make_source(result: Segmentation, maker: MapMaker) -> Values:
    fractions.fill_fractions(result, maker, _BY_ANATOMY, by_anatomy=True)
    return {}


def _make(result: Segmentation, maker: MapMaker) -> Values:
    brain, settings = ReducedBrain(result), result.plan.settings
    sources = fractions.FRACTIONS if settings.convention else _BY_ANATOMY
    points = warp.template_to_scan(result.maps)(cell_centres(_CELLS.affine, _CELLS.shape))
    jacobians = determinants(points) / np.float32(_CELLS.size**3)
    places = Affine(brain.affine).inverse()(points).reshape(-1, 3)
    own = np.empty((*brain.grid.shape, len(TISSUES)), np.float32)
    runner = maker.runner.local()

    def gather(number: int) -> None:
        own[..., number] = brain.averaged(result.maps[sources[number]].raw)

    runner.map("Warping", gather, range(len(TISSUES)))
    parts = runner.map("Warping", partial(sample, own), np.array_split(places, runner.threads))
    for tissue, there in zip(
        TISSUES, np.concatenate(parts).T.reshape(-1, *_CELLS.shape), strict=True
    ):
        maker.put(WARPED.of_class(tissue), there)
        if tissue in _MODULATED_TISSUES:
            maker.put(MODULATED.of_class(tissue), there * jacobians)
    return {CONVENTION: settings.template_convention}


def _method(record: Mapping[str, Any]) -> str:
    convention = CONVENTION.value(record) or figures.CONVENTION.value(record)
    return (
        f'The fractions, by the convention "{convention}", were resampled there at 1.5 mm, and '
        "those of grey and white matter were modulated by the whole Jacobian (Good et al., 2001)."
    )


SOURCE_PRODUCT = Product(
    "space", _make_source, _BY_ANATOMY, applies=lambda result: not result.plan.settings.convention
)
PRODUCT = Product(
    "space",
    _make,
    (*map(WARPED.of_class, TISSUES), *map(MODULATED.of_class, _MODULATED_TISSUES)),
    (CONVENTION,),
    needs=(warp.PRODUCT, fractions.PRODUCT, SOURCE_PRODUCT),
    method=_method,
)
