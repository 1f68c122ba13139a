"""``voxopf segment``."""

from pathlib import Path
from typing import Any

from click import Argument

from voxopf.cli import batches
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, command
from voxopf.core.errors import UsageError


@command(
    Argument(
        ["images"],
        metavar="T1...",
        nargs=-1,
        type=PATH,
        help="Scans, or folders of scans or of DICOM.",
    ),
    *(o.FOLDER, o.OVERWRITE),
    o.input_file("--train", "LABELS", "Labels drawn on this scan, to train on."),
    o.input_file("--truth", "LABELS", "Labels to score against."),
    o.input_file(
        "--manifest",
        "TSV",
        "A batch: the column image, and any of name, channel1, contrasts, mask, exclude, "
        "lesion_mask, edits, truth and measure_NAME.",
    ),
    o.MASK,
    o.input_file("--exclude", "MASK", "A cavity, infarct or tumour to leave out."),
    o.input_file("--lesion-mask", "MASK", "Your own white-matter lesions, in place of ours."),
    o.input_file(
        "--channel", "IMAGE", "A further contrast of the head; repeatable.", multiple=True
    ),
    o.CONTRASTS,
    o.input_file("--edits", "LABELS", "Painted corrections; 0 is 'leave alone'."),
    o.SERIES,
    *o.flags(),
)
def segment(images: tuple[Path, ...], output: Path, manifest: Path | None, **flags: Any) -> None:
    """Label the tissues of one scan or many.

    \b
    voxopf segment T1.nii.gz -o out --pve --report
    voxopf segment T1.nii.gz --train strokes.nii.gz -o drawn
    voxopf segment scans/ --model model.npz -o cohort
    """
    if not images and not manifest:
        raise UsageError("give a scan, a folder of scans, or a --manifest")
    from voxopf.cohort import discovery
    from voxopf.cohort.batch import Batch
    from voxopf.io.contrasts import parse_contrasts
    from voxopf.segment.inputs import COMPANIONS

    shared = {role: flags[role] for role in COMPANIONS}
    shared |= {"mask": o.mask(flags["mask"]), "channels": flags["channel"]}
    shared["contrasts"] = parse_contrasts(flags["contrasts"])
    job, others = batches.job(flags), tuple(filter(None, (*flags["model"], manifest)))
    entries = discovery.find_scans(images, manifest, shared, output, flags["series"])
    with o.resources(flags, output) as resources:
        batch = Batch(entries, output, job, resources, others, flags["overwrite"])
        records, rows = batch.run(batches.tell)
    batches.conclude(batch, records, rows)
