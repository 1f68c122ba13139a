"""The model file: an ``.npz`` of plain arrays and one JSON text. See docs/files.md."""

import hashlib
import json
import math
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from voxopf import __version__, limits
from voxopf.errors import VoxopfError, one_line
from voxopf.features import context
from voxopf.features.recipe import Recipe
from voxopf.io.scratch import whole_file
from voxopf.opf.fitting import Classifier
from voxopf.opf.forest import Forest
from voxopf.opf.rivals import Rival
from voxopf.segment.model import Parts
from voxopf.segment.settings import Training

FORMAT, VERSION = "voxopf-model", 1


def contents(parts: Parts) -> dict[str, np.ndarray]:
    classifier = parts.classifier
    arrays = {"nodes": classifier.nodes, "labels": classifier.labels}
    if isinstance(classifier, Forest):
        arrays |= {
            "squared_costs": classifier.squared_costs,
            "predecessors": classifier.predecessors,
        }
    arrays |= {f"layer{i}": layer for i, layer in enumerate(parts.layers)}
    arrays |= {f"seen{i}": np.diff(rows, prepend=0) for i, rows in enumerate(parts.seen.values())}
    meta = {
        "format": FORMAT,
        "format_version": VERSION,
        "voxopf_version": __version__,
        "training": asdict(parts.training),
        "recipe": asdict(parts.recipe),
        "classes": [{"name": name, "code": code} for name, code in parts.codes.items()],
        "options": classifier.options if isinstance(classifier, Rival) else {},
        "layers": len(parts.layers),
        "temperature": parts.calibration[0],
        "calibration_error": parts.calibration[1],
        "learning_curve": parts.curve,
        "scan_checksums": list(parts.seen),
        "looks_t1": parts.looks_t1,
    }
    return {"meta": np.array(json.dumps(meta)), **arrays}


def digest(parts: Parts) -> list[str]:
    """Equal for models that hold the same, whenever they were saved."""
    return [hashlib.sha256(array.tobytes()).hexdigest() for array in contents(parts).values()]


def holds(path: Path, parts: Parts) -> bool:
    try:
        return digest(load_parts(path)) == digest(parts)
    except VoxopfError:
        return False


def describe(parts: Parts) -> dict[str, Any]:
    """What ``voxopf info`` says of a model."""
    classifier = parts.classifier
    kind = (
        {"prototypes": len(classifier.prototypes)}
        if isinstance(classifier, Forest)
        else {"options": classifier.options}
    )
    return {
        "method": parts.training.method,
        "classifier": parts.training.classifier,
        "classes": parts.codes,
        "channels": list(parts.recipe.channels),
        "features": context.width(parts.recipe),
        "samples": len(classifier.nodes),
        **kind,
        "training_scans": len(parts.seen),
        "seed": parts.training.seed,
        "learning_curve": list(parts.curve),
        "calibration_error": parts.calibration[1],
    }


def save_parts(parts: Parts, path: Path) -> None:
    with whole_file(path) as staged, staged.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **contents(parts))


def load_parts(path: Path) -> Parts:
    if not path.is_file():
        raise VoxopfError(f"{path}: no such file; make a model with 'voxopf train'")
    try:
        arrays = _read(path)
        meta = json.loads(str(arrays["meta"]))
        _require(meta["format"] == FORMAT, "format")
        if max(meta["format_version"] - VERSION, meta["recipe"]["version"] - Recipe.version) <= 0:
            return _parts(meta, arrays)
    except Exception as error:  # Whatever is wrong inside, the mend is the same.
        raise VoxopfError(
            f"{path}: is not a voxopf model, or is damaged ({one_line(error)}); train it again"
        ) from error
    raise VoxopfError(f"{path}: was saved by a later version of voxopf; upgrade to open it")


def _require(condition: Any, what: str) -> None:
    if not condition:
        raise VoxopfError(f"bad {what}")


def _read(path: Path) -> dict[str, np.ndarray]:
    """Read the arrays, once their headers show that they are as small as the archive says."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.MODEL_BYTES:
            raise VoxopfError(f"past the limit of {limits.MODEL_BYTES:,} bytes")
        for member in archive.infolist():
            with archive.open(member) as file:
                _require(np.lib.format.read_magic(file) == (1, 0), "array header")
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            _require(math.prod(shape) * dtype.itemsize <= member.file_size, "array size")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _array(
    found: np.ndarray, dtype: Any, low: float, high: float, *shape: int | None
) -> np.ndarray:
    _require(found.dtype.kind == np.dtype(dtype).kind, "array type")
    _require(found.ndim == len(shape), "array shape")
    _require(all(n in (None, m) for n, m in zip(shape, found.shape, strict=True)), "array shape")
    _require(((found >= np.float64(low)) & (found <= np.float64(high))).all(), "array values")
    return np.ascontiguousarray(found, dtype)


def _recipe(stored: dict[str, Any]) -> Recipe:
    _require({*stored} == {*asdict(Recipe())}, "recipe")
    values: Any = {k: tuple(v) if isinstance(v, list) else v for k, v in stored.items()}
    recipe = Recipe(**values)
    _require(recipe.version == 1 and recipe.channels == Recipe.channels, "channels")
    _require((np.diff(_array(np.array(recipe.levels), float, -10, 10, 3)) > 0).all(), "levels")
    _array(np.array(recipe.blur), float, 0, 100, 3)
    sizes = [recipe.tolerance, recipe.weight, *recipe.scales, *recipe.offsets]
    _require(len(_array(np.array(sizes, float), float, 1e-3, 100, None)) < 50, "recipe")
    return recipe


def _parts(meta: dict[str, Any], arrays: dict[str, np.ndarray]) -> Parts:
    """Check all that a kernel relies on."""
    training, recipe = Training(**meta["training"]), _recipe(meta["recipe"])
    codes = {entry["name"]: entry["code"] for entry in meta["classes"]}
    _require(2 <= len(codes) <= limits.CLASSES + 1, "class count")
    _require(all(isinstance(name, str) and name for name in codes), "class name")
    _array(np.unique(list(codes.values())), int, 0, limits.CODE, len(meta["classes"]))
    width, layers = context.width(recipe), []
    for i in range(meta["layers"]):
        layers.append(_array(arrays[f"layer{i}"], np.float32, -1e6, 1e6, width + 1, None))
        width = layers[-1].shape[1]
        _require(0 < width <= 1024 and i < 4, "metric")
    nodes = _array(arrays["nodes"], np.float64, -1e31, 1e31, None, width)
    n = len(nodes)
    _require(0 < n <= limits.SAMPLES, "sample count")
    labels = _array(arrays["labels"], np.int64, 0, len(codes) - 1, n)
    classifier: Classifier
    if training.classifier == "opf":
        costs = _array(arrays["squared_costs"], np.float64, 0, 1e70, n)
        predecessors = _array(arrays["predecessors"], np.int64, -1, n - 1, n)
        classifier = Forest(nodes, labels, costs, predecessors, len(codes))
    else:
        classifier = Rival(training.classifier, nodes, labels, len(codes), meta["options"])
        classifier.predict(nodes[:1])
    temperature, error = float(meta["temperature"]), float(meta["calibration_error"])
    _require(0 < temperature < math.inf and 0 <= error <= 1, "calibration")
    seen = {
        int(checksum): _array(arrays[f"seen{i}"], np.int64, 0, limits.VOXELS, None).cumsum()
        for i, checksum in enumerate(meta["scan_checksums"])
    }
    curve = tuple(map(float, meta["learning_curve"]))
    calibrated, looks_t1 = (temperature, error), tuple(map(bool, meta["looks_t1"]))
    return Parts(
        training, recipe, codes, classifier, calibrated, tuple(layers), curve, seen, looks_t1
    )
