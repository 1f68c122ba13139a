"""Measuring the change between visits from Python."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import nibabel as nib

from voxopf.api import arguments
from voxopf.api.arguments import Image
from voxopf.api.functions import segment_volume
from voxopf.api.result import Result
from voxopf.cohort import changes, summary
from voxopf.core.errors import UsageError, warn
from voxopf.io import names
from voxopf.io.images import PathLike
from voxopf.io.nifti import as_image
from voxopf.options import Running, switch
from voxopf.outputs.layout import RECORD
from voxopf.outputs.reading import paths_of, read_record
from voxopf.segment.inputs import shared_out
from voxopf.segment.resources import open_resources
from voxopf.visits import measuring, saving
from voxopf.visits.days import parse_days, since_the_first
from voxopf.visits.visit import visit_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Change:
    """The change between a person's visits, from :func:`voxopf.measure_change`."""

    def __init__(self, subject: str, results: list[Result], measured: measuring.Measured) -> None:
        self._subject, self._results, self._measured = subject, results, measured

    @property
    def change_percent(self) -> dict[str, float]:
        """Each region's change from the first visit to the last, with ``"brain"`` for GM and WM."""
        return dict(self._measured.record["visits"][-1]["change_percent"])

    @property
    def info(self) -> dict[str, Any]:
        """Every visit's figures and the flags, as in ``SUBJECT_change.json``."""
        return {"subject": self._subject} | copy.deepcopy(self._measured.record)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """The rows of ``change.tsv``."""
        return [*changes.rows_of(self.info)]

    @property
    def results(self) -> list[Result]:
        """Each visit's own result."""
        return [*self._results]

    @property
    def lesion_changes(self) -> list[nib.Nifti1Image | None]:
        """For each visit, its map against the FLAIR before: 1 new, 2 grown, 3 shrunk or gone."""
        maps = (self._measured.lesions.get(number) for number in range(len(self._results)))
        return [as_image(own.map.data, own.map.grid) if own else None for own in maps]

    def plot(self) -> "Figure":
        """Return a Matplotlib figure of where tissue was lost, and of volumes over time."""
        from voxopf.visits import pictures

        return pictures.draw_change(self._measured)

    def save(
        self, folder: PathLike, *, subject: str | None = None, overwrite: bool = False
    ) -> Path:
        """Write the files of ``voxopf change``, and return the path of the subject's record."""
        root, subject = Path(folder).expanduser(), subject or self._subject
        path = saving.record_path(root, subject, is_bids=False)
        places = []
        for result, visit in zip(self._results, self._measured.record["visits"], strict=True):
            name = None if result._name else f"{subject}_{visit['name']}"
            labels = result.save(root, name=name, overwrite=overwrite)
            file = labels.with_name(names.stem(labels).removesuffix("dseg") + RECORD)
            places.append(paths_of(file, read_record(file)))
        saving.check_replaceable(path, [own.name for own in places], switch("overwrite", overwrite))
        saving.save(root, path, subject, self._measured, places)
        summary.rebuild(root)
        return path

    def __repr__(self) -> str:
        brain = self.change_percent["brain"]
        return f"<voxopf.Change of {len(self._results)} visits: brain {brain:+.2f} %>"


def measure_change(
    visits: Sequence[Result | Image],
    days: Sequence[float] | None = None,
    *,
    subject: str = "subject",
    channel: Sequence[Image] = (),
    contrasts: str | Sequence[str] | None = None,
    parcels: bool = False,
    threads: int | None = None,
) -> Change:
    """Measure the change of volumes, and with FLAIRs that of lesions, between a person's visits.

    Parameters
    ----------
    visits
        Two or more scans or results, from first to last. A loaded result needs its ``scan``.
    days
        Each visit's days since the first, or since any other day.
    subject
        The name with which :meth:`Change.save` starts the subject's files.
    channel
        A FLAIR or other contrast for each of the visits that are scans, in their order.
    contrasts, parcels, threads
        These are the same as for :func:`segment_volume`.
    """
    given: list[Any] = arguments.listed(visits)  # type: ignore[arg-type]
    if isinstance(days, str):
        raise UsageError("days is a text; give a list of numbers, as in [0, 365]")
    since = since_the_first(
        None if days is None else parse_days([*days], "days"), len(given), subject
    )
    scans = sum(not isinstance(own, Result) for own in given)
    channels = iter(shared_out(arguments.listed(channel), scans) if scans else ())
    how: dict[str, Any] = {"contrasts": contrasts, "parcels": parcels, "threads": threads}
    results = [
        own
        if isinstance(own, Result)
        else segment_volume(own, channel=[*next(channels)], structures=True, **how)
        for own in given
    ]
    with open_resources(Running(threads=threads)) as resources:
        found = [
            visit_of(result._name or f"visit{number}", result._result, result._channels, resources)
            for number, result in enumerate(results, 1)
        ]
        measured = measuring.measure(found, since, resources.runner)
    for sentence in measured.record["sentences"]:
        warn(f"{subject}: {sentence}")
    return Change(subject, results, measured)
