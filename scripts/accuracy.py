"""The tables of BrainWeb and IBSR in docs/accuracy.md.

Usage: ``python scripts/accuracy.py [SECTION ...]``.

Dice is printed as CSF / GM / WM. The peers' label maps are kept in the work folder.
"""

import functools
from dataclasses import replace
from unittest import mock

import common
import nibabel as nib
import numpy as np
from common import DATA, HEAD, TRUTH, brain, dice, heading, overlap, row, thresholds, voxels
from scipy import ndimage

import voxopf
from voxopf.core.parallel import Runner, cores
from voxopf.features.intensity import CleanIntensity
from voxopf.features.recipe import Recipe
from voxopf.model.methods import METHODS
from voxopf.opf.calibration import calibration_error
from voxopf.options import Scanner
from voxopf.phantom.imaging import Phantom

TRAINED, TESTED = ("01", "03", "04", "05", "07", "08", "16"), ("06", "09", "18")
TISSUES = ("CSF", "GM", "WM")


@functools.cache
def true_codes():
    return np.array([0, 1, 2, 3, 0, 0, 0, 0, 2, 0], np.uint8)[voxels(TRUTH).astype(int)]


def ibsr(subject):
    return DATA / f"ibsr/IBSR_{subject}.nii.gz", DATA / f"ibsr/IBSR_{subject}_seg.nii.gz"


def ours(*arguments, **options):
    return voxels(voxopf.segment_volume(*arguments, **options).labels)


def peer(tool, image):
    kept = common.WORK / f"{tool}_{image.name}"
    if not kept.exists():
        common.process([*common.PEERS, tool, image, kept])
    return voxels(kept)


def unlabelled():
    def scores(image, truth):
        result = voxopf.segment_volume(image)
        found = voxels(result.labels), thresholds(result), ours(image, priors="off")
        return np.array(
            [dice(codes, truth) for codes in (*found, peer("atropos", image), peer("dipy", image))]
        )

    heading("No labels", "voxopf", "Thresholds", "`--priors off`", "N4 + Atropos", "N4 + DIPY HMRF")
    for noise in (3, 7):
        row(f"BrainWeb, {noise} % noise", *scores(brain(noise), true_codes()))
    pairs = map(ibsr, TRAINED + TESTED)
    row("IBSR, mean of ten", *np.mean([scores(image, voxels(seg)) for image, seg in pairs], axis=0))


def seeds():
    heading("No labels, seeds 0 to 7", "Lowest", "Highest")
    for noise in (3, 7):
        found = [dice(ours(brain(noise), seed=seed), true_codes()) for seed in range(8)]
        row(f"BrainWeb, {noise} % noise", np.min(found, axis=0), np.max(found, axis=0))


def on_slabs(noise, **options):
    """Train on alternate 20 mm coronal slabs, and score on the others."""
    even = np.arange(217) // 20 % 2 == 0
    found = ours(brain(noise), train=true_codes() * even[:, None], **options)
    return dice(found[:, ~even], true_codes()[:, ~even])


def steps():
    standard = METHODS["standard"]
    swapping = replace(standard, rule="swap", z1=10_000, z2=100_000)
    undenoised = replace(swapping, recipe=Recipe((CleanIntensity(tolerance=0.0, weight=1.0),)))
    heading("Trained on slabs, scored on the others", "3 % noise", "7 % noise")
    for title, method, options in [
        ("The paper's features, no learning", standard, {"method": "paper", "iterations": 0}),
        ("+ Z1/Z2 swapping (`paper`)", standard, {"method": "paper"}),
        ("+ bias correction and scaling", undenoised, {}),
        ("+ denoising and feature weights", swapping, {}),
        ("Editing in place of swapping (`standard`)", standard, {}),
        ("`standard` with `--classifier svm`", standard, {"classifier": "svm"}),
        ("`standard` with `--classifier forest`", standard, {"classifier": "forest"}),
    ]:
        with mock.patch.dict(METHODS, standard=method):
            row(title, *(on_slabs(noise, **options) for noise in (3, 7)))


def paper():
    heading("Seeds 0 to 7, GM / WM", "Lowest", "Highest")
    options = {"train": TRUTH, "truth": TRUTH, "method": "paper", "mask": "truth"}
    for title, rounds in (("No learning", 0), ("Ten rounds of learning", 10)):
        runs = (
            voxopf.segment_volume(HEAD, tissues="gm,wm", iterations=rounds, seed=seed, **options)
            for seed in range(8)
        )
        found = [list(result.dice.values()) for result in runs]
        row(title, np.min(found, axis=0), np.max(found, axis=0))


def draw_strokes(margin, rng):
    """500 voxels a class on three axial slices: short runs, ``margin`` voxels clear of the edge."""
    drawn = np.zeros_like(true_codes())
    for code in (1, 2, 3):
        for z, wanted in ((70, 167), (90, 167), (110, 166)):
            room, count = true_codes()[..., z] == code, 0
            room = ndimage.binary_erosion(room, iterations=margin) if margin else room
            for x, y in rng.permutation(np.argwhere(room)):
                for at in range(y, y + 20):
                    if count == wanted or not room[x, at] or drawn[x, at, z]:
                        break
                    drawn[x, at, z], count = code, count + 1
    return drawn


def strokes():
    heading("BrainWeb, 3 % noise", "Dice")
    row("Every voxel labelled", dice(ours(brain(3), train=TRUTH), true_codes()))
    for title, margin in (("Strokes up to the edges", 0), ("Strokes clear of the edges", 1)):
        drawn = (draw_strokes(margin, np.random.default_rng(seed)) for seed in range(3))
        found = [dice(ours(brain(3), train=labels), true_codes()) for labels in drawn]
        row(f"{title}, lowest of three draws", np.min(found, axis=0))


def heads():
    heading("Whole head, nothing but the image", "Mask", "Tissues")
    result = voxopf.segment_volume(HEAD)
    found = overlap(voxels(result.mask) > 0, true_codes() > 0)
    row("BrainWeb, 3 % noise", found, dice(voxels(result.labels), true_codes()))
    found = voxels(voxopf.segment_volume(DATA / "heads/T1_head_ext2.nii.gz").mask) > 0
    other = voxels(DATA / "heads/T1_head_ext2_deepbet_mask.nii.gz") > 0
    row("A real head, against deepbet's mask", overlap(found, other), "no truth")
    scan = nib.load(HEAD)
    turned = [
        ndimage.rotate(np.pad(values, 20), 25, (1, 2), reshape=False, order=order)
        for values, order in ((scan.get_fdata(), 1), (true_codes(), 0))
    ]
    raw = DATA / "brainweb/t1_icbm_normal_5mm_pn0_rf0.rawb"
    cases = {
        "BrainWeb, nodding by 25°": ((turned[0], scan.affine), turned[1]),
        "BrainWeb, 5 mm slices": (raw, true_codes()[..., :180:5]),
    }
    for subject, noise, bias in (("04", 3, 20), ("05", 7, 40)):
        anatomy = DATA / f"brainweb/subject{subject}_crisp_v.mnc.gz"
        image, truth = voxopf.make_phantom(anatomy=anatomy, noise=noise, bias=bias)
        cases[f"Subject {subject} simulated, noise {noise} %, bias {bias} %"] = image, voxels(truth)
    for title, (image, truth) in cases.items():
        result = voxopf.segment_volume(image)
        row(title, overlap(voxels(result.mask) > 0, truth > 0), dice(voxels(result.labels), truth))


def context():
    images, labels = zip(*map(ibsr, TRAINED), strict=True)
    heading("IBSR, trained on seven, mean over three others", "Dice", "Training (s)")
    for method in ("standard", "context"):
        models = []
        seconds = common.timed(
            lambda m=method, into=models: into.append(
                voxopf.train(images, labels, method=m, zero_label="background")
            )
        )
        found = [
            dice(ours(image, model=models[0]), voxels(seg)) for image, seg in map(ibsr, TESTED)
        ]
        row(f"`{method}`", np.mean(found, axis=0), f"{seconds:.0f}")


def simulated():
    model = voxopf.train(brain(3), TRUTH)
    titles = (
        "No labels",
        "Thresholds",
        "Model from BrainWeb",
        "Fractions: RMS",
        "Volume error (%)",
    )
    heading("Subject", "Noise", "Bias", "CSF, GM signal", *titles)
    for seed, (subject, noise, bias, contrast) in enumerate(
        [
            ("04", 0, 0, (0.28, 0.74)),
            ("05", 1, 40, (0.15, 0.55)),
            ("04", 3, 20, (0.28, 0.74)),
            ("05", 3, 40, (0.40, 0.82)),
            ("04", 5, 40, (0.20, 0.62)),
            ("05", 7, 20, (0.28, 0.74)),
            ("04", 9, 40, (0.28, 0.74)),
        ]
    ):
        anatomy = DATA / f"brainweb/subject{subject}_crisp_v.mnc.gz"
        phantom = Phantom(Scanner(noise, bias, (*contrast, 1), True, seed), anatomy=anatomy)
        maps = {k: v.data for k, v in phantom.render(Runner(cores()), fractions=True).items()}
        image, truth = (maps["T1w"], phantom.grid.affine), maps["dseg"]
        result = voxopf.segment_volume(image, pve=True)
        labels = voxels(result.labels), thresholds(result), ours(image, model=model)
        true = np.array([maps[f"label-{name}_pve"][truth > 0] for name in TISSUES])
        error = np.array([voxels(result.pve[name])[truth > 0] for name in TISSUES]) - true
        excess = " / ".join(f"{e:+.1f}" for e in 100 * error.sum(axis=1) / true.sum(axis=1))
        rms = np.sqrt(np.square(error).mean(axis=1, dtype=float))
        signals = "{}, {}".format(*contrast)
        row(subject, noise, bias, signals, *(dice(found, truth) for found in labels), rms, excess)


def channels():
    """The T2 is the noise-free T1 with other tissue means, so it shares its partial volumes."""
    clean, rng = voxopf.segment_volume(brain(0), save_corrected=True), np.random.default_rng(0)
    t2 = np.interp(voxels(clean.corrected), clean.info["survey"]["tissue_means"], (1, 0.5, 0.35))
    moved = nib.affines.from_matvec(np.eye(3), (2, 2, 1)) @ clean.labels.affine
    heading("BrainWeb, 7 % noise", "Dice")
    row("The T1 alone", dice(ours(brain(7)), true_codes()))
    for thickness in (1, 4):
        values = ndimage.uniform_filter1d(t2, thickness, 2)[..., ::thickness]
        real, imaginary = rng.normal(0, 0.05, (2, *values.shape))
        values = np.hypot(values + real, imaginary) * (true_codes() > 0)[..., ::thickness]
        found = ours(brain(7), channel=(values, moved @ np.diag([1, 1, thickness, 1])))
        row(f"With a T2 in {thickness} mm slices, 5 % noise, 3 mm off", dice(found, true_codes()))


def calibration():
    heading("Calibration error, BrainWeb", "Reported, on Z2", "Against the truth")
    even, inside = (np.arange(217) // 20 % 2 == 0)[:, None], true_codes() > 0
    for noise in (3, 7):
        for title, labels in (("no labels", None), ("trained on other slabs", true_codes() * even)):
            result = voxopf.segment_volume(brain(noise), train=labels, probabilities=True)
            probabilities = np.array(
                [voxels(result.probabilities[t])[inside & ~even] for t in TISSUES]
            )
            error = calibration_error(probabilities.T, true_codes()[inside & ~even] - 1)
            row(f"{noise} % noise, {title}", result.info["calibration_error"], error)


if __name__ == "__main__":
    common.run(
        [unlabelled, seeds, steps, paper, strokes, heads, context, simulated, channels, calibration]
    )
