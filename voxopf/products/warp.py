"""This product registers a scan to the template, by their structures. See docs/vbm.md."""

import functools
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.core.errors import VoxopfError
from voxopf.geometry.blur import quick_blur
from voxopf.geometry.grids import Grid, Lattice, plain_grid
from voxopf.geometry.transforms import Affine, DisplacementField, Transform
from voxopf.io import displacements
from voxopf.io.volume import Volume
from voxopf.labels import freesurfer
from voxopf.options import SPACE
from voxopf.products import structures
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Flag, Picture, Product, Task, Values
from voxopf.register import labels
from voxopf.register.maps import Labels
from voxopf.register.warps import Warp, as_field
from voxopf.results.maps import Map
from voxopf.results.measures import Measure
from voxopf.results.result import Result
from voxopf.survey.findings import Survey

if TYPE_CHECKING:
    from voxopf.pictures.canvas import Canvas
    from voxopf.pictures.view import View

TEMPLATE = Path(__file__).parent / "data" / f"{SPACE}.npz"
"""This file holds the template's structures, as ``scripts/make_template.py`` finds them."""
VOXELS = Lattice((-96, -132, -78), 1.0, (193, 229, 193))
"""This is the template's own grid."""
_FIELD = VOXELS.halve()
_AROUND_THE_BRAIN = Lattice((-80, -114, -78), 2.0, (81, 99, 85))
_LEAST_FIT = 0.95
_MOST_CELLS = 160
"""A field over a scan has about this many cells an axis at most, so they may grow beyond 2 mm."""

_SIGNATURES = {
    ("white_matter", "lesion"): (1, 0, 0, 0),
    ("cortex",): (0, 0.25, 0, 0),
    ("lateral_ventricle", "third_ventricle", "fourth_ventricle"): (0, 0, 1, 0),
    ("cerebellar_cortex", "accumbens"): (0, 0, -1, 0),
    ("cerebellar_white_matter",): (0.8, 0, -0.5, 0),
    ("brainstem",): (1, 0, 0, 0.5),
    ("ventral_diencephalon",): (0.8, 0, 0, -0.3),
    ("thalamus", "putamen", "hippocampus"): (0, 0, 0, 1),
    ("caudate", "pallidum", "amygdala"): (0, 0, 0, -1),
}
"""Neighbouring structures get different signatures, so that each border drives the registration.
The cortex's is weak: gyri match best by their white cores, and thickness must not be evened out."""
_LANDMARKS = codes_of(*NUCLEI, "hippocampus", "amygdala", "cerebellar_white_matter")


def grid_of(lattice: Lattice) -> Grid:
    """Return the lattice as a grid whose header says that it lies in the template's space."""
    grid = plain_grid(lattice.shape, lattice.affine)
    grid.header.set_qform(lattice.affine, "mni")
    grid.header.set_sform(lattice.affine, "mni")
    return grid


def _make_lattice_over(scan: Grid) -> Lattice:
    """Return a lattice over the scan's field of view, as ANTs displaces nothing past a field."""
    corners = np.indices((2, 2, 2)).reshape(3, 8).T * scan.shape - 0.5
    points = nib.affines.apply_affine(scan.to_itk_world @ scan.affine, corners)
    low, extent = np.floor(points.min(axis=0)), np.ptp(points, axis=0) + 1
    size = max(2.0, float(np.ceil(extent.max() / _MOST_CELLS * 2) / 2))
    return Lattice(tuple(low), size, tuple((np.ceil(extent / size) + 1).astype(int).tolist()))


TO_TEMPLATE = Map(
    "transform to the template",
    displacements.DISPLACEMENT,
    f"from-T1w_to-{SPACE}_mode-image_xfm",
    grid=lambda _: grid_of(_FIELD),
)
"""This field resamples images to the template, so it lies there and maps points to the scan."""
FROM_TEMPLATE = Map(
    "transform from the template",
    displacements.DISPLACEMENT,
    f"from-{SPACE}_to-T1w_mode-image_xfm",
    grid=lambda scan: plain_grid(_make_lattice_over(scan).shape, _make_lattice_over(scan).affine),
)
FIT = Measure(
    "template_fit",
    "Fit to the template",
    "",
    3,
    "template_fit",
    meaning="The overlap of the warped structures with the template's, from 0 to 1.",
)


FOR_ITK_WORLD = Measure(
    "transforms_follow_itk",
    "Transforms follow ITK",
    "",
    None,
    table="",
    is_shown=False,
    meaning="Whether the transforms lead to where ITK puts the maps, as they do since 0.5.",
)


def read_field(transform: Volume) -> DisplacementField:
    affine, displacement = transform.grid.affine, displacements.unpack_vectors(transform)
    lattice = Lattice(tuple(affine[:3, 3]), float(affine[0, 0]), displacement.shape[:3])
    return DisplacementField(displacement, lattice)


def template_to_scan(result: Result) -> Transform:
    """Return the transform that takes the template's points to the scan's."""
    return read_field(result.maps[TO_TEMPLATE]).then(_to_itk_world(result).inverse())


def scan_to_template(result: Result, blur_mm: float = 0) -> Transform:
    """Return the transform that takes the scan's points to the template's, blurred if asked."""
    field = read_field(result.maps[FROM_TEMPLATE])
    if blur_mm:
        field = replace(
            field, displacement=quick_blur(field.displacement, blur_mm / field.lattice.size)
        )
    return _to_itk_world(result).then(field)


def _to_itk_world(result: Result) -> Affine:
    return Affine(result.grid.to_itk_world if FOR_ITK_WORLD.value(result.record) else np.eye(4))


@functools.cache
def template() -> Labels:
    with np.load(TEMPLATE) as arrays:
        return Labels(arrays["codes"], arrays["affine"])


def _check(survey: Survey) -> None:
    if not (survey.anatomy and survey.anatomy.recognised):
        raise VoxopfError(
            f"{survey.scan.title}: no human brain was recognised in it, so it cannot be matched "
            "to the template; check the scan and its voxel size"
        )


def _labels(result: Result, survey: Survey) -> Labels:
    """Return the result's structures. Voxels out of view, excluded or abnormal are unknown."""
    brain = ReducedBrain(result)
    codes = brain.pick_voxels(result.maps[structures.STRUCTURES].raw, labels.UNKNOWN)
    abnormal = survey.abnormality.mask if survey.abnormality else None
    for mask in filter(None, (survey.excluded, abnormal)):
        codes[brain.pick_voxels(mask.classes) > 0] = labels.UNKNOWN
    return Labels(codes, brain.picked_affine)


def _register(fixed: Labels, result: Result, survey: Survey) -> Warp:
    moving = _labels(result, survey)
    if (start := labels.align_landmarks(fixed, moving, _LANDMARKS)) is None:
        raise VoxopfError(
            f"{survey.scan.title}: shows too little of the brain's middle to be matched to the "
            "template; give a scan, or a mask, that covers it"
        )
    signatures = np.zeros((256, 4))
    for names, signature in _SIGNATURES.items():
        signatures[codes_of(*names)] = signature
    return labels.register(fixed, moving, signatures, _AROUND_THE_BRAIN, start)


def scan_to_mirrored_template(result: Result, survey: Survey) -> Transform:
    """Register the scan to the template's mirror image, and return the transform into that."""
    other_side = np.arange(256, dtype=np.uint8)
    for _, _, left, right in freesurfer.TABLE.values():
        other_side[[left, right]] = right, left
    mirrored = Labels(other_side[template().codes], np.diag([-1, 1, 1, 1]) @ template().affine)
    return _register(mirrored, result, survey).transform.inverse()


def _make(result: Result, task: Task) -> Values:
    scan, warp = task.survey.scan, _register(template(), result, task.survey)
    forward = warp.transform.then(Affine(scan.grid.to_itk_world))
    ways = [(forward, _FIELD), (forward.inverse(), _make_lattice_over(scan.grid))]
    fields = task.maker.runner.local().map("Registering", lambda way: as_field(*way), ways)
    for key, made in zip((TO_TEMPLATE, FROM_TEMPLATE), fields, strict=True):
        task.maker.put(key, displacements.pack_vectors(made.displacement))
    return {FIT: warp.fit, FOR_ITK_WORLD: True}


def _draw(result: Result, survey: Survey, view: "View") -> "Canvas":
    from voxopf.products import drawings

    return drawings.draw_in_template(template(), template_to_scan(result), view)


_POOR_FIT = Flag(
    "template_fit",
    "The brain fits the template poorly, so what was made there, and any parcels, may be out of "
    "place; look at it in the report.",
    lambda record: FIT.value(record) < _LEAST_FIT,
)
_CAPTION = (
    "The template's outlines should follow the brain's edge and the ventricles' walls to within a "
    "millimetre or two. Single gyri differ between people, and need not match."
)
PRODUCT = Product(
    "warp",
    "space",
    _make,
    (TO_TEMPLATE, FROM_TEMPLATE),
    (FIT, FOR_ITK_WORLD),
    (Picture("The scan, warped to the template", TO_TEMPLATE, _draw, _CAPTION),),
    (_POOR_FIT,),
    needs=(structures.PRODUCT,),
    check=_check,
    method=f"The map of structures was registered to that of the {SPACE} template (Fonov et al., "
    "2009; Fonov et al., 2011), affinely and then by compositive demons (Vercauteren et al., "
    "2009), with any folds smoothed away.",
    references={
        "Fonov et al., 2009": "Fonov VS, Evans AC, McKinstry RC, Almli CR, Collins DL (2009). "
        "Unbiased nonlinear average age-appropriate brain templates from birth to adulthood. "
        "NeuroImage 47.",
        "Fonov et al., 2011": "Fonov V, Evans AC, Botteron K, et al. (2011). Unbiased average "
        "age-appropriate atlases for pediatric studies. NeuroImage 54.",
        "Vercauteren et al., 2009": "Vercauteren T, Pennec X, Perchant A, Ayache N (2009). "
        "Diffeomorphic demons: efficient non-parametric image registration. NeuroImage 45.",
    },
)
