"""Putting a result into an output folder, so that nothing there is lost or left half-written.

Files are made in a scratch folder and then renamed. ``NAME_dseg.json`` lists them, and is the last
to say "ok": a result counts as complete only then.
"""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import cast

from voxopf.core.errors import Occupied, VoxopfError, log
from voxopf.core.parallel import Runner
from voxopf.io import schemes
from voxopf.io.scratch import Scratch, publish, refuse_to_replace, stage_has_rival, write_text
from voxopf.io.stores import write_store
from voxopf.io.tables import content_digest, format_json
from voxopf.outputs import derivative, privacy
from voxopf.outputs.earlier import EarlierResult, sizes
from voxopf.outputs.identity import Identity
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import read_record, sealed
from voxopf.quality import control
from voxopf.segment.maps import LABELS
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation


def forget_failure(paths: OutputPaths) -> None:
    if read_record(paths.failure):
        paths.failure.unlink()


def _small_files(result: Segmentation, record: Record, paths: OutputPaths) -> dict[Path, bytes]:
    """All but the maps and the record."""
    texts, pictures = {}, {}
    for key in result.maps:
        if key.table and not key.name.endswith("_mask"):
            texts[paths.map(key, "tsv")] = schemes.format_scheme(key.table)
        if paths.bids and key.sidecar and key != LABELS:
            texts[paths.map(key, "json")] = format_json(derivative.sidecar(key, result, paths))
    if record["settings"]["report"]:
        from voxopf.quality import report, thumbnail, view

        shown = view.of_segmentation(result, cropped=True)
        texts[paths.report] = report.page(paths.name, len(paths.from_root), result, shown, record)
        pictures[paths.thumbnail] = thumbnail.of(shown)
    return {p: text.encode("utf-8", "backslashreplace") for p, text in texts.items()} | pictures


def _joined(earlier: Record, new: Record, extras: dict[str, object], paths: OutputPaths) -> Record:
    """The record of both, whose labels are the same. It keeps how those came to be."""
    joined = (
        privacy.of_an_earlier_release(earlier, paths.folder, paths.bids)
        | new
        | Record(settings=new["settings"] | extras)
    )
    known = {role: digest for role, digest in earlier.get("inputs", {}).items() if digest}
    joined["inputs"] = new["inputs"] | known
    joined["qc"] = control.with_flags_of_figures(joined)
    if "edits" in earlier:
        joined["edits"] = earlier["edits"]
    return joined


def write(
    result: Segmentation,
    record: Record,
    paths: OutputPaths,
    identity: Identity,
    inputs: Iterable[Path],
    overwrite: bool,
    runner: Runner,
) -> Record:
    """Write a result's files, and return its record as it was written.

    Without ``overwrite``, an earlier result must be the same. It then gains what it lacks.
    """
    settings, earlier = result.plan.settings, EarlierResult(paths)
    paths = replace(paths, contrast=record["contrasts"][0])
    record = Record(name=paths.name, status="ok") | record | identity.record
    record = privacy.under_its_name(record, paths.bids) | Record(contrast_in_names=paths.contrast)
    maps = {paths.map(k, settings.format): (k, v) for k, v in result.maps.items() if k.name}
    owned, kept = earlier.files, []
    if earlier.is_finished and not overwrite:
        earlier.check_job(identity)
        earlier.check_record()
        earlier.check_result(record, maps)
        record = _joined(earlier.record, record, earlier.extras(settings), paths)
        kept = [path for path in owned if path.exists()]
    small = _small_files(result, record, paths)
    outputs = [*dict.fromkeys([*maps, *small, *kept])]
    # Pages and sidecars tell of what is added. Maps and their tables stay as they are.
    targets = [p for p in (*maps, *small) if p not in kept or (p in small and p.suffix != ".tsv")]
    stale = [path for path in owned if path not in outputs]
    stale += [earlier.paths.record] if earlier.paths.has_old_names else []
    refuse_to_replace([*targets, *stale, paths.record], inputs)
    for target in () if overwrite else (*targets, *([] if owned else [paths.record])):
        if target.exists() and target not in owned:
            raise VoxopfError(
                f"{target}: exists, and is not voxopf's; move it, or give --overwrite"
            )
    with Scratch(paths.folder) as stage:
        new_maps = [path for path in targets if path in maps]
        runner.local().map("Writing", lambda p: write_store(stage / p.name, maps[p][1]), new_maps)
        for path, content in small.items():
            (stage / path.name).write_bytes(content)
        record["outputs"] = [path.name for path in outputs]
        files = [stage / path.name if path in targets else path for path in outputs]
        record["output_bytes"] = sizes(files)
        record["output_digests"] = {file.name: content_digest(file) for file in files}
        fields = derivative.sidecar(LABELS, result, paths) if paths.bids else {}
        record = sealed(cast(Record, fields) | record)
        (stage / paths.record.name).write_text(format_json(record), "utf-8")
        # Whichever job looks second sees the other's record, staged or published.
        if (
            stage_has_rival(stage / paths.record.name)
            or read_record(paths.as_found().record) != earlier.record
        ):
            raise Occupied(f"{paths.record}: another job is writing a result of this name; rerun")
        # Until the last rename, the record owns every file. One that only gains files still holds.
        every = Record(outputs=[*dict.fromkeys(path.name for path in (*owned, *outputs))])
        every["output_digests"] = record["output_digests"] | dict.fromkeys(p.name for p in targets)
        unfinished = Record(name=paths.name, status="incomplete", input=record["input"])
        unfinished |= identity.record
        write_text(
            paths.record, format_json(sealed((earlier.record if kept else unfinished) | every))
        )
        for path in filter(os.path.lexists, stale):
            path.rename(stage / path.name)
        for path in (*targets, paths.record):
            publish(stage / path.name, path)
    if removed := [path.name.removeprefix(paths.prefix) for path in stale]:
        log.info("%s: removed, as the new result has none: %s", paths.name, ", ".join(removed))
    forget_failure(paths)
    return record
