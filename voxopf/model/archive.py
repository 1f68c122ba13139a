"""A model's ``.npz`` of plain arrays and one JSON text, read without trusting it."""

import json
import math
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from voxopf.core import limits
from voxopf.core.errors import VoxopfError
from voxopf.features.recipe import Recipe
from voxopf.model.fitted import FittedModel
from voxopf.opf.fitting import Classifier
from voxopf.opf.forest import Forest
from voxopf.opf.rivals import Rival
from voxopf.options import Training

Json = dict[str, Any]


@dataclass(frozen=True)
class Archive:
    meta: Json
    arrays: dict[str, np.ndarray]


def require(condition: object, what: str) -> None:
    if not condition:
        raise VoxopfError(f"bad {what}")


def read_archive(path: Path) -> Archive:
    """Read the arrays, once their headers show that they are as small as the archive says."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MODEL_BYTES:
            raise VoxopfError(f"past the limit of {limits.MODEL_BYTES:,} bytes")
        for member in archive.infolist():
            with archive.open(member) as file:
                require(np.lib.format.read_magic(file) == (1, 0), "array header")
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            require(math.prod(shape) * dtype.itemsize <= member.file_size, "array size")
    with np.load(path, allow_pickle=False) as arrays:
        return Archive(json.loads(str(arrays["meta"])), dict(arrays))


def checked_array(
    found: np.ndarray, dtype: DTypeLike, low: float, high: float, *shape: int | None
) -> np.ndarray:
    require(found.dtype.kind == np.dtype(dtype).kind, "array type")
    require(found.ndim == len(shape), "array shape")
    require(all(n in (None, m) for n, m in zip(shape, found.shape, strict=True)), "array shape")
    require(((found >= np.float64(low)) & (found <= np.float64(high))).all(), "array values")
    return np.ascontiguousarray(found, dtype)


def fitted_model(archive: Archive, training: Training, recipe: Recipe) -> FittedModel:
    """The entries that all formats share. Checks all that a kernel relies on."""
    meta, arrays = archive.meta, archive.arrays
    codes = {entry["name"]: entry["code"] for entry in meta["classes"]}
    require(2 <= len(codes) <= limits.CLASSES + 1, "class count")
    require(all(isinstance(name, str) and name for name in codes), "class name")
    checked_array(np.unique(list(codes.values())), int, 0, limits.CODE, len(meta["classes"]))
    width, layers = recipe.width, []
    for i in range(meta["layers"]):
        layers.append(checked_array(arrays[f"layer{i}"], np.float32, -1e6, 1e6, width + 1, None))
        width = layers[-1].shape[1]
        require(0 < width <= 1024 and i < 4, "metric")
    nodes = checked_array(arrays["nodes"], np.float64, -1e31, 1e31, None, width)
    n = len(nodes)
    require(0 < n <= limits.SAMPLES, "sample count")
    labels = checked_array(arrays["labels"], np.int64, 0, len(codes) - 1, n)
    classifier: Classifier
    if training.classifier == "opf":
        costs = checked_array(arrays["squared_costs"], np.float64, 0, 1e70, n)
        predecessors = checked_array(arrays["predecessors"], np.int64, -1, n - 1, n)
        classifier = Forest(nodes, labels, costs, predecessors, len(codes))
    else:
        classifier = Rival(training.classifier, nodes, labels, len(codes), meta["options"])
        classifier.predict(nodes[:1])
    temperature, error = float(meta["temperature"]), float(meta["calibration_error"])
    require(0 < temperature < math.inf and 0 <= error <= 1, "calibration")
    voxels = {
        int(checksum): checked_array(arrays[f"seen{i}"], np.int64, 0, limits.VOXELS, None).cumsum()
        for i, checksum in enumerate(meta["scan_checksums"])
    }
    curve = tuple(map(float, meta["learning_curve"]))
    calibrated, looks_t1 = (temperature, error), tuple(map(bool, meta["looks_t1"]))
    return FittedModel(
        training, recipe, codes, classifier, calibrated, tuple(layers), curve, voxels, looks_t1
    )
