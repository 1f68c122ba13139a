"""The products. All that writes, loads or shows a result loops over these."""

from voxopf.products import (
    abnormal,
    corrected,
    fmri_masks,
    fractions,
    lesions,
    parcels,
    structures,
    template_fractions,
    warp,
)
from voxopf.segment import figures as core
from voxopf.segment.figures import Figure
from voxopf.segment.maps import Map

PRODUCTS = (
    structures.PRODUCT,
    fmri_masks.PRODUCT,
    fractions.PRODUCT,
    corrected.PRODUCT,
    lesions.PRODUCT,
    abnormal.PRODUCT,
    warp.PRODUCT,
    template_fractions.SOURCE_PRODUCT,
    template_fractions.PRODUCT,
    parcels.PRODUCT,
)
SUMMARY_ORDER = (
    *(core.BRAIN, lesions.LOAD, core.EXCLUDED, parcels.MEAN_THICKNESS),
    *(core.CONVENTION, core.CHANNELS, core.VERSION, core.VOXEL_SIZE, core.RESOLUTION),
)
"""The summary's columns after the flags. The products' others follow."""


def maps() -> list[Map]:
    return [key for product in PRODUCTS for key in product.maps if key.name]


def tables() -> list[str]:
    """The names of a cohort's."""
    return [*dict.fromkeys(figure.table for figure in figures() if figure.table)]


def figures() -> list[Figure]:
    """Those that a result may show, with the products' in their place."""
    own = [figure for product in PRODUCTS for figure in product.figures]
    leading, later = ([f for f in own if f.leads == leads] for leads in (True, False))
    return [core.VOLUMES, *leading, core.DICE, core.UNSEEN_DICE, core.ICV, *later]
