"""This module describes a job's inputs: a scan and the files that go with it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from nibabel.spatialimages import SpatialImage

from voxopf.core import limits
from voxopf.core.errors import UsageError
from voxopf.io.contrasts import from_bids_name
from voxopf.io.images import Source, files_of
from voxopf.io.tables import files_digest
from voxopf.io.volume import Volume
from voxopf.labels.sidecars import table_for
from voxopf.options import MASK, MASKS, Settings, Training
from voxopf.survey.findings import Hints

Given = TypeVar("Given")

COMPANIONS = ("mask", "train", "truth", "exclude", "edits", "lesion_mask")
"""Each of these fields of :class:`Inputs` holds one map that accompanies the scan."""


@dataclass(frozen=True, eq=False)
class Inputs:
    """The inputs are a scan and its companions. ``mask`` is a kind of mask, or a source.

    ``channels`` are further images of the same head. ``contrasts`` names the contrast of the scan
    and of each channel as the user states it, and ``header_contrasts`` as the DICOM headers do.
    ``notes`` and ``warnings`` arose while the inputs were found, and go into the record.
    ``dicom_folder`` is the folder that the scan was converted from. ``for_products`` holds the
    files that products take of this scan alone, under OPTION:STEM. ``subject`` names the person, if
    a manifest does.
    """

    image: Source
    mask: Source = MASK
    train: Source | None = None
    truth: Source | None = None
    exclude: Source | None = None
    channels: tuple[Source, ...] = ()
    edits: Source | None = None
    lesion_mask: Source | None = None
    contrasts: tuple[str, ...] = ()
    header_contrasts: tuple[str | None, ...] = ()
    hints: Hints = field(default_factory=Hints)
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    dicom_folder: Path | None = None
    for_products: Mapping[str, Path] = field(default_factory=dict)
    subject: str = ""

    def __post_init__(self) -> None:
        if 1 + len(self.channels) > limits.CHANNELS:
            raise UsageError(f"a scan may have {limits.CHANNELS} channels at most; leave some out")

    def stated_contrasts(self, volumes: Sequence[Volume]) -> tuple[str | None, ...]:
        """Return each channel's contrast, if the user, a BIDS name or a DICOM header gives it."""
        if self.contrasts and len(self.contrasts) != len(volumes):
            raise UsageError(
                f"{volumes[0].title}: --contrasts names {len(self.contrasts)}, but the scan and "
                f"its channels are {len(volumes)}; name each of them, in order"
            )
        by_name = (from_bids_name(volume.files[0]) if volume.files else None for volume in volumes)
        by_header = self.header_contrasts or [volume.contrast for volume in volumes]
        return self.contrasts or tuple(a or b for a, b in zip(by_name, by_header, strict=True))

    @property
    def mask_kind(self) -> str:
        return self.mask if isinstance(self.mask, str) and self.mask in MASKS else "file"

    @property
    def path(self) -> Path:
        """Return the scan's file. Every scan of a batch has a file."""
        assert isinstance(self.image, Path)
        return self.image

    @property
    def _sources(self) -> dict[str, Source]:
        """Return the sources that were given, by their role."""
        sources = {role: getattr(self, role) for role in ("image", *COMPANIONS)}
        sources |= {f"channel{number}": source for number, source in enumerate(self.channels, 1)}
        if self.mask_kind != "file":
            del sources["mask"]
        return {role: source for role, source in sources.items() if source is not None}

    @cached_property
    def digests(self) -> dict[str, str | None]:
        """Return a digest of each role's files, or None for an image in memory."""
        by_role = {role: files_digest(paths) for role, paths in self.files().items()}
        return dict.fromkeys(self._sources) | by_role

    def files(self) -> dict[str, list[Path]]:
        """Return every file that affects the result, by its role."""
        files = {}
        for role, source in self._sources.items():
            if isinstance(source, str | os.PathLike):
                path = Path(source).expanduser()
                files[role] = files_of(path)
                if role in ("train", "truth", "edits") and (table := table_for(path)):
                    files[role].append(table)
        return files

    def named_files(self) -> dict[str, list[Path]]:
        """Return the files by role as :meth:`files` does, with those of images in memory."""
        files = self.files()
        for role, source in self._sources.items():
            if isinstance(source, Volume):
                files[role] = [Path(source.title), *source.files] if source.files else []
            elif isinstance(source, SpatialImage) and (name := source.get_filename()):
                files[role] = [Path(name)]
        return files

    def every_file(self) -> list[Path]:
        by_role = [*self.files().values(), *map(files_of, self.for_products.values())]
        return [file for files in by_role for file in files]


def paired(
    images: Sequence[Given], labels: Sequence[Given], masks: Sequence[Given]
) -> list[tuple[Given, Given, Given]]:
    """Return each training image with its labels and mask. A single mask serves every image."""
    if not images or len(images) != len(labels) or len(masks) not in (1, len(images)):
        raise UsageError("give one label map for each image, and one mask for all or for each")
    return list(zip(images, labels, [*masks] * (len(images) // len(masks)), strict=True))


def shared_out(channels: Sequence[Given], scans: int) -> list[tuple[Given, ...]]:
    """Split a flat list of further channels, given scan by scan, into a tuple for each scan."""
    each, rest = divmod(len(channels), scans)
    if rest:
        raise UsageError("give each image the same number of channels, in the images' order")
    return [tuple(channels[n * each : (n + 1) * each]) for n in range(scans)]


def check_together(inputs: Inputs, has_model: bool, settings: Settings) -> None:
    """Refuse options that contradict each other, before any work."""
    if has_model and inputs.train is not None:
        raise UsageError("give --model or --train, not both")
    if has_model and settings.training != Training(label_scheme=settings.training.label_scheme):
        raise UsageError("a saved model fixes the method and its training; leave those options out")
    if inputs.mask_kind == "truth" and inputs.truth is None:
        raise UsageError("--mask truth needs --truth")
