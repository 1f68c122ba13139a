"""The one rule about users' changes: a file that voxopf did not write is never lost.

A file is ours if the digest of its content is known. The digests of a scan's files stand in its
record, so that they travel with it. Those of the files that a cohort shares stand in the ledger.
"""

import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from voxopf.core.errors import log
from voxopf.io.scratch import Scratch, publish
from voxopf.io.tables import content_digest, digest, files_digest, format_json
from voxopf.outputs.layout import KEPT, LEDGER
from voxopf.results.record import Record


def seal(record: Record) -> Record:
    """Return the record with a digest of all else that it says."""
    rest = {key: value for key, value in record.items() if key != "digest"}
    return record | Record(digest=digest(json.loads(format_json(rest))))


def is_record_ours(path: Path) -> bool:
    """Return whether a record is as it was written. One from before 0.4 has no digest to tell."""
    record = json.loads(path.read_text("utf-8"))
    return "digest" not in record or seal(record) == record


def is_output_ours(path: Path, record: Record) -> bool:
    """Return whether a file is as its record lists it. Before 0.4, only sizes were listed."""
    if "output_digests" in record:
        return record["output_digests"].get(path.name) == content_digest(path)
    sizes = dict(zip(record.get("outputs", ()), record.get("output_bytes", ()), strict=False))
    return sizes.get(path.name) == (path.stat().st_size if path.is_file() else 0)


def digest_if_ours(path: Path, record: Record) -> str | None:
    """Return the digest to list a file with again. It is None if that cannot vouch for the file."""
    if "output_digests" in record:
        return record["output_digests"].get(path.name)
    return content_digest(path) if is_output_ours(path, record) else None


def keep(root: Path, paths: Sequence[Path], why: str) -> None:
    """Copy files that are about to be replaced into a folder of their own, and say where."""
    folder = root / KEPT / files_digest(paths)[:8]
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        if path.is_dir():
            shutil.copytree(path, folder / path.name, dirs_exist_ok=True)
        else:
            shutil.copyfile(path, folder / path.name)
    log.warning("%s: %s, so it is kept as %s", paths[0], why, folder / paths[0].name)


def replace_shared(root: Path, contents: dict[str, bytes | None], are_at_risk: bool) -> None:
    """Write the files that a cohort shares, or remove those whose content is None.

    Files that ``are_at_risk`` hold what no record holds any more, and are kept even if ours.
    """
    with Scratch(root, is_private=False) as stage:
        digests = {}
        for name, content in contents.items():
            if content is not None:
                (stage / name).write_bytes(content)
                digests[name] = content_digest(stage / name)
        # The ledger only grows, and learns of a file before that appears. So jobs need no lock.
        lines = {f"{own}  {name}\n" for name, own in digests.items()}
        if new_lines := lines - _read_ledger(root):
            with (root / LEDGER).open("a", encoding="utf-8", newline="") as ledger:
                ledger.write("".join(sorted(new_lines)))
        for name in contents:
            if (found := content_digest(root / name)) != digests.get(name):
                _replace(root / name, found, stage / name, are_at_risk)


def _replace(path: Path, found: str | None, staged: Path, is_at_risk: bool) -> None:
    if found and f"{found}  {path.name}\n" not in _read_ledger(path.parent):
        if not staged.exists():  # Nothing of ours needs its place.
            return
        keep(path.parent, [path], "is not as this release wrote it")
    elif found and is_at_risk:
        keep(path.parent, [path], "tells of results that are no longer here")
    if staged.exists():
        publish(staged, path)
    else:
        path.unlink(missing_ok=True)


def first_digest(root: Path, name: str, text: str) -> str:
    """Return the digest of the first shared file of this name, or else that of its ``text``."""
    lines = (
        (root / LEDGER).read_text("utf-8", "replace").splitlines()
        if (root / LEDGER).exists()
        else []
    )
    earlier = (line.split()[0] for line in lines if line.endswith(f"  {name}"))
    return next(earlier, hashlib.sha256(text.encode("utf-8", "backslashreplace")).hexdigest())


def _read_ledger(root: Path) -> set[str]:
    if not (root / LEDGER).exists():
        return set()
    return {*(root / LEDGER).read_text("utf-8", "replace").splitlines(keepends=True)}
