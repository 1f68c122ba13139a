"""``voxopf bids``: the BIDS App."""

import re
from collections import Counter
from pathlib import Path
from typing import Any

import click

from voxopf.cli import batches, change, console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Command, Option, command, positive_number, with_version
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.core.parallel import cores
from voxopf.options import Settings

_CONTEXT = {"allow_extra_args": True, "token_normalize_func": lambda flag: flag.replace("_", "-")}
_MB_A_THREAD = 1000
"""A scan with every product takes a little less memory than this."""


def _megabytes(text: str) -> float:
    """Return the MB in a text such as 8000 or 8GB."""
    if not (match := re.fullmatch(r"(\d+(?:\.\d*)?) *([MGT]?)B?", str(text).strip(), re.I)):
        raise click.BadParameter(f"'{text}' is no amount of memory, such as 8000 or 8GB")
    return float(match[1]) * 1000 ** "MGT".index(match[2].upper() or "M")


def _translate_flags(flags: dict[str, Any]) -> dict[str, Any]:
    """Return the flags, with other BIDS Apps' flags translated to --threads and --scratch."""
    threads = flags["threads"] or flags["nprocs"]
    if flags["mem_mb"] is not None:
        threads = min(threads or cores(), max(int(flags["mem_mb"] // _MB_A_THREAD), 1))
    return flags | {"threads": threads, "scratch": flags["scratch"] or flags["work_dir"]}


class _BidsCommand(Command):
    """A command that keeps its raw arguments, so that each label can be traced to its flag."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["arguments"] = [*args]
        # Some BIDS Apps take -v for their version, and others for more output.
        return super().parse_args(ctx, ["--version"] if args == ["-v"] else args)


def _extra_labels(context: click.Context) -> dict[str, list[str]]:
    """Return the values after the first one, for each flag that takes several labels."""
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


@with_version
@command(
    click.Argument(["bids_dir"], type=PATH, help="The data set's root."),
    click.Argument(["out_dir"], type=PATH, help="The derivative's root."),
    click.Argument(["analysis_level"], help="participant, or group for the tables and index."),
    Option("--participant-label --participant_label", "LABEL...", "Only these.", multiple=True),
    Option("--session-label", "LABEL...", "Only these.", multiple=True),
    Option("--bids-filter-file", "JSON", "Entities to select by, as in fMRIPrep.", type=PATH),
    Option("--longitudinal", None, "Also measure the change between each participant's sessions."),
    Option("--skip-bids-validator", None, "Accepted: none is run.", expose_value=False),
    Option("--channel", "SUFFIX", "Also use the visit's T2w or FLAIR.", "Inputs", multiple=True),
    Option(
        "-v --verbose",
        None,
        "Accepted. Alone, -v prints the version.",
        multiple=True,
        expose_value=False,
    ),
    Option(
        "--nprocs --n-cpus --nthreads",
        "N",
        "The same as --threads.",
        "Running",
        type=positive_number,
    ),
    Option("--omp-nthreads", "N", "Accepted, with no effect.", "Running", expose_value=False),
    Option(
        "--mem-mb --mem", "MB", "Use no more threads than fit in this.", "Running", type=_megabytes
    ),
    Option("--work-dir -w", "DIR", "The same as --scratch.", "Running"),
    *(o.MASK, o.CONTRASTS, o.OVERWRITE),
    *o.flags(but=("format", "label_scheme", "truth_scheme", "zero_label")),
    kind=_BidsCommand,
    context_settings=_CONTEXT,
)
def bids(bids_dir: Path, out_dir: Path, analysis_level: str, **flags: Any) -> None:
    """Run as a BIDS App, and write a derivative.

    \b
    voxopf bids study study/derivatives/voxopf participant --participant-label 01 02
    """
    if analysis_level not in ("participant", "group"):
        raise UsageError(f"there is no level '{analysis_level}'; use participant or group")
    more = _extra_labels(click.get_current_context())
    if analysis_level == "group":
        return _run_group_level(out_dir)
    from voxopf.cohort.batch import Batch
    from voxopf.cohort.bids import Selection, find_scans, read_filters
    from voxopf.io.contrasts import parse_contrasts
    from voxopf.outputs.derivative import describe
    from voxopf.visits.sessions import from_bids

    flags["structures"] |= flags["longitudinal"]
    endings = _take_endings(flags)
    job, filters = batches.job(flags | {"bids_order": True}), flags["bids_filter_file"]
    selection = Selection(
        [*flags["participant_label"], *more["--participant-label"]],
        [*flags["session_label"], *more["--session-label"]],
        read_filters(filters) if filters else {},
        flags["channel"],
        parse_contrasts(flags["contrasts"]),
        endings,
    )
    entries = find_scans(bids_dir, out_dir, selection, o.mask(flags["mask"]))
    describe(out_dir, bids_dir, job.model)
    with o.resources(_translate_flags(flags), out_dir) as resources:
        batch = Batch(entries, out_dir, job, resources, (), flags["overwrite"], fail_alone=True)
        records, rows = batch.run(batches.tell)
        subjects = from_bids(entries, bids_dir) if flags["longitudinal"] else []
        is_done = not subjects or change.measure(
            subjects, records, out_dir, resources, flags["overwrite"]
        )
    batches.conclude(batch, records, rows)
    if not is_done:
        click.get_current_context().exit(1)


def _take_endings(flags: dict[str, Any]) -> dict[str, str]:
    """Take out of the flags, and return, each value that is a BIDS name's ending and not a file."""
    endings: dict[str, str] = {}
    for name in (name for name, own in Settings.declarations().items() if own.is_of_one_scan):
        own = [path for path in flags[name] if re.fullmatch(r"[\w-]+", str(path))]
        flags[name] = [path for path in flags[name] if path not in own]
        endings |= {f"{name}:{path}": str(path) for path in own}
    return endings


def _run_group_level(folder: Path) -> None:
    from voxopf.cohort import summary
    from voxopf.outputs.folder import Folder
    from voxopf.results.measures import SUMMARY

    if not Folder(folder).record_files():
        raise VoxopfError(f"{folder}: holds no result yet; run the participant level first")
    rows = summary.rebuild(folder, with_pages=True)
    flagged = sum(bool(row["qc_flags"]) for row in rows.values())
    others = Counter(row["status"] for row in rows.values() if row["status"] != "ok")
    counts = ", ".join([f"{flagged} flagged", *(f"{n} {status}" for status, n in others.items())])
    console.notice(f"{len(rows)} scans, {counts}. Summary: {folder / SUMMARY}")
