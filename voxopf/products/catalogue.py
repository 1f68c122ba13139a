"""This module lists the products. All code that writes or shows a result loops over them."""

import functools
import importlib
from collections.abc import Container

from voxopf.options import Settings
from voxopf.products import abnormal, state
from voxopf.products.product import Picture, Product
from voxopf.results import measures as common
from voxopf.results.maps import Map
from voxopf.results.measures import Measure


def products() -> list[Product]:
    """Return every product, each after those that it needs."""
    return _registered(Settings)


@functools.cache
def _registered(settings: type[Settings]) -> list[Product]:
    modules = [declared.module for declared in settings.declarations().values() if declared.module]
    own = [product for module in modules for product in importlib.import_module(module).PRODUCTS]
    return [state.PRODUCT, *own, abnormal.PRODUCT]


def with_their_needs(wanted: list[Product], present: Container[Map] = ()) -> list[Product]:
    """Return the products in order, with each that they need and that has no map ``present``."""
    needed = {*wanted}
    for product in reversed(products()):
        if product in needed:
            needed |= {need for need in product.needs if not any(k in present for k in need.maps)}
    return [product for product in products() if product in needed]


def maps() -> list[Map]:
    """Return the products' maps that are written."""
    return [key for product in products() for key in product.maps if key.name]


def pictures() -> list[Picture]:
    return [picture for product in products() for picture in product.pictures]


def tables() -> list[str]:
    """Return the file names of a cohort's tables."""
    return [*dict.fromkeys(measure.table for measure in measures() if measure.table)]


def measures() -> list[Measure]:
    """Return the measures that a result may show, in the order in which it shows them."""
    own = [measure for product in products() for measure in product.measures]
    leading = [measure for measure in own if measure.leads]
    scores = [common.DICE, common.UNSEEN_DICE, common.ICV, common.NO_ICV]
    return [common.VOLUMES, *leading, *scores, *(m for m in own if not m.leads)]
