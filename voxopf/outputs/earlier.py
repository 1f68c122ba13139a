"""The result that an earlier run left under a name: whether it is whole, and the same."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from voxopf.core.errors import Occupied
from voxopf.geometry import boxes
from voxopf.io.tables import content_digest
from voxopf.io.volume import Volume
from voxopf.options import Settings, flag
from voxopf.outputs.identity import Identity
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import read_record, sealed
from voxopf.segment.maps import LABELS, Map
from voxopf.segment.record import Record

_MEND = "give --overwrite to replace it, or use another folder or name"
_KEEP_EDITS = "to keep the changes, give a copy of the file as --edits, with --overwrite"


def sizes(paths: Iterable[Path]) -> list[int | None]:
    return [p.stat().st_size if p.is_file() else 0 if p.is_dir() else None for p in paths]


class EarlierResult:
    """Its ``record`` is empty if there is none."""

    def __init__(self, paths: OutputPaths) -> None:
        self.paths = paths.as_found()
        self.record = read_record(self.paths.record)
        self.is_finished = self.record.get("status") == "ok"

    @property
    def files(self) -> list[Path]:
        """Those that it says it wrote."""
        start, listed = self.paths.prefix, self.record.get("outputs", [])
        return [self.paths.folder / n for n in listed if Path(n).name == n and n.startswith(start)]

    @property
    def is_whole(self) -> bool:
        return sizes(self.files) == self.record["output_bytes"]

    def check_untouched(self) -> None:
        """Refuse if a file that it wrote has since been changed. Before 0.4, only sizes tell."""
        digests = self.record.get("output_digests")
        listed = dict(zip(self.record["outputs"], self.record["output_bytes"], strict=False))
        for path in filter(Path.exists, self.files):
            if digests:
                changed = digests.get(path.name) not in (None, content_digest(path))
            else:  # Its maps are compared anyway, and its tables are kept.
                changed = path.suffix in (".html", ".json") and [listed[path.name]] != sizes([path])
            if changed:
                are_labels = path == self.paths.map(LABELS, str(self.record["settings"]["format"]))
                raise self._changed(path, _KEEP_EDITS if are_labels else "move it to keep it")

    @property
    def record_is_untouched(self) -> bool:
        return "digest" not in self.record or sealed(self.record) == self.record

    def check_record(self) -> None:
        if not self.record_is_untouched:
            raise self._changed(self.paths.record, "copy it elsewhere to keep it")

    def _changed(self, path: Path, keep: str) -> Occupied:
        return Occupied(
            f"{path}: was changed since voxopf wrote it; {keep}. --overwrite alone replaces it"
        )

    def extras(self, settings: Settings) -> dict[str, object]:
        """Those that it was made with."""
        return {name: on for name in settings.extras if (on := self.record["settings"].get(name))}

    def with_its_extras(self, settings: Settings) -> Settings:
        if not settings.space and self.record.get("template_convention") == "appearance":
            settings = replace(settings, convention="appearance")
        return replace(settings, **self.extras(settings))  # type: ignore[arg-type]

    def check_job(self, identity: Identity) -> None:
        """Refuse to replace a user's changes or another job's result. Edits need no repeating."""
        self.check_untouched()
        if self.paths.has_old_names:
            version = self.record["versions"]["voxopf"]
            cause = f"was made by voxopf {version}, whose names for BIDS files were others"
            raise Occupied(f"{self.paths.record}: {cause}; {_MEND}")
        settings, inputs = self.record["settings"], self.record.get("inputs", {})
        for name, value in identity.settings.items():
            if (made := settings.get(name, value)) != value:
                given = f"with {flag(name)} {made}".removesuffix(" True")
                is_off = made is None or made is False
                raise self._other(f"made without {flag(name)}" if is_off else f"made {given}")
        # Before 0.4 a record did not list its inputs. Its maps and scores then decide.
        for role in sorted({*inputs, *identity.inputs}) if inputs else ():
            name = "scan" if role == "image" else flag(role.rstrip("0123456789"))
            if role not in inputs:
                raise self._other(f"made without {name}")
            if role not in identity.inputs and role != "edits":
                raise self._other(f"made with {name}")
            if len({inputs.get(role), identity.inputs.get(role)} - {None}) > 1:
                raise self._other(f"made with another {name}")

    def is_all_that_is_asked(self, identity: Identity, settings: Settings) -> bool:
        """Whether it is known to be all that this job would make."""
        made_there = self.record.get("template_convention")
        return (
            self.record.get("algorithm") == identity.algorithm
            and identity.inputs.items() <= self.record.get("inputs", {}).items()
            and all(self.record["settings"].get(name) for name, on in settings.extras.items() if on)
            and (not settings.space or made_there == settings.template_convention)
            and self.is_whole
        )

    def check_result(self, record: Record, maps: dict[Path, tuple[Map, Volume]]) -> None:
        """Refuse unless its scores, and those of its maps that are still there, are the same."""
        for path, (key, new) in maps.items():
            if path in self.files and path.exists() and not self._holds(key, path, new):
                raise self.differs(record, "labels" if key == LABELS else f"{key.key} maps")
        if self.record.get("dice") != record.get("dice"):
            raise self._other("made with another --truth")
        edited = {r.get("edits", {}).get("changed_lesion_voxels", 0) for r in (self.record, record)}
        if len(edited) > 1:  # The labels do not show them.
            raise self._other("made with other edits of its lesions")

    def differs(self, record: Record, what: str) -> Occupied:
        if self.record.get("algorithm") == record["algorithm"]:
            return self._other(f"its {what} differ")
        version = self.record["versions"]["voxopf"]
        cause = f"was made by voxopf {version}, and its {what} would now differ"
        edited = f" (if you edited them: {_KEEP_EDITS})" if what == "labels" else ""
        return Occupied(f"{self.paths.record}: {cause}{edited}; {_MEND}")

    def _holds(self, key: Map, path: Path, new: Volume) -> bool:
        old = key.open(path, path.parent)
        tiles = boxes.tiles(boxes.whole(new.grid.shape), 128)
        return (
            old.grid.shape == new.grid.shape
            and np.allclose(old.grid.affine, new.grid.affine, atol=1e-3)
            and all(np.array_equal(old.raw(tile), new.raw(tile)) for tile in tiles)
        )

    def _other(self, how: str) -> Occupied:
        cause = f"holds a result for other input or settings ({how})"
        return Occupied(f"{self.paths.record}: {cause}; {_MEND}")
