"""A whole job on one scan: its labels and edits, and then its products."""

import time
from dataclasses import replace

from voxopf.core.errors import recorded_warnings
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.products import catalogue
from voxopf.products.product import Product
from voxopf.segment import checks
from voxopf.segment.chunks import MapMaker
from voxopf.segment.inputs import Inputs, check_together
from voxopf.segment.maps import MASK, Maps
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation


def _asked_for(settings: Settings) -> list[Product]:
    return [p for p in catalogue.PRODUCTS if not p.option or getattr(settings, p.option)]


def _applies(product: Product, result: Segmentation) -> bool:
    if product.applies:
        return product.applies(result)
    needs_anatomy = result.plan.settings.declarations()[product.option].needs_anatomy
    return bool(result.survey.anatomy or not needs_anatomy)


def with_their_needs(products: list[Product]) -> list[Product]:
    needed = {*products}
    for product in reversed(catalogue.PRODUCTS):
        needed |= {*product.needs} if product in needed else set()
    return [product for product in catalogue.PRODUCTS if product in needed]


def prepare(
    inputs: Inputs,
    model: FittedModel | None,
    settings: Settings,
    resources: Resources,
    keep_features: bool = False,
) -> PreparedScan:
    """Refuses a scan that the products cannot be made of, or warns."""
    prepared = PreparedScan(inputs, model, settings, resources, keep_features)
    with recorded_warnings(prepared.warnings) as prepared.warnings:
        for product in reversed(with_their_needs(_asked_for(settings))):
            if product.check:
                product.check(prepared.survey)
        checks.anatomy(prepared.survey, settings)
    return prepared


def label(
    inputs: Inputs, model: FittedModel | None, settings: Settings, resources: Resources
) -> Segmentation:
    """A result that has no products yet."""
    check_together(inputs, model is not None, settings)
    _ = inputs.digests  # Before the files are read, so that a change meanwhile shows on a rerun.
    return prepare(inputs, model, settings, resources).segment()


def with_products(result: Segmentation, resources: Resources) -> Segmentation:
    """One that is only needed by another is made, but its maps are kept no longer than that."""
    settings, survey, start = result.plan.settings, result.survey, time.perf_counter()
    asked = _asked_for(settings)
    needed, kept = with_their_needs(asked), Maps(result.maps)
    with recorded_warnings(result.warnings) as warnings:
        for product in catalogue.PRODUCTS:
            is_due = product in needed or product.always_measured
            if is_due and _applies(product, result):
                maps = product.maps if product in needed else ()
                within = None if product.beyond_the_mask or not maps else result.maps[MASK].extent
                maker = MapMaker(maps, survey.scan.grid, settings.format, resources, within)
                values = product.make(result, maker)
                figures = result.figures | {figure.key: value for figure, value in values.items()}
                kept |= {k: v for k, v in maker.maps.items() if k.name and product in asked}
                later = catalogue.PRODUCTS[catalogue.PRODUCTS.index(product) + 1 :]
                wanted = (k for p in later if p in needed for need in p.needs for k in need.maps)
                still_needed = Maps(result.maps | maker.maps).only(*wanted)
                result = replace(result, maps=Maps(kept | still_needed), figures=figures)
    timings = result.timings | {"products": round(time.perf_counter() - start, 3)}
    return replace(result, maps=kept, warnings=warnings, timings=timings)


def segment(
    inputs: Inputs, model: FittedModel | None, settings: Settings, resources: Resources
) -> Segmentation:
    return with_products(label(inputs, model, settings, resources), resources)
