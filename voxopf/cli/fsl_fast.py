"""``voxopf fast``: the command line of FSL's FAST."""

import os
from pathlib import Path
from typing import Any

from click import Argument

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Option, command, whole_number
from voxopf.core.errors import UsageError
from voxopf.options import Settings

_NO_EFFECT = "Accepted, with no effect: they tune FAST's own algorithm"
_TUNING = [
    *(
        Option(flags, "TEXT", "", _NO_EFFECT)
        for flags in (
            *("-I --iter", "-l --lowpass", "-f --fHard", "-W --init", "-R --mixel"),
            *("-O --fixed", "-H --Hyper", "-a", "-s --manualseg"),
        )
    ),
    Option("-P --Prior", None, "", _NO_EFFECT),
]


@command(
    Argument(["images"], metavar="IMAGE...", nargs=-1, type=PATH, help="Stripped."),
    Option(
        "-o --out", "BASE", "How the outputs' names start; else as the last image's.", type=PATH
    ),
    Option("-t --type", "N", "1 T1, 2 T2, 3 PD.", type=whole_number, default=1, name="kind"),
    Option("-S --channels", "N", "How many images there are.", type=whole_number, default=1),
    Option("-n --class", "N", "Only 3.", type=whole_number, default=3, name="classes"),
    Option("-N --nobias", None, "Do not correct a bias field.", name="no_bias"),
    Option("-g --segments", None, "Write a mask for each tissue."),
    Option("-p", None, "Write probabilities.", name="probabilities"),
    Option("-b", None, "Write the bias field.", name="bias"),
    Option("-B", None, "Write the corrected image.", name="restored"),
    Option("--nopve", None, "Write no fractions.", name="no_pve"),
    Option("-v --verbose", None, "List the files written."),
    Option("--install", "DIR", "Write an executable named fast there, and stop.", type=PATH),
    Option("-A", "FILE", "", nargs=3, hidden=True, name="own_priors"),
    *_TUNING,
)
def fast(images: tuple[Path, ...], kind: int, channels: int, classes: int, **flags: Any) -> None:
    """Take the flags of FSL's fast, and write its files.

    \b
    voxopf fast -g -B -o out/T1 T1_brain
    voxopf fast --install ~/voxopf-bin
    """
    from voxopf.api import fsl_fast as stand_in
    from voxopf.cli import fast_script
    from voxopf.io import names
    from voxopf.outputs.fsl_fast import FastFiles, suffix_of
    from voxopf.survey.findings import Hints

    if install := flags["install"]:
        console.notice(f"Written: {fast_script.install(install)}. Put its folder first in PATH.")
        return
    if classes != 3:
        raise UsageError(f"-n {classes} cannot be honoured: voxopf labels CSF, GM and WM")
    if flags["own_priors"]:
        raise UsageError("-A cannot be honoured: voxopf takes no other priors than its own")
    if kind not in (1, 2, 3):
        raise UsageError(f"-t cannot be {kind}; use 1 for a T1, 2 for a T2 or 3 for a PD")
    if not images or len(images) != channels:
        raise UsageError(f"-S is {channels}, so give {channels} image{'s' * (channels != 1)}")
    if given := [option.opts[0] for option in _TUNING if flags[option.name]]:
        console.notice(f"{', '.join(given)}: no effect, since voxopf does not use FAST's algorithm")
    base = flags["out"] or images[-1]
    suffix = suffix_of(os.environ.get("FSLOUTPUTTYPE") or "NIFTI_GZ")
    if base.name in ("", ".."):
        raise UsageError(f"-o {base} is a folder; add how the files' names start")
    base = base.with_name(names.stem(base))
    files = FastFiles(
        base, suffix, flags["segments"], flags["bias"], flags["restored"], falling=kind == 2
    )
    settings = Settings(pve=not flags["no_pve"], probabilities=flags["probabilities"])
    hints = Hints(not flags["no_bias"], kind > 1)
    with o.resources({}, base.parent) as resources:
        paths = [stand_in.find_image(image) for image in images]
        written = stand_in.run(paths, settings, hints, files, resources)
    if flags["verbose"]:
        console.lines(*written)
