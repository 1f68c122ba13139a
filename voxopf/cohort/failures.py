"""This module records why a scan of a batch failed, in a file that names no path."""

import glob
import os
import re
from contextlib import suppress

from voxopf.cohort.naming import BatchEntry
from voxopf.core.errors import Occupied, one_line
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_json
from voxopf.results import privacy
from voxopf.results.record import FORMAT, Record


def record_failure(entry: BatchEntry, error: Exception, had_a_result: bool) -> Record:
    """Write NAME_failed.json, so that the summary shows the failure, and return its record.

    The file names no path, but the returned record does. No file is written for a scan that was
    refused only because another job wrote its result first.
    """
    inputs, status = entry.inputs, "refused" if isinstance(error, Occupied) else "failed"
    record = Record(name=entry.paths.name, status=status, error=one_line(error))
    record |= Record(record_format=FORMAT, input=str(inputs.path), inputs={"image": None})
    record["location"] = privacy.location_of(inputs.path)
    if os.path.exists(inputs.path):  # noqa: PTH110
        record["folder_location"] = privacy.location_of(inputs.path.parent)
        with suppress(OSError):  # The scan may be unreadable.
            record["inputs"]["image"] = None if entry.problem else inputs.digests["image"]
    if entry.problem and not entry.paths.bids:  # A series' description may name the patient.
        cause = re.search("slices are missing|holds \\d+ series|has no series", record["error"])
        why = f"The DICOM series was not converted{f': {cause[0]}' if cause else ''}."
        written = record | Record(input="DICOM", error=why)
    else:
        titles = privacy.titles_of(inputs.named_files())
        own = entry.paths.folder.glob(glob.escape(entry.paths.prefix) + "*")
        titles = {path: path.name for path in own} | titles
        written = privacy.without_paths(record, titles, [entry.paths.folder])
        written = privacy.under_its_name(written | Record(input=inputs.path.name), entry.paths.bids)
    if status == "failed" or had_a_result:
        write_text(entry.paths.failure, format_json(written))
    return record
