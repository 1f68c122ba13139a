"""Putting a result into an output folder, so that nothing there is lost or left half-written.

Files are made in a scratch folder and then renamed. ``NAME_dseg.json`` lists them, and is the last
to say "ok": a result counts as complete only then.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from voxopf.core.errors import Occupied, VoxopfError
from voxopf.core.parallel import Runner
from voxopf.io import freesurfer, schemes
from voxopf.io.scratch import Scratch, publish, refuse_to_replace, stage_has_rival, write_text
from voxopf.io.stores import write_store
from voxopf.io.tables import format_json
from voxopf.outputs import derivative
from voxopf.outputs.earlier import EarlierResult, sizes
from voxopf.outputs.identity import Identity
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.maps import LABELS, STRUCTURES
from voxopf.segment.record import Record
from voxopf.segment.segmentation import Segmentation


def forget_failure(paths: OutputPaths) -> None:
    if read_record(paths.failure):
        paths.failure.unlink()


def _small_files(result: Segmentation, record: Record, paths: OutputPaths) -> dict[Path, bytes]:
    """All but the maps and the record."""
    settings, pictures = result.plan.settings, {}
    texts = {paths.sidecar(LABELS, ".tsv"): schemes.format_scheme(result.plan.written)}
    if STRUCTURES in result.maps.stores:
        texts[paths.sidecar(STRUCTURES, ".tsv")] = schemes.format_scheme(freesurfer.STRUCTURES)
    for key in result.maps.stores if paths.bids else ():
        if key != LABELS and (fields := derivative.sidecar(key, result, paths)):
            texts[paths.map(key, "json", result.plan.codes)] = format_json(fields)
    if settings.report:
        from voxopf.quality import report, stacks, view

        shown = view.of_segmentation(result)
        texts[paths.report] = report.page(paths.name, shown, record)
        pictures[paths.thumbnail] = stacks.thumbnail(shown)
    return {
        path: text.encode("utf-8", "backslashreplace") for path, text in texts.items()
    } | pictures


def write(
    result: Segmentation,
    record: Record,
    paths: OutputPaths,
    identity: Identity,
    inputs: Iterable[Path],
    overwrite: bool,
    runner: Runner,
) -> Record:
    """Write all of a result's files, and return its record as it was written."""
    plan, grid, earlier = result.plan, result.maps.grid, EarlierResult(paths)
    stores = result.maps.stores.items()
    maps = {paths.map(key, plan.settings.format, plan.codes): store for key, store in stores}
    small = _small_files(result, record, paths)
    targets, owned = [*maps, *small], earlier.files
    refuse_to_replace([*targets, *owned, paths.record], inputs)
    if not overwrite:
        for target in (*targets, *([] if owned else [paths.record])):
            if target.exists() and target not in owned:
                raise VoxopfError(
                    f"{target}: exists, and is not voxopf's; move it, or give --overwrite"
                )
        earlier.check_job(identity)
    known_by = Record(
        fingerprint=identity.fingerprint,
        algorithm=identity.algorithm,
        source=identity.source,
        scan_digest=identity.scan_digest,
    )
    with Scratch(paths.folder) as stage:
        runner.local().map("Writing", lambda p: write_store(stage / p.name, maps[p], grid), [*maps])
        for path, content in small.items():
            (stage / path.name).write_bytes(content)
        record = Record(name=paths.name, status="ok") | record | known_by
        record["outputs"] = [path.name for path in targets]
        record["output_bytes"] = sizes(stage / path.name for path in targets)
        fields = derivative.sidecar(LABELS, result, paths) if paths.bids else {}
        (stage / paths.record.name).write_text(format_json({**fields, **record}), "utf-8")
        # Whichever job looks second sees the other's record, staged or published.
        if (
            stage_has_rival(stage / paths.record.name)
            or read_record(paths.record) != earlier.record
        ):
            raise Occupied(f"{paths.record}: another job is writing a result of this name; rerun")
        every = sorted({path.name for path in (*targets, *owned)})
        interim = Record(name=paths.name, status="incomplete", outputs=every) | known_by
        write_text(paths.record, format_json(interim))
        for stale in {*owned} - {*targets}:
            if os.path.lexists(stale):
                stale.rename(stage / stale.name)
        for path in (*targets, paths.record):
            publish(stage / path.name, path)
    forget_failure(paths)
    return record
