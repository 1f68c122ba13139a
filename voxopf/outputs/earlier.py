"""The result that an earlier run left under a name: whether it is whole, and the same."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from voxopf.core import boxes
from voxopf.core.errors import Occupied
from voxopf.io.images import open_volume
from voxopf.outputs.identity import Identity
from voxopf.outputs.layout import OutputPaths
from voxopf.outputs.record import read_record
from voxopf.segment.maps import LABELS
from voxopf.segment.segmentation import Segmentation

_MEND = "give --overwrite to replace it, or use another folder or name"
_EXTRAS = ("structures", "masks", "probabilities", "pve", "save_corrected", "report")


def sizes(paths: Iterable[Path]) -> list[int | None]:
    return [p.stat().st_size if p.is_file() else 0 if p.is_dir() else None for p in paths]


class EarlierResult:
    """Its ``record`` is empty if there is none."""

    def __init__(self, paths: OutputPaths) -> None:
        self._paths, self.record = paths, read_record(paths.record)

    @property
    def files(self) -> list[Path]:
        """Those that it says it wrote."""
        start, listed = self._paths.prefix, self.record.get("outputs", [])
        return [self._paths.folder / n for n in listed if Path(n).name == n and n.startswith(start)]

    def check_job(self, identity: Identity) -> None:
        """Refuse to replace the result of another job."""
        ours = (identity.fingerprint, identity.former)
        if self.record.get("status") == "ok" and self.record["fingerprint"] not in ours:
            extras = [key for key in _EXTRAS if self.record.get("settings", {}).get(key)]
            extras += ["truth"] if "dice" in self.record else []
            flags = " ".join(f"--{key.replace('_', '-')}" for key in extras)
            made = f" (made with {flags})" if flags else ""
            raise Occupied(
                f"{self._paths.record}: holds a result for other input or settings{made}; {_MEND}"
            )

    @property
    def is_whole(self) -> bool:
        return (
            self.record.get("status") == "ok" and sizes(self.files) == self.record["output_bytes"]
        )

    def is_current(self, identity: Identity) -> bool:
        return self.record.get("algorithm") == identity.algorithm

    def check_maps(self, result: Segmentation) -> None:
        """Refuse to replace what another algorithm made, if that differs from ``result``."""
        plan, tiles = result.plan, boxes.tiles(boxes.whole(result.maps.grid.shape), 128)
        for key in result.maps.stores if self.record.get("status") == "ok" else ():
            path = self._paths.map(key, plan.settings.format, plan.codes)
            if not path.exists():
                continue
            old = open_volume(path, scratch=self._paths.folder)
            if not all(np.array_equal(old.raw(t), result.maps.read(key, t)) for t in tiles):
                what = "labels" if key == LABELS else f"{key.kind} maps"
                version = self.record["versions"]["voxopf"]
                raise Occupied(
                    f"{self._paths.record}: was made by voxopf {version}, "
                    f"and its {what} would now differ; {_MEND}"
                )
