"""Since format 3, a model file holds its recipe as JSON, with every feature's name and constants.

A released feature never changes its fields or meaning. A feature that must change gets a new name.
"""

from dataclasses import asdict, fields
from typing import TypeVar, get_args

import numpy as np

from voxopf.features.recipe import Feature, FieldFeature, LocalFeature, Recipe, TargetFeature
from voxopf.model.archive import Json, require
from voxopf.survey.findings import SurveyRules

Constants = TypeVar("Constants")

_FEATURES = {kind.name: kind for kind in get_args(Feature)}
_LARGEST_CONSTANT = 1000
_MOST_CONSTANTS = 50


def describe_recipe(recipe: Recipe) -> Json:
    return {
        "channels": recipe.channels,
        "survey": asdict(recipe.survey),
        "features": [{"name": feature.name, **asdict(feature)} for feature in recipe.features],
    }


def read_recipe(stored: Json) -> Recipe:
    features = [_constants(_FEATURES[entry["name"]], entry) for entry in stored["features"]]
    recipe = Recipe(
        tuple(feature for feature in features if isinstance(feature, LocalFeature)),
        tuple(feature for feature in features if isinstance(feature, FieldFeature)),
        _constants(SurveyRules, stored["survey"]),
        tuple(map(str, stored["channels"])),
        tuple(feature for feature in features if isinstance(feature, TargetFeature)),
    )
    require(features and list(recipe.features) == features, "order of features")
    require(all(0 <= f.channel < len(recipe.channels) for f in recipe.local), "channels")
    require(min(asdict(recipe.survey).values()) > 0, "survey")
    return recipe


def _constants(kind: type[Constants], stored: Json) -> Constants:
    """Build a dataclass from JSON, which must give every field in the type of its default."""
    values = {}
    for field in fields(kind):  # type: ignore[arg-type]
        value = stored[field.name]
        value = values[field.name] = tuple(value) if isinstance(value, list) else value
        require(type(value) is type(field.default), field.name)
        are_names = np.array(field.default).dtype.kind == "U"
        sizes = np.abs(np.array([*map(str.__len__, value)] if are_names else value, float))
        require(sizes.size < _MOST_CONSTANTS and (sizes <= _LARGEST_CONSTANT).all(), field.name)
    return kind(**values)
