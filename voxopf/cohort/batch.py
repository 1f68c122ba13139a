"""Running a batch: each scan fails alone, and finished ones are skipped."""

import errno
import os
import re
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from voxopf.cohort import summary
from voxopf.cohort.naming import BatchEntry, private_sources
from voxopf.cohort.records import forget_deleted_scans
from voxopf.cohort.rows import Row
from voxopf.core.errors import Cancelled, Occupied, VoxopfError, one_line
from voxopf.core.parallel import Runner
from voxopf.io.scratch import refuse_to_replace, sweep, write_text
from voxopf.io.tables import format_json
from voxopf.outputs import privacy, writing
from voxopf.outputs.earlier import EarlierResult
from voxopf.outputs.identity import Job
from voxopf.outputs.record import make_record, sealed
from voxopf.products import making
from voxopf.segment.correction import correct
from voxopf.segment.figures import SUMMARY
from voxopf.segment.inputs import check_together
from voxopf.segment.maps import LABELS
from voxopf.segment.record import Record
from voxopf.segment.resources import Resources


@dataclass(frozen=True, eq=False)
class Batch:
    """Scans that share a job and an output folder. ``others`` are input files of no one scan.

    The failure of a batch's only scan is raised, unless it is to ``fail_alone`` as in any cohort.
    """

    entries: Sequence[BatchEntry]
    folder: Path
    job: Job
    resources: Resources
    others: tuple[Path, ...] = ()
    overwrite: bool = False
    fail_alone: bool = False

    def run(
        self, tell: Callable[[BatchEntry, Record], None]
    ) -> tuple[list[Record], dict[str, Row]]:
        """Return each scan's record and the summary's rows. ``tell`` of each scan as it ends."""
        runner, nested = self.resources.runner, self.entries[0].paths.bids
        self._check()
        for folder in {self.folder, *(entry.paths.folder for entry in self.entries)}:
            sweep(folder)
        forget_deleted_scans(self.folder, nested, (entry.inputs.path for entry in self.entries))
        if len(self.entries) == 1 and not self.fail_alone:
            records = [self._one(self.entries[0], self.resources)]
            privacy.link_privately(self.folder, private_sources(self.entries))
            tell(self.entries[0], records[0])
            return records, summary.rebuild(self.folder, nested)
        privacy.link_privately(self.folder, private_sources(self.entries))
        # Each thread takes a scan. That keeps every core busy through the serial stretches.
        # But Dask's callbacks, such as a profiler, cannot follow two graphs at once.
        stop, at_once = threading.Event(), 1 if runner.callbacks else runner.threads
        threads = runner.threads // min(at_once, len(self.entries))
        resources = replace(self.resources, runner=Runner(threads, runner.scheduler, cancel=stop))

        def work(entry: BatchEntry) -> Record:
            record = self._guarded(entry, resources)
            tell(entry, record)
            return record

        try:
            try:
                records = replace(runner.local(), threads=at_once).map(
                    "Scans", work, self.entries, stop
                )
            finally:
                rows = summary.rebuild(self.folder, nested) if self.folder.is_dir() else {}
            return records, rows
        except (OSError, VoxopfError) as error:
            if not _is_out_of_space(error):
                raise
            raise VoxopfError(
                f"{self.folder}: the disk is full, so the batch stopped; make room, and rerun it"
            ) from error

    @cached_property
    def _inputs(self) -> list[Path]:
        files = (file for entry in self.entries for file in entry.inputs.every_file())
        return list(dict.fromkeys([*self.others, *files]))

    def _check(self) -> None:
        for entry in self.entries:
            check_together(entry.inputs, self.job.model is not None, self.job.settings)
        refuse_to_replace([self.folder / SUMMARY], self._inputs)
        summary.check_folder(self.folder, self.entries[0].paths.bids, self.overwrite)

    def _guarded(self, entry: BatchEntry, resources: Resources) -> Record:
        had_a_result = entry.paths.as_found().record.exists()
        try:
            return self._one(entry, resources)
        except Cancelled:
            raise
        except Exception as error:  # Whatever else it is, the other scans go on.
            if _is_out_of_space(error):
                raise
            return _failure(entry, error, had_a_result)

    def _one(self, entry: BatchEntry, resources: Resources) -> Record:
        if entry.problem:
            raise entry.problem
        inputs, paths, settings = entry.inputs, entry.paths, self.job.settings
        earlier, identity = EarlierResult(paths), self.job.identify(inputs)
        if stands := earlier.is_finished and inputs.path.exists() and not self.overwrite:
            earlier.check_job(identity)
            if earlier.is_all_that_is_asked(identity, settings):
                return _skipped(entry, earlier)
            settings = earlier.with_its_extras(settings)
        result = making.label(inputs, self.job.model, settings, resources)
        if stands and "edits" in earlier.record and not result.correction:
            if earlier.record["edits"].get("changed_lesion_voxels"):
                cause = "its edits changed lesions, which its labels do not show"
                raise Occupied(f"{paths.record}: {cause}; give the same --edits again")
            # Its labels are an edited copy of ours, unless ours have changed since.
            result = correct(result, paths.map(LABELS, settings.format), None, resources)
            assert result.correction is not None
            if result.correction.changed_voxels != earlier.record["edits"]["changed_voxels"]:
                raise earlier.differs(identity.record, "labels")
        result, was_whole = making.with_products(result, resources), stands and earlier.is_whole
        record = writing.write(
            result,
            make_record(result, resources.runner),
            paths,
            identity,
            self._inputs,
            self.overwrite,
            resources.runner,
        )
        nothing_new = was_whole and {*record["outputs"]} == {*earlier.record["outputs"]}
        return record | Record(status="skipped") if nothing_new else record


def _failure(entry: BatchEntry, error: Exception, had_a_result: bool) -> Record:
    """Write NAME_failed.json, so that the summary shows the failure, and return its record.

    The file names no path, but the record that is returned does. A scan that another job got to
    first needs no file.
    """
    inputs, status = entry.inputs, "refused" if isinstance(error, Occupied) else "failed"
    record = Record(name=entry.paths.name, status=status, error=one_line(error))
    record |= Record(input=str(inputs.path), fingerprint=None, scan_digest=None)
    record["location"] = privacy.location_of(inputs.path)
    if os.path.exists(inputs.path):  # noqa: PTH110
        record["folder_location"] = privacy.location_of(inputs.path.parent)
        with suppress(OSError):  # The scan may be unreadable.
            record["scan_digest"] = None if entry.problem else inputs.digests["image"]
    if entry.problem and not entry.paths.bids:  # A series' description may name the patient.
        cause = re.search("slices are missing|holds \\d+ series|has no series", record["error"])
        why = f"The DICOM series was not converted{f': {cause[0]}' if cause else ''}."
        written = record | Record(input="DICOM", error=why)
    else:
        titles = privacy.titles_of(inputs.named_files())
        earlier = EarlierResult(entry.paths)
        titles |= {path: path.name for path in (earlier.paths.record, *earlier.files)}
        written = privacy.without_paths(record, titles, [entry.paths.folder])
        written = privacy.under_its_name(written | Record(input=inputs.path.name), entry.paths.bids)
    if status == "failed" or had_a_result:
        write_text(entry.paths.failure, format_json(written))
    return record


def _skipped(entry: BatchEntry, earlier: EarlierResult) -> Record:
    """The result stands. Note where its scan is now."""
    writing.forget_failure(entry.paths)
    record, location = earlier.record, privacy.location_of(entry.inputs.path)
    if record.get("location") != location:
        record = record | Record(location=location)
        record = sealed(record) if earlier.record_is_untouched else record
        write_text(entry.paths.record, format_json(record))
    return record | Record(status="skipped")


def _is_out_of_space(error: BaseException) -> bool:
    codes = (getattr(link, "errno", None) for link in (error, error.__cause__))
    return any(code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for code in codes)
