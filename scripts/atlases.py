"""The tables on atlases in docs/accuracy.md: ``python scripts/atlases.py [SECTION ...]``."""

import logging
import shutil
import warnings

import common
import nibabel as nib
import nibabel.processing
import numpy as np
from common import DATA, VOXOPF, WORK, heading, process, row, voxels
from real import HEADS, RESCANS, difference, head, miccai
from scipy import ndimage
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.products.template_thickness import THICKNESS

ATLAS = DATA / "atlas/schaefer200.nii.gz"


def simulate_pet(tissues: nib.Nifti1Image, degrees: float, millimetres: float) -> nib.Nifti1Image:
    """Return an image at 2.5 mm, in which GM takes up four times as much as WM, of a moved head."""
    values = ndimage.gaussian_filter(np.float32([0, 0.1, 4, 1])[voxels(tissues)], 2.5)
    rotation = Rotation.from_rotvec(np.full(3, degrees / 3**0.5), degrees=True).as_matrix()
    motion = nib.affines.from_matvec(rotation, np.full(3, millimetres / 3**0.5))
    grid = (
        np.floor_divide(values.shape, 2.5).astype(int),
        tissues.affine @ np.diag([2.5, 2.5, 2.5, 1]),
    )
    return nibabel.processing.resample_from_to(
        nib.Nifti1Image(values, motion @ tissues.affine), grid, order=1
    )


def column(result: voxopf.Result, name: str) -> np.ndarray:
    return np.array([own[name] for own in result.regions if own["seg"] == "schaefer200"], float)


def heads() -> None:
    titles = (
        "Cortex covered (%)",
        "Regions",
        "Their thickness (mm off)",
        "In the template (mm off)",
    )
    heading("Head", *titles, "Moved PET: worst region (%)")
    for name in HEADS:
        tissues = voxopf.segment_volume(head(name), convention="anatomy").labels
        images = {"still": simulate_pet(tissues, 0, 0), "moved": simulate_pet(tissues, 7, 5)}
        result = voxopf.segment_volume(
            head(name), parcels=True, space="mni", atlas=ATLAS, measure=images
        )
        codes, whole = voxels(result.region_maps["schaefer200"]), result.info["thickness_mm"]
        there = voxels(result._image(THICKNESS))
        by_regions = np.average(column(result, "thickness_mm"), weights=column(result, "area_cm2"))
        errors = [
            abs(own["moved_mean"] / own["still_mean"] - 1)
            for own in result.regions
            if own["still_mean"]
        ]
        row(
            name,
            f"{100 * (codes[voxels(result.parcels) > 1000] > 0).mean():.1f}",
            len(np.unique(codes)) - 1,
            f"{by_regions - whole:+.3f}",
            f"{there[there > 0].mean() - whole:+.2f}",
            f"{100 * max(errors):.1f}",
        )


def rescans() -> None:
    pairs = [[voxopf.segment_volume(miccai(n), atlas=ATLAS) for n in pair] for pair in RESCANS]
    heading("Two people, scanned twice", "A region's difference (%)")
    row("Volume", difference([[column(result, "volume_ml") for result in pair] for pair in pairs]))


def adding() -> None:
    shutil.rmtree(folder := WORK / "adding", ignore_errors=True)
    folder.mkdir()
    scans = [(DATA / f"heads/{name}_T1w.mgz").absolute() for name in HEADS]
    plain = process([*VOXOPF, "segment", *scans, "-o", folder / "plain"])[0]
    process([*VOXOPF, "segment", *scans, "-o", folder / "out", "--space", "mni", "--parcels"])
    for name in HEADS:
        simulate_pet(nib.load(folder / f"plain/{name}_T1w_dseg.nii.gz"), 7, 5).to_filename(
            folder / f"{name}.nii.gz"
        )
    lines = (f"{scan}\t{name}.nii.gz\n" for scan, name in zip(scans, HEADS, strict=True))
    (folder / "list.tsv").write_text("image\tmeasure_pet\n" + "".join(lines))
    added = process(
        [
            *VOXOPF,
            "segment",
            "--manifest",
            folder / "list.tsv",
            "-o",
            folder / "out",
            "--atlas",
            ATLAS,
        ]
    )[0]
    heading("Four heads", "Seconds", "Against plain runs")
    row("An atlas and a measure, added to their folder", f"{added:.1f}", f"{added / plain:.2f}")


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run([heads, rescans, adding])
