"""Running a batch: each scan fails alone, and finished ones are skipped."""

import errno
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from voxopf.cohort import summary
from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import Cancelled, Occupied, VoxopfError, one_line
from voxopf.core.parallel import Runner
from voxopf.io.scratch import refuse_to_replace, sweep, write_text
from voxopf.io.tables import format_json
from voxopf.outputs import writing
from voxopf.outputs.earlier import EarlierResult
from voxopf.outputs.identity import Job
from voxopf.outputs.record import make_record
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

    def run(self, tell: Callable[[Record], None]) -> list[Record]:
        """Return each scan's record, and ``tell`` of each as it ends."""
        runner, nested = self.resources.runner, self.entries[0].paths.bids
        self._check()
        for folder in {self.folder, *(entry.paths.folder for entry in self.entries)}:
            sweep(folder)
        if len(self.entries) == 1 and not self.fail_alone:
            records = [self._one(self.entries[0], self.resources)]
            tell(records[0])
            summary.rebuild(self.folder, nested)
            return records
        # Each thread takes a scan. That keeps every core busy through the serial stretches.
        # But Dask's callbacks, such as a profiler, cannot follow two graphs at once.
        stop, at_once = threading.Event(), 1 if runner.callbacks else runner.threads
        threads = runner.threads // min(at_once, len(self.entries))
        resources = replace(self.resources, runner=Runner(threads, runner.scheduler, cancel=stop))

        def work(entry: BatchEntry) -> Record:
            record = self._guarded(entry, resources)
            tell(record)
            return record

        try:
            try:
                return replace(runner.local(), threads=at_once).map(
                    "Scans", work, self.entries, stop
                )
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
            scan_digest = None
            with suppress(OSError):  # The scan may be unreadable.
                scan_digest = entry.inputs.digests["image"]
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
        inputs, paths, settings = entry.inputs, entry.paths, self.job.settings
        earlier, identity = EarlierResult(paths), self.job.identify(inputs)
        if stands := earlier.is_finished and inputs.path.exists() and not self.overwrite:
            earlier.check_job(identity)
            if earlier.answers(identity, settings):
                return _skipped(entry, earlier.record)
            settings = earlier.with_its_extras(settings)
        result = making.label(inputs, self.job.model, settings, resources)
        if stands and "edits" in earlier.record and not result.correction:
            # Its labels are an edited copy of ours, unless ours have changed since.
            result = correct(result, paths.map(LABELS, settings.format), None, resources)
            assert result.correction is not None
            if result.correction.changed_voxels != earlier.record["edits"]["changed_voxels"]:
                raise earlier.differs(identity.record, "labels")
        result, was_whole = making.with_products(result, resources), stands and earlier.is_whole
        record = writing.write(
            result,
            make_record(result),
            paths,
            identity,
            self._inputs,
            self.overwrite,
            resources.runner,
        )
        nothing_new = was_whole and {*record["outputs"]} == {*earlier.record["outputs"]}
        return record | Record(status="skipped") if nothing_new else record


def _skipped(entry: BatchEntry, record: Record) -> Record:
    """The result stands. Note where its scan is now."""
    writing.forget_failure(entry.paths)
    if record["source"] != (source := str(entry.inputs.path.resolve())):
        record = record | Record(source=source, input=str(entry.inputs.path))
        write_text(entry.paths.record, format_json(record))
    return record | Record(status="skipped")


def _is_out_of_space(error: BaseException) -> bool:
    codes = (getattr(link, "errno", None) for link in (error, error.__cause__))
    return any(code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for code in codes)
