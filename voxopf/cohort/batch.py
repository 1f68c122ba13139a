"""Running a batch, in which a failed scan does not stop the rest and finished ones are skipped."""

import errno
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import cast

from voxopf.cohort import review, summary
from voxopf.cohort.dispatch import WORKER_DIED, Tasks
from voxopf.cohort.failures import record_failure
from voxopf.cohort.naming import BatchEntry, private_sources
from voxopf.cohort.rows import Row
from voxopf.core import limits
from voxopf.core.errors import Cancelled, Occupied, UsageError, VoxopfError, one_line
from voxopf.core.workers import is_client
from voxopf.io.images import count_voxels
from voxopf.io.scratch import InputFiles, sweep
from voxopf.options import flag
from voxopf.outputs.folder import Folder
from voxopf.outputs.layout import CHANGES
from voxopf.outputs.private import link_privately
from voxopf.outputs.reading import read_record
from voxopf.pipeline.saving import segment_into
from voxopf.products import catalogue
from voxopf.results.record import Record
from voxopf.segment.identity import Job
from voxopf.segment.inputs import check_together
from voxopf.segment.resources import Resources

_SHOWN = ("name", "status", "volumes_ml", "dice", "notes")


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
        """Return the scans' records and the summary's rows. Call ``tell`` as each scan ends.

        If there are several scans, each record has only the keys that the terminal shows.
        """
        folder = self._folder
        for entry in self.entries:
            check_together(entry.inputs, self.job.model is not None, self.job.settings)
        self._check_shared_files()
        folder.check()
        review.note_verdicts(self.folder)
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
        segmenter = _Segmenter(folder.inputs, self.job, self.overwrite, len(self.entries) > 1)
        work = segmenter.segment_or_record_failure
        tasks = Tasks("Scans", self.folder, work, tell, self._files_of, _record_lost_workers)
        large = dict.fromkeys(filter(self._is_spread_by_chunks, self.entries))
        ordinary = [entry for entry in self.entries if entry not in large]
        try:
            try:
                found = tasks.run(ordinary, self.resources)
                found += tasks.run_here([*large], self.resources) if large else []
            finally:
                rows = summary.rebuild(self.folder) if self.folder.is_dir() else {}
        except (OSError, VoxopfError) as error:
            if not _is_out_of_space(error):
                raise
            raise VoxopfError(
                f"{self.folder}: the disk is full, so the batch stopped; make room, and rerun it"
            ) from error
        by_entry = dict(zip([*ordinary, *large], found, strict=True))
        return [by_entry[entry] for entry in self.entries], rows

    def _files_of(self, entry: BatchEntry) -> list[Path]:
        shared = (file for own in self.job.settings.files.values() for file in own)
        return [*entry.inputs.every_file(), *shared]

    def _is_spread_by_chunks(self, entry: BatchEntry) -> bool:
        """Return whether a cluster is to take this scan's chunks, and not the scan as a whole."""
        is_on_cluster = is_client(self.resources.runner.scheduler)
        return is_on_cluster and count_voxels(entry.inputs.path) > limits.ONE_WORKER_VOXELS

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
        files = (file for entry in self.entries for file in self._files_of(entry))
        return Folder(self.folder, dict.fromkeys([*self.others, *files]))

    def _segment_only_scan(self, entry: BatchEntry) -> Record:
        work = _Segmenter(self._folder.inputs, self.job, self.overwrite).segment
        try:
            if is_client(self.resources.runner.scheduler) and not self._is_spread_by_chunks(entry):
                tasks = Tasks("Scans", self.folder, work, _ignore, self._files_of, _raise_lost)
                return tasks.run([entry], self.resources)[0]
            return work(entry, self.folder, self.resources)
        except Occupied as error:
            earlier = read_record(entry.paths.record).get("inputs", {}).get("image")
            # If the saved result is of another scan, the summary has to show this refusal.
            if earlier not in (None, entry.inputs.digests["image"]):
                record_failure(entry, error, had_a_result=True)
                summary.rebuild(self.folder)
            raise


@dataclass(frozen=True, eq=False)
class _Segmenter:
    """A segmenter holds what all of a batch's scans share. It goes to each worker once."""

    inputs: InputFiles
    job: Job
    overwrite: bool
    is_brief: bool = False

    def segment(self, entry: BatchEntry, root: Path, resources: Resources) -> Record:
        if entry.problem:
            raise entry.problem
        folder = Folder(root, self.inputs)
        record = segment_into(
            folder, entry.paths, entry.inputs, self.job, resources, self.overwrite
        )
        if not self.is_brief:
            return record
        shown = {*_SHOWN, *(own.key for own in catalogue.measures() if own.explains_missing)}
        return cast(Record, {key: value for key, value in record.items() if key in shown})

    def segment_or_record_failure(
        self, entry: BatchEntry, root: Path, resources: Resources
    ) -> Record:
        had_a_result = entry.paths.as_found().record.exists()
        try:
            return self.segment(entry, root, resources)
        except Cancelled:
            raise
        except Exception as error:  # No other error may stop the remaining scans.
            if _is_out_of_space(error):
                raise OSError(errno.ENOSPC, one_line(error)) from error
            return record_failure(entry, error, had_a_result)


def _ignore(*_: object) -> None:
    """Do nothing, because a batch of one scan tells of that scan once it has succeeded."""


def _raise_lost(entry: BatchEntry) -> Record:
    raise VoxopfError(f"{entry.inputs.path}: {WORKER_DIED}")


def _record_lost_workers(entry: BatchEntry) -> Record:
    error = VoxopfError(f"{entry.inputs.path}: {WORKER_DIED}")
    return record_failure(entry, error, had_a_result=False)


def _is_out_of_space(error: BaseException) -> bool:
    codes = (getattr(link, "errno", None) for link in (error, error.__cause__))
    return any(code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) for code in codes)
