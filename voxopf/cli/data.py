"""``voxopf phantom``, ``voxopf demo`` and ``voxopf fetch``."""

from pathlib import Path
from typing import Annotated, TypeVar

from typer import Option

from voxopf.cli import console
from voxopf.cli import options as o
from voxopf.core.errors import UsageError
from voxopf.options import Scanner, Settings, check

_CONTRAST = ",".join(f"{signal:g}" for signal in Scanner.contrast)

Number = TypeVar("Number", int, float)


def _numbers(text: str | None, kind: type[Number], name: str) -> list[Number] | None:
    try:
        return None if text is None else [kind(part) for part in text.replace("x", ",").split(",")]
    except ValueError as error:
        raise UsageError(f"{name} cannot be '{text}'; give numbers with commas between") from error


def phantom(
    output: o.Folder,
    name: Annotated[str, Option(metavar="TEXT", help="Starts the files' names.")] = "phantom",
    shape: Annotated[str | None, Option(metavar="N[,N,N]", help="Voxels along each axis.")] = None,
    voxel_size: Annotated[
        str | None, Option(metavar="MM[,MM,MM]", help="1 mm, or what fits the head into --shape.")
    ] = None,
    noise: Annotated[
        float, Option(metavar="%", help="Rician sigma, of the WM signal.")
    ] = Scanner.noise,
    bias: Annotated[
        float, Option(metavar="%", help="20 is a field from 0.9 to 1.1.")
    ] = Scanner.bias,
    contrast: Annotated[str, Option(metavar="CSF,GM,WM", help="The tissues' signals.")] = _CONTRAST,
    stripped: Annotated[bool, Option("--stripped", help="Zero all but the brain.")] = False,
    seed: Annotated[
        int, Option(metavar="N", help="Decides folds, field and noise.")
    ] = Scanner.seed,
    anatomy: Annotated[
        Path | None, Option(metavar="human|LABELS", help="A real head, or this label map.")
    ] = None,
    label_scheme: o.LabelScheme = None,
    pve: o.Pve = False,
    format: o.Format = Settings.format,
    overwrite: o.Overwrite = False,
    threads: o.Threads = None,
) -> None:
    """Simulate a T1 scan of a head, with its truth.

    \b
    voxopf phantom -o data --name noisy --anatomy human --noise 5
    voxopf phantom -o large --shape 512 --format zarr
    voxopf phantom -o data --name s04 --anatomy subject04_crisp_v.mnc.gz
    """
    from voxopf.io.names import check_name
    from voxopf.phantom.files import write_phantom
    from voxopf.phantom.imaging import Phantom
    from voxopf.segment.resources import open_resources

    check("format", format)
    check_name(name)
    scanner = Scanner(noise, bias, _numbers(contrast, float, "contrast") or (), stripped, seed)
    size = _numbers(shape, int, "shape"), _numbers(voxel_size, float, "voxel size")
    with console.progress() as progress, open_resources(threads, None, progress=progress) as at:
        head = Phantom(scanner, *size, anatomy, label_scheme)
        paths = write_phantom(
            head, output, name, at.runner, fractions=pve, file_format=format, overwrite=overwrite
        )
    print(*paths, sep="\n")


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="Keep the files here.")
    ] = None,
    overwrite: o.Overwrite = False,
) -> None:
    """Simulate a scan of a real head, segment it with no labels, and print Dice."""
    from voxopf.api.functions import segment_volume
    from voxopf.phantom.imaging import make_phantom

    console.say("Simulating a whole head from a label map that the network has never seen.")
    image, truth = make_phantom(anatomy="human", bias=40)
    console.say("Segmenting it with no labels. Its truth is only scored against.")
    result = segment_volume(image, truth=truth, convention="anatomy", structures=True)
    console.by_tissue(result.info)
    if output:
        console.say(f"Labels: {result.save(output, name='demo', overwrite=overwrite)}")
    console.say("Now a scan of your own: voxopf segment T1.nii.gz -o out")


def fetch(
    noise: Annotated[int | None, Option(metavar="%", help="0, 1, 3 (default), 5, 7 or 9.")] = None,
    bias: Annotated[int | None, Option(metavar="%", help="0, 20 (default) or 40.")] = None,
    subject: Annotated[
        int | None, Option(metavar="N", help="4, 5, 6, 18, 20, 38 or 41 to 54 instead.")
    ] = None,
    cache: Annotated[Path | None, Option(metavar="DIR", help="Else the user's cache.")] = None,
    url: Annotated[str | None, Option(metavar="ADDRESS", help="A mirror of the site.")] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", min=0.01, help="The longest silence to wait through.")
    ] = 60,
) -> None:
    """Download a BrainWeb image and its truth, and print their paths.

    \b
    voxopf fetch --noise 7 --bias 40
    voxopf fetch --subject 04
    """
    from voxopf.io import fetch as brainweb

    wanted = brainweb.aliases(noise, bias, subject)
    with console.progress() as progress:
        paths = [brainweb.fetch(a, cache, url or brainweb.SITE, timeout, progress) for a in wanted]
    print(*paths, sep="\n")
    console.say(brainweb.CITATION)
