"""The cortex's tables in docs/accuracy.md: ``python scripts/cortex.py [SECTION ...]``."""

import logging
import re
import warnings
from functools import partial
from unittest import mock

import common
import nibabel as nib
import numpy as np
from artefacts import ARTEFACTS
from common import DATA, heading, row
from real import HEADS, RESCANS, difference, head, miccai, with_its_labels
from scipy import ndimage
from threadpoolctl import threadpool_limits
from train_shipped import parcel_manifest

import voxopf
from voxopf.cohort.manifest import read_manifest
from voxopf.core.parallel import Runner
from voxopf.io.tables import read_table
from voxopf.labels import freesurfer
from voxopf.model import region_training, shipped
from voxopf.options import Settings, Training
from voxopf.phantom import human
from voxopf.segment.resources import Resources
from voxopf.teaching.regions import read_scans

CODES = [*freesurfer.PARCELS.values()]
FOLDS = 4


def left_out():
    """Score each person with a model of twelve others. Errors of the cortex's own border count."""
    subjects = [own for own, _ in read_manifest(parcel_manifest(), {}, to_train=True)]
    settings, runner = Settings(Training(label_scheme="freesurfer-parcels")), Runner(2)
    scans, lesson = read_scans(subjects, settings, Resources(runner))
    others = [[s for n, s in enumerate(scans) if n % FOLDS != fold] for fold in range(FOLDS)]
    with threadpool_limits(1, "blas"):
        models = runner.map("Training", partial(region_training.fit, lesson=lesson), others)
    scores, load_shipped = [], shipped.load
    for number, subject in enumerate(subjects):
        own = {"parcels": models[number % FOLDS]}
        with mock.patch.object(shipped, "load", lambda n, own=own: own.get(n) or load_shipped(n)):
            result = voxopf.segment_volume(subject.image, parcels=True)
        dice = voxopf.evaluate(result, subject.train, truth_scheme="freesurfer-parcels").dice
        scores.append([dice[parcel] for parcel in freesurfer.PARCELS])
    heading("Each of 16 people left out", "Mean", "Least person", "Most")
    by_person, by_parcel = (
        np.mean(scores, axis=1),
        np.mean(scores, axis=0).reshape(2, -1).mean(axis=0),
    )
    row("Dice of 62 parcels", by_person.mean(), by_person.min(), by_person.max())
    names = [name for name, _ in freesurfer.DKT.values()]
    cells = [c for n, d in zip(names, by_parcel, strict=True) for c in (n, f"{d:.2f}"[1:])] + [
        ""
    ] * 4
    heading(*("Parcel", "Dice") * 3)
    for first in range(0, 2 * len(names), 6):
        row(*cells[first : first + 6])


def mirrored():
    differences = []
    for name in (*HEADS, "mprage10"):
        values, affine = head(name)
        own, other = (
            voxopf.segment_volume((v, affine), parcels=True) for v in (values, values[::-1])
        )
        swapped = np.roll(measures(other, "volume_ml"), len(freesurfer.DKT))
        differences.append([measures(own, "volume_ml"), swapped])
    heading("Five heads and their mirror images", "A parcel's difference (%)")
    row("Volume", difference(differences))


def measures(result, key):
    return np.array([parcel[key] for parcel in result.info["parcels"].values()])


def against_freesurfer():
    means = []
    heading(
        "Head",
        "Dice",
        "Thickness (mm)",
        "FreeSurfer's",
        "r across parcels",
        "Area (%)",
        "Volume (%)",
    )
    for name in (*HEADS, "mprage10"):
        result = voxopf.segment_volume(head(name), parcels=True)
        scores = voxopf.evaluate(
            result, DATA / f"heads/{name}_dkt.mgz", truth_scheme="freesurfer-parcels"
        )
        table = {r["name"]: r for r in read_table(DATA / f"heads/{name}_dkt.tsv", ["name"])}
        areas, volumes, millimetres = (
            np.array([float(table[parcel][key]) for parcel in freesurfer.PARCELS])
            for key in ("area_mm2", "volume_mm3", "thickness_mm")
        )
        means.append((result.info["thickness_mm"], np.average(millimetres, weights=areas)))
        excess = (
            measures(result, "area_cm2").sum() * 100 / areas.sum() - 1,
            measures(result, "volume_ml").sum() * 1000 / volumes.sum() - 1,
        )
        row(
            name,
            np.mean([scores.dice[parcel] for parcel in freesurfer.PARCELS]),
            *(f"{mm:.2f}" for mm in means[-1]),
            f"{np.corrcoef(measures(result, 'thickness_mm'), millimetres)[0, 1]:.2f}",
            *(f"{100 * share:+.0f}" for share in excess),
        )
    heading("Mean thickness of the five", "r", "Bias (mm)")
    ours, theirs = np.transpose(means)
    row(
        "Against FreeSurfer",
        f"{np.corrcoef(ours, theirs)[0, 1]:.2f}",
        f"{np.mean(ours - theirs):+.2f}",
    )


def rescans():
    pairs = [[voxopf.segment_volume(miccai(n), parcels=True) for n in pair] for pair in RESCANS]
    heading("Two people, scanned twice", "A parcel's difference (%)")
    for title, key in (
        ("Volume", "volume_ml"),
        ("Thickness", "thickness_mm"),
        ("Area", "area_cm2"),
    ):
        row(title, difference([[measures(result, key) for result in pair] for pair in pairs]))


def with_an_even_ribbon(millimetres, gap):
    """The realistic phantom's scan, with a cortex that is so thick everywhere.

    Its sulci are at least ``gap`` mm wide, or they become white matter. It is drawn at 0.5 mm.
    """
    image = nib.as_closest_canonical(nib.load(human.LABEL_MAP))
    codes = np.asarray(image.dataobj, np.int16)
    scan = np.select([np.isin(codes, group) for group, _ in SIGNALS], [s for _, s in SIGNALS], 0.6)
    box = common.boxes.grow(common.boxes.around(np.isin(codes, (3, 42))), 3)
    inner = np.isin(codes[box], (2, 41, 4, 43, 10, 49, 11, 50, 12, 51, 13, 52, 28, 60)).astype("f4")
    inner = ndimage.zoom(
        ndimage.gaussian_filter(inner, 0.8), 2, order=1, grid_mode=True, mode="nearest"
    )
    reach = millimetres + gap / 2
    far = ndimage.distance_transform_edt(inner < 0.7, 0.5) > reach
    depth = ndimage.distance_transform_edt(~far, 0.5) - 0.125
    fine = np.select([depth > reach, depth > gap / 2], [1, 0.74], 0.28).astype("f4")
    coarse = fine.reshape(np.c_[codes[box].shape, [2] * 3].ravel()).mean((1, 3, 5))
    scan[box] = np.where(np.isin(codes[box], (2, 41, 3, 42, 24)), coarse, scan[box])
    scan += np.random.default_rng(0).normal(0, 0.02, scan.shape)
    return np.abs(scan).astype("f4"), image.affine


SIGNALS = [
    ((0,), 0),
    ((515,), 0.1),
    ((4, 5, 14, 15, 24, 43, 44, 72, 506), 0.28),
    ((8, 47, 11, 50, 17, 53, 18, 54, 26, 58), 0.75),
    ((10, 49, 12, 51), 0.84),
    ((7, 46, 13, 52, 16, 28, 60), 0.95),
]


def resolution():
    heading("Two heads, changed", "Thickness gained (mm)")
    heads = [with_its_labels(head(name))[0] for name in ("aomic1", "mprage02")]
    clean = [thickness_of((own.values, own.affine)) for own in heads]
    for title, change in ARTEFACTS.items():
        if re.match("Sharpened|Smoothed|Realigned|Dura, 1.6|.*resampled to", title):
            found = zip((thickness_of(change(own)) for own in heads), clean, strict=True)
            row(title, "; ".join(f"{new - old:+.2f}" if new else "withheld" for new, old in found))


def thickness_of(scan):
    return voxopf.segment_volume(scan, parcels=True).info["thickness_mm"]


def phantoms():
    heading("A head with an even ribbon: mm measured", "Open sulci", "Closed sulci")
    for millimetres in (1.5, 2.5, 4):
        scans = (with_an_even_ribbon(millimetres, gap) for gap in (1.5, 0))
        found = (voxopf.segment_volume(scan, parcels=True).info["thickness_mm"] for scan in scans)
        row(f"{millimetres} mm", *(f"{mm:.2f}" for mm in found))


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run([left_out, mirrored, against_freesurfer, rescans, resolution, phantoms])
