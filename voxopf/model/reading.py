"""One reader opens the model files of every format and target. See docs/files.md."""

import math
import re
from pathlib import Path

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, one_line
from voxopf.features.changes import ChangeVector
from voxopf.features.lesions import LesionVector
from voxopf.features.regions import RegionVector
from voxopf.model.archive import Archive, Json, checked_array, read_archive, require
from voxopf.model.fitted import FittedModel
from voxopf.model.protocol import HEMISPHERE, Protocol
from voxopf.model.recipe_json import read_recipe
from voxopf.model.upgrades import UPGRADES
from voxopf.opf.fitting import Classifier
from voxopf.opf.forest import Forest
from voxopf.opf.rivals import Rival
from voxopf.options import Training

FORMAT = "voxopf-model"
FORMAT_VERSION = 4
_VECTORS = {"lesions": LesionVector, "regions": RegionVector, "lesion changes": ChangeVector}


def load(path: Path, target: str | None = None) -> FittedModel:
    """Open a model file of any format. It must have the ``target``, if one is given."""
    if not path.is_file():
        raise VoxopfError(f"{path}: no such file; make a model with 'voxopf train'")
    try:
        archive = read_archive(path)
        require(archive.meta["format"] == FORMAT, "format")
        is_later = archive.meta["format_version"] > FORMAT_VERSION
        model = None if is_later else _from_archive(archive)
    except PermissionError as error:
        raise VoxopfError(f"{path}: {error.strerror}") from error
    except Exception as error:  # The remedy is the same, whatever is wrong inside the file.
        raise VoxopfError(
            f"{path}: is not a voxopf model, or is damaged ({one_line(error)}); train it again"
        ) from error
    if not model:
        raise VoxopfError(f"{path}: was saved by a later version of voxopf; upgrade to open it")
    if target not in (None, model.target):
        raise VoxopfError(f"{path}: is a model of {model.target}; give a model of {target}")
    return model


def _from_archive(archive: Archive) -> FittedModel:
    """Return the model in an archive, after checking everything that a kernel relies on."""
    meta, arrays = archive.meta, archive.arrays
    for version in range(meta["format_version"], FORMAT_VERSION):
        meta = UPGRADES[version](meta)
    require(meta["target"] in ("tissues", *_VECTORS), "target")
    require(meta["priors"] in ("none", "veto", "weigh"), "priors")
    require(isinstance(meta["network"], str | None), "network")
    training = Training(**meta["training"])
    recipe = read_recipe(meta["recipe"])
    is_for_tissues = meta["target"] == "tissues"
    if is_for_tissues:
        require(recipe.local and not recipe.for_target, "features")
    else:
        require([*map(type, recipe.features)] == [_VECTORS[meta["target"]]], "features")

    codes = {entry["name"]: entry["code"] for entry in meta["classes"]}
    require(all(isinstance(name, str) and name for name in codes), "class name")
    require(len({*codes.values()}) == len(meta["classes"]), "class codes")
    checked_array(np.array([*codes.values()]), int, 0, limits.CODE, len(codes))
    protocol = _read_protocol(meta, arrays, codes) if meta["target"] == "regions" else None
    n_classes = len(protocol.sides) if protocol else len(codes)
    require(2 <= n_classes <= limits.CLASSES + 1, "class count")

    width = recipe.width
    layers = []
    for i in range(meta["layers"]):
        layers.append(checked_array(arrays[f"layer{i}"], np.float32, -1e6, 1e6, width + 1, None))
        width = layers[-1].shape[1]
        require(0 < width <= 1024 and i < 4, "metric")
    if not is_for_tissues:
        width += 3  # The paper's three features stand beside the learned ones.
    nodes = checked_array(arrays["nodes"], np.float64, -1e31, 1e31, None, width)
    n = len(nodes)
    require(0 < n <= limits.SAMPLES, "sample count")
    labels = checked_array(arrays["labels"], np.int64, 0, n_classes - 1, n)
    classifier: Classifier
    if training.classifier == "opf":
        costs = checked_array(arrays["squared_costs"], np.float64, 0, 1e70, n)
        predecessors = checked_array(arrays["predecessors"], np.int64, -1, n - 1, n)
        classifier = Forest(nodes, labels, costs, predecessors, n_classes)
    else:
        classifier = Rival(training.classifier, nodes, labels, n_classes, meta["options"])
        classifier.predict(nodes[:1])

    calibrated = None
    if is_for_tissues or meta["temperature"] is not None:
        calibrated = (float(meta["temperature"]), float(meta["calibration_error"]))
        require(0 < calibrated[0] < math.inf and 0 <= calibrated[1] <= 1, "calibration")
    voxels = {
        int(checksum): checked_array(arrays[f"seen{i}"], np.int64, 0, limits.VOXELS, None).cumsum()
        for i, checksum in enumerate(meta["scan_checksums"])
    }
    return FittedModel(
        training,
        recipe,
        codes,
        classifier,
        calibrated,
        layers=tuple(layers),
        curve=tuple(map(float, meta["learning_curve"])),
        training_voxels=voxels,
        looks_t1=tuple(map(bool, meta["looks_t1"])),
        priors=meta["priors"],
        network=meta["network"],
        target=meta["target"],
        protocol=protocol,
        scores={name: float(dice) for name, dice in meta.get("left_out_dice", {}).items()},
    )


def _read_protocol(meta: Json, arrays: dict[str, np.ndarray], codes: dict[str, int]) -> Protocol:
    sides = checked_array(arrays["sides"], np.int64, 0, limits.CODE, None, 2)
    require({*sides.ravel().tolist()} <= {0, *codes.values()}, "sides")
    colours = {name: meta["colours"][name] for name in codes}
    require(all(re.fullmatch("#[0-9a-fA-F]{6}", colour) for colour in colours.values()), "colours")
    reach = checked_array(arrays["reach"], np.int8, 0, 1, *HEMISPHERE.shape) > 0
    levels = checked_array(np.array(meta["levels"]), float, -1, 2, 3)
    return Protocol(sides, colours, reach, tuple(levels.tolist()))
