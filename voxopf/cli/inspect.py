"""``voxopf evaluate`` and ``voxopf info``."""

import json
from pathlib import Path
from typing import Any

from click import Argument

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Option, command


@command(
    Argument(["segmentation"], type=PATH, help="The label map to score."),
    Argument(["truth"], type=PATH, help="The labels to score it against."),
    *o.flags("tissues", "label_scheme", "truth_scheme"),
    Option("--surface", None, "Add HD95 and the mean distance.", "Outputs"),
    o.JSON,
)
def evaluate(segmentation: Path, truth: Path, as_json: bool, **flags: Any) -> None:
    """Score a label map against the truth.

    \b
    voxopf evaluate out/T1_dseg.nii.gz truth.nii.gz --surface
    """
    from voxopf.api import functions as api
    from voxopf.scores.overlap import MEASURES

    scores = api.evaluate(segmentation, truth, **flags)
    if as_json:
        print(json.dumps(scores.as_dict(), indent=2))
        return
    console.measures(MEASURES, scores.as_dict())
    mean, accuracy = console.number(scores.mean_dice), console.number(scores.accuracy)
    print(f"Mean Dice {mean}; the paper's accuracy {accuracy}\n")
    rows = zip(scores.classes, scores.confusion, strict=True)
    console.table(
        ["Truth \\ found", *scores.classes],
        ([name, *(f"{n:,}" for n in row)] for name, row in rows),
    )


@command(Argument(["file"], type=PATH, help="A model or an image."), o.JSON)
def info(file: Path, as_json: bool) -> None:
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
        (console.model if "target" in facts else console.facts)(facts)
