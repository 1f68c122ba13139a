"""``voxopf phantom``, ``voxopf demo`` and ``voxopf fetch``."""

import math
from pathlib import Path
from typing import Any, TypeVar

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.cli.parsing import PATH, Option, command, whole_number
from voxopf.core.errors import UsageError
from voxopf.options import Scanner, Settings

_CONTRAST = ",".join(f"{signal:g}" for signal in Scanner.contrast)

Number = TypeVar("Number", int, float)


def _numbers(text: str | None, kind: type[Number], name: str) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in text.replace("x", ",").split(",")]
    except ValueError as error:
        raise UsageError(f"{name} cannot be '{text}'; give numbers with commas between") from error


@command(
    Option("--name", "TEXT", "Starts the files' names.", default="phantom"),
    Option("--shape", "N[,N,N]", "Voxels along each axis."),
    Option("--voxel-size", "MM[,MM,MM]", "1 mm, or what fits the head into --shape."),
    Option("--noise", "%", "Rician sigma, of the WM signal.", default=Scanner.noise),
    Option("--bias", "%", "20 is a field from 0.9 to 1.1.", default=Scanner.bias),
    Option("--contrast", "CSF,GM,WM", "The tissues' signals.", default=_CONTRAST),
    Option("--stripped", None, "Zero all but the brain."),
    o.input_file("--anatomy", "human|LABELS", "A real head, or this label map."),
    *(o.FOLDER, o.OVERWRITE, *o.flags("seed", "label_scheme", "pve", "format", "threads")),
)
def phantom(name: str, output: Path, overwrite: bool, **flags: Any) -> None:
    """Simulate a T1 scan of a head, with its truth.

    \b
    voxopf phantom -o data --name noisy --anatomy human --noise 5
    voxopf phantom -o large --shape 512 --format zarr
    voxopf phantom -o data --name s04 --anatomy subject04_crisp_v.mnc.gz
    """
    from voxopf.io.names import check_name
    from voxopf.phantom.files import write_phantom
    from voxopf.phantom.imaging import Phantom

    check_name(name)
    scanner = Scanner.of(flags | {"contrast": _numbers(flags["contrast"], float, "contrast")})
    size = (
        _numbers(flags["shape"], int, "shape"),
        _numbers(flags["voxel_size"], float, "voxel size"),
    )
    settings = Settings.of(flags)
    with o.resources(flags) as resources:
        head = Phantom(scanner, *size, flags["anatomy"], flags["label_scheme"])
        paths = write_phantom(head, output, name, settings, overwrite, resources.runner)
    console.lines(*paths)


@command(Option("--output -o", "DIR", "Keep the files here.", "Outputs", type=PATH), o.OVERWRITE)
def demo(output: Path | None, overwrite: bool) -> None:
    """Simulate a head, segment it with no labels, and print Dice."""
    from voxopf.api.functions import segment_volume
    from voxopf.phantom.imaging import make_phantom

    console.notice("Simulating a whole head from a label map that the network has never seen.")
    image, truth = make_phantom(anatomy="human", bias=40)
    console.notice("Segmenting it with no labels. Its truth is only scored against.")
    result = segment_volume(image, truth=truth, convention="anatomy", structures=True)
    console.result(result.info)
    console.notice("This phantom is easier than a real head, where GM scores about .90 to .93.")
    if output:
        console.notice(f"Labels: {result.save(output, name='demo', overwrite=overwrite)}")
    console.notice("Now a scan of your own: voxopf segment T1.nii.gz -o out")


@command(
    Option("--noise", "%", "0, 1, 3 (default), 5, 7 or 9.", type=whole_number),
    Option("--bias", "%", "0, 20 (default) or 40.", type=whole_number),
    Option("--subject", "N", "4, 5, 6, 18, 20, 38 or 41 to 54 instead.", type=whole_number),
    Option("--cache", "DIR", "Else the user's cache.", type=PATH),
    Option("--url", "ADDRESS", "A mirror of the site."),
    Option("--timeout", "SECONDS", "The longest silence to wait through.", default=60.0),
)
def fetch(cache: Path | None, url: str | None, timeout: float, **which: Any) -> None:
    """Download a BrainWeb image and its truth, and print their paths.

    \b
    voxopf fetch --noise 7 --bias 40
    voxopf fetch --subject 04
    """
    from voxopf.io import fetch as brainweb

    if not 0.01 <= timeout < math.inf:
        raise UsageError(f"timeout cannot be {timeout:g}; give 0.01 seconds or more")
    wanted = brainweb.aliases(**which)
    with console.progress() as progress:
        paths = [brainweb.fetch(a, cache, url or brainweb.SITE, timeout, progress) for a in wanted]
    console.lines(*paths)
    console.notice(brainweb.CITATION)
