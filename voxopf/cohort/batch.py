"""Running a batch: each scan fails alone, and finished ones are skipped."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from voxopf.cohort import summary
from voxopf.cohort.finding import BatchEntry
from voxopf.core.errors import Cancelled, Occupied, UsageError, one_line
from voxopf.core.parallel import Runner
from voxopf.io.scratch import refuse_to_replace, sweep, write_text
from voxopf.io.tables import format_json
from voxopf.outputs import writing
from voxopf.outputs.earlier import EarlierResult
from voxopf.outputs.identity import Job
from voxopf.outputs.layout import SUMMARY
from voxopf.outputs.record import make_record
from voxopf.segment import pipeline
from voxopf.segment.inputs import Resources, check_together
from voxopf.segment.record import Record


@dataclass(frozen=True, eq=False)
class Batch:
    """Scans that share a job and an output folder. ``others`` are input files of no one scan."""

    entries: Sequence[BatchEntry]
    folder: Path
    job: Job
    resources: Resources
    others: tuple[Path, ...] = ()
    overwrite: bool = False

    def run(self, tell: Callable[[Record], None]) -> list[Record]:
        """Return each scan's record, and ``tell`` of each as it ends."""
        runner, nested = self.resources.runner, self.entries[0].paths.bids
        self._check()
        for folder in {self.folder, *(entry.paths.folder for entry in self.entries)}:
            sweep(folder)
        if len(self.entries) == 1 and not nested:  # A BIDS job is part of a cohort, however small.
            records = [self._one(self.entries[0], self.resources)]
            tell(records[0])
            summary.rebuild(self.folder, nested)
            return records
        # Each thread takes a scan. That keeps every core busy through the serial stretches.
        stop, threads = threading.Event(), max(runner.threads // len(self.entries), 1)
        resources = replace(self.resources, runner=Runner(threads, runner.client, cancel=stop))

        def work(entry: BatchEntry) -> Record:
            record = self._guarded(entry, resources)
            tell(record)
            return record

        try:
            return runner.local().map("Scans", work, self.entries, stop=stop)
        finally:
            if self.folder.is_dir():
                summary.rebuild(self.folder, nested)

    @cached_property
    def _inputs(self) -> list[Path]:
        files = (file for entry in self.entries for file in entry.inputs.every_file())
        return list(dict.fromkeys([*self.others, *files]))

    def _check(self) -> None:
        if len(self.entries) > 1 and self.entries[0].inputs.train is not None:
            raise UsageError(
                "--train labels belong to one scan; for many, use 'voxopf train' and --model"
            )
        for entry in self.entries:
            check_together(entry.inputs, self.job.model is not None, self.job.settings)
        refuse_to_replace([self.folder / SUMMARY], self._inputs)
        summary.check_folder(self.folder)

    def _guarded(self, entry: BatchEntry, resources: Resources) -> Record:
        try:
            return self._one(entry, resources)
        except Cancelled:
            raise
        except Exception as error:  # Whatever it is, the other scans go on.
            record = Record(
                name=entry.paths.name,
                status="refused" if isinstance(error, Occupied) else "failed",
                error=one_line(error),
                input=str(entry.inputs.path),
                fingerprint=None,
            )
            if record["status"] == "failed":  # Otherwise the earlier result still stands.
                write_text(entry.paths.failure, format_json(record))
            return record

    def _one(self, entry: BatchEntry, resources: Resources) -> Record:
        paths, job = entry.paths, self.job
        identity, earlier = job.identify(entry.inputs), EarlierResult(paths)
        resuming = entry.inputs.path.exists() and not self.overwrite
        if resuming:
            earlier.check_job(identity)
        if not (resuming and earlier.is_whole and earlier.is_current(identity)):
            result = pipeline.segment(entry.inputs, job.model, job.settings, resources)
            if resuming and not earlier.is_current(identity):
                earlier.check_maps(result)
            if not (resuming and earlier.is_whole):
                record, runner = make_record(result), resources.runner
                return writing.write(
                    result, record, paths, identity, self._inputs, self.overwrite, runner
                )
        writing.forget_failure(paths)
        return earlier.record | Record(status="skipped")
