"""This module downloads images from BrainWeb into a cache."""

from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from voxopf.core.errors import UsageError, VoxopfError, one_line, optional
from voxopf.core.parallel import Progress
from voxopf.io.images import open_volume
from voxopf.io.scratch import Scratch, publish

SITE = "https://brainweb.bic.mni.mcgill.ca/cgi/brainweb1"
CITATION = (
    "Data: BrainWeb, McConnell Brain Imaging Centre, McGill University. Please cite "
    "https://brainweb.bic.mni.mcgill.ca/, Cocosco et al., NeuroImage 1997; Kwan et al., "
    "IEEE TMI 1999; Collins et al., IEEE TMI 1998; and for the 20 subjects, "
    "Aubert-Broche et al., IEEE TMI 2006."
)
_OFFERED = {
    "noise": (0, 1, 3, 5, 7, 9),
    "bias": (0, 20, 40),
    "subject": (4, 5, 6, 18, 20, 38, *range(41, 55)),
}


def aliases(noise: int | None, bias: int | None, subject: int | None) -> tuple[str, str]:
    """Return BrainWeb's names for an image and for its true labels."""
    for (name, offered), value in zip(_OFFERED.items(), (noise, bias, subject), strict=True):
        if value is not None and value not in offered:
            raise UsageError(f"BrainWeb has no {name} {value}; use {', '.join(map(str, offered))}")
    if subject is None:
        levels = f"pn{3 if noise is None else noise} rf{20 if bias is None else bias}"
        return f"T1 ICBM normal 1mm {levels}", "phantom_1.0mm_normal_crisp"
    if (noise, bias) != (None, None):
        raise UsageError("a subject comes at one noise and bias level; leave those options out")
    return f"subject{subject:02}_t1w", f"subject{subject:02}_crisp"


@dataclass
class _ProgressBar:
    """This adapter gives a progress callback the methods that pooch expects of a bar."""

    name: str
    progress: Progress | None
    total: int = 0
    done: int = 0

    def update(self, count: int) -> None:
        self.done += count
        if self.progress:
            self.progress(self.name, self.done, self.total)

    def reset(self) -> None:
        self.total = self.total or self.done
        self.done = 0

    def close(self) -> None:
        self.update(self.total - self.done)


def fetch(
    alias: str, cache: Path | None, site: str, timeout: float, progress: Progress | None = None
) -> Path:
    """Return the cached file. A download enters the cache only once it reads whole as MINC."""
    pooch = optional("pooch", "fetch")
    target = Path(cache or pooch.os_cache("voxopf")) / f"{alias.lower().replace(' ', '_')}.mnc.gz"
    if target.is_file():
        return target
    query = {
        "do_download_alias": alias,
        "format_value": "minc",
        "zip_value": "gnuzip",
        "download_for_real": "[Start download!]",
    }
    download = pooch.HTTPDownloader(_ProgressBar(target.name, progress), 2**16, timeout=timeout)
    with Scratch(target.parent) as folder:
        staged = folder / target.name
        try:
            download(f"{site}?{urlencode(query)}", str(staged), None)
        except OSError as error:
            cause = one_line(error) if error.errno else type(error).__name__
            status = getattr(getattr(error, "response", None), "status_code", "")
            raise VoxopfError(
                f"{site}: downloading '{alias}' failed ({f'{cause} {status}'.strip()}); "
                "check the connection, or try later"
            ) from error
        try:
            open_volume(staged)
        except VoxopfError as error:
            raise VoxopfError(
                f"{site}: sent an error page or a cut file for '{alias}'; try later"
            ) from error
        publish(staged, target)
    return target
