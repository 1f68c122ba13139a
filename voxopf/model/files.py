"""Saving a model in the newest format, and opening one of any."""

import hashlib
import json
from pathlib import Path

import numpy as np

from voxopf import __version__
from voxopf.core.errors import VoxopfError, one_line
from voxopf.io import tables
from voxopf.io.scratch import whole_file
from voxopf.model import format1, format2, format3
from voxopf.model.archive import read_archive, require
from voxopf.model.fitted import FittedModel
from voxopf.opf.forest import Forest

_FORMAT = "voxopf-model"
_READERS = {1: format1.read, 2: format2.read, 3: format3.read}


def save(model: FittedModel, path: Path) -> None:
    archive = format3.contents(model)
    header = {"format": _FORMAT, "format_version": max(_READERS), "voxopf_version": __version__}
    meta = np.array(json.dumps(header | archive.meta))
    with whole_file(path) as staged, staged.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, meta=meta, **archive.arrays)


def load(path: Path) -> FittedModel:
    if not path.is_file():
        raise VoxopfError(f"{path}: no such file; make a model with 'voxopf train'")
    try:
        archive = read_archive(path)
        require(archive.meta["format"] == _FORMAT, "format")
        if archive.meta["format_version"] <= max(_READERS):
            return _READERS[archive.meta["format_version"]](archive)
    except PermissionError as error:
        raise VoxopfError(f"{path}: {error.strerror}") from error
    except Exception as error:  # Whatever is wrong inside, the mend is the same.
        raise VoxopfError(
            f"{path}: is not a voxopf model, or is damaged ({one_line(error)}); train it again"
        ) from error
    raise VoxopfError(f"{path}: was saved by a later version of voxopf; upgrade to open it")


def digest(model: FittedModel) -> str:
    """Equal for models that hold the same, whichever version saved them."""
    archive = format3.contents(model)
    arrays = [hashlib.sha256(array.tobytes()).hexdigest() for array in archive.arrays.values()]
    return tables.digest([archive.meta, arrays])


def holds(path: Path, model: FittedModel) -> bool:
    try:
        return digest(load(path)) == digest(model)
    except VoxopfError:
        return False


def describe(model: FittedModel) -> dict[str, object]:
    """What ``voxopf info`` says of a model."""
    classifier = model.classifier
    kind = (
        {"prototypes": len(classifier.prototypes)}
        if isinstance(classifier, Forest)
        else {"options": classifier.options}
    )
    return {
        "method": model.training.method,
        "classifier": model.training.classifier,
        "classes": model.codes,
        "channels": list(model.recipe.channels),
        "network": model.network,
        "features": model.recipe.width,
        "samples": len(classifier.nodes),
        **kind,
        "training_scans": len(model.training_voxels),
        "seed": model.training.seed,
        "learning_curve": list(model.curve),
        "calibration_error": model.calibration[1],
    }
