"""What a job is given: a scan with what goes with it, and the means to run on."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from voxopf.core.errors import UsageError
from voxopf.core.parallel import Runner
from voxopf.io import names
from voxopf.io.images import Source
from voxopf.io.schemes import table_beside
from voxopf.options import CHUNK, MASK, MASKS, Settings, Training, check

Given = TypeVar("Given")


@dataclass(frozen=True, eq=False)
class Inputs:
    """A scan and what goes with it. ``mask`` is a kind of mask, or a source."""

    image: Source
    mask: Source = MASK
    train: Source | None = None
    truth: Source | None = None
    exclude: Source | None = None

    @property
    def mask_kind(self) -> str:
        return self.mask if isinstance(self.mask, str) and self.mask in MASKS else "file"

    @property
    def path(self) -> Path:
        """The scan's file. Every scan of a batch has one."""
        assert isinstance(self.image, Path)
        return self.image

    def files(self) -> dict[str, list[Path]]:
        """Every file that has a say in the result, by its role."""
        found = {}
        for role in ("image", "mask", "train", "truth", "exclude"):
            if isinstance(path := getattr(self, role), Path):
                found[role] = [path]
                if names.suffix(path).startswith((".hdr", ".img")):
                    twins = path.parent.glob("*")
                    found[role] = sorted(p for p in twins if names.stem(p) == names.stem(path))
                if role in ("train", "truth") and (table := table_beside(path)):
                    found[role].append(table)
        return found

    def every_file(self) -> list[Path]:
        return [file for files in self.files().values() for file in files]


@dataclass(frozen=True)
class Resources:
    """How a job is run. None of it changes a result."""

    runner: Runner = field(default_factory=Runner)
    chunk: int = CHUNK
    scratch: Path | None = None

    def __post_init__(self) -> None:
        check("chunk", self.chunk)
        check("threads", self.runner.threads)


def paired(
    images: Sequence[Given], labels: Sequence[Given], masks: Sequence[Given]
) -> list[tuple[Given, Given, Given]]:
    """Each training image with its labels and mask. One mask serves them all."""
    if not images or len(images) != len(labels) or len(masks) not in (1, len(images)):
        raise UsageError("give one label map for each image, and one mask for all or for each")
    return list(zip(images, labels, [*masks] * (len(images) // len(masks)), strict=True))


def check_together(inputs: Inputs, has_model: bool, settings: Settings) -> None:
    """Refuse options that contradict each other, before any work."""
    if has_model and inputs.train is not None:
        raise UsageError("give --model or --train, not both")
    if has_model and settings.training != Training(label_scheme=settings.training.label_scheme):
        raise UsageError("a saved model fixes the method and its training; leave those options out")
    if inputs.mask_kind == "truth" and inputs.truth is None:
        raise UsageError("--mask truth needs --truth")
