"""Running one function over many items: on local threads, or on an active Dask cluster."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from threading import Event, Thread
from typing import TYPE_CHECKING, TypeVar

from voxopf.core.errors import Cancelled, VoxopfError, log, optional

if TYPE_CHECKING:
    import dask.array
    import numpy as np
    from distributed import Client

Item = TypeVar("Item")
Out = TypeVar("Out")

Progress = Callable[[str, int, int], None]
"""Told a stage's name, how many of its items are done, and how many there are."""

_WATCH_SECONDS = 2.0


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def active_client() -> "Client | None":
    """The current ``distributed.Client``, if the user has made one."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].default_client()
    except ValueError:
        return None


@contextmanager
def connected(scheduler: str | None) -> Iterator["Client | None"]:
    """A client of the scheduler at this address; without one, the active client or None."""
    if scheduler is None:
        yield active_client()
        return
    distributed = optional("distributed", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VoxopfError(
            f"{scheduler}: no Dask scheduler answers there; check the address"
        ) from error
    with client:
        if not client.nthreads():
            log.info("%s: has no workers yet; waiting for one", scheduler)
        yield client


def compute_in_task(block: "dask.array.Array") -> "np.ndarray":
    """Compute a piece of a user's Dask array on the spot, unless a cluster holds its chunks."""
    distributed = sys.modules.get("distributed")
    if not distributed or not distributed.futures_of(block):
        return block.compute(scheduler="synchronous")
    try:
        distributed.get_worker()
    except ValueError:
        return block.compute()
    with distributed.worker_client() as client:
        return block.compute(scheduler=client)


@dataclass(frozen=True)
class Runner:
    """Where work runs. The results never depend on it."""

    threads: int = 1
    client: "Client | None" = None
    progress: Progress | None = None
    cancel: Event | None = None

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        """Tell of progress. This is where work that was cancelled stops."""
        if self.cancel and self.cancel.is_set():
            raise Cancelled
        if self.progress:
            self.progress(stage, done, total)

    def map(
        self,
        stage: str,
        work: Callable[[Item], Out],
        items: Sequence[Item],
        stop: Event | None = None,
    ) -> list[Out]:
        """``[work(item) for item in items]``. What ``work`` carries is sent to a worker once.

        ``stop`` is set on the way out, so that long items can give up after Ctrl-C.
        """
        done = -1

        def tick(*_: object) -> None:
            nonlocal done
            done += 1
            self.report(stage, done, len(items))

        tick()
        if self.client is not None:
            return self._on_cluster(work, items, tick)
        if self.threads == 1:
            results = []
            for item in items:
                results.append(work(item))
                tick()
            return results
        # The pool is joined on the way out, so no task outlives a failure or Ctrl-C.
        pool = ThreadPoolExecutor(self.threads)
        try:
            tasks = [pool.submit(work, item) for item in items]
            for task in as_completed(tasks):
                task.result()
                tick()
            return [task.result() for task in tasks]
        finally:
            if stop:
                stop.set()
            pool.shutdown(cancel_futures=True)

    @contextmanager
    def meanwhile(self, steps: Sequence[Callable[[], object]]) -> Iterator[None]:
        """Use the spare threads for as many of ``steps`` as begin before the block ends.

        They only prepare what the work would otherwise do later, and that is where their errors
        are met.
        """
        pool = ThreadPoolExecutor(max(self.threads - 1, 1))
        try:
            for step in steps if self.threads > 1 else ():
                pool.submit(step)
            yield
        finally:
            pool.shutdown(cancel_futures=True)

    def start(self, work: Callable[[], Out]) -> Future[Out]:
        """Begin ``work`` on a spare thread, or else do it now, and raise its error now.

        It must only read, since nothing waits for it after a failure or Ctrl-C.
        """
        future: Future[Out] = Future()

        def run() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        if self.threads > 1:
            Thread(target=run, daemon=True).start()
        else:
            future.set_result(work())
        return future

    def local(self) -> "Runner":
        """For steps too small to be worth sending to a cluster."""
        return replace(self, client=None)

    def _on_cluster(
        self, work: Callable[[Item], Out], items: Sequence[Item], tick: Callable[[], None]
    ) -> list[Out]:
        assert self.client is not None
        import pickle

        import dask
        import distributed

        # A task, not scattered data: the scheduler can then make it again if its workers die.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):
            shared = self.client.submit(pickle.loads, pickle.dumps(work), pure=False)
        futures = self.client.map(_apply, items, work=shared, pure=False)
        ended = Event()
        Thread(target=_watch_workers, args=(self.client, ended), daemon=True).start()
        try:
            for future in distributed.as_completed(futures, loop=self.client.loop):
                if future.status == "error":
                    future.result()
                tick()
            return list(self.client.gather(futures))
        finally:
            ended.set()
            self.client.cancel(futures)


def _watch_workers(client: "Client", ended: Event) -> None:
    """Say so when the cluster has no worker, once each time."""
    had_workers = True
    while not ended.wait(_WATCH_SECONDS):
        with suppress(OSError, RuntimeError):  # The client may be closing.
            if not (has_workers := bool(client.nthreads())) and had_workers:
                log.warning("The cluster has no worker left; waiting for one.")
            had_workers = has_workers


def _apply(item: Item, work: Callable[[Item], Out]) -> Out:
    return work(item)
