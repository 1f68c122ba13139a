"""Running a batch, in which a failed scan does not stop the rest and finished ones are skipped."""

import errno
import glob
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
from voxopf.cohort.rows import Row
from voxopf.core.errors import Cancelled, Occupied, UsageError, VoxopfError, one_line
from voxopf.core.parallel import Runner
from voxopf.io.scratch import sweep, write_text
from voxopf.io.tables import format_json
from voxopf.options import flag
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import CHANGES
from voxopf.outputs.private import link_privately
from voxopf.outputs.reading import read_record
from voxopf.pipeline.saving import segment_into
from voxopf.products import catalogue
from voxopf.results import privacy
from voxopf.results.record import FORMAT, Record
from voxopf.segment.identity import Job
from voxopf.segment.inputs import check_together
from voxopf.segment.resources import Resources


@dataclass(frozen=True, eq=False)
class Batch:
    """Scans that share a job and an output folder. ``others`` are input files of no single scan.

    A batch of one scan raises that scan's error, unless ``fail_alone`` asks to record it instead.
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
        """Return the scans' records and the summary's rows. Call ``tell`` as each scan ends."""
        runner, folder = self.resources.runner, self._folder
        for entry in self.entries:
            check_together(entry.inputs, self.job.model is not None, self.job.settings)
        self._check_shared_files()
        folder.check()
        folder.inputs.protect(self.folder / table for table in (*catalogue.tables(), CHANGES))
        for directory in {self.folder, *(entry.paths.folder for entry in self.entries)}:
            sweep(directory)
        folder.forget_deleted_scans(entry.inputs.path for entry in self.entries)
        if len(self.entries) == 1 and not self.fail_alone:
            records = [self._segment_only_scan(self.entries[0])]
            link_privately(self.folder, private_sources(self.entries))
            tell(self.entries[0], records[0])
            return records, summary.rebuild(self.folder)
        link_privately(self.folder, private_sources(self.entries))
        # Each thread takes a scan, which keeps every core busy through a scan's serial steps.
        # Scans run one by one under Dask callbacks, such as a profiler, which follow one graph.
        stop, at_once = threading.Event(), 1 if runner.callbacks else runner.threads
        threads = runner.threads // min(at_once, len(self.entries))
        resources = replace(self.resources, runner=Runner(threads, runner.scheduler, cancel=stop))

        def work(entry: BatchEntry) -> Record:
            record = self._segment_or_record_failure(entry, resources)
            tell(entry, record)
            return record

        try:
            try:
                records = replace(runner.local(), threads=at_once).map(
                    "Scans", work, self.entries, stop
                )
            finally:
                rows = summary.rebuild(self.folder) if self.folder.is_dir() else {}
            return records, rows
        except (OSError, VoxopfError) as error:
            if not _is_out_of_space(error):
                raise
            raise VoxopfError(
                f"{self.folder}: the disk is full, so the batch stopped; make room, and rerun it"
            ) from error

    def _check_shared_files(self) -> None:
        """Refuse a product's file that can belong to only one scan, if it is given for several."""
        for key in self.job.settings.given or () if len(self.entries) > 1 else ():
            option = key.partition(":")[0]
            if self.job.settings.declarations()[option].is_of_one_scan:
                raise UsageError(
                    f"a {flag(option)} belongs to one scan; for many, give a --manifest a column "
                    f"such as {option}_fdg"
                )

    @cached_property
    def _folder(self) -> Folder:
        files = (file for entry in self.entries for file in entry.inputs.every_file())
        shared = (file for own in self.job.settings.files.values() for file in own)
        return Folder(self.folder, [*self.others, *files, *shared])

    def _segment_only_scan(self, entry: BatchEntry) -> Record:
        try:
            return self._segment_scan(entry, self.resources)
        except Occupied as error:
            earlier = read_record(entry.paths.record).get("inputs", {}).get("image")
            if earlier not in (None, entry.inputs.digests["image"]):  # Its row has another's brain.
                _record_failure(entry, error, had_a_result=True)
                summary.rebuild(self.folder)
            raise

    def _segment_or_record_failure(self, entry: BatchEntry, resources: Resources) -> Record:
        had_a_result = entry.paths.as_found().record.exists()
        try:
            return self._segment_scan(entry, resources)
        except Cancelled:
            raise
        except Exception as error:  # No other error may stop the remaining scans.
            if _is_out_of_space(error):
                raise
            return _record_failure(entry, error, had_a_result)

    def _segment_scan(self, entry: BatchEntry, resources: Resources) -> Record:
        if entry.problem:
            raise entry.problem
        return segment_into(
            self._folder, entry.paths, entry.inputs, self.job, resources, self.overwrite
        )


def _record_failure(entry: BatchEntry, error: Exception, had_a_result: bool) -> Record:
    """Write NAME_failed.json, so that the summary shows the failure, and return its record.

    The file names no path, but the returned record does. No file is written for a scan that was
    refused only because another job wrote its result first.
    """
    inputs, status = entry.inputs, "refused" if isinstance(error, Occupied) else "failed"
    record = Record(name=entry.paths.name, status=status, error=one_line(error))
    record |= Record(record_format=FORMAT, input=str(inputs.path), inputs={"image": None})
    record["location"] = privacy.location_of(inputs.path)
    if os.path.exists(inputs.path):  # noqa: PTH110
        record["folder_location"] = privacy.location_of(inputs.path.parent)
        with suppress(OSError):  # The scan may be unreadable.
            record["inputs"]["image"] = None if entry.problem else inputs.digests["image"]
    if entry.problem and not entry.paths.bids:  # A series' description may name the patient.
        cause = re.search("slices are missing|holds \\d+ series|has no series", record["error"])
        why = f"The DICOM series was not converted{f': {cause[0]}' if cause else ''}."
        written = record | Record(input="DICOM", error=why)
    else:
        titles = privacy.titles_of(inputs.named_files())
        own = entry.paths.folder.glob(glob.escape(entry.paths.prefix) + "*")
        titles = {path: path.name for path in own} | titles
        written = privacy.without_paths(record, titles, [entry.paths.folder])
        written = privacy.under_its_name(written | Record(input=inputs.path.name), entry.paths.bids)
    if status == "failed" or had_a_result:
        write_text(entry.paths.failure, format_json(written))
    return record


def _is_out_of_space(error: BaseException) -> bool:
    codes = (getattr(link, "errno", None) for link in (error, error.__cause__))
    return any(code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for code in codes)
