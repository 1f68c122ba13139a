"""Segmenting a batch of scans from Python."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from voxopf.api.arguments import Images, Models
from voxopf.cohort import discovery
from voxopf.cohort.batch import Batch
from voxopf.cohort.rows import Row, further_cells, summary_row
from voxopf.core.errors import UsageError, warn
from voxopf.io.contrasts import parse_contrasts
from voxopf.io.images import PathLike
from voxopf.options import MASK, MASKS, Running, Settings, Training, switch
from voxopf.outputs.reading import read_record
from voxopf.pipeline.jobs import open_job
from voxopf.segment.resources import open_resources


def segment_many(
    paths: PathLike | Iterable[PathLike],
    folder: PathLike,
    *,
    manifest: PathLike | None = None,
    model: Models | None = None,
    mask: PathLike = MASK,
    contrasts: str | Sequence[str] | None = None,
    series: int | str | Sequence[int | str] | None = None,
    priors: str = Settings.priors,
    convention: str | None = None,
    keep_abnormal: bool = False,
    tissues: str | Sequence[str] | None = None,
    truth_scheme: str | None = None,
    probabilities: bool = False,
    pve: bool = False,
    structures: bool = False,
    masks: bool = False,
    lesions: bool = False,
    space: str | None = None,
    parcels: bool = False,
    atlas: Images | None = None,
    measure: Images | None = None,
    save_corrected: bool = False,
    report: bool = False,
    format: str = Settings.format,
    overwrite: bool = False,
    method: str = Training.method,
    classifier: str = Training.classifier,
    kernel: str = Training.kernel,
    z1: int | None = Training.z1,
    z2: int | None = Training.z2,
    iterations: int = Training.iterations,
    seed: int = Training.seed,
    chunk: int = Running.chunk,
    threads: int | None = None,
    scheduler: str | None = None,
    scratch: PathLike | None = None,
) -> list[Row]:
    """Segment scans, or folders of scans, into ``folder``, as ``voxopf segment`` does.

    Finished scans are skipped, and one that fails gives a warning and a row that says why. The
    options are those of :func:`segment_volume`; a scan's own files go in the ``manifest``.

    Returns
    -------
    These scans' rows of ``summary.tsv``, with a further key for each structure's and parcel's
    volume, and for each parcel's thickness, as in ``ctx-lh-insula_thickness``.
    ``pandas.DataFrame`` takes them.
    """
    settings, running = Settings.of(locals()), Running.of(locals())
    images = [
        Path(p).expanduser() for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]
    if not images and not manifest:
        raise UsageError("give a scan, a folder of scans, or a manifest")
    folder, table = Path(folder).expanduser(), Path(manifest).expanduser() if manifest else None
    shared: dict[str, object] = (
        {"mask": mask if mask in MASKS else Path(mask).expanduser()} if mask else {}
    )
    shared["contrasts"] = parse_contrasts(contrasts)
    overwrite = switch("overwrite", overwrite)
    entries = discovery.find_scans(images, table, shared, folder, series)
    job, others = open_job(settings), (table,) if table else ()
    with open_resources(running, folder=folder) as resources:
        batch = Batch(entries, folder, job, resources, others, overwrite, fail_alone=True)
        records, rows = batch.run(lambda *_: None)
    for record in records:
        if "error" in record:
            warn(record["error"])
            rows[record["name"]] = summary_row(record)
    whole = (
        own if "error" in own else read_record(entry.paths.record)
        for entry, own in zip(entries, records, strict=True)
    )
    return [rows[record["name"]] | further_cells(record) for record in whole]
