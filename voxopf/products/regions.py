"""These products label a scan with a user's model of regions. See docs/teaching.md."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from voxopf.labels.region_tables import Region
from voxopf.model import files
from voxopf.model.fitted import FittedModel
from voxopf.options import ProductInput
from voxopf.products import region_labelling, structures, warp
from voxopf.products.product import Family, Flag, Product, Task, Values
from voxopf.products.region_edits import edits_product
from voxopf.products.region_maps import UsersRegions, hidden, in_column
from voxopf.results.measures import Measure
from voxopf.results.result import Result

_TRAINED_ON = "this scan was also trained on, so it overstates how well new scans are labelled"
_OTHER_CONTRAST = Flag(
    "model_contrast",
    "The scan's contrast is not that of a model's training scans, so its regions were drawn on a "
    "simulated image, and are less exact; look at them in the report.",
    lambda record: any(key.endswith(":simulated") and record[key] for key in record),
)


def regions_of(model: FittedModel) -> list[Region]:
    assert model.protocol
    return [Region(code, name, model.protocol.colours[name]) for name, code in model.codes.items()]


def _make(own: UsersRegions, result: Result, task: Task) -> Values:
    model, survey, runner = task.settings.input(own.key), task.survey, task.maker.runner
    brain = region_labelling.brain_for(model, result, survey, runner)
    cells = region_labelling.cells_in_reach(model, brain)
    codes = region_labelling.label_cells(model, brain, cells, runner)
    own.paint(result, task, brain.grid, cells.on_grid(codes))
    is_alike = region_labelling.is_alike(
        survey.first, model.recipe.channels[0], model.protocol.levels
    )
    facts = (
        not is_alike,
        survey.census.checksum in model.training_voxels,
        len(model.training_voxels),
    )
    return own.values(regions_of(model), task) | dict(zip(_facts(own), facts, strict=True))


def _facts(own: UsersRegions) -> list[Measure]:
    meanings = {
        "simulated": "Whether the regions were drawn on a simulation of the model's contrast.",
        "trained_on": "Whether the model was trained on this very scan.",
        "scans": "The number of scans that the model was trained on.",
    }
    return [hidden(f"{own.key}:{fact}", meaning) for fact, meaning in meanings.items()]


def _caveat(own: UsersRegions, record: Mapping[str, Any]) -> str | None:
    is_scored = any("dice" in region for region in record.get(f"{own.key}:sizes", {}).values())
    return _TRAINED_ON if is_scored and record.get(f"{own.key}:trained_on") else None


def _method(own: UsersRegions, record: Mapping[str, Any]) -> str:
    count = record[f"{own.key}:scans"]
    scans = "one labelled scan" if count == 1 else f"{count} labelled scans"
    return (
        f"The regions of {own.in_markdown} were labelled by an optimum-path forest (Papa et al., "
        f"2007) that was trained on {scans}, with mirror images. "
        "Its features were each voxel's intensity, the least and greatest of its "
        "neighbours', and coordinates into which a small neural network, trained on the same "
        "labels, mapped the voxel's place in the template and the anatomy around it."
    )


def _build(key: str, stem: str) -> list[Product]:
    own = UsersRegions(key, stem)
    caveat = Measure(
        f"{key}:caveat",
        f"About the Dice of {stem}",
        "",
        None,
        in_column(f"dice_note_{stem}"),
        derive=partial(_caveat, own),
        meaning="Why the Dice of a model's regions is not a fair score.",
    )
    labelling = Product(
        key,
        key,
        partial(_make, own),
        (own.map,),
        (*own.measures, *_facts(own), caveat),
        (own.picture,),
        (_OTHER_CONTRAST,),
        needs=(structures.PRODUCT, warp.PRODUCT),
        method=partial(_method, own),
    )
    return [labelling, edits_product(own), own.sizes_product()]


PRODUCTS = (Family("model", _build, lambda model: ProductInput(model, files.digest(model))),)
