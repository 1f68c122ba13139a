"""A result folder, flat or BIDS: its records, and the one writer of a scan's files.

Files are made in a scratch folder and then renamed. ``NAME_dseg.json`` lists them, and is renamed
last, so a kill at any moment leaves a record that is true.
"""

import os
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import cast

from voxopf.core.errors import Occupied, UsageError, VoxopfError, log
from voxopf.core.parallel import Runner
from voxopf.io import names
from voxopf.io.scratch import InputFiles, Scratch, publish, stage_has_rival, write_text
from voxopf.io.stores import write_store
from voxopf.io.tables import content_digest, format_json
from voxopf.io.volume import Volume
from voxopf.labels import schemes
from voxopf.outputs import derivative, ledger
from voxopf.outputs.layout import FAILURE, RECORD, OutputPaths
from voxopf.outputs.reading import read_record
from voxopf.products import catalogue
from voxopf.results import privacy
from voxopf.results.maps import LABELS
from voxopf.results.record import FORMAT, Record
from voxopf.results.result import Result

_Content = Volume | bytes


class Folder:
    """The folder at ``root``. No file of the ``inputs`` is ever replaced in it."""

    def __init__(self, root: Path, inputs: Iterable[Path] | InputFiles = ()) -> None:
        self.root = root
        self.inputs = inputs if isinstance(inputs, InputFiles) else InputFiles(inputs)

    def check(self) -> None:
        """Refuse a root that cannot be a result folder."""
        if self.root.exists() and not self.root.is_dir():
            raise VoxopfError(f"{self.root}: is a file; give a folder to write into")
        if not self.root.exists() and names.suffix(self.root):
            raise UsageError(f"{self.root}: is named like an image; give a folder to write into")

    def record_files(self) -> list[Path]:
        """Return the files of all records and failures. In BIDS they lie in subfolders too."""
        patterns = [f"*_{RECORD}", f"*_{FAILURE}"]
        if derivative.is_ours(self.root):
            patterns += [f"sub-*/**/{pattern}" for pattern in patterns]
        return sorted(path for pattern in patterns for path in self.root.glob(pattern))

    def records(self, files: Iterable[Path] | None = None) -> dict[OutputPaths, Record]:
        """Return each scan's record, from all the folder's ``files`` or from some.

        A failure is the later news, since a success removes its file. After a refusal the earlier
        result's figures stand, with that status.
        """
        records: dict[OutputPaths, Record] = {}
        files = self.record_files() if files is None else files
        for path in sorted(files, key=lambda path: path.name.endswith(FAILURE)):
            is_bids = path.parent != self.root
            if not (record := read_record(path, is_bids)):
                continue
            if path.name.endswith(RECORD):
                records[OutputPaths.of_record(path, is_bids)] = record
                continue
            paths = OutputPaths(path.parent, path.name.removesuffix(f"_{FAILURE}"), is_bids)
            if record["status"] != "refused":
                records[paths] = record
            elif paths in records:
                records[paths] |= Record(status="refused", error=record["error"])
        return dict(sorted(records.items(), key=lambda item: (item[0].folder, f"{item[0].name}_")))

    def forget_deleted_scans(self, scans: Iterable[Path]) -> None:
        """Remove the failures of scans that lay beside these ``scans``, and have been deleted."""
        failures = {p: read_record(p) for p in self.record_files() if p.name.endswith(FAILURE)}
        for parent in {scan.parent for scan in scans} if failures else ():
            here = privacy.location_of(parent)
            own = {p: r for p, r in failures.items() if r.get("folder_location") == here}
            with suppress(OSError):  # The scans' disk may be out of reach.
                present = {*map(privacy.location_of, parent.iterdir())} if own else set()
                for path in (p for p, record in own.items() if record["location"] not in present):
                    path.unlink()

    def write(
        self,
        paths: OutputPaths,
        result: Result,
        pages: Mapping[Path, bytes],
        earlier: Record,
        overwrite: bool,
        runner: Runner,
    ) -> Record:
        """Write a result in place of the ``earlier`` one, and return its record as it was written.

        A map that the result has read from its place in this folder stays untouched.
        """
        old_paths = paths.as_found()
        listed = (name for name in earlier.get("outputs", ()) if Path(name).name == name)
        owned = [paths.folder / name for name in listed if name.startswith(paths.prefix)]
        contents = {**_contents(paths, result), **pages}
        # A table goes with its map, so one that the user has changed stays if the map does.
        stays = [path for path in contents if path in owned and _is_in_place(path, contents)]
        targets = [path for path in contents if path not in stays]
        stale = [path for path in owned if path not in contents and os.path.lexists(path)]
        if old_paths.record != paths.record:
            stale.append(old_paths.record)
        self.inputs.protect([*targets, *stale, paths.record])
        with Scratch(paths.folder, is_private=False) as stage:
            runner.local().map("Writing", lambda p: _stage(stage / p.name, contents[p]), targets)
            digests = {path.name: content_digest(stage / path.name) for path in targets}
            targets = [path for path in targets if content_digest(path) != digests[path.name]]
            replaced = [path for path in targets if os.path.lexists(path)] + stale
            foreign = [path for path in replaced if path not in (*owned, old_paths.record)]
            foreign += [paths.record] if paths.record.exists() and not earlier else []
            if foreign and not overwrite:
                mend = "move it, or give --overwrite"
                raise VoxopfError(f"{foreign[0]}: exists, and is not voxopf's; {mend}")
            digests |= {path.name: ledger.digest_if_ours(path, result.record) for path in stays}
            record = _finished(paths, result, {path.name: digests[path.name] for path in contents})
            (stage / paths.record.name).write_text(format_json(record), "utf-8")
            # Whichever job looks second sees the other's record, staged or published.
            has_rival = stage_has_rival(stage / paths.record.name)
            if has_rival or read_record(paths.as_found().record, paths.bids) != earlier:
                raise Occupied(
                    f"{paths.record}: another job is writing a result of this name; rerun"
                )
            self._keep_users_work(old_paths, earlier, replaced, overwrite)
            if overwrite and replaced:  # Until the last rename, old and new files are mixed.
                write_text(paths.record, format_json(_incomplete(record, owned)))
            for number, path in enumerate(stale):
                path.rename(stage / f"stale-{number}")
            for path in (*targets, paths.record):
                publish(stage / path.name, path)
        if removed := [path.name.removeprefix(paths.prefix) for path in stale]:
            log.info("%s: removed, as the new result has none: %s", paths.name, ", ".join(removed))
        forget_failure(paths)
        return record

    def _keep_users_work(
        self, paths: OutputPaths, earlier: Record, replaced: list[Path], overwrite: bool
    ) -> None:
        """Keep each file that the user has changed, and labels that hold their corrections."""
        regions = catalogue.maps(catalogue.keys_in(earlier))
        corrected = [key for key in regions if earlier.get(key.corrected_key)]
        corrected += [LABELS] if "edits" in earlier else []
        for key in corrected if earlier.get("status") == "ok" else ():
            files = [paths.map(key, kind) for kind in (str(earlier["settings"]["format"]), "tsv")]
            if files[0] in replaced:
                why = "holds corrections, which can be given again as --edits"
                ledger.keep(self.root, [*filter(Path.exists, files)], why)
                replaced = [path for path in replaced if path not in files]
        for path in replaced:
            if path != paths.record and not ledger.is_output_ours(path, earlier):
                ledger.keep(self.root, [path], "is not as voxopf wrote it")
            elif names.suffix(path) and not overwrite and earlier["status"] == "ok":
                ledger.keep(self.root, [path], "is made anew")
        if paths.record.exists() and not (earlier and ledger.is_record_ours(paths.record)):
            ledger.keep(self.root, [paths.record], "is not as voxopf wrote it")


def forget_failure(paths: OutputPaths) -> None:
    if read_record(paths.failure):
        paths.failure.unlink()


def _contents(paths: OutputPaths, result: Result) -> dict[Path, _Content]:
    """Return a result's maps by path, and then their tables and sidecars."""
    file_format = str(result.record["settings"]["format"])
    written = {key: volume for key, volume in result.maps.items() if key.name}
    contents: dict[Path, _Content] = {paths.map(key, file_format): v for key, v in written.items()}
    for key in written:
        if key.table and not key.name.endswith("_mask"):
            contents[paths.map(key, "tsv")] = schemes.format_scheme(key.table, key.colours).encode()
        if paths.bids and key.sidecar and key != LABELS:
            sidecar = derivative.sidecar(key, result.record, paths)
            contents[paths.map(key, "json")] = format_json(sidecar).encode()
    return contents


def _is_in_place(path: Path, contents: Mapping[Path, _Content]) -> bool:
    """Return whether this file, or the map that it describes, was read from where it belongs."""
    own = (p for p in contents if p == path or names.stem(p) == path.stem != p.name)
    maps = {p: volume for p in own if isinstance(volume := contents[p], Volume)}
    return path.exists() and any(volume.files[:1] == (p,) for p, volume in maps.items())


def _stage(path: Path, content: _Content) -> None:
    if isinstance(content, bytes):
        path.write_bytes(content)
    elif not content.files:
        write_store(path, content)
    elif content.files[0].is_dir():
        shutil.copytree(content.files[0], path)
    else:
        shutil.copyfile(content.files[0], path)


def _finished(paths: OutputPaths, result: Result, digests: dict[str, str | None]) -> Record:
    """Return a result's record as its file holds it."""
    record = Record(name=paths.name, status="ok") | result.record
    record |= Record(name=paths.name, contrast_in_names=paths.contrast)
    record |= Record(outputs=[*digests], output_digests=digests)
    record.pop("output_bytes", None)
    sidecar = derivative.sidecar(LABELS, record, paths) if paths.bids else {}
    return ledger.seal(cast(Record, sidecar) | record)


def _incomplete(record: Record, owned: list[Path]) -> Record:
    """Return a record that owns the files of both the earlier result and the new one."""
    return Record(
        record_format=FORMAT,
        name=record["name"],
        status="incomplete",
        input=record["input"],
        inputs=record["inputs"],
        location=record.get("location"),
        outputs=[*dict.fromkeys([*record["outputs"], *(path.name for path in owned)])],
        output_digests=record["output_digests"],
    )
