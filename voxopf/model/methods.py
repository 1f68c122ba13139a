"""The three methods, as data that the one pipeline reads."""

from dataclasses import dataclass

from voxopf.features.intensity import CleanIntensity, RawIntensity
from voxopf.features.priors import StructureProbabilities
from voxopf.features.recipe import Recipe
from voxopf.features.surroundings import Surroundings


@dataclass(frozen=True)
class Method:
    """``rule`` is how Z1 learns from Z2, whose default sizes follow it.

    ``metric`` holds the layer widths of a learned metric, if there is one. With ``phantom``, the
    method can make up for labels that are sparse. ``plain_recipe`` stands in for a recipe that
    needs anatomy, where there is none. With ``costs_are_levels``, a forest's path costs are
    differences of clean intensity, so the tissues' spreads turn them into odds.
    """

    recipe: Recipe
    rule: str
    z1: int
    z2: int
    metric: tuple[int, ...] = ()
    phantom: bool = False
    plain_recipe: Recipe | None = None
    costs_are_levels: bool = False


METHODS = {
    "paper": Method(Recipe((RawIntensity(),)), "swap", 10_000, 100_000),
    "standard": Method(Recipe(), "edit", 30_000, 400_000, phantom=True, costs_are_levels=True),
    "context": Method(
        Recipe(
            (CleanIntensity(weight=1.0),),
            (Surroundings(scales=(2.0, 4.0), offsets=(2.0, 5.0)), StructureProbabilities()),
        ),
        "edit",
        60_000,
        1_000_000,
        metric=(96, 64, 3),
        plain_recipe=Recipe((CleanIntensity(weight=1.0),), (Surroundings(),)),
    ),
}
