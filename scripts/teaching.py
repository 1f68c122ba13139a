"""The tables on taught regions in docs/accuracy.md: ``python scripts/teaching.py [SECTION ...]``.

They follow the MICCAI 2012 challenge: train on its 15 scans, and score 134 labels on others.
"""

import logging
import os
import shutil
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import common
import numpy as np
from common import DATA, PEERS, VOXOPF, WORK, heading, process, row, timed, voxels
from real import PAIRED
from scipy.spatial import KDTree
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier

import voxopf
from voxopf.cohort.manifest import read_manifest
from voxopf.core.parallel import Runner
from voxopf.features.regions import POSITION, SIDE
from voxopf.io.tables import format_table
from voxopf.labels import freesurfer
from voxopf.labels.region_tables import Region
from voxopf.model import region_training
from voxopf.model.fitted import FittedModel
from voxopf.opf.fitting import fit_forest
from voxopf.opf.forest import train
from voxopf.options import Settings, Training
from voxopf.segment.resources import Resources
from voxopf.teaching.regions import read_scans

TRAINING = (1000, 1001, 1002, *range(1006, 1016), 1017, 1036)
TESTING = (1003, 1019, 1023, 1039, 1119, 1125)
_NOT_SCORED = (110, 111, 126, 127, 130, 131, 158, 159, 188, 189)
CORTICAL = [code for code in range(100, 208) if code not in _NOT_SCORED]
OTHERS = [
    4,
    11,
    23,
    30,
    31,
    32,
    *range(35, 42),
    *range(44, 53),
    *range(55, 63),
    69,
    71,
    72,
    73,
    75,
    76,
]
FOLDER = DATA.absolute() / "miccai2012"


def manifest(numbers: Sequence[int]) -> Path:
    rows = [
        {"image": FOLDER / f"{n}_T1w.nii.gz", "labels": FOLDER / f"{n}_manual.nii.gz"}
        for n in numbers
    ]
    (path := WORK / f"miccai-{len(rows)}.tsv").write_text(format_table(rows, ["image", "labels"]))
    return path


def teach(count: int) -> tuple[Path, float, float]:
    """Return the model of the first training scans, and the seconds and the MB that it took."""
    model = WORK / f"from{count}.npz"
    options = ["--target", "regions", "--manifest", manifest(TRAINING[:count]), "--overwrite"]
    return model, *process([*VOXOPF, "train", *options, "-o", model])[:2]


def segment(numbers: Sequence[int], *options: object) -> float:
    shutil.rmtree(WORK / "taught", ignore_errors=True)
    scans = (FOLDER / f"{number}_T1w.nii.gz" for number in numbers)
    return process([*VOXOPF, "segment", *scans, "-o", WORK / "taught", *options])[0]


def dice_by_code(found: np.ndarray, truth: np.ndarray) -> np.ndarray:
    ours, theirs, shared = (
        np.bincount(own.ravel(), minlength=256) for own in (found, truth, found * (found == truth))
    )
    return 2 * shared / (ours + theirs).clip(1)


def tested_maps(model: Path) -> list[tuple[np.ndarray, np.ndarray]]:
    return [
        (
            voxels(WORK / f"taught/{n}_T1w_seg-{model.stem}_dseg.nii.gz"),
            voxels(FOLDER / f"{n}_manual.nii.gz").astype(int),
        )
        for n in TESTING
    ]


def score_row(title: object, dice: np.ndarray, *more: object) -> None:
    row(
        title,
        *(float(dice[..., own].mean()) for own in (CORTICAL + OTHERS, CORTICAL, OTHERS)),
        *more,
    )


def challenge() -> None:
    model, seconds, megabytes = teach(len(TRAINING))
    batch = (*TESTING, *TRAINING[:14])
    plain, taught = segment(batch), segment(batch, "--model", model)
    pairs = tested_maps(model)
    dice = np.array([dice_by_code(*pair) for pair in pairs])
    heading("Test scan", "134 labels", "Cortical", "Others")
    for number, own in zip((*TESTING, "Mean"), (*dice, dice), strict=True):
        score_row(number, own)
    codes = {freesurfer.STRUCTURES[name]: name for name in freesurfer.STRUCTURES}
    names = {code: codes.get(own, "") for code, own in freesurfer.FROM_NEUROMORPHOMETRICS.items()}
    structures = [
        c for c, name in names.items() if name.partition("-")[2] in PAIRED or name == "Brain-Stem"
    ]
    heading(
        f"Dice of the {len(structures)} structures",
        "Hippocampus (%)",
        "Amygdala (%)",
        "Putamen (%)",
    )
    excesses = (
        np.mean(
            [np.isin(found, own).sum() / np.isin(truth, own).sum() - 1 for found, truth in pairs]
        )
        for own in ((47, 48), (31, 32), (57, 58))
    )
    row(float(dice[:, structures].mean()), *(f"{100 * excess:+.0f}" for excess in excesses))
    heading("On two cores", "Seconds", "Against the plain batch")
    row("A plain batch of 20", f"{plain:.0f}", "1")
    row("The same with the model", f"{taught:.0f}", f"{taught / plain:.1f}")
    row(
        f"Training on 15 scans, in {megabytes / 1000:.1f} GB",
        f"{seconds:.0f}",
        f"{seconds / plain:.1f}",
    )


def fewer_scans() -> None:
    heading("Labelled scans", "134 labels", "Cortical", "Others")
    for count in (1, 3, 5):
        segment(TESTING, "--model", model := teach(count)[0])
        score_row(count, np.array([dice_by_code(*pair) for pair in tested_maps(model)]))


def rivals() -> None:
    """Score each classifier on the test scans' sampled cells, before the vote among near cells."""
    subjects = [own for own, _ in read_manifest(manifest(TRAINING + TESTING), {}, to_train=True)]
    settings = Settings(Training(zero_label="background"))
    scans, lesson = read_scans(subjects, settings, Resources(Runner(2)))
    taught, tested = scans[: len(TRAINING)], scans[len(TRAINING) :]
    known = region_training.find_protocol(taught, [*regions_of(lesson)], lesson.protocol.levels)
    lesson, classes = lesson._replace(protocol=known), len(known.sides)
    layers, z1, z2 = region_training.learn_samples(taught, lesson)
    both = tuple(np.concatenate(parts) for parts in zip(z1, z2, strict=True))
    rng = np.random.default_rng(0)
    classifiers = {
        "The forest with Z1/Z2 editing": fit_forest(
            z1, z2, classes, "edit", 1, rng, with_curve=False
        )[0],
        "A plain forest, on Z1": train(*z1, classes)[0],
        "A random forest, on Z1": RandomForestClassifier(
            50, min_samples_leaf=3, n_jobs=2, random_state=0
        ).fit(*z1),
        "The 21 nearest neighbours in Z1 and Z2": KNeighborsClassifier(21, n_jobs=2).fit(*both),
    }
    model = FittedModel(
        *lesson[:3], classifiers["A plain forest, on Z1"], None, layers, protocol=known
    )
    tested = [replace(scan, cells=thinned(scan.cells)) for scan in tested]
    heading("Sampled voxels, before the last vote", "134 labels", "Cortical", "Others")
    for title, classifier in classifiers.items():
        own = replace(model, classifier=classifier)
        score_row(title, np.array([by_code(model, region_training.score(own, s)) for s in tested]))
    score_row("A vote of the warped label maps", np.array([vote(model, taught, s) for s in tested]))
    growth(
        np.vstack([scan.cells.vectors[::5] for scan in taught]),
        np.concatenate([s.cells.codes[::5] for s in taught]),
    )


def regions_of(lesson: region_training.Lesson) -> list[Region]:
    return [Region(code, name, "#000000") for name, code in lesson.codes.items()]


def thinned(cells: region_training.Cells) -> region_training.Cells:
    return region_training.Cells(cells.vectors[::3], cells.codes[::3], 3 * cells.weights[::3])


def by_code(model: FittedModel, scores: dict[str, float]) -> np.ndarray:
    dice = np.zeros(256)
    dice[[model.codes[name] for name in scores]] = [*scores.values()]
    return dice


def vote(
    model: FittedModel,
    atlases: Sequence[region_training.LabelledScan],
    scan: region_training.LabelledScan,
) -> np.ndarray:
    """Return the Dice if each side of each atlas votes with its nearest sample in the template."""
    vectors, truth, weights = scan.cells
    tally = np.zeros((len(truth), len(model.protocol.sides)), np.uint8)
    for atlas in atlases:
        for side in (-1, 1):
            own = atlas.cells.vectors[:, SIDE] == side
            nearest = KDTree(atlas.cells.vectors[own, POSITION]).query(
                vectors[:, POSITION], workers=2
            )[1]
            tally[range(len(truth)), model.protocol.classes(atlas.cells.codes[own][nearest])] += 1
    found = model.protocol.codes(tally.argmax(axis=1), vectors[:, SIDE] > 0)
    ours, theirs, shared = (
        np.bincount(c, weights, 256) for c in (found, truth, found * (found == truth))
    )
    return 2 * shared / (ours + theirs).clip(1)


def growth(vectors: np.ndarray, codes: np.ndarray) -> None:
    """Time the engine on 19 of the features as they are, with no learned metric."""
    others = vectors[:, -17:-1].astype(float)
    points = np.c_[vectors[:, POSITION], others / others.std(axis=0)]
    order = np.random.default_rng(0).permutation(len(codes))
    queries = points[np.sort(order[-50_000:])]
    heading("Samples of 19 features", "Training (s)", "Classifying 50,000 (s)")
    for count in (40_000, 400_000):
        start = time.perf_counter()
        forest = train(points[order[:count]], codes[order[:count]].astype(int), 256)[0]
        seconds = time.perf_counter() - start
        forest.predict(queries[:1])
        row(f"{count:,}", f"{seconds:.1f}", f"{timed(partial(forest.predict, queries)):.1f}")


def cpu_seconds() -> float:
    """Return the CPU time that all finished child processes have taken."""
    return sum(os.times()[2:4])


def label_fusion() -> None:
    """Run ANTs' joint label fusion on the first test scan, with the lightest settings."""
    files = [FOLDER / f"{n}_{kind}.nii.gz" for n in TRAINING for kind in ("T1w", "manual")]
    number, model = TESTING[0], WORK / f"from{len(TRAINING)}.npz"
    if not model.exists():
        teach(len(TRAINING))
    fused = WORK / "fusion.nii.gz"
    runs = {
        fused: partial(process, [*PEERS, "fusion", FOLDER / f"{number}_T1w.nii.gz", fused, *files]),
        WORK / f"taught/{number}_T1w_seg-{model.stem}_dseg.nii.gz": partial(
            segment, [number], "--model", model
        ),
    }
    truth = voxels(FOLDER / f"{number}_manual.nii.gz").astype(int)
    heading(f"Scan {number}", "134 labels", "Cortical", "Others", "CPU seconds")
    for title, (path, run) in zip(("Joint label fusion", "voxopf"), runs.items(), strict=True):
        before = cpu_seconds()
        run()
        seconds = cpu_seconds() - before
        score_row(title, dice_by_code(voxels(path).astype(int), truth), f"{seconds:.0f}")


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    common.run([challenge, fewer_scans, rivals, label_fusion])
