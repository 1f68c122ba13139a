"""These products align a PET or another image with a scan, and measure it in every region."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.geometry.boxes import Box
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine
from voxopf.io import shapes
from voxopf.io.images import Source
from voxopf.io.tables import as_markdown
from voxopf.labels.schemes import FAST
from voxopf.options import ProductInput
from voxopf.products import other_images, structures
from voxopf.products.brain import ReducedBrain
from voxopf.products.parcels import PARCELS
from voxopf.products.product import (
    Family,
    Flag,
    Picture,
    Product,
    RegionRow,
    Task,
    Values,
    open_image,
)
from voxopf.products.region_maps import hidden, in_bids, in_column
from voxopf.results.maps import ANATOMICAL_TISSUES, MASK, Map, Maps
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.segment.chunks import Blocks
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

_LEAST_COVERED = 0.25
"""A region is missing if the image has values in less than this share of it."""
_LEAST_SCORE = 0.3
"""Images of other heads have scored 0.24 or less."""
_FAR_BETTER = 4 / 3
"""Mirrored images have gained 1.5 times or more by being mirrored back, and so have images that
were 4 mm off by being moved back. An offset of 2 mm gains 1.2 times."""


def _is_far_better(other: float, score: float) -> bool:
    return other > max(_FAR_BETTER * score, _LEAST_SCORE)


def _is_poorly_aligned(record: Mapping[str, Any]) -> bool:
    return any(
        score < _LEAST_SCORE or _is_far_better(record[f"{key}_at_best"], score)
        for key, score in record.items()
        if key.endswith(":alignment")
    )


_POOR_ALIGNMENT = Flag(
    "measure_alignment",
    "A measured image matches the scan's tissues poorly, so it may be misaligned or of another "
    "head; look at it in the report.",
    _is_poorly_aligned,
)


def _open(source: Source) -> ProductInput:
    opened = open_image(source)
    shapes.check_fits_in_memory(opened.value.grid.shape, opened.value.title)
    return opened


def _moved(key: str) -> Measure:
    return hidden(f"{key}:moved", "Whether the image was aligned, since it had another grid.")


def _best_score(key: str) -> Measure:
    meaning = "The alignment's score in the best pose, which an image on the scan's grid may lack."
    return hidden(f"{key}:alignment_at_best", meaning)


def _align(key: str, aligned: Map, score: Measure, result: Result, task: Task) -> Values:
    volume = task.settings.input(key)
    values, may_move = other_images.read_values(volume), not volume.grid.is_same_as(result.grid)
    aligner = other_images.make_aligner(result, values, volume.grid)
    best = aligner.fit()
    best_score = aligner.score(best)
    can_be_beaten = _is_far_better(1.0, best_score)
    if can_be_beaten and _is_far_better(aligner.score(aligner.fit_mirrored(best)), best_score):
        raise VoxopfError(
            f"{volume.title}: matches the scan far better with left and right swapped, so one of "
            "the two is mirrored; mend its header"
        )
    transform = best if may_move else np.eye(4)
    to_image = Affine(np.linalg.solve(volume.grid.affine, transform @ result.grid.affine))
    work = partial(
        _resample, aligned, result.maps.only(MASK), values, to_image if may_move else None
    )
    task.maker.by_chunk("Resampling", work)
    return {
        score: aligner.score(transform),
        _best_score(key): best_score,
        _moved(key): may_move,
    }


def _resample(
    key: Map, maps: Maps, values: np.ndarray, to_image: Affine | None, box: Box
) -> tuple[Blocks, None]:
    """Return the image in a chunk of the brain's mask. It is NaN where it has no data."""
    if to_image:
        block = resample(values.__getitem__, values.shape, to_image, box, "linear", beyond=np.nan)
    else:
        block = values[box]
    return {key: np.where(maps.read(MASK, box) > 0, block, np.float32(0))}, None


def _measure(aligned: Map, statistics: Measure, result: Result, task: Task) -> Values:
    """Return each region's mean and median. Voxels under 0.6 mm are sampled at about 1 mm."""
    brain = ReducedBrain(result)
    inside = brain.pick_voxels(result.maps[MASK].raw) > 0
    values = brain.pick_voxels(result.maps[aligned].raw)[inside]
    order = np.argsort(values)  # NaN comes last.
    values, known = values[order].astype(float), int(np.isfinite(values).sum())
    maps = {"structures": structures.STRUCTURES, "parcels": PARCELS}
    maps |= {key.label: key for key in result.maps if key.table_key}
    found = {}
    for seg, key in ((seg, key) for seg, key in maps.items() if key in result.maps):
        codes = brain.pick_voxels(result.maps[key].raw)[inside][order].astype(np.uint16)
        sizes = np.bincount(codes)
        by_region = values[np.argsort(codes[:known], kind="stable")]
        parts = np.split(by_region, np.bincount(codes[:known], minlength=len(sizes)).cumsum())
        found[seg] = {
            str(code): [float(f"{own:.7g}") for own in (parts[code].mean(), np.median(parts[code]))]
            for code in np.flatnonzero(sizes)
            if code and len(parts[code]) >= _LEAST_COVERED * sizes[code]
        }
    return {statistics: found}


def _cells(stem: str, key: str, record: Mapping[str, Any], row: RegionRow) -> RegionRow:
    mean, median = record.get(key, {}).get(row["seg"], {}).get(str(row["index"]), (None, None))
    return {f"{stem}_mean": mean, f"{stem}_median": median}


def _draw(aligned: Map, result: Result, survey: Survey, view: "View") -> "Canvas":
    from voxopf.pictures import slices

    white = view.subsample(result.maps[ANATOMICAL_TISSUES].raw) == FAST["WM"]
    return slices.other_image(view, view.subsample(result.maps[aligned].read), white)


def _build(key: str, stem: str) -> list[Product]:
    name, bids_name = (f"desc-{own}_measure" for own in (stem, in_bids(stem)))
    aligned = Map("measure", "f4", name, bids_name, label=stem)
    score = Measure(
        f"{key}:alignment",
        f"Alignment of {stem}",
        "",
        2,
        in_column(f"alignment_{stem}"),
        meaning="The share of the image's detail that the scan's tissues explain, from 0 to 1.",
    )
    caption = "The blue outline of the scan's white matter should follow the image's own pattern."
    aligning = Product(
        key,
        key,
        partial(_align, key, aligned, score),
        (aligned,),
        (score, _best_score(key), _moved(key)),
        (Picture(f"The image {stem}", aligned, partial(_draw, aligned), caption),),
        (_POOR_ALIGNMENT,),
        method=lambda record: (
            f"The image {as_markdown(stem)} was "
            + (
                "on the scan's grid"
                if not record[f"{key}:moved"]
                else "aligned rigidly with the scan's tissues"
            )
            + ", and its mean and median were taken in each region, "
            "with no correction for partial volumes."
        ),
    )
    statistics = hidden(f"{key}:statistics", "Each region's mean and median, in the image's units.")
    measuring = Product(
        statistics.key,
        "",
        partial(_measure, aligned, statistics),
        (),
        (statistics,),
        needs=(structures.PRODUCT,),
        applies=lambda result, _: aligned in result.maps,
        recounts=True,
        region_cells=partial(_cells, stem, statistics.key),
    )
    return [aligning, measuring]


PRODUCTS = (Family("measure", _build, _open),)
