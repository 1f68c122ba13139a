"""The tables on change in docs/accuracy.md: ``python scripts/change.py [SECTION ...]``."""

import logging
import shutil
import warnings

import common
import nibabel as nib
import numpy as np
from common import VOXOPF, WORK, heading, overlap, process, row, voxels
from real import HEADS, RESCANS, head, load, miccai
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

import voxopf
from voxopf.register.jacobians import determinants
from voxopf.segment.resources import Resources
from voxopf.visits.lesions import AlignedFlairs
from voxopf.visits.visit import visit_of

FLUID, VENTRICLES, HIPPOCAMPI = [24, 4, 43, 14, 15], [4, 43, 14, 15], [17, 53]
FOLLOWED = {
    "p01": ("clinical/FLAIR", "followup/p01_visit2_FLAIR"),
    "p03": ("followup/p03_visit1_FLAIR", "followup/p03_visit2_FLAIR"),
}
Scan = tuple[np.ndarray, np.ndarray]


def plant_loss(
    values: np.ndarray, structures: np.ndarray, loss: float, hippocampal: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return a later image, and the true change (%) of the brain, ventricles and hippocampi.

    Tissue shrinks and CSF takes its place. The displacement is the gradient of a potential.
    """
    is_fluid = np.isin(structures, FLUID)
    is_brain = (structures > 0) & ~is_fluid
    growth = np.where(np.isin(structures, HIPPOCAMPI), -hippocampal, -loss * is_brain)
    growth = ndimage.gaussian_filter(
        (growth - is_fluid * growth.sum() / is_fluid.sum()).astype("f4"), 1
    )
    waves = np.ix_(*(2 * np.pi * fft.fftfreq(n).astype("f4") for n in values.shape))
    potential = fft.ifftn(fft.fftn(growth) / -np.maximum(sum(w * w for w in waves), 1e-9)).real
    back, grid = -np.stack(np.gradient(potential)), np.indices(values.shape, "f4")
    shrunk = determinants(np.ascontiguousarray(np.moveaxis(grid + back, 0, -1)))
    grown = ndimage.map_coordinates(1 / shrunk.clip(0.1), grid - back, order=1)
    masks = (is_brain, np.isin(structures, VENTRICLES), np.isin(structures, HIPPOCAMPI))
    return ndimage.map_coordinates(values, grid + back), np.array(
        [100 * (grown[m].mean() - 1) for m in masks]
    )


def rescan(values: np.ndarray, white: float, rng: np.random.Generator) -> np.ndarray:
    """Return the image with another pose, bias field, gain and noise."""
    centre, rotation = (
        np.divide(values.shape, 2),
        Rotation.from_rotvec(rng.normal(0, 0.04, 3)).as_matrix(),
    )
    values = ndimage.affine_transform(
        values, rotation, centre - rotation @ centre + rng.normal(0, 2, 3)
    )
    axes = np.indices(values.shape, "f4", sparse=True)
    bias = sum(rng.normal(0, 0.08) * np.sin(axis / 50 + rng.uniform(0, 6)) for axis in axes)
    noise = 0.02 * white * rng.standard_normal((2, *values.shape), "f4")
    return (rng.uniform(0.7, 1.4) * np.hypot(values * np.exp(bias) + noise[0], noise[1])).astype(
        "f4"
    )


def planted_pair(name: str) -> tuple[list[Scan], np.ndarray]:
    (values, affine), rng = head(name), np.random.default_rng(HEADS.index(name))
    structures = voxels(voxopf.segment_volume((values, affine), structures=True).structures)
    later, truth = plant_loss(values, structures, 0.015, 0.05)
    white = np.median(values[structures == 2])
    return [(rescan(own, white, rng), affine) for own in (values, later)], truth


def three_changes(volumes: list[dict[str, float]]) -> np.ndarray:
    first, last = (
        np.array(
            [own["brain"], own["ventricles"], own["Left-Hippocampus"] + own["Right-Hippocampus"]]
        )
        for own in volumes
    )
    return 100 * (last / first - 1)


def measured(change: voxopf.Change) -> np.ndarray:
    return three_changes([visit["volumes_ml"] for visit in change.info["visits"]])


def subtracted(change: voxopf.Change) -> np.ndarray:
    """Return the change by subtracting the visits' own volumes."""
    volumes = []
    for result in change.results:
        codes = np.bincount(voxels(result.structures).ravel(), minlength=256)
        brain = codes[1:].sum() - codes[FLUID].sum()
        volumes.append(
            result.structures_ml | {"brain": brain, "ventricles": codes[VENTRICLES].sum()}
        )
    return three_changes(volumes)


def cells(values: np.ndarray) -> str:
    return " / ".join(f"{value:+.2f}" for value in values)


def planted() -> None:
    heading(
        "Brain / ventricles / hippocampi (%)",
        "Planted",
        "Found",
        "By subtracting",
        "Brain, if scaled by 1 %",
    )
    for name in HEADS:
        (first, (later, affine)), truth = planted_pair(name)
        change = voxopf.measure_change([first, (later, affine)])
        scaled = (later, affine @ np.diag([1.01 ** (1 / 3)] * 3 + [1]))
        drifted = voxopf.measure_change([change.results[0], scaled]).change_percent["brain"]
        row(
            name,
            cells(truth),
            cells(measured(change)),
            cells(subtracted(change)),
            f"{drifted:+.2f}",
        )


def rescans() -> None:
    pairs = {f"MICCAI {a} and {b}": (miccai(a), miccai(b)) for a, b in RESCANS}
    pairs["A whole head at 2 mm"] = (
        load("elderly/old8_T1w.nii.gz"),
        load("followup/old8_rescan_T1w.nii.gz"),
    )
    heading("Brain / ventricles / hippocampi (%)", "Found", "By subtracting", "Flags")
    for title, pair in pairs.items():
        change = voxopf.measure_change([*pair])
        flags = ", ".join(f"`{word}`" for word in change.info["flags"])
        row(title, cells(measured(change)), cells(subtracted(change)), flags)


def by_threshold(aligned: AlignedFlairs) -> np.ndarray:
    """Return the lesions' changes that exceed three times the noise of the difference."""
    before, after = (ndimage.gaussian_filter(own.image, 0.8) for own in aligned.flairs)
    is_normal = aligned.around.inside & aligned.around.white & ~aligned.flairs[0].lesions
    limit, found = 3 * 1.48 * np.median(np.abs(after - before)[is_normal]), []
    for now, then, own in ((after, before, aligned.flairs[1]), (before, after, aligned.flairs[0])):
        pieces, count = ndimage.label(
            aligned.around.inside & ndimage.binary_dilation(own.lesions) & (now - then > limit)
        )
        is_sure = (
            np.bincount(pieces[now - ndimage.maximum_filter(then, 3) > limit], minlength=count + 1)
            > 10
        )
        found.append(is_sure[pieces] & (pieces > 0))
    return aligned.name_changes(*found)


def lesions() -> None:
    heading("Against raters", "By", "Dice", "Pieces", "Of those on a rater's (%)")
    for name, paths in FOLLOWED.items():
        change = voxopf.measure_change([load(f"{path}.nii.gz") for path in paths])
        truth, later = load(f"followup/{name}_changes.nii.gz")[0] > 0, change.results[1]
        aligned = change._measured.lesions[1].flairs
        visit = visit_of("", later._result, later._channels, Resources())
        maps = {
            "The forest": voxels(change.lesion_changes[1]),
            "A threshold": aligned.on_later_grid(by_threshold(aligned), visit),
        }
        for title, found in maps.items():
            pieces, count = ndimage.label(found, np.ones((3, 3, 3)))
            share = len(np.unique(pieces[truth & (found > 0)])) / max(count, 1)
            row(name, title, f"{overlap(found > 0, truth):.2f}", count, f"{100 * share:.0f}")


def speed() -> None:
    scans = [WORK / f"visit{number}.nii.gz" for number in (1, 2)]
    for path, scan in zip(scans, planted_pair(HEADS[0])[0], strict=True):
        nib.Nifti1Image(*scan).to_filename(path)
    seconds = []
    for command in (["segment", scans[0]], ["change", *scans, "--subject", "a"]) * 2:
        shutil.rmtree(WORK / "visits", ignore_errors=True)
        seconds.append(process([*VOXOPF, *command, "-o", WORK / "visits"])[0])
    heading("Whole heads at 1 mm", "Seconds", "Against one plain run")
    row("A pair, from scans", f"{seconds[-1]:.1f}", f"{seconds[-1] / seconds[-2]:.1f}")


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run([planted, rescans, lesions, speed])
