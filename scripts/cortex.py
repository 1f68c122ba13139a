"""The tables in docs/cortex.md: ``python scripts/cortex.py [SECTION ...]``."""

import functools
import logging
import re
import warnings

import common
import nibabel as nib
import numpy as np
import train_parcels
from artefacts import ARTEFACTS
from common import DATA, heading, row
from real import HEADS, RESCANS, difference, head, miccai, with_its_labels
from scipy import ndimage
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier
from train_parcels import samples, trained

import voxopf
from voxopf.io.tables import read_table
from voxopf.labels import freesurfer
from voxopf.phantom import human
from voxopf.products.parcels import NUMBERS

CODES = [*freesurfer.PARCELS.values()]
EVERY = 23
"""The rivals are scored on every so many cells."""


@functools.cache
def people():
    return train_parcels.people(DATA / "mindboggle")


def dice(person, codes, every=1):
    """Of each parcel. Errors of the cortex's own border count."""
    found, shared = (
        every * np.bincount(c, minlength=2036)[CODES]
        for c in (codes, codes[codes == person.truth[::every]])
    )
    return 2 * shared / (found + person.sizes[CODES])


def left_out():
    scores = []
    for person in people():
        forest = trained(
            *samples([p for p in people() if p is not person], np.random.default_rng(0))
        )
        classes = forest.predict(person.features).astype(np.uint8)
        scores.append(dice(person, person.cortex.smoothed(classes, person.features)))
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


class AtlasVote:
    """Each training person votes with their nearest cortex in the template, on the same side."""

    def __init__(self, some):
        self._atlases = []
        for one in some:
            rows = np.flatnonzero(np.isin(one.truth, CODES))[::5]
            classes = np.searchsorted(NUMBERS, one.truth[rows] % 1000)
            self._atlases.append((KDTree(self._places(one.features[rows])), classes))

    @staticmethod
    def _places(features):
        return np.c_[features[:, :3], 100 * features[:, -1]]

    def predict(self, features):
        ballots = [
            classes[tree.query(self._places(features))[1]] for tree, classes in self._atlases
        ]
        return np.eye(len(NUMBERS))[ballots].sum(axis=0).argmax(axis=1)


def rivals():
    scores = {}
    for fold in range(4):
        tested = people()[fold::4]
        others = [p for p in people() if not any(p is one for one in tested)]
        z1, z2 = samples(others, np.random.default_rng(0))
        wood = RandomForestClassifier(50, min_samples_leaf=3, n_jobs=2, random_state=0)
        classifiers = {
            "A vote of the warped label maps": AtlasVote(others),
            "A plain forest, on Z1": trained(z1, z2, None),
            "The forest with Z1/Z2 editing": trained(z1, z2),
            "A random forest, on Z1": wood.fit(*z1),
        }
        for title, classifier in classifiers.items():
            for one in tested:
                numbers = NUMBERS[classifier.predict(one.features[::EVERY])]
                codes = numbers + 1000 * (1 + one.cortex.right[::EVERY])
                scores.setdefault(title, []).append(dice(one, codes, EVERY).mean())
    heading("Four of 16 left out, before the last vote", "Dice")
    for title, found in scores.items():
        row(title, np.mean(found))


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
    common.run([left_out, rivals, against_freesurfer, rescans, resolution, phantoms])
