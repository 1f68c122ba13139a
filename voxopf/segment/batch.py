"""Running a batch: each scan fails alone, and finished ones are skipped."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from voxopf.errors import Occupied, UsageError, one_line
from voxopf.io.scratch import refuse_to_replace, sweep, write_text
from voxopf.parallel import Runner
from voxopf.segment import modelfile, outputs, pipeline, summary
from voxopf.segment.cohort import Member
from voxopf.segment.model import Parts
from voxopf.segment.pipeline import Resources
from voxopf.segment.settings import Settings


def _content(path: Path) -> str:
    """A digest of a file. A Zarr folder is known by its files' sizes and times."""
    if path.is_dir():
        stats = {str(p.relative_to(path)): p.stat() for p in path.rglob("*") if p.is_file()}
        return outputs.digest({name: (s.st_size, s.st_mtime_ns) for name, s in stats.items()})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@dataclass(frozen=True, eq=False)
class Batch:
    """Scans that share settings, a model and an output folder.

    ``others`` are input files that belong to no one scan.
    """

    members: Sequence[Member]
    folder: Path
    settings: Settings
    resources: Resources
    parts: Parts | None = None
    others: tuple[Path, ...] = ()
    overwrite: bool = False
    _stop: threading.Event = field(default_factory=threading.Event)

    def run(self, tell: Callable[[dict[str, Any]], None]) -> list[dict[str, Any]]:
        """Return each scan's record, and ``tell`` of each as it ends."""
        runner, nested = self.resources.runner, self.members[0].place.bids
        if len(self.members) > 1 and self.members[0].inputs.train is not None:
            raise UsageError(
                "--train labels belong to one scan; for many, use 'voxopf train' and --model"
            )
        for member in self.members:
            pipeline.check_together(member.inputs, self.parts is not None, self.settings)
        inputs = [*self.others, *(f for member in self.members for f in member.inputs.every_file())]
        refuse_to_replace([self.folder / "summary.tsv"], inputs)
        summary.check_folder(self.folder)
        for folder in {self.folder, *(member.place.folder for member in self.members)}:
            sweep(folder)
        if len(self.members) == 1 and not nested:  # A BIDS job is part of a cohort, however small.
            records = [self._one(self.members[0], self.resources, inputs)]
            tell(records[0])
            summary.rebuild(self.folder, nested)
            return records
        # A scan a thread keeps every core busy through the serial stretches of each.
        inner = Runner(max(runner.threads // len(self.members), 1), runner.client, self._heed)
        resources = replace(self.resources, runner=inner)

        def work(member: Member) -> dict[str, Any]:
            record = self._guarded(member, resources, inputs)
            tell(record)
            return record

        try:
            return runner.local().map("Scans", work, self.members, stop=self._stop)
        finally:
            if self.folder.is_dir():
                summary.rebuild(self.folder, nested)

    @cached_property
    def _model_digest(self) -> list[str]:
        return modelfile.digest(self.parts) if self.parts else []

    def _heed(self, *_: object) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt

    def _guarded(self, member: Member, resources: Resources, inputs: list[Path]) -> dict[str, Any]:
        try:
            return self._one(member, resources, inputs)
        except Exception as error:  # Whatever it is, the other scans go on.
            record = {
                "name": member.place.name,
                "status": "refused" if isinstance(error, Occupied) else "failed",
                "error": one_line(error),
                "input": str(member.inputs.image),
                "fingerprint": None,
            }
            if record["status"] == "failed":  # Otherwise the earlier result still stands.
                write_text(member.place.path("failed.json"), summary.as_json(record))
            return record

    def _one(self, member: Member, resources: Resources, inputs: list[Path]) -> dict[str, Any]:
        place = member.place
        files = {
            role: [_content(path) if path.exists() else None for path in paths]
            for role, paths in member.inputs.files().items()
        }
        known_by = [files, member.inputs.mask_kind, asdict(self.settings), self._model_digest]
        identity = {
            "fingerprint": outputs.digest(known_by),
            "source": str(member.inputs.image.resolve()),
        }
        if member.inputs.image.exists() and place.finished(identity["fingerprint"], self.overwrite):
            place.forget_failure()
            return {**place.record(), "status": "skipped"}
        result = pipeline.segment(member.inputs, self.parts, self.settings, resources)
        return outputs.write(result, place, identity, inputs, self.overwrite, resources.runner)
