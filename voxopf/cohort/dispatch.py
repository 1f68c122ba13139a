"""This module runs each scan, or each subject, as one Dask task: on a thread or on a worker.

A worker reads its scan, runs the chunks and writes the files. Only its row comes back.
"""

import functools
import io
import itertools
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from voxopf.core import workers
from voxopf.core.errors import Message, VoxopfError, held_messages, log, show_messages
from voxopf.core.parallel import Runner
from voxopf.io.scratch import Scratch, sweep
from voxopf.segment.resources import Resources

if TYPE_CHECKING:
    from distributed import Client, Future

Item = TypeVar("Item")
Out = TypeVar("Out")

_MOST_PENDING = 2000
"""The scheduler gets this many tasks at a time, so that its memory does not follow the cohort."""
_MOST_CHECKED = 50
"""The files of this many items are checked before any work. Each task checks its own again."""
_STOPPING_SECONDS = 30
WORKER_DIED = "its worker died each time, perhaps for lack of memory; give the workers more"


@dataclass(frozen=True)
class Tasks(Generic[Item, Out]):
    """``work`` takes an item, the output ``folder`` and the resources of its own task.

    ``tell`` is called here as each item ends. ``files_of`` lists the files that an item reads.
    ``give_up`` returns the outcome of an item that kills every worker that takes it.
    """

    stage: str
    folder: Path
    work: Callable[[Item, Path, Resources], Out]
    tell: Callable[[Item, Out], None]
    files_of: Callable[[Item], Iterable[Path]]
    give_up: Callable[[Item], Out]

    def run(self, items: Sequence[Item], resources: Resources) -> list[Out]:
        """Return each item's outcome. A cluster, if there is one, takes the items whole."""
        if items and workers.is_client(resources.runner.scheduler):
            return _OnCluster(self, items, resources).run()
        return self.run_here(items, resources)

    def run_here(self, items: Sequence[Item], resources: Resources) -> list[Out]:
        """Return each item's outcome. A cluster, if there is one, takes the items' chunks."""
        # Each thread takes an item, which keeps every core busy through an item's serial steps.
        # Items run one by one under Dask callbacks, such as a profiler, which follow one graph.
        runner, stop = resources.runner, Event()
        at_once = 1 if runner.callbacks or workers.is_client(runner.scheduler) else runner.threads
        threads = runner.threads // max(min(at_once, len(items)), 1)
        own = replace(resources, runner=Runner(threads, runner.scheduler, cancel=stop))

        def work(item: Item) -> Out:
            self.tell(item, outcome := self.work(item, self.folder, own))
            return outcome

        return replace(runner.local(), threads=at_once).map(self.stage, work, items, stop)


class _OnCluster(Generic[Item, Out]):
    """This is one run of tasks on a cluster.

    The run keeps a scratch folder in the output folder. A worker that sees it shares that very
    folder, and a task stops when it is gone.
    """

    def __init__(
        self, tasks: Tasks[Item, Out], items: Sequence[Item], resources: Resources
    ) -> None:
        self._tasks, self._items, self._runner = tasks, items, resources.runner
        self._client: Client = resources.runner.scheduler
        self._resources = replace(resources, runner=Runner())
        self._name = f"{tasks.stage}-{uuid.uuid4().hex}"
        self._outcomes: dict[int, Out] = {}
        self._pending: dict[Future, int] = {}
        self._marker = Scratch(tasks.folder)

    def run(self) -> list[Out]:
        import dask

        tasks, items, client = self._tasks, self._items, self._client
        try:
            spread = items[:: 1 + len(items) // _MOST_CHECKED]
            self._runner.check_reach([*itertools.chain(*map(self._needed_by, spread))])
            self._runner.report(tasks.stage, 0, len(items))
            # Unlike scattered data, the value of a task is made again if its worker dies.
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):
                work = client.submit(bytes, pickle.dumps(tasks.work), pure=False)
            with workers.watched(client):
                # Dask blames every task of a worker that dies, so each suspect is tried alone.
                suspects = [*self._run_all(work, range(len(items)), _MOST_PENDING)]
                for number in self._run_all(work, suspects, 1):
                    self._finish(number, tasks.give_up(items[number]))
            return [self._outcomes[number] for number in range(len(items))]
        finally:
            self._stop()

    def _needed_by(self, item: Item) -> list[Path]:
        return [*filter(Path.exists, self._tasks.files_of(item)), self._marker.path]

    def _run_all(self, work: "Future", numbers: Iterable[int], at_once: int) -> Iterator[int]:
        """Run the items with these ``numbers``, and yield the numbers of any whose workers died."""
        import distributed

        waiting, ending = iter(numbers), distributed.as_completed(loop=self._client.loop)
        for number in itertools.islice(waiting, at_once):
            ending.add(self._submit(work, number))
        for future in ending:
            number = self._pending.pop(future)
            try:
                problem, answer = future.result()
            except distributed.KilledWorker:
                yield number
            else:
                if problem:
                    raise VoxopfError(problem)
                outcome, messages = answer
                show_messages(messages)
                self._finish(number, outcome)
            future.release()
            for number in itertools.islice(waiting, 1):
                ending.add(self._submit(work, number))

    def _submit(self, work: "Future", number: int) -> "Future":
        item, stream = self._items[number], io.BytesIO()
        own = (item, self._tasks.folder, self._resources, self._marker.path)
        call = functools.partial(_run_on_worker, *own, log.getEffectiveLevel())
        _AbsolutePaths(stream).dump(call)
        guarded = workers.guard(self._needed_by(item))
        key = (self._name, number, uuid.uuid4().hex)
        future = self._client.submit(guarded, stream.getvalue(), work, key=key)
        self._pending[future] = number
        return future

    def _finish(self, number: int, outcome: Out) -> None:
        self._outcomes[number] = outcome
        self._tasks.tell(self._items[number], outcome)
        self._runner.report(self._tasks.stage, len(self._outcomes), len(self._items))

    def _stop(self) -> None:
        """Stop the tasks, and wait for those that have begun, so that none writes afterwards."""
        import distributed

        client = self._client
        self._marker.close()
        with suppress(OSError, TimeoutError):  # The cluster may be gone.
            begun = {*itertools.chain(*client.processing().values())} if self._pending else set()
            client.cancel([future for future in self._pending if future.key not in begun])
            running = [future for future in self._pending if future.key in begun]
            list(distributed.as_completed(running, loop=client.loop, timeout=_STOPPING_SECONDS))
        with suppress(OSError):
            client.cancel([*self._pending])
        sweep(self._tasks.folder)


class _AbsolutePaths(pickle.Pickler):
    """This pickler makes every path absolute, because a worker has another working folder."""

    def reducer_override(self, value: object) -> Any:
        return (Path, (str(value.absolute()),)) if isinstance(value, Path) else NotImplemented


@dataclass(frozen=True)
class _Gone:
    """This signal is set once a path no longer exists."""

    path: Path

    def is_set(self) -> bool:
        return not self.path.exists()


_unpickle_once = functools.lru_cache(maxsize=1)(pickle.loads)
"""A worker's scans share their work, so that a model is indexed only once."""


def _run_on_worker(
    item: object, folder: Path, resources: Resources, marker: Path, log_level: int, work: bytes
) -> tuple[object, list[Message]]:
    if log.getEffectiveLevel() != log_level:
        log.setLevel(log_level)
    resources = replace(resources, runner=Runner(cancel=_Gone(marker), hidden=True))
    with held_messages() as messages:
        return _unpickle_once(work)(item, folder, resources), messages
