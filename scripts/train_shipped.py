"""Train the shipped forests: ``python scripts/train_shipped.py [SECTION ...]``.

All but one are trained by ``voxopf train``. They read the anatomy network's output, so train
them again when the network changes. The parcels also read the lesions and the template, so they
come last.
"""

import itertools
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import common
import nibabel as nib
import nibabel.processing
import numpy as np
from change_painting import paint_visit
from common import DATA, VOXOPF, WORK
from lesion_painting import painted, rescanned
from real import load
from scipy import ndimage

import voxopf
from voxopf.anatomy import network
from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.core.parallel import Runner
from voxopf.features.changes import ChangeVector, brightened
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.geometry.interpolation import sample_nearest
from voxopf.geometry.transforms import Affine
from voxopf.io.images import open_volume
from voxopf.io.tables import format_table
from voxopf.model import files, lesion_training, shipped
from voxopf.model.lesion_training import MaskedScan
from voxopf.options import Settings, Training
from voxopf.products.drawings import TEMPLATE_PARCELS
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.visits.lesions import AlignedFlairs
from voxopf.visits.visit import visit_of

VISITS = ("ms/ms07", "ms/ms19", "mslesseg/P14v1", "mslesseg/P14v2", "mslesseg/P18", "mslesseg/P39")
CONTRASTS = {"both": ("T1w", "FLAIR"), "flair": ("FLAIR",), "plain": ("T1w",)}
_SIZES = ((2, 2, 2), (1, 1, 4), (1, 1, 7))
_PAINTED = {"ms07": (11, 16, 21, 26), "P18": (9, 14, 19, 24)}
"""These two patients have few lesions. Each gets those of four other patients, ranked by load."""
_PAINTED_SIZES = ((1, 1, 1), (1, 1, 6), (1, 1, 3), (1, 1, 7))
_UNCLEAR_IN_T1 = ("P14", "P18")
"""The T1s of these patients hardly show their lesions, and teach the T1's forest only noise."""
_HEALTHY = ("oasis09", "oasis10", "oasis11", "oasis12")
"""These young people are taken to have no lesions, and teach the T1's forest what is not one."""


def patient_of(visit: str) -> str:
    return visit.partition("/")[2].partition("v")[0]


def _cases_of(visit: str, rng: np.random.Generator) -> Iterator[tuple]:
    """Yield a visit's T1, FLAIR, mask and affine: as they are, rescanned, and with more lesions."""
    (t1, affine), (flair, _), (mask, _) = (
        load(f"{visit}_{kind}.nii.gz") for kind in ("T1", "FLAIR", "lesions")
    )
    yield t1, flair, mask > 0, affine
    for size in _SIZES:
        yield rescanned(t1, flair, mask > 0, affine, size, rng)
    if not (ranks := _PAINTED.get(patient_of(visit))):
        return
    anatomy = PreparedScan(Inputs((t1, affine)), Job(Settings()), Resources()).survey.anatomy
    white = anatomy.probability(*WHITE, *MIXED_WHITE)
    white = anatomy.grid.interpolate(white, boxes.whole(t1.shape)) > 0.5
    shapes = [nib.load(path) for path in sorted(DATA.glob("lesion_shapes/ms*.nii.gz"))]
    shapes.sort(key=lambda shape: np.count_nonzero(shape.dataobj))
    for rank, size in zip(ranks, _PAINTED_SIZES, strict=True):
        shape = nibabel.processing.resample_from_to(shapes[rank], (t1.shape, affine), order=0)
        *scans, added = painted(t1, flair, white, common.voxels(shape) > 0, rng)
        yield rescanned(*scans, added | (mask > 0), affine, size, rng)


def lesion_manifests() -> dict[str, Path]:
    """Write the training cases once, and return a manifest for each of the three forests."""
    folder = (WORK / "lesion-cases").absolute()
    manifests = {kind: folder / f"{kind}.tsv" for kind in CONTRASTS}
    if all(path.exists() for path in manifests.values()):
        return manifests
    folder.mkdir(parents=True, exist_ok=True)
    rng, cases = np.random.default_rng(0), []
    for visit in VISITS:
        for number, (*images, affine) in enumerate(_cases_of(visit, rng)):
            cases.append({"subject": patient_of(visit)})
            for kind, values in zip(("T1w", "FLAIR", "labels"), images, strict=True):
                cases[-1][kind] = f"{visit.partition('/')[2]}_{number}_{kind}.nii.gz"
                nib.Nifti1Image(values.astype("f4"), affine).to_filename(folder / cases[-1][kind])
    healthy = []
    for name in _HEALTHY:
        scan = nib.load(path := DATA.absolute() / f"mindboggle/{name}_T1w.nii.gz")
        healthy.append({"subject": name, "T1w": path, "labels": f"{name}_labels.nii.gz"})
        nib.Nifti1Image(np.zeros(scan.shape, "u1"), scan.affine).to_filename(
            folder / healthy[-1]["labels"]
        )
    for kind, contrasts in CONTRASTS.items():
        clear = [case for case in cases if case["subject"] not in _UNCLEAR_IN_T1]
        columns = dict(zip(("image", "channel1"), contrasts, strict=False))
        rows = [
            case
            | {column: case[own] for column, own in columns.items()}
            | {"contrasts": ",".join(contrasts)}
            for case in ([*clear, *healthy] if kind == "plain" else cases)
        ]
        manifests[kind].write_text(format_table(rows, ["subject", *columns, "labels", "contrasts"]))
    return manifests


def parcel_manifest() -> Path:
    scans = sorted(DATA.absolute().glob("mindboggle/*_T1w.nii.gz"))
    rows = [{"image": scan, "labels": str(scan).replace("_T1w", "_dkt")} for scan in scans]
    (path := WORK / "mindboggle.tsv").write_text(format_table(rows, ["image", "labels"]))
    return path


def _train(name: str, *options: object) -> None:
    command = [*VOXOPF, "train", *options, "-o", shipped.FOLDER / f"{name}.npz", "--overwrite"]
    subprocess.run([*map(str, command)], check=True)


def lesions() -> None:
    for kind, manifest in lesion_manifests().items():
        _train(f"lesions_{kind}", "--target", "lesions", "--manifest", manifest)


def painted_changes(visit: str) -> list[MaskedScan]:
    """Return the candidates between all pairs of three visits that are painted from a real one."""
    rng = np.random.default_rng(VISITS.index(visit))
    (flair, affine), (mask, _) = (load(f"{visit}_{kind}.nii.gz") for kind in ("FLAIR", "lesions"))
    white = np.isin(
        common.voxels(
            voxopf.segment_volume((flair, affine), structures=True, threads=1).structures
        ),
        (2, 41),
    )
    white &= ~ndimage.binary_dilation(mask > 0)
    cases, scans = [], []
    for _ in range(3):
        own = paint_visit(flair, mask > 0, white, affine, rng)
        result = voxopf.segment_volume(own.scan, contrasts="FLAIR", structures=True, threads=1)
        cases.append((own, visit_of("", result._result, [open_volume(own.scan)], Resources())))
    for (one, first), (other, second) in itertools.combinations(cases, 2):
        aligned = AlignedFlairs.of(
            (first, second), other.motion @ np.linalg.inv(one.motion), Runner()
        )
        to_patient = Affine(
            np.linalg.solve(one.motion @ affine, aligned.transforms[0] @ aligned.lattice.affine)
        )
        for order, now, then in ((1, one, other), (-1, other, one)):
            at, vectors = brightened(*aligned.flairs[::order], aligned.around, ChangeVector())
            came = now.lesions & ~then.lesions
            cells = np.transpose(np.unravel_index(at, aligned.lattice.shape))
            is_change = sample_nearest(came, np.zeros(3, int), to_patient(cells))
            rows, weights = lesion_training.sample_candidates(is_change, rng)
            scans.append(
                MaskedScan(
                    visit, vectors[rows], is_change[rows], weights / 1000, came.sum() / 1000, 0
                )
            )
    return scans


def lesion_changes() -> None:
    """Train the forest of changes. Users have no such masks, so ``voxopf train`` lacks it."""
    scans = [scan for own in Runner(2).map("Painting", painted_changes, VISITS) for scan in own]
    recipe = Recipe(local=(), channels=("FLAIR",), for_target=(ChangeVector(),))
    model = lesion_training.fit(scans, recipe, Training())
    model = replace(model, target="lesion changes", looks_t1=(), network=network.current().id)
    files.save(model, shipped.FOLDER / "lesion_changes.npz")


def parcels() -> None:
    """The structures say where the cortex is, so the forest learns no background."""
    options = ("--label-scheme", "freesurfer-parcels", "--zero-label", "unlabelled")
    _train("parcels", "--target", "regions", "--manifest", parcel_manifest(), *options)


def template_parcels() -> None:
    """Label the template's own parcels, on which ``plot_regions`` draws."""
    image = voxopf.segment_volume(next(DATA.glob("template/*_T1w.nii.gz")), parcels=True).parcels
    codes = common.voxels(nib.as_closest_canonical(image))
    np.savez_compressed(TEMPLATE_PARCELS, codes=np.pad(codes[boxes.around(codes > 0)], 2))


if __name__ == "__main__":
    common.run([lesions, lesion_changes, parcels, template_parcels])
