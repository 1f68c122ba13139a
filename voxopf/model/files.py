"""A model of any target is saved in the newest format, and can be compared and described."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np

from voxopf import __version__
from voxopf.core.errors import VoxopfError
from voxopf.io import tables
from voxopf.model.archive import Archive, write_archive
from voxopf.model.fitted import FittedModel
from voxopf.model.reading import FORMAT, FORMAT_VERSION, load
from voxopf.model.recipe_json import describe_recipe
from voxopf.opf.forest import Forest
from voxopf.opf.rivals import Rival


def save(model: FittedModel, path: Path) -> None:
    archive = to_archive(model)
    header = {"format": FORMAT, "format_version": FORMAT_VERSION, "voxopf_version": __version__}
    write_archive(Archive(header | archive.meta, archive.arrays), path)


def to_archive(model: FittedModel) -> Archive:
    """Return the JSON and the arrays that a model's file holds, without the file's header."""
    classifier = model.classifier
    arrays = {"nodes": classifier.nodes, "labels": classifier.labels}
    if isinstance(classifier, Forest):
        arrays["squared_costs"] = classifier.squared_costs
        arrays["predecessors"] = classifier.predecessors
    arrays |= {f"layer{i}": layer for i, layer in enumerate(model.layers)}
    for i, voxels in enumerate(model.training_voxels.values()):
        arrays[f"seen{i}"] = np.diff(voxels, prepend=0)
    temperature, error = model.calibration if model.calibrated else (None, None)
    meta = {
        "target": model.target,
        "training": asdict(model.training),
        "recipe": describe_recipe(model.recipe),
        "classes": [{"name": name, "code": code} for name, code in model.codes.items()],
        "options": classifier.options if isinstance(classifier, Rival) else {},
        "layers": len(model.layers),
        "temperature": temperature,
        "calibration_error": error,
        "learning_curve": model.curve,
        "scan_checksums": list(model.training_voxels),
        "looks_t1": model.looks_t1,
        "priors": model.priors,
        "network": model.network,
    }
    if model.target != "tissues":
        meta["left_out_dice"] = model.scores
    if protocol := model.protocol:
        meta |= {"colours": protocol.colours, "levels": protocol.levels}
        arrays |= {"sides": protocol.sides, "reach": protocol.reach.astype(np.int8)}
    return Archive(json.loads(json.dumps(meta)), arrays)


def digest(model: FittedModel) -> str:
    """Return a checksum of a model's content, which does not depend on its file's format."""
    archive = to_archive(model)
    if model.target == "tissues":  # Saved results hold digests from before models had a target.
        del archive.meta["target"]
    arrays = [hashlib.sha256(array.tobytes()).hexdigest() for array in archive.arrays.values()]
    return tables.digest([archive.meta, arrays])


def holds(path: Path, model: FittedModel) -> bool:
    """Return whether a file holds this very model."""
    try:
        return digest(load(path, model.target)) == digest(model)
    except VoxopfError:
        return False


def describe(model: FittedModel) -> dict[str, object]:
    """Return the facts that ``voxopf info`` prints about a model."""
    classifier = model.classifier
    facts: dict[str, object] = {
        "target": model.target,
        "method": model.training.method,
        "classifier": model.training.classifier,
        "classes": model.codes,
        "channels": list(model.recipe.channels),
        "network": model.network,
        "features": model.recipe.width,
        "feature_names": [feature.name for feature in model.recipe.features],
        "samples": len(classifier.nodes),
        "seed": model.training.seed,
    }
    if model.target != "tissues":  # A method is a choice among the features of tissues.
        del facts["method"]
    if isinstance(classifier, Forest):
        facts["prototypes"] = len(classifier.prototypes)
    else:
        facts["options"] = classifier.options
    facts["training_scans"] = len(model.training_voxels)
    if model.calibrated:
        facts["learning_curve"] = list(model.curve)
        facts["calibration_error"] = model.calibration[1]
    if model.scores:
        facts["mean_left_out_dice"] = float(np.mean([*model.scores.values()]))
        facts["left_out_dice"] = model.scores
    return facts | {"holds": _what_it_holds(model)}


def _what_it_holds(model: FittedModel) -> str:
    """Return what a model carries of its training scans, for a user who wants to share it."""
    parts = [f"the features of {len(model.classifier.nodes):,} scattered voxels"]
    if model.layers:
        parts.append("the weights of a metric that was fitted to them")
    if any(map(len, model.training_voxels.values())):
        parts.append("the list of the voxels that were sampled in each")
    if model.protocol:
        parts.append("one outline of all the regions in the template, in cells of 4 mm")
    if model.training_voxels:
        parts.append(
            "a checksum of each, by which someone who has a scan can tell that it was used"
        )
    return (
        f"Of its training scans, the model holds {'; '.join(parts)}. "
        "It holds no image, label map, face or file name."
    )
