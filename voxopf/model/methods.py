"""The three methods of labelling tissues are declared as data, which the one pipeline reads."""

from dataclasses import dataclass

from voxopf.features.intensity import CleanIntensity, RawIntensity
from voxopf.features.priors import StructureProbabilities
from voxopf.features.recipe import Recipe
from voxopf.features.surroundings import Surroundings


@dataclass(frozen=True)
class Method:
    """A method chooses the features of a tissue model and the way that it learns.

    ``rule`` says how the training set Z1 learns from the evaluation set Z2. ``z1`` and ``z2`` are
    their default sizes. ``metric`` holds the layer widths of a learned metric, if there is one.
    With ``phantom``, samples from a phantom can make up for sparse labels. ``plain_recipe``
    replaces a recipe that needs anatomy when a scan has none. With ``costs_are_levels``, path
    costs are differences of clean intensity, so the tissues' spreads turn them into odds.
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
