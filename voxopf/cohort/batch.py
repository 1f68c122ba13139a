"""Running a batch: each scan fails alone, and finished ones are skipped."""

import errno
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

from voxopf.cohort import summary
from voxopf.cohort.naming import BatchEntry, with_moved_scans
from voxopf.core.errors import Cancelled, Occupied, VoxopfError, one_line
from voxopf.core.parallel import Runner
from voxopf.io.scratch import refuse_to_replace, sweep, write_text
from voxopf.io.tables import format_json
from voxopf.outputs import writing
from voxopf.outputs.earlier import EarlierResult
from voxopf.outputs.identity import Identity, Job
from voxopf.outputs.layout import SUMMARY
from voxopf.outputs.record import make_record
from voxopf.segment import pipeline
from voxopf.segment.inputs import check_together
from voxopf.segment.record import Record
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation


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

    def run(self, tell: Callable[[Record], None]) -> list[Record]:
        """Return each scan's record, and ``tell`` of each as it ends."""
        runner, nested = self.resources.runner, self.entries[0].paths.bids
        self._check()
        entries = (
            with_moved_scans(self.entries, self.folder, self.job) if not nested else self.entries
        )
        for folder in {self.folder, *(entry.paths.folder for entry in self.entries)}:
            sweep(folder)
        if len(entries) == 1 and not self.fail_alone:
            records = [self._one(entries[0], self.resources)]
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
            try:
                return runner.local().map("Scans", work, entries, stop=stop)
            finally:
                if self.folder.is_dir():
                    summary.rebuild(self.folder, nested)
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
        summary.check_folder(self.folder)

    def _guarded(self, entry: BatchEntry, resources: Resources) -> Record:
        try:
            return self._one(entry, resources)
        except Cancelled:
            raise
        except Exception as error:  # Whatever else it is, the other scans go on.
            if _is_out_of_space(error):
                raise
            scan_digest = ""
            with suppress(OSError):  # The scan may be unreadable.
                scan_digest = self.job.identify(entry.inputs).scan_digest
            record = Record(
                name=entry.paths.name,
                status="refused" if isinstance(error, Occupied) else "failed",
                error=one_line(error),
                input=str(entry.inputs.path),
                fingerprint=None,
                source=str(entry.inputs.path.resolve()),
                scan_digest=scan_digest,
            )
            if entry.problem:  # A DICOM folder's name may be the patient's.
                hidden = Record(
                    input="DICOM", source=None, error="The series could not be converted."
                )
                write_text(entry.paths.failure, format_json(record | hidden))
            elif record["status"] == "failed":  # Otherwise the earlier result still stands.
                write_text(entry.paths.failure, format_json(record))
            return record

    def _one(self, entry: BatchEntry, resources: Resources) -> Record:
        if entry.problem:
            raise entry.problem
        earlier = EarlierResult(entry.paths)
        if earlier.record and entry.inputs.path.exists() and not self.overwrite:
            return self._resume(entry, earlier, resources)
        # With nothing to compare them to, the files can be hashed while they are read.
        hashing = resources.runner.start(partial(self.job.identify, entry.inputs))
        result = self._segment(entry, resources)
        return self._write(entry, result, hashing.result(), resources)

    def _segment(self, entry: BatchEntry, resources: Resources) -> Segmentation:
        return pipeline.segment(entry.inputs, self.job.model, self.job.settings, resources)

    def _write(
        self, entry: BatchEntry, result: Segmentation, identity: Identity, resources: Resources
    ) -> Record:
        record, runner = make_record(result), resources.runner
        return writing.write(
            result, record, entry.paths, identity, self._inputs, self.overwrite, runner
        )

    def _resume(self, entry: BatchEntry, earlier: EarlierResult, resources: Resources) -> Record:
        paths, identity = entry.paths, self.job.identify(entry.inputs)
        earlier.check_job(identity)
        if not (earlier.is_whole and earlier.is_current(identity)):
            result = self._segment(entry, resources)
            if not earlier.is_current(identity):
                earlier.check_maps(result)
            if not earlier.is_whole:
                return self._write(entry, result, identity, resources)
        writing.forget_failure(paths)
        # The result stands. Note that it is this algorithm's too, and where its scan is now.
        record = earlier.record | Record(algorithm=identity.algorithm, source=identity.source)
        if Path(earlier.record["source"] or "").resolve() != entry.inputs.path.resolve():
            record["input"] = str(entry.inputs.path)
        if record != earlier.record:
            write_text(paths.record, format_json(record))
        return record | Record(status="skipped")


def _is_out_of_space(error: BaseException) -> bool:
    codes = (getattr(link, "errno", None) for link in (error, error.__cause__))
    return any(code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for code in codes)
