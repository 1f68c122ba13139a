"""The training of lesions and that of regions share these steps."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Protocol, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from voxopf.anatomy import network
from voxopf.core.errors import VoxopfError, log, warn
from voxopf.core.parallel import Runner
from voxopf.model.fitted import FittedModel
from voxopf.options import Settings
from voxopf.pipeline import segmenting
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources

_MOST_AT_ONCE = 3
"""Each scan that is being read takes nearly 1 GB, so no more than this are read at once."""
_MOST_OUTSIDE, _HALF = 0.1, 0.5


class TrainingScan(Protocol):
    @property
    def title(self) -> str: ...

    @property
    def checksum(self) -> int: ...


Scan = TypeVar("Scan", bound=TrainingScan)
Item = TypeVar("Item")
Out = TypeVar("Out")


def prepare(inputs: Inputs, settings: Settings, resources: Resources) -> PreparedScan:
    """Return a surveyed training scan. A mass stays in the brain, as the labels may be of it."""
    job = Job(Settings(priors=settings.priors, structures=True, keep_abnormal=True))
    prepared = segmenting.prepare(replace(inputs, train=None), job, resources)
    if not prepared.survey.anatomy:
        raise VoxopfError(
            f"{prepared.scan.title}: no human brain was recognised in it; leave it out"
        )
    return prepared


def for_each_scan(
    work: Callable[[Item, Resources], Out], items: Sequence[Item], resources: Resources
) -> list[Out]:
    """Return ``work`` on each item, with the threads shared out among a few items at a time."""
    runner = resources.runner.local()
    at_once = max(min(runner.threads, len(items), _MOST_AT_ONCE), 1)
    own = replace(resources, runner=Runner(runner.threads // at_once, cancel=runner.cancel))
    return replace(runner, threads=at_once).map("Reading scans", lambda one: work(one, own), items)


def check_inside(title: str, inside: float, total: float) -> None:
    """Refuse labels that lie mostly outside their scan's brain, and warn if many do."""
    if (share := 1 - inside / total if total else 0) > _HALF:
        raise VoxopfError(
            f"{title}: does not fit its scan, as {share:.0%} of it lies outside the brain; check "
            "that it is that scan's, and aligned with it"
        )
    if share > _MOST_OUTSIDE:
        warn(
            f"{title}: may not fit its scan, as {share:.0%} of it lies outside the brain, where "
            "nothing is learned; check that it is that scan's, and aligned with it"
        )


def fit_and_score(
    scans: Sequence[Scan],
    subjects: Sequence[Inputs],
    fit: Callable[[Sequence[Scan], bool], FittedModel],
    score: Callable[[FittedModel, Scan], dict[str, float]],
    folds: int,
    runner: Runner,
) -> tuple[FittedModel, list[dict[str, float]]]:
    """Return the model of all the scans, and each scan's scores by a model that has not seen it.

    ``fit`` is told whether its model is the final one. A subject's scans are left out together.
    """
    people = [own.subject or scan.checksum for own, scan in zip(subjects, scans, strict=True)]
    distinct = [*dict.fromkeys(people)]
    folds = min(folds, len(distinct)) if len(distinct) > 1 else 0
    fold_of = [distinct.index(person) % max(folds, 1) for person in people]
    scores: list[dict[str, float]] = [{} for _ in scans]

    def work(fold: int) -> FittedModel | None:
        others = [scan for scan, own in zip(scans, fold_of, strict=True) if own != fold]
        try:
            model = fit(others, fold < 0)
        except VoxopfError:
            if fold < 0:
                raise
            return None  # The other scans alone may have nothing to teach.
        for number in np.flatnonzero(np.equal(fold_of, fold)).tolist():
            scores[number] = score(model, scans[number])
        return model

    # The limit is set once for all threads, as each would otherwise lift it when it ends.
    with threadpool_limits(1, "blas"):
        model = runner.local().map("Training", work, range(-1, folds))[0]
    assert model
    for scan, own in zip(scans, scores, strict=True):
        if own:
            log.info("%s: left out, its Dice is %.3f", scan.title, np.mean([*own.values()]))
    by_class = {name: [own[name] for own in scores if name in own] for name in model.codes}
    return replace(
        model,
        scores={name: round(float(np.mean(own)), 4) for name, own in by_class.items() if own},
        training_voxels={scan.checksum: np.zeros(0, np.int64) for scan in scans},
        looks_t1=(),
        network=network.current().id,
    ), scores
