"""This module lists the products. All code that writes or shows a result loops over them.

The products of a user's files are listed only for the ``keys`` that name them. Such keys stand in
the settings' ``given`` and in a record's ``products``.
"""

import functools
import importlib
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any

from voxopf.options import Settings
from voxopf.products import abnormal, state
from voxopf.products.product import Family, Picture, Product, RegionRow
from voxopf.results import measures as common
from voxopf.results.maps import Map
from voxopf.results.measures import Measure

REGIONS = "regions.tsv"
_ROUNDED = ("_ml", "_mm", "_cm2", "dice")


def products(keys: Iterable[str] = ()) -> list[Product]:
    """Return every product, each after those that it needs."""
    parts = sorted({tuple(key.split(":")[:2]) for key in keys if ":" in key})
    found: list[Product] = []
    for own in _registered(Settings):
        if isinstance(own, Product):
            found.append(own)
        else:
            found += [p for option, stem in parts if option == own.option for p in _of(own, stem)]
    return found


def families() -> dict[str, Family]:
    return {own.option: own for own in _registered(Settings) if isinstance(own, Family)}


@functools.cache
def _registered(settings: type[Settings]) -> list[Product | Family]:
    modules = [
        module for declared in settings.declarations().values() for module in declared.modules
    ]
    own = [product for module in modules for product in importlib.import_module(module).PRODUCTS]
    return [state.PRODUCT, *own, abnormal.PRODUCT]


@functools.cache
def _of(family: Family, stem: str) -> Sequence[Product]:
    return family.build(f"{family.option}:{stem}", stem)


def keys_in(*records: Mapping[str, Any]) -> set[str]:
    return {key for record in records for key in record.get("products", ())}


def with_their_needs(wanted: list[Product], present: Container[Map] = ()) -> list[Product]:
    """Return the products in order, with each that they need and that has no map ``present``."""
    needed, every = {*wanted}, products(product.name for product in wanted)
    for product in reversed(every):
        if product in needed:
            needed |= {need for need in product.needs if not any(k in present for k in need.maps)}
    return [product for product in every if product in needed]


def maps(keys: Iterable[str] = ()) -> list[Map]:
    """Return the products' maps that are written."""
    return [*dict.fromkeys(key for product in products(keys) for key in product.maps if key.name)]


def pictures(keys: Iterable[str] = ()) -> list[Picture]:
    return [picture for product in products(keys) for picture in product.pictures]


def tables() -> list[str]:
    """Return the file names of a cohort's tables."""
    return [*dict.fromkeys(measure.table for measure in measures() if measure.table), REGIONS]


def measures(keys: Iterable[str] = ()) -> list[Measure]:
    """Return the measures that a result may show, in the order in which it shows them."""
    own = [*dict.fromkeys(measure for product in products(keys) for measure in product.measures)]
    leading = [measure for measure in own if measure.leads]
    scores = [common.DICE, common.UNSEEN_DICE, common.ICV, common.NO_ICV]
    return [common.VOLUMES, *leading, *scores, *(m for m in own if not m.leads)]


def region_rows(record: Mapping[str, Any]) -> list[RegionRow]:
    """Return a result's rows of ``regions.tsv``, each with the cells of every product."""
    rows: dict[tuple[str, int], RegionRow] = {}
    for product in products(keys_in(record)):
        for row in product.region_rows(record) if product.region_rows else ():
            cells = {c: round(v, 4) if c.endswith(_ROUNDED) and v else v for c, v in row.items()}
            rows.setdefault((row["seg"], row["index"]), {"name": record.get("name")}).update(cells)
        if product.region_cells:
            for row in rows.values():
                row |= product.region_cells(record, row)
    return [*rows.values()]
