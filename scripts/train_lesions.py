"""Train the forests that find lesions: ``python scripts/train_lesions.py DATA``.

The forests read the anatomy network's output, so train them again when the network changes.
docs/lesions.md describes them.
"""

import argparse
import logging
import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
from lesion_painting import painted, rescanned

from voxopf.anatomy import network
from voxopf.anatomy.classes import MIXED_WHITE, WHITE
from voxopf.features.lesions import LesionFeatures, LesionVector
from voxopf.features.recipe import Recipe
from voxopf.geometry import boxes
from voxopf.labels.schemes import BACKGROUND
from voxopf.model import files, shipped
from voxopf.model.fitted import FittedModel
from voxopf.opf.fitting import fit_forest
from voxopf.options import Settings, Training
from voxopf.segment.identity import Job
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources

LIGHT, HEAVY = "ms07", "ms19"
"""Lesions are painted into the LIGHT patient, who has few real ones."""
PAINTED_CASES = 8
RESCANNED_CASES = 2
PER_ML = 200
"""This many samples are drawn from each mL of candidates, whatever the voxel size."""
Z1 = {"plain": 6_000, "flair": 20_000, "both": 20_000}
CHANNELS = {"plain": ("T1w",), "flair": ("FLAIR",), "both": ("T1w", "FLAIR")}


def load(path):
    image = nib.as_closest_canonical(nib.load(path))
    return np.asarray(image.dataobj, np.float32), image.affine


def survey_scan(scan, *channels):
    return PreparedScan(Inputs(scan, channels=channels), Job(Settings(), None), Resources()).survey


def cases(data, rng):
    """Yield each training case as its patient, T1, FLAIR, lesion mask and affine."""
    shapes = [load(path)[0] > 0 for path in sorted(data.glob("lesion_shapes/ms*.nii.gz"))]
    shapes.sort(key=np.count_nonzero)
    for patient in (LIGHT, HEAVY):
        (t1, affine), (flair, _), (lesions, _) = (
            load(data / f"ms/{patient}_{kind}.nii.gz") for kind in ("T1", "FLAIR", "lesions")
        )
        yield patient, t1, flair, lesions > 0, affine
        if patient == HEAVY:
            for _ in range(RESCANNED_CASES):
                yield patient, *rescanned(t1, flair, lesions, affine, rng)
            continue
        anatomy = survey_scan((t1, affine)).anatomy
        white = anatomy.probability(*WHITE, *MIXED_WHITE)
        white = anatomy.grid.interpolate(white, boxes.whole(t1.shape)) > 0.5
        for number in np.linspace(len(shapes) // 3, len(shapes) - 1, PAINTED_CASES).astype(int):
            *scans, added = painted(t1, flair, white, shapes[number], rng)
            yield patient, *rescanned(*scans, added | (lesions > 0), affine, rng)


def samples_of(survey, lesions, rng):
    features = LesionFeatures(survey)
    kind, voxels, vectors = next(features.of(features.box))
    chosen = rng.random(len(voxels)) < PER_ML * survey.scan.grid.voxel_ml
    # Vectors that are rounded to float16 make a smaller model file.
    return kind, vectors[chosen].astype(np.float16), lesions[*voxels[chosen].T]


def gather(data, rng):
    """Return each case's patient, vectors and labels, for each kind of vector."""
    found = defaultdict(list)
    for patient, t1, flair, lesions, affine in cases(data, rng):
        both = survey_scan((t1, affine), (flair, affine))
        for survey in (both, replace(both, contrasts=(both.first,)), survey_scan((flair, affine))):
            kind, *samples = samples_of(survey, lesions, rng)
            found[kind].append((patient, *samples))
    return found


def train_model(kind, samples, rng):
    vectors, labels = (np.concatenate([case[part] for case in samples]) for part in (1, 2))
    rows = np.split(rng.permutation(len(labels)), [min(Z1[kind], len(labels) // 3)])
    z1, z2 = ((vectors[part].astype(float), labels[part].astype(int)) for part in rows)
    return as_model(kind, fit_forest(z1, z2, 2, "edit", 1, rng, with_curve=False)[0])


def as_model(kind, forest):
    return FittedModel(
        Training(z1=Z1[kind], iterations=1),
        Recipe(local=(), channels=CHANNELS[kind], for_target=(LesionVector(kind),)),
        {BACKGROUND: 0, "lesion": 1},
        forest,
        calibrated=None,
        looks_t1=(),
        network=network.current().id,
        target="lesions",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ms/ and lesion_shapes/")
    parser.add_argument(
        "--left-out", type=Path, help="a folder for forests that lack one patient each, to score"
    )
    args = parser.parse_args()
    rng = np.random.default_rng(0)
    for kind, samples in gather(args.data, rng).items():
        name = f"lesions_{kind}.npz"
        files.save(train_model(kind, samples, rng), shipped.FOLDER / name)
        for patient in (LIGHT, HEAVY) if args.left_out else ():
            (args.left_out / patient).mkdir(parents=True, exist_ok=True)
            others = [case for case in samples if case[0] != patient]
            files.save(train_model(kind, others, rng), args.left_out / patient / name)


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore")
    main()
