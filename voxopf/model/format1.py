"""Model format 1, as voxopf 0.1 wrote it. Frozen: it spells out every constant that was implied."""

import numpy as np

from voxopf.features.intensity import CleanIntensity, RawIntensity
from voxopf.features.recipe import Recipe
from voxopf.features.surroundings import Surroundings
from voxopf.model.archive import Archive, Json, checked_array, fitted_model, require
from voxopf.model.fitted import FittedModel
from voxopf.options import Training
from voxopf.survey.findings import SurveyRules

_SURVEY = SurveyRules(
    version=1, cell_mm=2.0, below_skull_mm=10.0, noise_patches=24, noise_patch_edge=16
)


def read(archive: Archive) -> FittedModel:
    training, recipe = Training(**archive.meta["training"]), _recipe(archive.meta["recipe"])
    return fitted_model(archive, training, recipe)


def _recipe(stored: Json) -> Recipe:
    require(stored["version"] == 1 and stored["channels"] == ["T1w"], "channels")
    levels = tuple(checked_array(np.array(stored["levels"]), float, -10, 10, 3).tolist())
    blur = tuple(checked_array(np.array(stored["blur"]), float, 0, 100, 3).tolist())
    weight, scales, offsets = stored["weight"], tuple(stored["scales"]), tuple(stored["offsets"])
    sizes = np.array([stored["tolerance"], weight, *scales, *offsets], float)
    require(len(checked_array(sizes, float, 1e-3, 100, None)) < 50, "recipe")
    clean = CleanIntensity(0, weight, levels, blur, stored["tolerance"])
    local = clean if stored["corrected"] else RawIntensity(0, weight)
    fields = (Surroundings(scales, offsets, levels, -0.4, 30.0, 3.0),) if scales else ()
    return Recipe((local,), fields, _SURVEY, ("T1w",))
