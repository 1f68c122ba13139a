"""Brain tissue segmentation of MR-T1 volumes with an optimum-path forest.

Only the names in ``__all__`` are public. Each is imported when it is first used.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

_HOMES = {
    "Model": "segment.model",
    "OPFClassifier": "opf.estimator",
    "Result": "segment.result",
    "Scores": "quality.scores",
    "VoxopfError": "errors",
    "VoxopfWarning": "errors",
    "evaluate": "api",
    "load_model": "api",
    "make_phantom": "phantom.imaging",
    "read_libopf": "io.libopf",
    "segment_lazy": "api",
    "segment_volume": "api",
    "train": "api",
}

__all__ = [
    "Model",
    "OPFClassifier",
    "Result",
    "Scores",
    "VoxopfError",
    "VoxopfWarning",
    "evaluate",
    "load_model",
    "make_phantom",
    "read_libopf",
    "segment_lazy",
    "segment_volume",
    "train",
]

if TYPE_CHECKING:
    from voxopf.api import evaluate, load_model, segment_lazy, segment_volume, train
    from voxopf.errors import VoxopfError, VoxopfWarning
    from voxopf.io.libopf import read_libopf
    from voxopf.opf.estimator import OPFClassifier
    from voxopf.phantom.imaging import make_phantom
    from voxopf.quality.scores import Scores
    from voxopf.segment.model import Model
    from voxopf.segment.result import Result


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'voxopf' has no attribute '{name}'")
    return getattr(importlib.import_module(f"voxopf.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
