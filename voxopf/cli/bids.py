"""``voxopf bids``: the BIDS App."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from voxopf.cli import batches, console
from voxopf.cli import options as o
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.options import CHUNK, MASK, Settings, Training, parse_tissues

CONTEXT = {"allow_extra_args": True, "token_normalize_func": lambda flag: flag.replace("_", "-")}


class BidsCommand(TyperCommand):
    """Keeps its arguments, by which labels that follow one flag are traced to it."""

    def parse_args(self, ctx, args):  # type: ignore[no-untyped-def]
        ctx.meta["arguments"] = [*args]
        return super().parse_args(ctx, args)


def _following(context: typer.Context) -> dict[str, list[str]]:
    """The values beyond the first of each flag that takes several."""
    values: dict[str, list[str]] = {"--participant-label": [], "--session-label": []}
    extras, flags, flag = [*context.args], [], ""
    for word in context.meta["arguments"]:
        named = word.partition("=")[0].replace("_", "-")
        flags.append((word, flag))
        flag = named if named in values else flag
    for word, owner in reversed(flags):
        if extras and word == extras[-1] and owner:
            values[owner].insert(0, extras.pop())
    if extras:
        raise UsageError(f"'{extras[0]}' is one argument too many; see --help")
    return values


def bids(
    context: typer.Context,
    bids_dir: Annotated[Path, Argument(help="The data set's root.")],
    out_dir: Annotated[Path, Argument(help="The derivative's root.")],
    analysis_level: Annotated[
        str, Argument(help="participant, or group for the tables and index.")
    ],
    participant_label: Annotated[
        list[str] | None,
        Option(
            "--participant-label", "--participant_label", metavar="LABEL...", help="Only these."
        ),
    ] = None,
    session_label: Annotated[
        list[str] | None, Option(metavar="LABEL...", help="Only these.")
    ] = None,
    bids_filter_file: Annotated[
        Path | None, Option(metavar="JSON", help="Entities to select by, as in fMRIPrep.")
    ] = None,
    skip_bids_validator: Annotated[
        bool, Option("--skip-bids-validator", help="Accepted: none is run.")
    ] = False,
    version: o.Version = False,
    channel: Annotated[
        list[str] | None,
        Option(metavar="SUFFIX", help="Also use the visit's T2w or FLAIR; repeatable."),
    ] = None,
    model: o.Model = None,
    mask: o.Mask = MASK,
    tissues: o.Tissues = None,
    priors: o.Priors = Settings.priors,
    convention: o.Convention = Settings.convention,
    structures: o.Structures = False,
    masks: o.Masks = False,
    probabilities: o.Probabilities = False,
    pve: o.Pve = False,
    save_corrected: o.SaveCorrected = False,
    report: o.Report = False,
    overwrite: o.Overwrite = False,
    method: o.Method = Training.method,
    classifier: o.Classifier = Training.classifier,
    kernel: o.Kernel = Training.kernel,
    z1: o.Z1 = Training.z1,
    z2: o.Z2 = Training.z2,
    iterations: o.Iterations = Training.iterations,
    seed: o.Seed = Training.seed,
    chunk: o.Chunk = CHUNK,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    scratch: o.Scratch = None,
) -> None:
    """Run as a BIDS App, and write a derivative.

    \b
    voxopf bids study study/derivatives/voxopf participant --participant-label 01 02
    """
    if analysis_level not in ("participant", "group"):
        raise UsageError(f"there is no level '{analysis_level}'; use participant or group")
    more = _following(context)
    if analysis_level == "group":
        return _group(out_dir)
    from voxopf.cohort.batch import Batch
    from voxopf.cohort.bids import Selection, find_scans, read_filters
    from voxopf.outputs.derivative import describe

    how = Training(method, classifier, kernel, z1=z1, z2=z2, iterations=iterations, seed=seed)
    settings = Settings(
        training=how,
        tissues=parse_tissues(tissues),
        probabilities=probabilities,
        pve=pve,
        save_corrected=save_corrected,
        report=report,
        priors=priors,
        convention=convention,
        structures=structures,
        masks=masks,
        bids_order=True,
    )
    selection = Selection(
        [*(participant_label or ()), *more["--participant-label"]],
        [*(session_label or ()), *more["--session-label"]],
        read_filters(bids_filter_file) if bids_filter_file else {},
        channel or [],
    )
    entries, job = (
        find_scans(bids_dir, out_dir, selection, o.mask(mask)),
        batches.job(settings, model),
    )
    describe(out_dir, bids_dir, job.model)
    with o.resources(threads, scratch or out_dir, chunk, scheduler) as resources:
        batch = Batch(entries, out_dir, job, resources, (), overwrite, fail_alone=True)
        records = batch.run(batches.tell)
    batches.conclude(batch, records)


def _group(folder: Path) -> None:
    from voxopf.cohort import summary
    from voxopf.outputs.layout import SUMMARY

    if not summary.read_records(folder, nested=True):
        raise VoxopfError(f"{folder}: holds no result yet; run the participant level first")
    rows = summary.rebuild(
        folder, True, with_index=bool(find_spec("jinja2") and find_spec("matplotlib"))
    )
    flagged = sum(bool(row["qc_flags"]) for row in rows.values())
    console.say(f"{len(rows)} scans, {flagged} flagged. Summary: {folder / SUMMARY}")
