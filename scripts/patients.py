"""The patients' tables in docs/accuracy.md: ``python scripts/patients.py [SECTION ...]``.

The patients with MS are scored by forests that have not seen them.
"""

import functools
import logging
import warnings
from unittest import mock

import common
import damage
import nibabel as nib
import nibabel.processing
import numpy as np
from common import HEAD, WORK, heading, overlap, row, voxels
from real import HEADS, MICCAI, head, load, miccai
from scipy import ndimage
from train_shipped import VISITS, lesion_manifests, patient_of

import voxopf
from voxopf.cohort.manifest import read_manifest
from voxopf.core.parallel import Runner
from voxopf.features.lesions import LesionFeatures, LesionVector
from voxopf.model import lesion_training, shipped
from voxopf.options import Settings, Training
from voxopf.phantom import human
from voxopf.segment import lesions as finding
from voxopf.segment.resources import Resources
from voxopf.teaching.lesions import read_scans

PATIENTS = ("ms07", "ms19")
GLIOMAS = (2, 6, 10, 18)
CONTRASTS = {"T1 and FLAIR": ("T1", "FLAIR"), "FLAIR": ("FLAIR",), "T1": ("T1",)}


@functools.cache
def training_scans(kind):
    """Return the shipped forest's training scans, each with its patient, and their recipe."""
    subjects = [own for own, _ in read_manifest(lesion_manifests()[kind], {}, to_train=True)]
    scans, recipe = read_scans(subjects, Settings(), Resources(Runner(2)))
    return [*zip((own.subject for own in subjects), scans, strict=True)], recipe


@functools.cache
def without(patient, name):
    scans, recipe = training_scans(name.removeprefix("lesions_"))
    return lesion_training.fit([s for own, s in scans if own != patient], recipe, Training())


def left_out(patient):
    return mock.patch.object(shipped, "load", functools.partial(without, patient))


def segmented(first, *others, model=None):
    return voxopf.segment_volume(first, channel=others, lesions=True, structures=True, model=model)


def ventricles_ml(result):
    return sum(ml for name, ml in result.structures_ml.items() if "Lat" in name)


def by_thresholds(result, on_grid, truth):
    """The Dice of 20 thresholds on the smoothed intensity, with its candidates and specks."""
    survey = result._segmentation.survey
    features = LesionFeatures(survey, [survey.flair or survey.first], LesionVector())
    candidates, vectors = features.of(features.box)
    levels = vectors[:, -LesionVector().width_a_channel] * (1 if survey.flair else -1)
    for least in np.linspace(0.5, 2, 20) if survey.flair else np.linspace(-0.95, -0.3, 20):
        found = finding.Lesions(candidates[levels > least], survey.scan.grid, "").without_specks()
        yield overlap(on_grid(found.within(common.boxes.whole(survey.scan.grid.shape))), truth)


def scored(paths, reference):
    """The forest's Dice, the loads, and the Dice of each threshold, on the reference's grid."""
    scans = [nib.Nifti1Image(*load(path)) for path in paths]
    result, reference = segmented(*scans), nib.Nifti1Image(*load(reference))
    truth = voxels(reference) > 0

    def on_grid(mask):
        image = nib.Nifti1Image(mask.astype("f4"), result.labels.affine)
        return mask if mask.shape == truth.shape else voxels(moved(image, reference)) >= 0.5

    truth_ml = truth.sum() * np.prod(reference.header.get_zooms()) / 1000
    dice = overlap(on_grid(voxels(result.lesions) > 0), truth)
    return dice, result.lesions_ml, truth_ml, np.array([*by_thresholds(result, on_grid, truth)])


def moved(image, onto):
    return nibabel.processing.resample_from_to(image, onto, order=1)


def lesions():
    heading("Against experts", "From", "Forest", "Best threshold", "Load (mL)", "Experts' (mL)")
    for visit in VISITS:
        for title, kinds in CONTRASTS.items():
            with left_out(patient_of(visit)):
                paths = [f"{visit}_{kind}.nii.gz" for kind in (*kinds, "lesions")]
                dice, ours, theirs, others = scored(paths[:-1], paths[-1])
            name = visit.partition("/")[2]
            row(name, title, f"{dice:.2f}", f"{others.max():.2f}", f"{ours:.1f}", f"{theirs:.1f}")


def thick():
    peers = {"lpa": "LST-LPA", "synthseg": "WMH-SynthSeg", "bianca": "BIANCA"}
    heading("Clinical FLAIRs", "Forest", "Best threshold", *peers.values())
    for name in ("thick1", "thick2"):
        dice, *_, others = scored([f"thick/{name}_FLAIR.nii.gz"], f"thick/{name}_lesions.nii.gz")
        truth, *masks = (
            load(f"thick/{name}_{kind}.nii.gz")[0] > 0.5 for kind in ("lesions", *peers)
        )
        row(name, *(f"{d:.2f}" for d in (dice, others.max(), *(overlap(m, truth) for m in masks))))


def site():
    """Train on four of the old people, and score the other four; then the other way round."""
    scans = [
        [load(f"elderly/old{n}_{kind}.nii.gz") for n in range(1, 9)]
        for kind in ("FLAIR", "lesions")
    ]
    scores = []
    for half in (0, 1):
        model = voxopf.train(
            scans[0][half::2], scans[1][half::2], target="lesions", contrasts="FLAIR"
        )
        for scan, (truth, _) in zip(*(own[1 - half :: 2] for own in scans), strict=True):
            found = (voxels(segmented(scan, model=own).lesions) > 0 for own in (None, model))
            scores.append([overlap(mask, truth > 0) for mask in found])
    heading("Eight old people", "The shipped forest", "One from four of the others")
    row("Mean Dice", *(f"{dice:.2f}" for dice in np.mean(scores, axis=0)))


def elderly():
    heading("Eight old people, medians", "Forest", "Best threshold", "Ratio of loads", "Its range")
    # The FLAIR goes first, since the reference is on its grid and the headers need not align.
    for title, kinds in {"FLAIR and T1": ("FLAIR", "T1w"), "FLAIR": ("FLAIR",)}.items():
        paths = [[f"elderly/old{n}_{k}.nii.gz" for k in (*kinds, "lesions")] for n in range(1, 9)]
        dice, ours, theirs, others = zip(*(scored(p[:-1], p[-1]) for p in paths), strict=True)
        ratios = np.divide(ours, theirs)
        figures = (np.median(dice), np.median(others, axis=0).max(), np.median(ratios))
        row(title, *(f"{f:.2f}" for f in figures), f"{ratios.min():.1f} to {ratios.max():.1f}")


def as_t2(scan):
    """Return the brain with its CSF, GM and WM mapped to the intensities that they have in a T2."""
    t1 = voxopf.segment_volume(scan, save_corrected=True)
    t2 = np.interp(voxels(t1.corrected), t1.info["survey"]["tissue_means"], (250, 110, 70))
    return t2 * (voxels(t1.mask) > 0), scan[1]


def healthy():
    sets = {
        "MICCAI 2012, under 35 years": [miccai(n) for n in MICCAI if n < 1100],
        "Whole heads": [head(name) for name in HEADS],
        "BrainWeb": [load(HEAD.absolute())],
        "The whole heads, mapped to a T2": [as_t2(head(name)) for name in HEADS],
    }
    heading("Load in healthy heads", "Scans", "Median (mL)", "Most (mL)")
    for title, scans in sets.items():
        loads = [voxopf.segment_volume(scan).lesions_ml for scan in scans]
        row(title, len(loads), f"{np.median(loads):.1f}", f"{max(loads):.1f}")


def tissues():
    heading(
        "%",
        "Lesions called GM",
        "With the FLAIR",
        "Called ventricle",
        "GM with gadolinium",
        "Sound GM with the FLAIR",
    )
    for name in PATIENTS:
        t1, post, flair, truth = (
            load(f"ms/{name}_{kind}.nii.gz") for kind in ("T1", "T1POST", "FLAIR", "lesions")
        )
        with left_out(name):
            alone, both, enhanced = segmented(t1), segmented(t1, flair), segmented(post)
        wrong = [voxels(r.labels) == 2 for r in (alone, both)]
        wrong.append(np.isin(voxels(alone.structures), (4, 43)))
        gain = enhanced.volumes_ml["GM"] / alone.volumes_ml["GM"] - 1
        far = ~ndimage.binary_dilation(truth[0] > 0, iterations=3)
        moved = wrong[1][far].sum() / wrong[0][far].sum() - 1
        shares = (f"{100 * w[truth[0] > 0].mean():.0f}" for w in wrong)
        row(name, *shares, f"{100 * gain:+.1f}", f"{100 * moved:+.2f}")


def masses():
    found = {}
    for name in HEADS:
        scan = head(name)
        clean = segmented(scan)
        for title, change in damage.MASSES.items():
            *image, painted = change(*scan, voxels(clean.structures))
            result = segmented((*image,))
            gain = ventricles_ml(result) - ventricles_ml(clean)
            figures = (painted.sum() / 1000, result.qc["abnormal_ml"], gain, result.lesions_ml)
            found.setdefault(title, []).append(("abnormal" in result.qc["flags"], *figures))
    heading(
        "Four heads", "Flagged", "Painted (mL)", "Reported", "Most ventricle gained", "Most load"
    )
    for title, cases in found.items():
        flagged, painted, reported, gains, loads = np.transpose(cases)
        figures = (painted.mean(), reported.mean(), gains.max(), loads.max())
        row(title, int(flagged.sum()), *(f"{f:.1f}" for f in figures))


def gliomas():
    heading(
        "Glioma",
        "Experts' (mL)",
        "From a T1: Dice",
        "Counted as GM (%)",
        "If kept (%)",
        "From a FLAIR: Dice",
    )
    for number in GLIOMAS:
        t1, flair, (tumour, _) = (
            load(f"gliomas/glioma{number}_{kind}.nii.gz") for kind in ("T1", "FLAIR", "tumour")
        )
        tumour, results = tumour > 0, [voxopf.segment_volume(scan) for scan in (t1, flair)]
        by_t1, by_flair = (
            overlap(voxels(r.abnormal) > 0, tumour) if r.abnormal else 0 for r in results
        )
        kept = voxopf.segment_volume(t1, keep_abnormal=True)
        grey = (f"{100 * (voxels(r.labels)[tumour] == 2).mean():.0f}" for r in (results[0], kept))
        row(number, f"{tumour.sum() / 1000:.0f}", f"{by_t1:.2f}", *grey, f"{by_flair:.2f}")


def proton_density():
    def volumes(result):
        return np.array([result.volumes_ml["GM"], result.volumes_ml["WM"], ventricles_ml(result)])

    t1 = volumes(segmented(voxopf.make_phantom(anatomy="human")[0]))
    heading("Signals of CSF, GM and WM", "GM (%)", "WM (%)", "Ventricles (%)", "Flags")
    for signals in ((1, 0.88, 0.72), (0.9, 1, 0.8)):
        result = segmented(voxopf.make_phantom(anatomy="human", contrast=signals)[0])
        changes = (f"{100 * change:+.0f}" for change in volumes(result) / t1 - 1)
        row(", ".join(map(str, signals)), *changes, ", ".join(f"`{f}`" for f in result.qc["flags"]))


def thinned(share):
    """The phantom's map with that share of its cortex, the furthest from WM locally, made CSF."""
    image = nib.load(human.LABEL_MAP)
    codes = voxels(image)
    cortex = np.isin(codes, (3, 42))
    fluid = ndimage.gaussian_filter((codes == 24).astype("f4"), 1)
    fluid += np.random.default_rng(0).normal(0, 0.01, codes.shape)
    lost = cortex & (fluid > np.quantile(fluid[cortex], 1 - share))
    nib.save(nib.Nifti1Image(np.where(lost, 24, codes), image.affine), WORK / "thinned.nii")
    return WORK / "thinned.nii"


def atrophy():
    def cortex_ml(share):
        with mock.patch.object(human, "LABEL_MAP", thinned(share)):
            image, truth = voxopf.make_phantom(anatomy="human")
        for convention in ("appearance", "anatomy"):
            result = voxopf.segment_volume(image, convention=convention, pve=True)
            yield result.volumes_ml["GM"]
        yield result.info["pve_volumes_ml"]["GM"]
        yield sum(ml for name, ml in result.structures_ml.items() if "Cerebral-Cortex" in name)
        yield np.count_nonzero(voxels(truth) == 2) / 1000

    whole = np.array([*cortex_ml(0)])
    heading("GM lost (mL)", "By default", "`anatomy`", "Its fractions", "Its cortex", "Truly")
    for share in (0.05, 0.15):
        row(f"{share:.0%} of the cortex", *(f"{ml:.1f}" for ml in whole - [*cortex_ml(share)]))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run(
        [lesions, thick, elderly, site, healthy, tissues, gliomas, masses, proton_density, atrophy]
    )
