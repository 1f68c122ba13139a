"""These products carry a user's atlas from the template onto a scan. See docs/atlases.md."""

from functools import partial

from voxopf.io.images import Source
from voxopf.io.tables import files_digest
from voxopf.labels.atlases import open_atlas
from voxopf.labels.region_maps import open_regions
from voxopf.options import SPACE, ProductInput
from voxopf.products import structures, warp
from voxopf.products.atlas_fitting import Atlas
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Family, Flag, Product, Task, Values
from voxopf.products.region_maps import UsersRegions
from voxopf.results.measures import Measure
from voxopf.results.result import Result

_POOR_FIT = Flag(
    "atlas_fit",
    f"An atlas may not be in the space {SPACE}, so its regions may lie some millimetres off; get "
    "its version for that space.",
    lambda record: any(key.endswith(":doubt") and record[key] for key in record),
)


def open_input(source: Source) -> ProductInput:
    regions = open_regions(open_atlas(source))
    digest = files_digest(regions.files) if regions.files else True
    return ProductInput(Atlas.of(regions), digest, regions.files)


def _make(own: UsersRegions, doubt: Measure, result: Result, task: Task) -> Values:
    atlas, brain = task.settings.input(own.key), ReducedBrain(result)
    codes = brain.pick_voxels(result.maps[structures.STRUCTURES].raw)
    fitted = atlas.fit(
        codes, brain.picked_affine, brain.grid.spacing, partial(warp.scan_to_template, result)
    )
    own.paint(result, task, brain.grid, fitted)
    return own.values(atlas.regions, task) | {doubt: atlas.doubt or None}


def _build(key: str, stem: str) -> list[Product]:
    own = UsersRegions(key, stem)
    doubt = Measure(
        f"{key}:doubt",
        f"The atlas {stem} may not fit",
        "",
        None,
        table="",
        meaning="Why the atlas may not be in the template's space.",
    )
    fitting = Product(
        key,
        key,
        partial(_make, own, doubt),
        (own.map,),
        (*own.measures, doubt),
        (own.picture,),
        (_POOR_FIT,),
        needs=(structures.PRODUCT, warp.PRODUCT),
        method=f"The atlas {own.in_markdown} was warped from the template to each scan. Its "
        "cortical regions were then fitted to the person's own cortex, where each voxel was given "
        "the nearest region along the cortical ribbon.",
    )
    return [fitting, own.sizes_product()]


PRODUCTS = (Family("atlas", _build, open_input),)
