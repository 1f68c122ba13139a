"""Each upgrade converts a model's JSON to the next format, and leaves the model's arrays alone.

A released upgrade is frozen, because it spells out the constants that its format only implied.
"""

import numpy as np

from voxopf.features.intensity import CleanIntensity, RawIntensity
from voxopf.features.recipe import Recipe
from voxopf.features.surroundings import Surroundings
from voxopf.model.archive import Json, checked_array, require
from voxopf.model.recipe_json import describe_recipe
from voxopf.survey.findings import SurveyRules

_FORMAT_1_SURVEY = SurveyRules(
    version=1, cell_mm=2.0, below_skull_mm=10.0, noise_patches=24, noise_patch_edge=16
)
_FORMAT_2_NETWORK = "c6acd5e4ae34"
_FORMAT_2_CLASSES = (
    *("outside", "csf", "cortex", "white_matter", "lateral_ventricle", "third_ventricle"),
    *("fourth_ventricle", "cerebellar_cortex", "cerebellar_white_matter", "brainstem", "thalamus"),
    *("caudate", "putamen", "pallidum", "hippocampus", "amygdala", "accumbens"),
    *("ventral_diencephalon", "lesion"),
)


def _from_format_1(meta: Json) -> Json:
    """Upgrade a model of voxopf 0.1, which had no priors and a recipe of fixed fields."""
    stored = meta["recipe"]
    require(stored["version"] == 1 and stored["channels"] == ["T1w"], "channels")
    levels = tuple(checked_array(np.array(stored["levels"]), float, -10, 10, 3).tolist())
    blur = tuple(checked_array(np.array(stored["blur"]), float, 0, 100, 3).tolist())
    weight, scales, offsets = stored["weight"], tuple(stored["scales"]), tuple(stored["offsets"])
    sizes = np.array([stored["tolerance"], weight, *scales, *offsets], float)
    require(len(checked_array(sizes, float, 1e-3, 100, None)) < 50, "recipe")
    clean = CleanIntensity(0, weight, levels, blur, stored["tolerance"])
    local = clean if stored["corrected"] else RawIntensity(0, weight)
    fields = (Surroundings(scales, offsets, levels, -0.4, 30.0, 3.0),) if scales else ()
    recipe = Recipe((local,), fields, _FORMAT_1_SURVEY, ("T1w",))
    return meta | {"recipe": describe_recipe(recipe), "priors": "none"}


def _from_format_2(meta: Json) -> Json:
    """Upgrade a model of voxopf 0.2 or 0.3, which knew one network and numbered its classes."""
    stored = meta["recipe"]
    recipe = stored | {"features": [*map(_name_network_classes, stored["features"])]}
    network = _FORMAT_2_NETWORK if stored["survey"]["version"] > 1 else None
    return meta | {"recipe": recipe, "network": network}


def _name_network_classes(feature: Json) -> Json:
    if feature["name"] != "structure_chances":
        return feature
    groups: dict[int, list[str]] = {}
    for name, number in zip(_FORMAT_2_CLASSES, feature["groups"], strict=True):
        groups.setdefault(number, []).append(name)
    require({*groups} == {*range(len(groups))}, "groups")
    named = ["+".join(groups[number]) for number in sorted(groups)]
    return {"name": "structure_probabilities", "groups": named}


def _from_format_3(meta: Json) -> Json:
    """Upgrade a model of voxopf 0.4, which could only label tissues."""
    return meta | {"target": "tissues"}


UPGRADES = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
