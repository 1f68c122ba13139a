"""Getting the kernels ready on a spare core, while a command reads and surveys its first scan.

A thread loads those that are on disk. If they are not there yet, a second process compiles the
ones that a run needs last: within one process, Numba compiles only one at a time.
"""

import gc
import importlib
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from subprocess import DEVNULL
from threading import Event, Thread

import numpy as np

from voxopf.anatomy.prediction import Anatomy
from voxopf.anatomy.classes import CLASSES
from voxopf.anatomy.structures import StructureNamer
from voxopf.core import boxes, morphology
from voxopf.core.coarse import CoarseGrid
from voxopf.features import filters
from voxopf.opf import forest, neighbours
from voxopf.segment import priors

# Each step calls some kernels on a little data, of the types that a run gives them.
_CUBE, _SPACING = np.ones((5, 5, 5), np.float32), np.ones(3)
_GRID = CoarseGrid(np.zeros(3), _SPACING, _CUBE.shape, _SPACING)
_VECTORS = np.arange(6000, dtype=np.float32).reshape(-1, 3)


def _survey() -> None:
    morphology.components(_CUBE > 0)
    morphology.dilate(_CUBE > 0, _SPACING, 1.0)
    _GRID.interpolate(_CUBE, boxes.whole(_CUBE.shape))


def _features() -> None:
    filters.extremes(
        filters.weighted_mean(_CUBE, _CUBE, np.ones(27), 1.0), _CUBE[1:-1, 1:-1, 1:-1] > 0, _SPACING
    )
    neighbours.nearest(_VECTORS[:2], _VECTORS[:2], 1)


def _train() -> forest.Forest:
    return forest.train(_VECTORS[:2], np.arange(2), 2)[0]


def _search() -> None:
    _train().predict(_VECTORS[:1])


def _anatomy() -> None:
    probabilities, tissues = np.zeros((4, 4), np.float32), np.zeros(4, np.uint8)
    priors.head_starts(probabilities, tissues, probabilities, priors.CONVENTIONS["anatomy"], 1.0)
    anatomy = Anatomy(_GRID, np.stack([_CUBE] * len(CLASSES)), _CUBE)
    StructureNamer(anatomy).codes(_CUBE, boxes.whole(_CUBE.shape))


def _cells() -> None:
    trained = _train()
    trained.predict(_VECTORS)
    trained.predict_with_head_starts(_VECTORS, np.zeros((len(_VECTORS), 2), np.float32))


EARLY, LATE = (_survey, _features), (_search, _anatomy, _cells)


@contextmanager
def kernels_meanwhile() -> Iterator[None]:
    """Neither the thread nor the process outlives the block."""
    ended = Event()

    def prepare() -> None:
        from voxopf.core import compiling

        try:
            with compiling.only_loading():
                for step in (*EARLY, *LATE):
                    if not ended.is_set():
                        step()
            importlib.import_module("rich.table")  # For the volumes, at the very end.
        except compiling.NotCached as missing:
            if not missing.can_be_kept:
                return
            with suppress(OSError):  # The run then compiles them all itself.
                command = [sys.executable, "-P", "-m", __name__]
                with subprocess.Popen(
                    command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL
                ) as helper:
                    ended.wait()
                    helper.kill()

    thread = Thread(target=prepare)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


if __name__ == "__main__":
    gc.disable()
    for late_step in LATE:
        late_step()
