"""``voxopf train`` and ``voxopf compare``."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.options import MASK, Settings, Training, parse_tissues


def train(
    image: Annotated[list[Path], Option(metavar="T1", help="A scan; repeat for each.")],
    labels: Annotated[list[Path], Option(metavar="FILE", help="Its labels, in the same order.")],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    mask: Annotated[
        list[str] | None,
        Option(metavar="KIND|FILE", help=f"One for all scans, or one for each: {o.MASK_HELP}"),
    ] = None,
    channel: Annotated[
        list[Path] | None, Option(metavar="IMAGE", help="Further contrasts, scan by scan.")
    ] = None,
    tissues: o.Tissues = None,
    label_scheme: o.LabelScheme = None,
    priors: o.Priors = Settings.priors,
    overwrite: o.Overwrite = False,
    method: o.Method = Training.method,
    classifier: o.Classifier = Training.classifier,
    kernel: o.Kernel = Training.kernel,
    zero_label: o.ZeroLabel = Training.zero_label,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    threads: o.Threads = None,
    scratch: o.Scratch = None,
) -> None:
    """Train a model on labelled scans.

    \b
    voxopf train --image T1.nii.gz --labels labels.nii.gz -o model.npz
    voxopf train --method context --image a.nii --labels a_seg.nii \\
        --image b.nii --labels b_seg.nii -o context.npz
    """
    from voxopf.io.scratch import refuse_to_replace
    from voxopf.model import files
    from voxopf.segment import pipeline
    from voxopf.segment.inputs import Inputs, paired, shared_out

    how = Training(method, classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme)
    settings, masks = (
        Settings(how, parse_tissues(tissues), priors=priors),
        [o.mask(m) for m in mask or [MASK]],
    )
    rows = zip(paired(image, labels, masks), shared_out(channel or [], len(image)), strict=True)
    subjects = [Inputs(i, m, d, channels=further) for (i, d, m), further in rows]
    refuse_to_replace([output], [file for inputs in subjects for file in inputs.every_file()])
    if output.is_dir():
        raise VoxopfError(f"{output}: is a folder; name the model's file, as in model.npz")
    with o.resources(threads, scratch or output.parent) as resources:
        model = pipeline.train_model(subjects, settings, resources)
    if output.exists() and not overwrite and not files.holds(output, model):
        raise VoxopfError(
            f"{output}: exists, and is not this model; give --overwrite to replace it"
        )
    files.save(model, output)
    console.facts(files.describe(model))
    console.say(f"Model: {output}")


def compare(
    data: Annotated[Path, Argument(help="A scan, or a LibOPF .dat file.")],
    scan_labels: Annotated[Path | None, Argument(metavar="[LABELS]", help="A scan's.")] = None,
    labels: Annotated[Path | None, Option(metavar="FILE", help="The same as LABELS.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Write the table and the plot.")
    ] = None,
    classifiers: Annotated[
        str, Option(metavar="NAMES", help="Which to run.")
    ] = "opf,opf-swap,opf-edit,svm,forest",
    repeats: Annotated[int, Option(metavar="N", min=1, help="How many splits.")] = 10,
    mask: o.Mask = "truth",
    tissues: o.Tissues = None,
    label_scheme: o.LabelScheme = None,
    method: o.Method = "paper",
    kernel: o.Kernel = Training.kernel,
    zero_label: o.ZeroLabel = Training.zero_label,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    z3: Annotated[
        int | None,
        Option(metavar="N", min=1, help="Samples to test on.", rich_help_panel="Training"),
    ] = None,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    as_json: o.Json = False,
    overwrite: o.Overwrite = False,
) -> None:
    """Run the paper's experiment: OPF against an SVM and a random forest.

    \b
    voxopf compare T1.nii.gz labels.nii.gz --tissues gm,wm -o out
    voxopf compare cone-torus.dat
    """
    from voxopf.quality import compare as experiment
    from voxopf.segment.inputs import Inputs

    how = Training(
        method, Training.classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme
    )
    labels = labels or scan_labels
    if (labels is None) != (data.suffix.lower() in (".dat", ".opf")):
        raise UsageError("give a scan and its labels, or a LibOPF .dat file alone")
    kinds = [kind.strip() for kind in classifiers.split(",")]
    targets = experiment.targets(output, data, overwrite) if output else None
    with o.resources(None) as resources:
        if labels is None:
            problem = experiment.from_file(data)
        else:
            inputs = Inputs(data, o.mask(mask), labels)
            problem = experiment.from_image(
                inputs, Settings(how, parse_tissues(tissues)), resources
            )
        outcomes, sizes = experiment.compare(problem, kinds, how, z3, repeats, resources.runner)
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
        console.say("Written: " + ", ".join(str(path) for path in targets if path.exists()))
