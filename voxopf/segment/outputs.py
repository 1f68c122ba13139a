"""Putting a result into an output folder, so that nothing there is lost or left half-written.

Files are made in a scratch folder and then renamed. ``NAME_dseg.json`` lists them, and is the last
to say "ok": a result counts as complete only then.
"""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from voxopf.errors import Occupied, VoxopfError
from voxopf.io import schemes
from voxopf.io.names import check_name
from voxopf.io.scratch import Scratch, publish, refuse_to_replace, stage_has_rival, write_text
from voxopf.io.stores import SUFFIXES, write_store
from voxopf.parallel import Runner
from voxopf.segment import summary
from voxopf.segment.result import Result

_BIDS_ENDINGS = {
    "mask": "desc-brain_mask",
    "corrected": "desc-corrected_T1w",
    "bias": "desc-bias_fieldmap",
}


@dataclass(frozen=True)
class Place:
    """Where one scan's files go."""

    folder: Path
    name: str
    bids: bool = False

    def __post_init__(self) -> None:
        check_name(self.name)

    def path(self, ending: str) -> Path:
        return self.folder / f"{self.name}_{ending}"

    def map_path(self, key: str, file_format: str) -> Path:
        if self.bids:
            key = _BIDS_ENDINGS.get(key, re.sub("_pve$", "_desc-pve_probseg", key))
        return self.path(key + SUFFIXES[file_format])

    def record(self) -> dict[str, Any]:
        return summary.read_record(self.path("dseg.json"))

    def owned(self) -> list[Path]:
        """The files that an earlier run says it wrote."""
        listed = self.record().get("outputs", [])
        return [
            self.folder / n for n in listed if Path(n).name == n and n.startswith(self.name + "_")
        ]

    def forget_failure(self) -> None:
        if summary.read_record(self.path("failed.json")):
            self.path("failed.json").unlink()

    def finished(self, fingerprint: str, overwrite: bool) -> bool:
        """Whether this very result is here, whole. Refuses if another one is."""
        record = self.record()
        if overwrite or record.get("status") != "ok":
            return False
        if record["fingerprint"] != fingerprint:
            raise Occupied(
                f"{self.path('dseg.json')}: holds a result for other input or settings; "
                "give --overwrite to replace it, or use another folder or name"
            )
        return _sizes(self.owned()) == record["output_bytes"]


def _sizes(paths: Iterable[Path]) -> list[int | None]:
    return [p.stat().st_size if p.is_file() else 0 if p.is_dir() else None for p in paths]


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def save_result(result: Result, place: Place, overwrite: bool) -> Path:
    """For a result in hand, which is known by what it holds."""
    segmenter, volume = result._segmenter, result._segmenter.survey.volume
    held = [result._record.get(key) for key in ("settings", "volumes_ml", "dice")]
    identity = {
        "fingerprint": digest([segmenter.survey.checksum, volume.grid.affine.tolist(), *held]),
        "source": str(volume.files[0].resolve()) if volume.files else None,
    }
    write(result, place, identity, segmenter.files, overwrite, Runner())
    summary.rebuild(place.folder)
    return place.map_path("dseg", segmenter.settings.format)


def write(
    result: Result,
    place: Place,
    identity: dict[str, Any],
    inputs: Iterable[Path],
    overwrite: bool,
    runner: Runner,
) -> dict[str, Any]:
    """Write all of a result's files, and return its record."""
    segmenter = result._segmenter
    settings, grid = segmenter.settings, segmenter.survey.volume.grid
    maps = {place.map_path(key, settings.format): store for key, store in result._stores.items()}
    texts = {place.path("dseg.tsv"): schemes.format_scheme(result.classes)}
    if place.bids:
        texts[place.path("desc-brain_mask.json")] = summary.as_json({"Type": "Brain"})
        if settings.save_corrected:
            texts[place.path("desc-corrected_T1w.json")] = summary.as_json({"SkullStripped": False})
    if settings.report:
        from voxopf.quality import report

        texts[place.path("report.html")] = report.page(place.name, result._view, result._record)
    targets, earlier, record_path = [*maps, *texts], place.owned(), place.path("dseg.json")
    refuse_to_replace([*targets, *earlier, record_path], inputs)
    for target in () if overwrite else (*targets, *([] if earlier else [record_path])):
        if target.exists() and target not in earlier:
            raise VoxopfError(
                f"{target}: exists, and is not voxopf's; move it, or give --overwrite"
            )
    before = place.record()
    place.finished(identity["fingerprint"], overwrite)  # One may have come meanwhile.
    with Scratch(place.folder) as stage:
        runner.local().map("Writing", lambda p: write_store(stage / p.name, maps[p], grid), [*maps])
        for path, text in texts.items():
            (stage / path.name).write_text(text, "utf-8", "backslashreplace", newline="")
        record = {"name": place.name, "status": "ok", **result._record, **identity}
        record["outputs"] = [path.name for path in targets]
        record["output_bytes"] = _sizes(stage / path.name for path in targets)
        (stage / record_path.name).write_text(summary.as_json(record), "utf-8")
        # Whichever job looks second sees the other's record, staged or published.
        if stage_has_rival(stage / record_path.name) or place.record() != before:
            raise Occupied(f"{record_path}: another job is writing a result of this name; rerun")
        every = sorted({path.name for path in (*targets, *earlier)})
        interim = {"name": place.name, "status": "incomplete", "outputs": every, **identity}
        write_text(record_path, summary.as_json(interim))
        for stale in {*earlier} - {*targets}:
            if os.path.lexists(stale):
                stale.rename(stage / stale.name)
        for path in (*targets, record_path):
            publish(stage / path.name, path)
    place.forget_failure()
    return record
