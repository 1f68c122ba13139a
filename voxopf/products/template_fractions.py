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
    own = np.empty((*brain.grid.shape, len(TISSUES)), np.float32)
    runner = maker.runner.local()

    def gather(number: int) -> None:
        own[..., number] = brain.averaged(result.maps[fractions.FRACTIONS[number]].raw)

    runner.map("Warping", gather, range(len(TISSUES)))
    parts = runner.map("Warping", partial(sample, own), np.array_split(places, runner.threads))
    for tissue, there in zip(
        TISSUES, np.concatenate(parts).T.reshape(-1, *_CELLS.shape), strict=True
    ):
        maker.put(WARPED.of_class(tissue), there)
        if tissue in _MODULATED_TISSUES:
            maker.put(MODULATED.of_class(tissue), there * jacobians)
    return {}


PRODUCT = Product(
    "space",
    _make,
    (*map(WARPED.of_class, TISSUES), *map(MODULATED.of_class, _MODULATED_TISSUES)),
    needs=(warp.PRODUCT, fractions.PRODUCT),
    method="The fractions were resampled there at 1.5 mm, and those of grey and white matter were "
    "modulated by the whole Jacobian (Good et al., 2001).",
)
