"""``voxopf evaluate`` and ``voxopf info``."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxopf.cli import console
from voxopf.cli import options as o


def evaluate(
    segmentation: Annotated[Path, Argument(help="The label map to score.")],
    truth: Annotated[Path, Argument(help="The labels to score it against.")],
    tissues: o.Tissues = None,
    label_scheme: o.LabelScheme = None,
    truth_scheme: o.TruthScheme = None,
    surface: Annotated[bool, Option("--surface", help="Add HD95 and the mean distance.")] = False,
    as_json: o.Json = False,
) -> None:
    """Score a label map against the truth.

    \b
    voxopf evaluate out/T1_dseg.nii.gz truth.nii.gz --surface
    """
    from voxopf.api import functions as api

    scores = api.evaluate(
        segmentation,
        truth,
        tissues=tissues,
        surface=surface,
        label_scheme=label_scheme,
        truth_scheme=truth_scheme,
    )
    if as_json:
        print(json.dumps(scores.as_dict(), indent=2))
        return
    console.by_tissue(scores.as_dict())
    mean, accuracy = console.number(scores.mean_dice), console.number(scores.accuracy)
    print(f"Mean Dice {mean}; the paper's accuracy {accuracy}\n")
    rows = zip(scores.classes, scores.confusion, strict=True)
    console.table(
        ["Truth \\ found", *scores.classes],
        ([name, *(f"{n:,}" for n in row)] for name, row in rows),
    )


def info(
    file: Annotated[Path, Argument(help="A model or an image.")], as_json: o.Json = False
) -> None:
    """Describe a model or an image.

    \b
    voxopf info model.npz
    """
    from voxopf.io import images, names

    if file.is_dir() or names.suffix(file):
        facts = images.describe(images.open_volume(file))
    else:
        from voxopf.model import files

        facts = files.describe(files.load(file))
    if as_json:
        print(json.dumps(facts, indent=2))
    else:
        console.facts(facts)
