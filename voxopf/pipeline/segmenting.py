"""Making a result of a scan, and correcting it."""

import functools
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from voxopf.core.errors import recorded_warnings
from voxopf.io.images import Source
from voxopf.labels.label_maps import LabelMap
from voxopf.labels.region_tables import Region
from voxopf.options import Settings
from voxopf.pipeline.routing import route_to_regions
from voxopf.products import catalogue, making
from voxopf.results import privacy
from voxopf.results.record import Record
from voxopf.results.result import Result
from voxopf.segment import checks, describing
from voxopf.segment.adopting import adopt
from voxopf.segment.correction import correct
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs, check_together
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class Outcome:
    """A result, with the ``segmentation`` that it was just made of, which can be corrected."""

    result: Result
    segmentation: Segmentation


def prepare(
    inputs: Inputs, job: Job, resources: Resources, keep_features: bool = False
) -> PreparedScan:
    """Return the surveyed scan. One that the products cannot be made of is refused."""
    check_together(inputs, job.model is not None, job.settings)
    # The digests are begun before the files are read, so that a change shows on a rerun.
    with ThreadPoolExecutor(1) as pool, recorded_warnings(inputs.warnings) as warnings:
        digests = pool.submit(lambda: inputs.digests)
        if resources.runner.threads == 1:
            digests.result()
        prepared = PreparedScan(inputs, job, resources, keep_features)
        digests.result()
        making.check_scan(prepared.survey, job.settings)
        checks.anatomy(prepared.survey, job)
    prepared.warnings = warnings
    return prepared


def segment(prepared: PreparedScan, labels: LabelMap | None = None) -> Outcome:
    """Label a prepared scan and make its products. Any ``labels`` are trained on."""
    return _finish(lambda: prepared.segment(labels), prepared.warnings, None, prepared.resources)


def refine(outcome: Outcome, edits: Source, scheme: str | None, resources: Resources) -> Outcome:
    """Return a result with painted corrections of its tissues, or of a model's regions."""
    result, made = outcome.result, outcome.segmentation
    maps = {key.table_key.removesuffix(":table"): key for key in result.maps if key.table_key}
    tables = {
        name: [Region(code, region) for region, code in (key.table or {}).items()]
        for name, key in maps.items()
        if f"{name}:edits" in [product.name for product in catalogue.products([name])]
    }
    if routed := route_to_regions("edits", edits, scheme, tables):
        settings = made.plan.settings.with_inputs(routed)
        wanted = [product for product in catalogue.products(routed) if product.name in routed]
        result = making.add_products(result, wanted, settings, lambda: made.survey, resources)
        return replace(outcome, result=result)
    corrected = functools.partial(correct, made, edits, scheme, resources)
    return _finish(corrected, result.record["warnings"], result, resources)


def prepare_again(saved: Record, inputs: Inputs, job: Job, resources: Resources) -> PreparedScan:
    """Return a saved result's surveyed scan. A mass that its labels hold stays in the brain."""
    keep_abnormal = job.settings.keep_abnormal or not saved.get("abnormal_left_out")
    job = replace(job, settings=replace(job.settings, keep_abnormal=keep_abnormal))
    return prepare(inputs, job, resources)


def resume(saved: Result, inputs: Inputs, job: Job, resources: Resources) -> Outcome:
    """Return a saved result with a segmentation that has its labels, so that it can be refined."""
    fresh = prepare_again(saved.record, inputs, job, resources).segment()
    fresh = replace(fresh, identity=job.identify(inputs))
    return Outcome(saved, adopt(fresh, saved, "edits" in saved.record, resources))


def _finish(
    label: Callable[[], Segmentation],
    warnings: Sequence[str],
    earlier: Result | None,
    resources: Resources,
) -> Outcome:
    with recorded_warnings(warnings) as warned:
        made = label()
        record = describing.describe(made, resources.runner, earlier.record if earlier else None)
        start, settings = time.perf_counter(), made.plan.settings
        result = Result(record, made.result_maps)
        result = making.carry_over(earlier, result, settings) if earlier else result
        due = making.find_due(result, settings)
        result = making.add_products(result, due, settings, lambda: made.survey, resources)
    timings = made.timings | {"products": round(time.perf_counter() - start, 3)}
    record = with_warnings(result.record | Record(timings_s=timings), warned, made.inputs, settings)
    return Outcome(replace(result, record=record), made)


def with_warnings(
    record: Record, warnings: Sequence[str], inputs: Inputs, settings: Settings
) -> Record:
    """Return the record with its warnings, and without any path."""
    files = inputs.named_files() | settings.files
    record = privacy.without_paths(record | Record(warnings=[*warnings]), privacy.titles_of(files))
    return record | Record(warnings=[*dict.fromkeys(record["warnings"])])
