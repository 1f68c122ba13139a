"""Train the forest that divides the cortex: ``python scripts/train_parcels.py MINDBOGGLE``.

The forest reads the structures and the warp, so train it again when either of them changes.
docs/cortex.md describes it.
"""

import logging
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import nibabel as nib
import numpy as np

import voxopf
from voxopf.anatomy import network
from voxopf.features.parcels import ParcelVector
from voxopf.features.recipe import Recipe
from voxopf.labels import freesurfer
from voxopf.model import files, shipped
from voxopf.model.fitted import FittedModel
from voxopf.opf.fitting import fit_forest
from voxopf.options import Training
from voxopf.products.parcels import NUMBERS, Cortex

Z1, Z2 = 60_000, 740_000


class Person(NamedTuple):
    """``truth`` holds each cortical cell's reference code. ``sizes`` counts each code's voxels."""

    cortex: Cortex
    features: np.ndarray
    truth: np.ndarray
    sizes: np.ndarray


def person(scan, reference):
    result = voxopf.segment_volume(scan, structures=True, space="mni")._result
    cortex = Cortex.of(result)
    codes = np.asarray(nib.as_closest_canonical(nib.load(reference)).dataobj, np.int16)
    truth = cortex.brain.pick_voxels(codes.__getitem__).ravel()[cortex.cells.flat]
    return Person(cortex, cortex.features(result), truth, np.bincount(codes.ravel()))


def people(folder):
    scans = sorted(Path(folder).glob("*_T1w.nii.gz"))
    return [person(scan, str(scan).replace("_T1w", "_dkt")) for scan in scans]


def samples(some, rng):
    """Return Z1 and Z2, drawn evenly from people, and rounded to float16 to keep the file small."""
    features, classes = [], []
    for one in some:
        labelled = np.flatnonzero(np.isin(one.truth, [*freesurfer.PARCELS.values()]))
        rows = rng.choice(labelled, (Z1 + Z2) // len(some), replace=False)
        features.append(one.features[rows].astype(np.float16).astype(float))
        classes.append(np.searchsorted(NUMBERS, one.truth[rows] % 1000))
    features, classes = np.vstack(features), np.concatenate(classes)
    return [(features[r], classes[r]) for r in np.split(rng.permutation(len(classes)), [Z1])]


def trained(z1, z2, rule="edit"):
    return fit_forest(z1, z2, len(NUMBERS), rule, 10, np.random.default_rng(0), with_curve=False)[0]


def as_model(forest):
    """Return a model whose 31 classes each stand for one parcel of both hemispheres."""
    return FittedModel(
        Training(z1=Z1, z2=Z2),
        Recipe(local=(), for_target=(ParcelVector(),)),
        {name: number for number, (name, _) in freesurfer.DKT.items()},
        forest,
        calibrated=None,
        looks_t1=(),
        network=network.current().id,
        target="regions",
    )


def ship(everyone):
    forest = trained(*samples(everyone, np.random.default_rng(0)))
    files.save(as_model(forest), shipped.FOLDER / "parcels.npz")


if __name__ == "__main__":
    logging.disable()
    warnings.simplefilter("ignore", voxopf.VoxopfWarning)
    ship(people(sys.argv[1]))
