"""This module makes the products that a result lacks."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from voxopf import __version__
from voxopf.core.errors import Occupied, log
from voxopf.options import Settings
from voxopf.products import catalogue
from voxopf.products.product import Product, Task
from voxopf.results.maps import MASK, Maps
from voxopf.results.record import ProductRecord, QualityRecord, Record
from voxopf.results.result import Result
from voxopf.segment.chunks import MapMaker
from voxopf.segment.resources import Resources
from voxopf.survey.findings import Survey


def asked_for(settings: Settings, keys: Iterable[str] = ()) -> list[Product]:
    """Return the products that the settings ask for, and those that need no asking."""
    extras = settings.extras
    return [p for p in catalogue.products([*extras, *keys]) if not p.option or extras.get(p.option)]


def check_scan(survey: Survey, settings: Settings) -> None:
    """Refuse a scan from which one of the requested products cannot be made."""
    for product in reversed(catalogue.with_their_needs(asked_for(settings))):
        if product.check:
            product.check(survey)


def find_missing(result: Result, settings: Settings) -> list[Product]:
    """Return the products whose maps are asked for, and that a saved result does not have."""
    missing: list[Product] = []
    for product in asked_for(settings):
        _check_stem(result.record, product)
        was_asked = result.record["settings"].get(product.option)
        is_possible = _applies(product, result, settings) or not was_asked
        # Corrections have to be applied again to a map that is made anew.
        is_undone = any(key in other.maps for other in missing for key in product.maps)
        is_written = product.option and any(key.name for key in product.maps)
        if is_written and is_possible and (is_undone or not _has(result, product, settings)):
            missing.append(product)
    return missing


def _check_stem(record: Record, product: Product) -> None:
    """Refuse a file whose stem the result has already for another option, or in other letters."""
    key = ":".join(product.name.split(":")[:2])
    for other in record["products"]:
        if other != key and other.count(":") == 1 and _stem(other) == _stem(key):
            raise Occupied(
                f"{record['name']}: has the {other.replace(':', ' ')} already; rename the new file"
            )


def _stem(key: str) -> str:
    return key.partition(":")[2].casefold()


def find_due(result: Result, settings: Settings) -> list[Product]:
    """Return the products that new labels get: those that are asked for, or always measured."""
    asked = asked_for(settings)
    due = [p for p in catalogue.products(settings.extras) if p in asked or p.always_measured]
    return [product for product in due if not _has(result, product, settings)]


def carry_over(earlier: Result, result: Result, settings: Settings) -> Result:
    """Return the result with those products of users' files that cannot be made again.

    Their files are not given now, or the user has corrected their maps.
    """
    then, record, maps = earlier.record, dict(result.record), Maps(result.maps)
    every = [p for p in catalogue.products(then["products"]) if ":" in p.name]
    for first in (product for product in every if product.name.count(":") == 1):
        if first.option in settings.extras and not any(
            then.get(k.corrected_key) for k in first.maps
        ):
            continue
        maps |= earlier.maps.only(*first.maps)
        own = [p for p in every if f"{p.name}:".startswith(f"{first.name}:")]
        record |= {m.key: then.get(m.key) for p in own for m in p.measures if m.key in then}
        for part in ("products", "settings"):
            entries = then[part].items()
            record[part] = record[part] | {  # type: ignore[operator]
                k: v for k, v in entries if f"{k}:".startswith(f"{first.name}:")
            }
    return Result(cast(Record, record), maps)


def add_products(
    result: Result,
    wanted: list[Product],
    settings: Settings,
    find_survey: Callable[[], Survey],
    resources: Resources,
) -> Result:
    """Return the result with the ``wanted`` products.

    A product that they need is made too, unless the result has it. Such a product's maps are kept
    only as long as they are needed.
    """
    asked, kept = asked_for(settings, result.record["products"]), Maps(result.maps)
    for implies in filter(None, (product.implies for product in catalogue.products())):
        result = replace(result, maps=Maps(implies(result.maps) | result.maps))
    due = catalogue.with_their_needs([*wanted, *(p for p in asked if p.recounts)], result.maps)
    for number, product in enumerate(due):
        if not _applies(product, result, settings):
            continue
        later_needs = [key for p in due[number + 1 :] for need in p.needs for key in need.maps]
        has_maps = product in asked or any(key in later_needs for key in product.maps)
        is_cropped = has_maps and not product.beyond_the_mask
        within = result.maps[MASK].extent if is_cropped else None
        keys = product.maps if has_maps else ()
        maker = MapMaker(keys, result.grid, settings.format, resources, within)
        values = product.make(result, Task(settings, maker, find_survey))
        made_with = _made_with(product, settings) if product in asked else False
        record = _with_product(
            result.record, product, {m.key: v for m, v in values.items()}, made_with
        )
        if product in asked:
            kept = Maps({key: volume for key, volume in kept.items() if key not in product.maps})
            kept |= {k.described_by(record): v for k, v in maker.maps.items() if k.name}
        result = Result(record, Maps(kept | Maps(result.maps | maker.maps).only(*later_needs)))
    return replace(result, maps=kept)


def _has(result: Result, product: Product, settings: Settings) -> bool:
    entry = result.record["products"].get(product.name)
    return entry is not None and entry["made_with"] == _made_with(product, settings)


def _made_with(product: Product, settings: Settings) -> object:
    if product.made_with:
        return product.made_with(settings)
    return settings.extras.get(product.option, True)


def _applies(product: Product, result: Result, settings: Settings) -> bool:
    if product.applies:
        return product.applies(result, settings)
    needs_anatomy = settings.declarations()[product.option.partition(":")[0]].needs_anatomy
    return result.record["priors"] == "on" or not needs_anatomy


def _with_product(
    record: Record, product: Product, values: dict[str, object], made_with: object
) -> Record:
    """Return the record with a product's measures, flags and version."""
    reasons = {measure.key for measure in product.measures if measure.explains_missing}
    record = cast(Record, {k: v for k, v in record.items() if k not in reasons} | values)
    if values or made_with:
        entry = ProductRecord(version=__version__, made_with=made_with)
        # What was made of a user's earlier file of this stem no longer holds.
        others = {
            n: how for n, how in record["products"].items() if not n.startswith(f"{product.name}:")
        }
        record["products"] = others | {product.name: entry}
    quality = record["qc"]
    flags = dict(zip(quality["flags"], quality["sentences"], strict=True))
    for flag in product.flags:
        flags.pop(flag.word, None)
        if flag.is_raised(record):
            flags[flag.word] = flag.sentence
            log.warning("%s: %s", record["input"], flag.sentence)
    record["qc"] = quality | QualityRecord(flags=[*flags], sentences=[*flags.values()])
    return record
