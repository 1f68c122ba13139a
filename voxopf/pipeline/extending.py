"""Adding what a job asks for to a saved result. Its labels stay as they are."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from voxopf import __version__
from voxopf.core.errors import log, recorded_warnings
from voxopf.io.tables import content_digest
from voxopf.io.volume import subsample
from voxopf.outputs import ledger
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.reading import read_result
from voxopf.pipeline.segmenting import prepare_again, with_warnings
from voxopf.products import catalogue, making, state
from voxopf.products.product import Product
from voxopf.results.maps import ANATOMICAL_TISSUES, LABELS, MASK, PROBABILITY, Maps
from voxopf.results.record import Record
from voxopf.results.result import Result
from voxopf.segment import describing
from voxopf.segment.adopting import adopt, have_same_map
from voxopf.segment.identity import Job, are_inputs_known
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

_LEAST_AGREEMENT = 0.85
"""Two releases give one scan the same label in more than this share of its brain."""
_EDITED_IN_PLACE = "The label map was edited after voxopf wrote it."


class Extension:
    """The work that a saved result needs. The scan is read and labelled only if that is needed.

    The job has the result's own inputs and settings. ``asked`` is what it would record of them.
    """

    def __init__(
        self,
        paths: OutputPaths,
        record: Record,
        asked: Record,
        inputs: Inputs,
        job: Job,
        resources: Resources,
    ) -> None:
        self._paths, self._record, self._resources = paths, record, resources
        self._asked, self._inputs = asked, inputs
        # The earlier options still hold, but for those whose files the record knows only by digest.
        earlier = {n: record["settings"].get(n) for n in job.settings.extras if ":" not in n}
        missing = {n: on for n, on in earlier.items() if on and not getattr(job.settings, n)}
        self._job = replace(job, settings=replace(job.settings, **missing))  # type: ignore[arg-type]
        self._now = job.settings
        self._labels_file = paths.map(LABELS, job.settings.format)
        self._is_edited_in_place = not ledger.is_output_ours(self._labels_file, record)
        self._edited_regions = {
            key: file
            for key in catalogue.maps(record["products"])
            if key.table_key and (file := paths.map(key, job.settings.format)).exists()
            if file.name in record["outputs"] and not ledger.is_output_ours(file, record)
        }

    @cached_property
    def _saved(self) -> Result:
        """Return the result, in which regions that were edited in place count as corrected."""
        result = read_result(self._paths.record, self._resources.scratch)
        for key, file in self._edited_regions.items():
            log.info("%s: was edited, so its regions are measured again", file)
            result.record["output_digests"][file.name] = content_digest(file)
            result.record[key.corrected_key] = True  # type: ignore[literal-required]
        return result

    @cached_property
    def prepared(self) -> PreparedScan:
        return prepare_again(self._record, self._inputs, self._job, self._resources)

    @cached_property
    def _fresh(self) -> Segmentation:
        return self.prepared.segment()

    def is_same_scan(self) -> bool:
        """Return whether the inputs are the result's. Where no digest tells, the labels must."""
        if are_inputs_known(self._record, self._asked):
            return True
        if "edits" in self._record and "edits" not in self._asked["inputs"]:
            return bool(self._record["inputs"]["image"]) or _agree(self._fresh, self._saved)
        if self._record["algorithm"] == self._asked["algorithm"] or {*self._asked["inputs"]} != {
            "image"
        }:
            return have_same_map(self._fresh, self._saved)
        return _agree(self._fresh, self._saved)

    @property
    def has_work(self) -> bool:
        record, folder = self._record, self._paths.folder
        files = [*record["outputs"], *([self._paths.report.name] if self._now.report else [])]
        is_whole = all((folder / name).exists() for name in files)
        is_new = any(on and on != record["settings"].get(n) for n, on in self._now.extras.items())
        is_outdated = making.find_missing(Result(record, Maps()), self._now)
        if (
            not is_whole
            or is_new
            or is_outdated
            or self._is_edited_in_place
            or self._edited_regions
        ):
            return True
        if (version := record["versions"]["voxopf"]) != __version__:
            log.info(
                "%s: was made by voxopf %s; --overwrite makes it anew", record["name"], version
            )
        return False

    def make(self) -> Result:
        """Return the saved result with all that it lacked."""
        result, settings = self._saved, self._job.settings
        extras = {name: on for name, on in settings.extras.items() if on}
        with recorded_warnings(result.record.get("warnings", ())) as warnings:
            wanted = making.find_missing(result, self._now)
            lost = self._record["products"].keys() - result.record["products"].keys()
            wanted += [p for p in making.asked_for(settings) if p.name in lost]
            if self._is_edited_in_place:
                result = making.carry_over(result, self._recount(), settings)
                wanted = making.find_due(result, settings)
            elif self._lacks_a_basis(wanted):
                result, wanted = self._with_basis(), [*wanted, state.PRODUCT]
            result = making.add_products(result, wanted, settings, self._survey, self._resources)
        warnings += self.prepared.warnings if "prepared" in vars(self) else []
        record = result.record | Record(settings=result.record["settings"] | extras)
        return replace(result, record=with_warnings(record, warnings, self._inputs, settings))

    def _survey(self) -> Survey:
        return self.prepared.survey

    def _lacks_a_basis(self, wanted: list[Product]) -> bool:
        """Return whether maps are needed that only labelling makes, and that were not saved."""
        maps, settings = self._saved.maps, self._job.settings
        probabilities = sum(key.key == PROBABILITY.key for key in maps)
        if MASK not in maps or (
            settings.probabilities and probabilities < len(self._saved.classes)
        ):
            return True
        return bool(wanted) and (ANATOMICAL_TISSUES not in maps or bool(settings.tissues))

    @cached_property
    def _adopted(self) -> Segmentation:
        is_edited = self._is_edited_in_place or "edits" in self._record
        return adopt(self._fresh, self._saved, is_edited, self._resources)

    def _with_basis(self) -> Result:
        """Return the saved result, with the maps that labelling makes and that it lacks."""
        adopted, saved = self._adopted, self._saved
        record = describing.describe_lesions(adopted) | saved.record
        record["codes"] = adopted.plan.codes
        if adopted.survey.anatomy:
            record["priors"] = "on"
        if self._job.settings.probabilities:
            record["temperature"], record["calibration_error"] = adopted.model.calibration
        return Result(record, Maps(saved.maps | adopted.result_maps | saved.maps))

    def _recount(self) -> Result:
        """Return the result of labels that were edited in place, without any products."""
        adopted, record = self._adopted, self._saved.record
        log.info("%s: was edited, so all that follows from it is made again", self._labels_file)
        record = describing.recount(adopted, record, self._resources.runner) | Record(products={})
        table, labels = self._paths.map(LABELS, "tsv"), self._labels_file
        digests = record.get("output_digests", {}) | {labels.name: content_digest(labels)}
        digests[table.name] = ledger.digest_if_ours(table, record) if table.exists() else None
        record["output_digests"] = digests
        record["edits"] = record.get("edits", {})
        record["notes"] = [*dict.fromkeys([*record["notes"], _EDITED_IN_PLACE])]
        return Result(record, Maps(adopted.result_maps | self._saved.maps.only(LABELS)))


def _agree(fresh: Segmentation, saved: Result) -> bool:
    """Return whether two releases' labels are alike enough to be of one scan."""
    ours, theirs = fresh.maps[LABELS], saved.maps[LABELS]
    if not ours.grid.is_same_as(theirs.grid):
        return False
    step = np.full(3, 2)
    one, other = (subsample(own.raw, own.grid.shape, step) for own in (ours, theirs))
    return bool((one == other)[(one > 0) & (other > 0)].mean() > _LEAST_AGREEMENT)
