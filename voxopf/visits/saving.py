"""This module writes a subject's record of change, its page and its maps."""

import itertools
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from voxopf.cohort.changes import ChangeRecord, page_of, read_change
from voxopf.core.errors import Occupied
from voxopf.io import names
from voxopf.io.scratch import Scratch
from voxopf.io.stores import write_store
from voxopf.io.tables import format_json
from voxopf.labels import schemes
from voxopf.outputs import ledger
from voxopf.outputs.layout import CHANGE_RECORD, OutputPaths
from voxopf.results.maps import Map
from voxopf.visits import lesions
from voxopf.visits.measuring import Measured
from voxopf.visits.visit import Visit

LESION_CHANGE = Map(
    "lesion change",
    "u1",
    "desc-lesionchange_dseg",
    table=lesions.KINDS,
    own_colours=lesions.COLOURS,
)


def record_path(root: Path, subject: str, is_bids: bool) -> Path:
    names.check_name(subject)
    return (root / subject if is_bids else root) / f"{names.as_name(subject)}_{CHANGE_RECORD}"


def check_replaceable(path: Path, visits: Sequence[str], overwrite: bool) -> None:
    """Refuse to replace a record that has a visit which is not given now."""
    earlier = (visit["name"] for visit in read_change(path).get("visits", ()))
    if (lost := [name for name in earlier if name not in visits]) and not overwrite:
        raise Occupied(
            f"{path}: has the visit {lost[0]}, which is not given now; give every visit, or "
            "--overwrite, or another subject's name"
        )


def check_keeps_lesions(path: Path, visits: Sequence[Visit], overwrite: bool) -> None:
    """Refuse to replace a record that has lesions' changes, if a FLAIR of theirs is not given."""
    has_flair = {visit.name for visit in visits if visit.flair}
    for pair in itertools.pairwise(() if overwrite else read_change(path).get("visits", ())):
        lacking = [own["name"] for own in pair if own["name"] not in has_flair]
        if pair[1].get("new_lesion_count") is not None and lacking:
            raise Occupied(
                f"{path}: has the lesions' changes, but the FLAIR of {lacking[0]} is not given "
                "now; give each visit's scan with its --channel, or --overwrite"
            )


def save(
    root: Path, path: Path, subject: str, measured: Measured, visits: Sequence[OutputPaths]
) -> ChangeRecord:
    """Write the files, the record at ``path`` last. Any that the user has changed are kept."""
    record: ChangeRecord = {"subject": subject, **measured.record}
    record["visits"] = [
        own | {"name": paths.name} for own, paths in zip(record["visits"], visits, strict=True)
    ]
    contents: dict[Path, bytes | None] = {}
    for number, change in measured.lesions.items():
        with Scratch(root) as stage:
            write_store(staged := stage / "map.nii.gz", change.map)
            contents[visits[number].map(LESION_CHANGE, "nifti")] = staged.read_bytes()
        table = schemes.format_scheme(lesions.KINDS, lesions.COLOURS)
        contents[visits[number].map(LESION_CHANGE, "tsv")] = table.encode()
    if find_spec("jinja2") and find_spec("matplotlib"):
        from voxopf.visits import page

        text = page.page(record, measured)
        contents[page_of(path)] = text.encode("utf-8", "backslashreplace")
    record["outputs"] = [own.relative_to(root).as_posix() for own in contents]
    earlier = (
        root / name for name in read_change(path).get("outputs", ()) if ".." not in Path(name).parts
    )
    contents = dict.fromkeys(own for own in earlier if own.is_relative_to(root)) | contents
    for own, content in (*contents.items(), (path, format_json(record).encode())):
        ledger.replace_shared(own.parent, {own.name: content}, are_at_risk=False)
    return record
