"""A runner applies one function to many items, as a Dask graph.

Dask is imported only when it is first needed, so that help is instant.
"""

import pickle
import sys
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from voxopf.core.errors import Cancelled, VoxopfError, log, one_line, optional
from voxopf.core.workers import check_workers, is_client, watched

if TYPE_CHECKING:
    import dask.array
    import numpy as np
    from distributed import Client

Item = TypeVar("Item")
Out = TypeVar("Out")

Progress = Callable[[str, int, int], None]
"""A progress callback gets a stage's name, the number of items done, and the number in all."""


class Signal(Protocol):
    """A signal, such as a ``threading.Event``, is set when the work should stop."""

    def is_set(self) -> bool: ...


def cores() -> int:
    """Return Dask's ``num_workers`` setting, or the cores that this process or container has."""
    import dask.system

    return dask.config.get("num_workers", None) or dask.system.CPU_COUNT


@contextmanager
def open_runner(
    threads: int | None, address: str | None, progress: Progress | None
) -> Iterator["Runner"]:
    """Yield a runner on the cluster at ``address``, or else on Dask's configured scheduler."""
    import dask.threaded

    threads = threads or cores()
    if address is None:
        try:  # Without a setting, Dask would import all of distributed to look for a client.
            get = dask.base.get_scheduler() if dask.config.get("scheduler", None) else None
        except (ValueError, RuntimeError) as error:
            raise VoxopfError(f"Dask's scheduler setting is wrong ({one_line(error)})") from error
        if get is dask.get:
            get, threads = None, 1
        owner = getattr(get, "__self__", None)
        get = owner if is_client(owner) else None if get is dask.threaded.get else get
        yield Runner(threads, get, progress)
        return
    distributed = optional("distributed", "--scheduler")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VoxopfError(
            f"{address}: no Dask scheduler answers there; check the address"
        ) from error
    with client:
        if not client.nthreads():
            log.info("%s: has no workers yet; waiting for one", address)
        yield Runner(threads, client, progress)


def compute_in_task(block: "dask.array.Array") -> "np.ndarray":
    """Compute a piece of a user's Dask array on the spot, unless a cluster holds its chunks."""
    distributed = sys.modules.get("distributed")
    if not distributed or not distributed.futures_of(block):
        return block.compute(scheduler="synchronous", callbacks=[])
    try:
        distributed.get_worker()
    except ValueError:
        return block.compute()
    with distributed.worker_client() as client:
        return block.compute(scheduler=client)


@dataclass(frozen=True)
class Runner:
    """A runner says where work runs. The results never depend on it.

    ``scheduler`` is a client or a Dask ``get`` function, whose tasks may not share our memory. None
    stands for Dask's threads. The tasks of a ``hidden`` runner are kept from Dask's callbacks.
    """

    threads: int = 1
    scheduler: Any = None
    progress: Progress | None = None
    cancel: Signal | None = None
    hidden: bool = False

    def local(self) -> "Runner":
        """Return a runner on local threads, for steps that share memory or are not chunks."""
        return replace(self, scheduler=None, hidden=True)

    def check_reach(self, paths: Sequence[Path]) -> None:
        """Refuse a cluster if a worker has another version, or cannot see one of the ``paths``."""
        if is_client(self.scheduler):
            check_workers(self.scheduler, paths)

    @property
    def callbacks(self) -> list[tuple]:
        """Return the callbacks that the user has registered with Dask, such as a profiler's."""
        from dask.callbacks import Callback

        return [] if self.hidden else [*Callback.active]

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        """Report progress, or raise ``Cancelled`` if the work has been cancelled."""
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
        """Return ``[work(item) for item in items]``. ``work`` is sent to each worker only once.

        ``stop`` is set on the way out, so that long items can give up after Ctrl-C.
        """
        import dask.threaded

        name = f"{stage.replace(' ', '_')}-{uuid.uuid4().hex}"
        done = 0
        keys = [(name, number) for number in range(len(items))]

        def tick(key: object, *_: object) -> None:
            nonlocal done
            done += key != name
            self.report(stage, done, len(items))

        tick(name)
        # Each call is wrapped, or Dask would search its arguments for keys.
        if self.scheduler:  # Unlike scattered data, a task can be run again if a worker dies.
            graph = {k: (partial(_apply, item), name) for k, item in zip(keys, items, strict=True)}
            graph[name] = (_PickledWork(name, pickle.dumps(work)),)  # type: ignore[index,assignment]
        else:
            graph = {k: (partial(work, item),) for k, item in zip(keys, items, strict=True)}  # type: ignore[misc]
        if is_client(self.scheduler):
            return _run_on_cluster(self.scheduler, graph, keys, tick)
        callbacks = [*self.callbacks, (None, None, None, tick, None)]
        if self.scheduler or self.threads == 1:
            get = self.scheduler or dask.get
            return list(get(graph, keys, callbacks=callbacks, num_workers=self.threads))
        # A pool of our own is joined on the way out, so no task outlives a failure or Ctrl-C.
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                return list(dask.threaded.get(graph, keys, callbacks=callbacks, pool=pool))
            finally:
                if stop:
                    stop.set()


SERIAL = Runner()


@dataclass(frozen=True, repr=False)
class _PickledWork:
    """This is work on its way to a worker. Its name spares Dask from printing all its bytes."""

    name: str
    pickled: bytes

    def __call__(self) -> Any:
        return pickle.loads(self.pickled)

    def __dask_tokenize__(self) -> str:
        return self.name


def _run_on_cluster(
    client: "Client", graph: dict, keys: list, tick: Callable[[object], None]
) -> list:
    import dask
    import distributed

    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):
        futures = client.get(graph, keys, sync=False)
    try:
        with watched(client):
            for future in distributed.as_completed(futures, loop=client.loop):
                if future.status == "error":
                    future.result()
                tick(future.key)
            return list(client.gather(futures))
    finally:
        client.cancel(futures)


def _apply(item: Item, work: Callable[[Item], Out]) -> Out:
    return work(item)
