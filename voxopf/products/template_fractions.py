"""The tissues' fractions in the template's space, plain and modulated, for morphometry."""

from dataclasses import replace
from functools import partial

import numpy as np

from voxopf.core.coarse import sample
from voxopf.io.schemes import TISSUES
from voxopf.options import SPACE
from voxopf.products import fractions, warp
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Product, Values
from voxopf.register.fields import transformed
from voxopf.register.jacobians import determinants
from voxopf.register.maps import Lattice
from voxopf.segment.chunks import MapMaker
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
    bids_name=f"space-{SPACE}_label-{{}}_desc-modulated_probseg",
    sidecar={"Description": "A tissue's fraction, times the warp's whole Jacobian", **_THERE},
)
_MODULATED_TISSUES = ("GM", "WM")


def _make(result: Segmentation, maker: MapMaker) -> Values:
    brain, points = (
        ReducedBrain(result),
        warp.field(result.maps[warp.TO_TEMPLATE]).of_cells(_CELLS),
    )
    jacobians = determinants(points) / np.float32(_CELLS.size**3)
    places = transformed(np.linalg.inv(brain.affine), points).reshape(-1, 3)

    def move(key: Map) -> None:
        own = brain.averaged(partial(result.maps.read, key))
        there = sample(own[..., None], places).reshape(_CELLS.shape)
        maker.put(WARPED.of_class(key.label), there)
        maker.put(MODULATED.of_class(key.label), there * jacobians)

    maker.runner.local().map("Warping", move, fractions.FRACTIONS)
    return {}


PRODUCT = Product(
    "space",
    _make,
    (*map(WARPED.of_class, TISSUES), *map(MODULATED.of_class, _MODULATED_TISSUES)),
    needs=(warp.PRODUCT, fractions.PRODUCT),
    method="The fractions were resampled there at 1.5 mm, and those of grey and white matter were "
    "modulated by the whole Jacobian (Good et al., 2001).",
)
