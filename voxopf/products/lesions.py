"""This product is the map of white-matter lesions, with their load and their count."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.geometry.boxes import Box
from voxopf.products.product import Picture, Product, Task, Values
from voxopf.results.maps import LESION_VOXELS, Map
from voxopf.results.measures import Measure, Mixture
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.segment.lesions import FROM_MASK, Lesions, lesions_in
from voxopf.survey.findings import Contrast, Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

LESIONS = Map(
    "lesions",
    "u1",
    "desc-lesions_mask",
    sidecar={"Description": "White-matter lesions", "Type": "Lesion"},
    table={"Lesion": 1},
)
LOAD = Measure(
    "lesions_ml",
    "Lesions",
    "mL",
    1,
    "lesions_ml",
    meaning="The volume of white-matter lesions, which by default are part of WM.",
)
COUNT = Measure(
    "lesion_count",
    "Number of lesions",
    "",
    0,
    "lesion_count",
    meaning="The number of lesions that share no face. It is rough, above all from a T1 alone.",
    is_shown=False,
)
SOURCE = Measure(
    "lesions_from",
    "Lesions were found from",
    "",
    None,
    "lesions_from",
    meaning="The contrasts that lesions were found in, or mask if the user gave them.",
    must_match=Mixture("lesion sources", "lesion loads", "compare only loads of one lesions_from"),
)
NO_LOAD = Measure(
    "lesions_missing",
    "No lesion load is given",
    "",
    None,
    "lesions_missing",
    meaning="Why a scan with anatomy has no lesion load.",
    explains_missing="lesion load",
)
_PAINTED = "strokes"


def _why_not(contrast: Contrast) -> str:
    kind = f"{contrast.name} with GM and WM reversed" if contrast.is_infantile else contrast.name
    return f"the contrast ({kind}) cannot show lesions; a FLAIR or an adult's T1 can"


def _make(result: Result, task: Task) -> Values:
    lesions = lesions_in(result.maps[LESION_VOXELS], result.record.get("lesions_from", ""))
    if not lesions.source and not len(lesions.voxels):
        task.maker.maps.clear()
        return {LOAD: None, NO_LOAD: _why_not(task.survey.first)}
    if task.maker.maps:
        task.maker.by_chunk("Marking lesions", partial(_mark, lesions))
    count = len(np.unique(lesions.numbers()))
    return {LOAD: lesions.millilitres, COUNT: count, SOURCE: lesions.source or _PAINTED}


def _mark(lesions: Lesions, box: Box) -> tuple[Blocks, None]:
    return {LESIONS: lesions.within(box)}, None


def _draw(result: Result, survey: Survey, view: "View") -> "Canvas":
    """Draw the lesions over the FLAIR if there is one, which also shows how well it is aligned."""
    from voxopf.pictures import slices

    if survey.flair:
        view = replace(view, image=np.nan_to_num(view.subsample(survey.flair.volume.read)))
    return slices.with_and_without(view, "Lesions")


def _method(record: Mapping[str, Any]) -> str:
    if (source := SOURCE.value(record)) == FROM_MASK:
        return "White-matter lesions were given as a mask, and counted as white matter."
    if source in (None, _PAINTED):
        return "White-matter lesions were not sought, since the contrast cannot show them."
    papers = "Lesjak et al., 2018; Guarnera et al., 2025"
    if record["versions"]["voxopf"].startswith(("0.3.", "0.4.")):
        papers = "Lesjak et al., 2018"
    taught = f"patients with multiple sclerosis ({papers}) and on simulated lesions"
    if "lesion_model" in record["inputs"]:
        taught = "the authors' own masks"
    return (
        f"White-matter lesions were found in the {source.replace('+', ' and ')} by an "
        f"optimum-path forest, trained on {taught}"
        + (", and counted as white matter." if record.get("lesions_are_wm") else ".")
    )


_CAPTION = (
    "These slices pass through the {lesion_count} pieces, over the FLAIR if there is one. Each "
    "mark should lie on a spot that is bright in a FLAIR or dark in a T1, and none on the cortex."
)
PRODUCT = Product(
    "lesions",
    "lesions",
    _make,
    (LESIONS,),
    (LOAD, COUNT, SOURCE, NO_LOAD),
    (Picture("Lesions", LESIONS, _draw, _CAPTION),),
    always_measured=True,
    applies=lambda result, _: LESION_VOXELS in result.maps or "lesions_from" in result.record,
    method=_method,
    references={
        "Guarnera et al., 2025": "Guarnera F, Rondinella A, Crispino E, et al. (2025). MSLesSeg: "
        "baseline and benchmarking of a new multiple sclerosis lesion segmentation dataset. "
        "Scientific Data 12.",
        "Lesjak et al., 2018": "Lesjak Ž, Galimzianova A, Koren A, et al. (2018). A novel public "
        "MR image dataset of multiple sclerosis patients with lesion segmentations based on "
        "multi-rater consensus. Neuroinformatics 16.",
    },
)
PRODUCTS = (PRODUCT,)
