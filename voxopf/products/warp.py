"""The transforms between a scan and the template, found from their structures. See docs/vbm.md."""

import functools
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.anatomy.classes import NUCLEI
from voxopf.anatomy.structures import codes_of
from voxopf.core.errors import VoxopfError
from voxopf.geometry.grids import Grid, Lattice, plain_grid
from voxopf.geometry.transforms import Affine, DisplacementField, Transform
from voxopf.io import displacements
from voxopf.io.volume import Volume
from voxopf.options import SPACE
from voxopf.products import structures
from voxopf.products.brain import ReducedBrain
from voxopf.products.product import Product, Values
from voxopf.register import labels
from voxopf.register.maps import Labels
from voxopf.register.warps import as_field
from voxopf.segment.chunks import MapMaker
from voxopf.segment.figures import Figure
from voxopf.segment.maps import LABELS, Map, Maps
from voxopf.segment.segmentation import Segmentation
from voxopf.survey.findings import Survey

TEMPLATE = Path(__file__).parent / "data" / f"{SPACE}.npz"
"""Its structures, as ``scripts/make_template.py`` finds them."""
VOXELS = Lattice((-96, -132, -78), 1.0, (193, 229, 193))
"""The template's own grid."""
_FIELD = VOXELS.halve()
_AROUND_THE_BRAIN = Lattice((-80, -114, -78), 2.0, (81, 99, 85))
_MOST_CELLS = 160
"""Along an axis of the field over a scan. Over a wider field of view, they are larger than 2 mm."""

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
"""Neighbours differ, so that each border pulls. The cortex's pulls little: gyri match best by
their white cores, and its thickness is not to be evened out."""
_LANDMARKS = codes_of(*NUCLEI, "hippocampus", "amygdala", "cerebellar_white_matter")


def grid_of(lattice: Lattice) -> Grid:
    """In the template's space."""
    grid = plain_grid(lattice.shape, lattice.affine)
    grid.header.set_qform(lattice.affine, "mni")
    grid.header.set_sform(lattice.affine, "mni")
    return grid


def _over(scan: Grid) -> Lattice:
    """All of its field of view, since past a field's edge ANTs would move nothing."""
    corners = np.indices((2, 2, 2)).reshape(3, 8).T * scan.shape - 0.5
    points = nib.affines.apply_affine(scan.to_itk_world @ scan.affine, corners)
    low, extent = np.floor(points.min(axis=0)), np.ptp(points, axis=0) + 1
    size = max(2.0, float(np.ceil(extent.max() / _MOST_CELLS * 2) / 2))
    return Lattice(tuple(low), size, tuple((np.ceil(extent / size) + 1).astype(int).tolist()))


TO_TEMPLATE = Map(
    "transform to the template",
    displacements.SHIFT,
    f"from-T1w_to-{SPACE}_mode-image_xfm",
    grid=lambda _: grid_of(_FIELD),
)
"""It takes images to the template. So it lies there, and takes points from there to the scan."""
FROM_TEMPLATE = Map(
    "transform from the template",
    displacements.SHIFT,
    f"from-{SPACE}_to-T1w_mode-image_xfm",
    grid=lambda scan: plain_grid(_over(scan).shape, _over(scan).affine),
)
FIT = Figure(
    "template_fit",
    "Fit to the template",
    "",
    3,
    "template_fit",
    meaning="The overlap of the warped structures with the template's, from 0 to 1.",
)


FOR_ITK_WORLD = Figure(
    "transforms_follow_itk", "Transforms follow ITK", "", None, table="", is_shown=False
)
"""The transforms lead to where ITK puts the scan's maps. Before 0.5 they led to the sform."""


def read_field(transform: Volume) -> DisplacementField:
    affine, displacement = transform.grid.affine, displacements.unpacked(transform)
    lattice = Lattice(tuple(affine[:3, 3]), float(affine[0, 0]), displacement.shape[:3])
    return DisplacementField(displacement, lattice)


def template_to_scan(maps: Maps, follows_itk: bool = True) -> Transform:
    """Return the transform that takes the template's points to the scan's."""
    return read_field(maps[TO_TEMPLATE]).then(_to_itk_world(maps, follows_itk).inverse())


def scan_to_template(maps: Maps, follows_itk: bool = True) -> Transform:
    """Return the transform that takes the scan's points to the template's."""
    return _to_itk_world(maps, follows_itk).then(read_field(maps[FROM_TEMPLATE]))


def _to_itk_world(maps: Maps, follows_itk: bool) -> Affine:
    return Affine(maps[LABELS].grid.to_itk_world if follows_itk else np.eye(4))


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


def _labels(result: Segmentation) -> Labels:
    """Its structures. What is out of view, excluded or abnormal is unknown."""
    survey, brain = result.survey, ReducedBrain(result)
    codes = brain.picked(result.maps[structures.STRUCTURES].raw, labels.UNKNOWN)
    abnormal = survey.abnormality.mask if survey.abnormality else None
    for mask in filter(None, (survey.excluded, abnormal)):
        codes[brain.picked(mask.classes) > 0] = labels.UNKNOWN
    return Labels(codes, brain.picked_affine)


def _make(result: Segmentation, maker: MapMaker) -> Values:
    scan, moving = result.survey.scan, _labels(result)
    if (start := labels.align_landmarks(template(), moving, _LANDMARKS)) is None:
        raise VoxopfError(
            f"{scan.title}: shows too little of the brain's middle to be matched to the template; "
            "give a scan, or a mask, that covers it"
        )
    signatures = np.zeros((256, 4))
    for names, signature in _SIGNATURES.items():
        signatures[codes_of(*names)] = signature
    warp = labels.register(template(), moving, signatures, _AROUND_THE_BRAIN, start)
    forward = warp.transform.then(Affine(scan.grid.to_itk_world))
    ways = [(forward, _FIELD), (forward.inverse(), _over(scan.grid))]
    fields = maker.runner.local().map("Registering", lambda way: as_field(*way), ways)
    for key, made in zip((TO_TEMPLATE, FROM_TEMPLATE), fields, strict=True):
        maker.put(key, displacements.packed(made.displacement))
    return {FIT: warp.fit, FOR_ITK_WORLD: True}


PRODUCT = Product(
    "space",
    _make,
    (TO_TEMPLATE, FROM_TEMPLATE),
    (FIT, FOR_ITK_WORLD),
    (structures.PRODUCT,),
    check=_check,
    method=f"The map of structures was registered to that of the {SPACE} template (Fonov et al., "
    "2009; Fonov et al., 2011), affinely and then by compositive demons (Vercauteren et al., "
    "2009), with any folds smoothed away.",
)
