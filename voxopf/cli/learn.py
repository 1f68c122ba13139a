"""``voxopf train`` and ``voxopf compare``."""

import json
from pathlib import Path
from typing import Any

from click import Argument

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Option, command, positive_number
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.options import MASK, TARGETS, Settings

_CLASSIFIERS = "opf,opf-swap,opf-edit,svm,forest"


@command(
    Option(
        "--target", "KIND", f"What to label: {', '.join(TARGETS)}.", "Inputs", default=TARGETS[0]
    ),
    o.input_file(
        "--manifest",
        "TSV",
        "The columns image and labels, and any of subject, channel1, contrasts and mask.",
    ),
    o.input_file("--image", "T1", "A scan; repeat for each.", multiple=True),
    o.input_file("--labels", "FILE", "Its labels, in the same order.", multiple=True),
    Option(
        "--mask",
        "KIND|FILE",
        f"One for all scans, or one for each: {o.MASK_HELP}",
        "Inputs",
        multiple=True,
    ),
    o.input_file("--channel", "IMAGE", "Further contrasts, scan by scan.", multiple=True),
    o.CONTRASTS,
    Option("--output -o", "MODEL", "The file to write.", "Outputs", type=PATH, required=True),
    o.OVERWRITE,
    *o.flags("tissues", "label_scheme", "priors", "method", "classifier"),
    *o.flags("zero_label", default=None),
    *o.flags(*o.LEARNING[1:]),
    *o.flags("threads", "scratch"),
)
def train(image: tuple[Path, ...], labels: tuple[Path, ...], output: Path, **flags: Any) -> None:
    """Train a model on labelled scans.

    \b
    voxopf train --image T1.nii.gz --labels labels.nii.gz -o model.npz
    voxopf train --target regions --manifest labelled.tsv -o mylab.npz
    """
    from voxopf.cohort.manifest import read_manifest
    from voxopf.io.contrasts import parse_contrasts
    from voxopf.io.scratch import InputFiles
    from voxopf.model import files
    from voxopf.segment.inputs import Inputs, paired, shared_out
    from voxopf.teaching import training

    target, settings = training.settings_for(flags)
    masks, manifest = [o.mask(m) for m in flags["mask"] or [MASK]], flags["manifest"]
    contrasts = parse_contrasts(flags["contrasts"])
    if manifest:
        if image or labels or flags["channel"] or len(masks) > 1:
            raise UsageError("give the scans either in a --manifest, or as --image and --labels")
        shared = {"mask": masks[0], "contrasts": contrasts}
        subjects = [inputs for inputs, _ in read_manifest(manifest, shared, to_train=True)]
    else:
        rows = zip(
            paired(image, labels, masks), shared_out(flags["channel"], len(image)), strict=True
        )
        subjects = [Inputs(i, m, d, channels=more, contrasts=contrasts) for (i, d, m), more in rows]
    read = [file for inputs in subjects for file in inputs.every_file()]
    InputFiles([*read, *filter(None, [manifest])]).protect([output])
    if output.is_dir():
        raise VoxopfError(f"{output}: is a folder; name the model's file, as in model.npz")
    is_in_the_way = output.exists() and not flags["overwrite"]
    refusal = VoxopfError(
        f"{output}: exists, and is not this model; give --overwrite to replace it"
    )
    if is_in_the_way and not _may_be_this_model(output, target, settings):
        raise refusal
    with o.resources(flags, output.parent) as resources:
        model = training.train_model(target, subjects, settings, resources)
    if is_in_the_way and not files.holds(output, model):
        raise refusal
    files.save(model, output)
    console.model(files.describe(model))
    console.notice(f"Model: {output}")


def _may_be_this_model(path: Path, target: str, settings: Settings) -> bool:
    """Return whether a file holds a model that was trained in this way."""
    from voxopf.model import files

    try:
        model = files.load(path, target)
    except VoxopfError:
        return False
    return model.training == settings.training


@command(
    Argument(["data"], type=PATH, help="A scan, or a LibOPF .dat file."),
    Argument(["scan_labels"], metavar="[LABELS]", required=False, type=PATH, help="A scan's."),
    Option("--mask", "KIND|FILE", o.MASK_HELP, "Inputs", default="truth"),
    *o.flags("tissues", "label_scheme"),
    Option("--output -o", "DIR", "Write the table and the plot.", "Outputs", type=PATH),
    *(o.JSON, o.OVERWRITE),
    Option("--classifiers", "NAMES", "Which to run.", "Training", default=_CLASSIFIERS),
    Option("--repeats", "N", "How many splits.", "Training", type=positive_number, default=10),
    *o.flags("method", default="paper"),
    *o.flags(*o.LEARNING),
    Option("--z3", "N", "Samples to test on.", "Training", type=positive_number),
)
def compare(data: Path, output: Path | None, repeats: int, as_json: bool, **flags: Any) -> None:
    """Run the paper's experiment: OPF against its rivals.

    They are an SVM and a random forest.

    \b
    voxopf compare T1.nii.gz labels.nii.gz --tissues gm,wm -o out
    voxopf compare cone-torus.dat
    """
    from voxopf import comparison as experiment
    from voxopf.segment.inputs import Inputs

    settings, labels = Settings.of(flags), flags["scan_labels"]
    if (labels is None) != (data.suffix.lower() in (".dat", ".opf")):
        raise UsageError("give a scan and its labels, or a LibOPF .dat file alone")
    kinds = [kind.strip() for kind in flags["classifiers"].split(",")]
    targets = experiment.targets(output, data, flags["overwrite"]) if output else None
    with o.resources(flags) as resources:
        if labels is None:
            problem = experiment.from_file(data)
        else:
            inputs = Inputs(data, o.mask(flags["mask"]), labels)
            problem = experiment.from_image(inputs, settings, resources)
        outcomes, sizes = experiment.compare(
            problem, kinds, settings.training, flags["z3"], repeats, resources.runner
        )
    results = {kind: outcome.summary() for kind, outcome in outcomes.items()}
    if as_json:
        print(json.dumps({"sizes": sizes, "repeats": repeats, "results": results}, indent=2))
    else:
        rows = [
            [title, *(f"{measure[key]:.4f}" for measure in found.values())]
            for kind, found in results.items()
            for title, key in ((kind, "mean"), ("  ± sd", "sd"))
        ]
        console.table(["", *results[kinds[0]]], rows)
        print(
            "Mean ± sd of {} splits: Z1 {:,}, Z2 {:,}, scored on Z3 {:,}.".format(repeats, *sizes)
        )
        if problem.is_image:
            print("All three are labelled voxels of this one scan.")
    if targets:
        experiment.write(outcomes, *targets)
        console.notice("Written: " + ", ".join(str(path) for path in targets if path.exists()))
