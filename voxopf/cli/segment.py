"""``voxopf segment``."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from voxopf.cli import batches
from voxopf.cli import options as o
from voxopf.core.errors import UsageError
from voxopf.options import CHUNK, MASK, Settings, Training, parse_tissues


def _file(text: str, metavar: str) -> OptionInfo:
    return Option(metavar=metavar, help=text, rich_help_panel="Inputs")


def segment(
    output: o.Folder,
    images: Annotated[
        list[Path] | None, Argument(metavar="T1...", help="Scans, or folders of scans or of DICOM.")
    ] = None,
    model: o.Model = None,
    train: Annotated[
        Path | None, _file("Labels drawn on this scan, to train on.", "LABELS")
    ] = None,
    truth: Annotated[Path | None, _file("Labels to score against.", "LABELS")] = None,
    manifest: Annotated[
        Path | None,
        _file(
            "A batch: columns image and, optionally, truth, mask, exclude, channel1, name.", "TSV"
        ),
    ] = None,
    mask: o.Mask = MASK,
    tissues: o.Tissues = None,
    exclude: o.Exclude = None,
    channel: Annotated[
        list[Path] | None, _file("A further contrast of the head; repeatable.", "IMAGE")
    ] = None,
    edits: Annotated[
        Path | None, _file("Painted corrections; 0 is 'leave alone'.", "LABELS")
    ] = None,
    series: Annotated[str | None, _file("Which series of a DICOM folder.", "N")] = None,
    label_scheme: o.LabelScheme = None,
    truth_scheme: o.TruthScheme = None,
    priors: o.Priors = Settings.priors,
    convention: o.Convention = Settings.convention,
    structures: o.Structures = False,
    masks: o.Masks = False,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    format: o.Format = Settings.format,
    overwrite: o.Overwrite = False,
    method: o.Method = Training.method,
    classifier: o.Classifier = Training.classifier,
    kernel: o.Kernel = Training.kernel,
    zero_label: o.ZeroLabel = Training.zero_label,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    chunk: o.Chunk = CHUNK,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    scratch: o.Scratch = None,
) -> None:
    """Label the tissues of one scan or many.

    \b
    voxopf segment T1.nii.gz -o out --pve --report
    voxopf segment T1.nii.gz --train strokes.nii.gz -o drawn
    voxopf segment scans/ --model model.npz -o cohort
    """
    if not images and not manifest:
        raise UsageError("give a scan, a folder of scans, or a --manifest")
    from voxopf.cohort import finding
    from voxopf.cohort.batch import Batch
    from voxopf.segment.inputs import Inputs

    how = Training(method, classifier, kernel, zero_label, z1, z2, iterations, seed, label_scheme)
    settings = Settings(
        training=how,
        tissues=parse_tissues(tissues),
        truth_scheme=truth_scheme,
        probabilities=probabilities,
        pve=pve,
        save_corrected=save_corrected,
        report=report,
        priors=priors,
        convention=convention,
        structures=structures,
        masks=masks,
        format=format,
    )
    common = Inputs(Path(), o.mask(mask), train, truth, exclude, tuple(channel or ()), edits)
    entries = finding.find_scans(images or [], manifest, common, output, series)
    job, others = batches.job(settings, model), tuple(filter(None, (model, manifest)))
    with o.resources(threads, scratch or output, chunk, scheduler) as resources:
        batch = Batch(entries, output, job, resources, others, overwrite)
        records = batch.run(batches.tell)
    batches.conclude(batch, records)
