"""Putting a scan's result into a folder, which may hold an earlier one."""

from dataclasses import replace
from pathlib import Path

from voxopf.core.errors import Occupied, VoxopfError
from voxopf.core.parallel import Runner
from voxopf.options import Settings
from voxopf.outputs import ledger
from voxopf.outputs.folder import Folder, forget_failure
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.reading import paths_of, read_record, read_result
from voxopf.pipeline.extending import Extension
from voxopf.pipeline.jobs import for_scan
from voxopf.pipeline.segmenting import prepare, segment
from voxopf.products import making
from voxopf.results import privacy
from voxopf.results.maps import LABELS, LESION_VOXELS, MASK, Maps
from voxopf.results.record import Record
from voxopf.results.result import Result
from voxopf.segment.adopting import have_same_map
from voxopf.segment.identity import Job, find_difference
from voxopf.segment.inputs import Inputs
from voxopf.segment.prepared import PreparedScan
from voxopf.segment.resources import Resources
from voxopf.segment.segmentation import Segmentation

STALE = "has changed since its volumes were counted; run 'voxopf segment' on its scan again"


def segment_into(
    folder: Folder,
    paths: OutputPaths,
    inputs: Inputs,
    job: Job,
    resources: Resources,
    overwrite: bool,
) -> Record:
    """Give a scan's file the result that the job asks for, and return its record.

    A result that is there already only gains what it lacks. If that is nothing, its record is
    returned with the status "skipped".
    """
    job, inputs = for_scan(job, inputs)
    paths.check_length(key for product in making.asked_for(job.settings) for key in product.maps)
    place = Record(location=privacy.location_of(inputs.path))
    if paths.bids:
        place["sources"] = [Path(str(path)).name for path in (inputs.image, *inputs.channels)]
    earlier = read_record(paths.as_found().record, paths.bids)
    if overwrite or not inputs.path.exists() or not _stands(paths, earlier):
        outcome = segment(prepare(inputs, job, resources))
        result = replace(outcome.result, record=outcome.result.record | place)
        return _write(
            folder, paths, result, outcome.segmentation, earlier, overwrite, resources.runner
        )
    paths = paths_of(paths.as_found().record, earlier)
    asked = job.identify(inputs)
    _check_same_job(paths, earlier, asked, job.settings)
    extension = Extension(paths, earlier, asked, inputs, job, resources)
    if not extension.is_same_scan():
        raise _occupied(paths, "its labels differ")
    if not extension.has_work:
        forget_failure(paths)
        return earlier | Record(status="skipped")
    result = extension.make()
    result = replace(result, record=result.record | place)
    scan = extension.prepared if result.record["settings"].get("report") else None
    return _write(folder, paths, result, scan, earlier, False, resources.runner)


def save(
    folder: Folder,
    paths: OutputPaths,
    result: Result,
    scan: Segmentation | None,
    overwrite: bool,
) -> Record:
    """Write a result that is in hand. One that is there already must have the same labels."""
    paths.check_length(result.maps)
    for file in find_edited_files(result):
        raise VoxopfError(f"{file}: {STALE}")
    earlier = read_record(paths.record)
    if _stands(paths, earlier) and not overwrite:
        _check_same_job(paths, earlier, result.record, scan.plan.settings if scan else Settings())
        saved = read_result(paths.record)
        if not have_same_map(result, saved):
            raise _occupied(paths, "its labels differ")
        is_edited = "edits" in earlier or "edits" in result.record
        has_lesions = is_edited and LESION_VOXELS in saved.maps.keys() & result.maps.keys()
        if has_lesions and not have_same_map(result, saved, LESION_VOXELS):
            raise _occupied(paths, "made with other edits of its lesions")
        if result.record.get("dice") != earlier.get("dice"):
            raise _occupied(paths, "made with another --truth")
        result = _join(saved, result)
    return _write(folder, paths, result, scan, earlier, overwrite, Runner())


def find_edited_files(result: Result) -> list[Path]:
    """Return the files of a loaded result's label maps that changed after they were counted."""
    counted = (own for key, own in result.maps.items() if key == LABELS or key.table_key)
    return [f for own in counted for f in own.files if not ledger.is_output_ours(f, result.record)]


def _join(saved: Result, fresh: Result) -> Result:
    """Return a result with the maps and measures of two whose labels are the same."""
    then, now = saved.record, fresh.record
    record = then | now
    if "edits" in then:
        record["edits"] = then["edits"]
    record["settings"] = now["settings"] | {name: on for name, on in then["settings"].items() if on}
    made = {name: how for name, how in now["products"].items() if how["made_with"]}
    record["products"] = now["products"] | then["products"] | made
    record["inputs"] = now["inputs"] | {role: own for role, own in then["inputs"].items() if own}
    return Result(record, Maps(saved.maps | fresh.maps | saved.maps.only(LABELS, MASK)))


def _stands(paths: OutputPaths, earlier: Record) -> bool:
    """Return whether the folder holds a finished result of this name, with its labels."""
    if earlier.get("status") != "ok":
        return False
    return paths.as_found().map(LABELS, str(earlier["settings"]["format"])).exists()


def _check_same_job(paths: OutputPaths, earlier: Record, asked: Record, settings: Settings) -> None:
    if difference := find_difference(earlier, asked, settings.extras):
        raise _occupied(paths, difference)


def _occupied(paths: OutputPaths, how: str) -> Occupied:
    return Occupied(
        f"{paths.record}: holds a result for other input or settings ({how}); "
        "give --overwrite to replace it, or use another folder or name"
    )


def _write(
    folder: Folder,
    paths: OutputPaths,
    result: Result,
    scan: Segmentation | PreparedScan | None,
    earlier: Record,
    overwrite: bool,
    runner: Runner,
) -> Record:
    """Write a result with its report, if it is to have one and the ``scan`` is there to show."""
    record = privacy.under_its_name(result.record | Record(name=paths.name), paths.bids)
    paths = replace(paths, contrast=record.get("contrast_in_names", record["contrasts"][0]))
    pages = {}
    if record["settings"].get("report") and scan:
        from voxopf.pictures import thumbnail, view
        from voxopf.report import scan_page

        shown = view.of_result(result, scan.survey, scan.truth, cropped=True)
        named, depth = replace(result, record=record), len(paths.from_root)
        page = scan_page.page(paths.name, depth, named, scan.survey, shown)
        pages[paths.report] = page.encode("utf-8", "backslashreplace")
        pages[paths.thumbnail] = thumbnail.of(shown)
    elif result.maps[LABELS].files[:1] == (paths.map(LABELS, str(record["settings"]["format"])),):
        saved = (path for path in (paths.report, paths.thumbnail) if path.exists())
        pages = {path: path.read_bytes() for path in saved if ledger.is_output_ours(path, earlier)}
    return folder.write(paths, replace(result, record=record), pages, earlier, overwrite, runner)
