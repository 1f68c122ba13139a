"""``voxopf fast``: the command line of FSL's FAST."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option
from typer.models import OptionInfo

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.core.errors import UsageError
from voxopf.options import Settings


def _tuning(*flags: str) -> OptionInfo:
    return Option(
        *flags, rich_help_panel="Accepted, with no effect: they tune FAST's own algorithm"
    )


def fast(
    images: Annotated[list[Path] | None, Argument(metavar="IMAGE...", help="Stripped.")] = None,
    out: Annotated[
        Path | None,
        Option(
            "-o",
            "--out",
            help="How the outputs' names start; else as the last image's.",
            metavar="BASE",
        ),
    ] = None,
    kind: Annotated[int, Option("-t", "--type", help="1 T1, 2 T2, 3 PD.", metavar="N")] = 1,
    channels: Annotated[
        int, Option("-S", "--channels", help="How many images there are.", metavar="N")
    ] = 1,
    classes: Annotated[int, Option("-n", "--class", help="Only 3.", metavar="N")] = 3,
    no_bias: Annotated[bool, Option("-N", "--nobias", help="Do not correct a bias field.")] = False,
    segments: Annotated[
        bool, Option("-g", "--segments", help="Write a mask for each tissue.")
    ] = False,
    probabilities: Annotated[bool, Option("-p", help="Write probabilities.")] = False,
    bias: Annotated[bool, Option("-b", help="Write the bias field.")] = False,
    restored: Annotated[bool, Option("-B", help="Write the corrected image.")] = False,
    no_pve: Annotated[bool, Option("--nopve", help="Write no fractions.")] = False,
    verbose: Annotated[bool, Option("-v", "--verbose", help="List the files written.")] = False,
    install: Annotated[
        Path | None,
        Option("--install", help="Write an executable named fast there, and stop.", metavar="DIR"),
    ] = None,
    iterations: Annotated[str | None, _tuning("-I", "--iter")] = None,
    lowpass: Annotated[str | None, _tuning("-l", "--lowpass")] = None,
    hard: Annotated[str | None, _tuning("-f", "--fHard")] = None,
    init: Annotated[str | None, _tuning("-W", "--init")] = None,
    mixel: Annotated[str | None, _tuning("-R", "--mixel")] = None,
    fixed: Annotated[str | None, _tuning("-O", "--fixed")] = None,
    hyper: Annotated[str | None, _tuning("-H", "--Hyper")] = None,
    matrix: Annotated[str | None, _tuning("-a")] = None,
    means: Annotated[str | None, _tuning("-s", "--manualseg")] = None,
    keep_priors: Annotated[bool, _tuning("-P", "--Prior")] = False,
    own_priors: Annotated[tuple[str, str, str] | None, Option("-A", hidden=True)] = None,
) -> None:
    """Take the flags of FSL's fast, and write its files.

    \b
    voxopf fast -g -B -o out/T1 T1_brain
    voxopf fast --install ~/voxopf-bin
    """
    from voxopf.api import fast as stand_in
    from voxopf.cli import fast_script
    from voxopf.io import names
    from voxopf.outputs.fast import FastFiles, suffix_of
    from voxopf.survey.findings import Hints

    if install:
        console.say(f"Written: {fast_script.install(install)}. Put its folder first in PATH.")
        return
    if classes != 3:
        raise UsageError(f"-n {classes} cannot be honoured: voxopf labels CSF, GM and WM")
    if own_priors:
        raise UsageError("-A cannot be honoured: voxopf takes no other priors than its own")
    if kind not in (1, 2, 3):
        raise UsageError(f"-t cannot be {kind}; use 1 for a T1, 2 for a T2 or 3 for a PD")
    if not images or len(images) != channels:
        raise UsageError(f"-S is {channels}, so give {channels} image{'s' * (channels != 1)}")
    tuning = {
        "-I": iterations,
        "-l": lowpass,
        "-f": hard,
        "-W": init,
        "-R": mixel,
        "-O": fixed,
        "-H": hyper,
        "-a": matrix,
        "-s": means,
        "-P": keep_priors,
    }
    if given := [flag for flag, value in tuning.items() if value]:
        console.say(f"{', '.join(given)}: no effect, since voxopf does not use FAST's algorithm")
    base, suffix = out or images[-1], suffix_of(os.environ.get("FSLOUTPUTTYPE") or "NIFTI_GZ")
    if base.name in ("", ".."):
        raise UsageError(f"-o {base} is a folder; add how the files' names start")
    files = FastFiles(base.with_name(names.stem(base)), suffix, segments, bias, restored)
    settings = Settings(pve=not no_pve, probabilities=probabilities)
    with o.resources(None, base.parent) as resources:
        paths = [stand_in.find_image(image) for image in images]
        written = stand_in.run(paths, settings, Hints(not no_bias, kind > 1), files, resources)
    if verbose:
        print(*written, sep="\n")
