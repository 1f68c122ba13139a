"""Model format 3: features by name, each with all its constants. See docs/files.md.

A released feature never changes its fields or meaning. One that must gets a new name.
"""

import json
from dataclasses import asdict, fields, replace
from typing import TypeVar, get_args

import numpy as np

from voxopf.features.recipe import FieldFeature, LocalFeature, Recipe
from voxopf.model.archive import Archive, Json, fitted_model, require
from voxopf.model.fitted import FittedModel
from voxopf.opf.forest import Forest
from voxopf.opf.rivals import Rival
from voxopf.options import Training
from voxopf.survey.findings import SurveyRules

Constants = TypeVar("Constants")

_FEATURES = {kind.name: kind for kind in get_args(LocalFeature | FieldFeature)}
_LARGEST_CONSTANT, _MOST_CONSTANTS = 1000, 50


def describe_recipe(recipe: Recipe) -> Json:
    return {
        "channels": recipe.channels,
        "survey": asdict(recipe.survey),
        "features": [{"name": feature.name, **asdict(feature)} for feature in recipe.features],
    }


def contents(model: FittedModel) -> Archive:
    classifier = model.classifier
    arrays = {"nodes": classifier.nodes, "labels": classifier.labels}
    if isinstance(classifier, Forest):
        arrays["squared_costs"] = classifier.squared_costs
        arrays["predecessors"] = classifier.predecessors
    arrays |= {f"layer{i}": layer for i, layer in enumerate(model.layers)}
    for i, voxels in enumerate(model.training_voxels.values()):
        arrays[f"seen{i}"] = np.diff(voxels, prepend=0)
    meta = {
        "training": asdict(model.training),
        "recipe": describe_recipe(model.recipe),
        "classes": [{"name": name, "code": code} for name, code in model.codes.items()],
        "options": classifier.options if isinstance(classifier, Rival) else {},
        "layers": len(model.layers),
        "temperature": model.calibration[0],
        "calibration_error": model.calibration[1],
        "learning_curve": model.curve,
        "scan_checksums": list(model.training_voxels),
        "looks_t1": model.looks_t1,
        "priors": model.priors,
        "network": model.network,
    }
    return Archive(json.loads(json.dumps(meta)), arrays)


def read(archive: Archive) -> FittedModel:
    training, recipe = Training(**archive.meta["training"]), _recipe(archive.meta["recipe"])
    require((priors := archive.meta["priors"]) in ("none", "veto", "weigh"), "priors")
    require(isinstance(network := archive.meta["network"], str | None), "network")
    return replace(fitted_model(archive, training, recipe), priors=priors, network=network)


def _recipe(stored: Json) -> Recipe:
    features = [_constants(_FEATURES[entry["name"]], entry) for entry in stored["features"]]
    recipe = Recipe(
        tuple(feature for feature in features if isinstance(feature, LocalFeature)),
        tuple(feature for feature in features if isinstance(feature, FieldFeature)),
        _constants(SurveyRules, stored["survey"]),
        tuple(map(str, stored["channels"])),
    )
    require(recipe.local and list(recipe.features) == features, "order of features")
    require(all(0 <= f.channel < len(recipe.channels) for f in recipe.local), "channels")
    require(min(asdict(recipe.survey).values()) > 0, "survey")
    return recipe


def _constants(kind: type[Constants], stored: Json) -> Constants:
    """Every field must be there, and be of its default's type: none is left to a default."""
    values = {}
    for field in fields(kind):  # type: ignore[arg-type]
        value = stored[field.name]
        value = values[field.name] = tuple(value) if isinstance(value, list) else value
        require(type(value) is type(field.default), field.name)
        are_names = np.array(field.default).dtype.kind == "U"
        sizes = np.abs(np.array([*map(str.__len__, value)] if are_names else value, float))
        require(sizes.size < _MOST_CONSTANTS and (sizes <= _LARGEST_CONSTANT).all(), field.name)
    return kind(**values)
