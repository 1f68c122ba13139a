"""Two backends run a network with ONNX Runtime, on a scaled RAS image at 2 mm.

Each cuts the logits (maps, x, y, z) into equal slabs along x, and returns ``keep(slab)`` for each.
"""

import functools
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from voxopf.core.parallel import Runner

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions

Out = TypeVar("Out")

STAGE = "Finding the anatomy"
_SLAB = 4
"""A slab has this many planes, as fixed by the export. The three finest levels run in slabs, which
stay in the CPU's cache and are shared out among threads."""
_LOADING = threading.Lock()


@functools.cache
def _options() -> "SessionOptions":
    """Return options for one thread, because rounding would follow the number of threads."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 3
    # All parts share one pool of memory. With a pool each, they would hold 100 MB more.
    memory = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    with suppress(RuntimeError):  # The calling program may have registered an allocator.
        onnxruntime.create_and_register_allocator(memory, onnxruntime.OrtArenaCfg({}))
    options.add_session_config_entry("session.use_env_allocators", "1")
    return options


@functools.cache
def _session(path: Path) -> "InferenceSession":
    import onnxruntime

    return onnxruntime.InferenceSession(path, _options(), ["CPUExecutionProvider"])


def _run(path: Path, **inputs: np.ndarray) -> list[np.ndarray]:
    with _LOADING:  # The lock keeps two threads from loading the same graph.
        session = _session(path)
    return session.run(None, inputs)


@dataclass(frozen=True)
class OneGraph:
    """This backend runs any graph from ``scan`` (1, 1, x, y, z) to logits (1, maps, x, y, z)."""

    path: Path

    def __call__(
        self, image: np.ndarray, runner: Runner, keep: Callable[[np.ndarray], Out]
    ) -> list[Out]:
        return [keep(_run(self.path, scan=np.ascontiguousarray(image[None, None], "f4"))[0][0])]


class _Level:
    """One U-Net level's features (x, channels, y, z) are stored between two planes of zeros."""

    def __init__(self, image_shape: tuple[int, ...], level: int, width: int) -> None:
        planes, *plane = (n // 2**level for n in image_shape)
        self._padded = np.zeros((planes + 2, width, *plane), np.float32)
        self.values = self._padded[1:-1]
        self.slabs = range(0, planes, _SLAB)

    def slab(self, start: int) -> np.ndarray:
        return self.values[start : start + _SLAB]

    def with_halo(self, start: int) -> np.ndarray:
        return self._padded[start : start + _SLAB + 2]

    def half_slab(self, fine_start: int) -> np.ndarray:
        """Return the planes that correspond to a slab of the next finer level."""
        return self.values[fine_start // 2 : (fine_start + _SLAB) // 2]


@dataclass(frozen=True)
class Slabs:
    """This backend runs the U-Net faster, in the parts that ``scripts/anatomy/export.py`` writes.

    ``widths`` are the channels of levels 0 to 3, at 2, 4, 8 and 16 mm.
    """

    folder: Path
    widths: tuple[int, ...]

    def _run(self, part: str, **inputs: np.ndarray) -> list[np.ndarray]:
        return _run(self.folder / f"{part}.onnx", **inputs)

    def __call__(
        self, image: np.ndarray, runner: Runner, keep: Callable[[np.ndarray], Out]
    ) -> list[Out]:
        each = functools.partial(runner.local().map, STAGE)
        run = self._run
        scan = np.pad(np.ascontiguousarray(2 * image - 0.5, np.float32), [(2, 2), (0, 0), (0, 0)])
        within = np.pad(np.ones(len(image), np.float32), 1)
        levels = [_Level(image.shape, level, width) for level, width in enumerate(self.widths)]

        def enter(x: int) -> None:
            levels[0].slab(x)[:], levels[1].half_slab(x)[:] = run(
                "entry", scan=scan[x : x + _SLAB + 4, None], within=within[x : x + _SLAB + 2]
            )

        def run_block(direction: str, level: int) -> None:
            """Run a level's residual block. Level 0 has none, so block 0 belongs to level 1."""
            name, maps = f"{direction}{level - 1}", levels[level]
            inner = _Level(image.shape, level, self.widths[level])

            def first(x: int) -> None:
                (inner.slab(x)[:],) = run(f"{name}a", maps=maps.with_halo(x))

            def second(x: int) -> None:
                maps.slab(x)[:], *coarser = run(
                    f"{name}b", maps=inner.with_halo(x), skip=maps.slab(x)
                )
                if coarser:
                    levels[level + 1].half_slab(x)[:] = coarser[0]

            each(first, maps.slabs)
            each(second, maps.slabs)

        def upsample_to(level: int) -> None:
            coarse, fine = levels.pop(), levels[level]

            def upsample(x: int) -> None:
                (fine.slab(x)[:],) = run(
                    f"rise{level}", maps=coarse.half_slab(x), skip=fine.slab(x)
                )

            each(upsample, fine.slabs)

        def leave(x: int) -> Out:
            return keep(run("head", maps=levels[0].with_halo(x))[0].swapaxes(0, 1))

        each(enter, levels[0].slabs)
        for level in (1, 2):
            run_block("encode", level)
        (levels[3].values[:],) = run("bottom", maps=levels[3].values)
        for level in (2, 1):
            upsample_to(level)
            run_block("decode", level)
        upsample_to(0)
        return each(leave, levels[0].slabs)
