"""This module measures the change of a folder's subjects. One that fails does not stop the rest."""

from collections.abc import Callable, Container, Sequence
from functools import partial
from pathlib import Path

from voxopf.cohort import changes, summary
from voxopf.cohort.changes import ChangeRecord
from voxopf.cohort.dispatch import WORKER_DIED, Tasks
from voxopf.core.errors import Cancelled, VoxopfError, log, one_line
from voxopf.io.images import open_volume
from voxopf.io.tables import digest
from voxopf.outputs.reading import paths_of, read_record, read_result
from voxopf.segment.resources import Resources
from voxopf.visits import measuring, saving
from voxopf.visits.days import since_the_first
from voxopf.visits.subjects import Subject
from voxopf.visits.visit import visit_of


def measure_subjects(
    subjects: Sequence[Subject],
    failed: Sequence[str],
    root: Path,
    resources: Resources,
    overwrite: bool,
    tell: Callable[[ChangeRecord], None],
) -> list[ChangeRecord]:
    """Return each subject's record, or one with an ``error``.

    The visits' results are in ``root``, but for those whose names are among the ``failed``.
    """
    work = partial(_measure_or_fail, frozenset(failed), overwrite)
    tasks = Tasks("Subjects", root, work, lambda _, record: tell(record), _files_of, _give_up)
    try:
        return tasks.run(subjects, resources)
    finally:
        if root.is_dir():
            summary.rebuild(root)


def _files_of(subject: Subject) -> list[Path]:
    return [file for entry in subject.visits for file in entry.inputs.every_file()]


def _give_up(subject: Subject) -> ChangeRecord:
    return {"subject": subject.name, "error": f"{subject.name}: {WORKER_DIED}"}


def _measure_or_fail(
    failed: Container[str], overwrite: bool, subject: Subject, root: Path, resources: Resources
) -> ChangeRecord:
    try:
        return _measure_subject(subject, failed, root, resources, overwrite)
    except Cancelled:
        raise
    except Exception as error:  # No error may stop the remaining subjects.
        return {"subject": subject.name, "error": one_line(error)}


def _measure_subject(
    subject: Subject, failed: Container[str], root: Path, resources: Resources, overwrite: bool
) -> ChangeRecord:
    if subject.problem:
        raise subject.problem
    days = since_the_first(subject.days, len(subject.visits), subject.name)
    names = [entry.paths.name for entry in subject.visits]
    if lacking := [name for name in names if name in failed]:
        raise VoxopfError(
            f"{subject.name}: has no change, since its visit {lacking[0]} has no result"
        )
    path = saving.record_path(root, subject.name, subject.visits[0].paths.bids)
    saving.check_replaceable(path, names, overwrite)
    files = [entry.paths.as_found().record for entry in subject.visits]
    records = [*map(read_record, files)]
    facts = [[changes.basis_of(own), "parcels" in own["products"]] for own in records]
    made_of = digest([names, days, facts, [len(entry.inputs.channels) for entry in subject.visits]])
    earlier = changes.read_change(path)
    is_whole = all((root / name).exists() for name in earlier.get("outputs", ()))
    if earlier.get("made_of") == made_of and is_whole and not overwrite:
        log.info("%s: skipped, as its change is already there", subject.name)
        return earlier
    visits = []
    for entry, file in zip(subject.visits, files, strict=True):
        sources = (entry.inputs.image, *entry.inputs.channels)
        channels = [open_volume(source, scratch=resources.scratch) for source in sources]
        visits.append(
            visit_of(entry.paths.name, read_result(file, resources.scratch), channels, resources)
        )
    saving.check_keeps_lesions(path, visits, overwrite)
    measured = measuring.measure(visits, days, resources.runner)
    measured.record["made_of"] = made_of
    return saving.save(root, path, subject.name, measured, [*map(paths_of, files, records)])
