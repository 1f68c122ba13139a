"""The gate through which every label map enters."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from voxopf.core import limits
from voxopf.core.errors import VoxopfError, log, warn
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.geometry.grids import Grid, overlap_of_grids
from voxopf.geometry.resampling import resample
from voxopf.geometry.transforms import Affine
from voxopf.io import schemes, sidecars
from voxopf.io.images import Source, open_volume
from voxopf.io.schemes import BACKGROUND, TISSUES, Scheme
from voxopf.io.volume import Volume

_SLACK = 0.1
_MOST_SHIFT_MM = 3.0
_GENERAL_TABLE = 100
"""Of a scheme with more classes, such as FreeSurfer's, only those in the map count."""


@dataclass(frozen=True, eq=False)
class LabelMap:
    """Class numbers on demand: 0 for none, and ``i + 1`` for ``names[i]``.

    ``assumed`` says that nothing declared the scheme.
    ``mapping`` takes voxels of the grid that asks to those of the file; None if they are the same.
    """

    volume: Volume
    scheme: Scheme
    names: tuple[str, ...]
    lookup: np.ndarray | None
    assumed: bool = False
    mapping: np.ndarray | None = None

    def classes(self, box: Box) -> np.ndarray:
        read, shape = self.volume.raw, self.volume.grid.shape
        if self.mapping is None:
            codes = _rounded(read(box))
        else:
            codes = _rounded(resample(read, shape, Affine(self.mapping), box, "nearest"))
        if self.lookup is None:
            return np.ascontiguousarray(codes != 0).view(np.uint8)
        return self.lookup[np.ascontiguousarray(codes, np.uint16)]

    def on(self, grid: Grid, transform: np.ndarray | None = None) -> "LabelMap":
        """Return the same labels on another grid, through the affines.

        ``transform`` takes that grid's world to the labels' own, if the head moved in between.
        """
        own, title = self.volume.grid, self.volume.title
        if transform is not None:
            return replace(self, mapping=np.linalg.solve(own.affine, transform @ grid.affine))
        mapping = np.linalg.solve(own.affine, grid.affine)
        if self.mapping is not None and np.array_equal(mapping, self.mapping):
            return self
        if (
            own.shape == grid.shape
            and np.abs((mapping - np.eye(4)) @ np.diag([*own.shape, 1])).max() < 0.01
        ):
            return replace(self, mapping=None)
        if overlap_of_grids(own, grid) < 0.5:
            raise VoxopfError(
                f"{title}: barely overlaps the image in world space; check its affine"
            )
        shift = np.linalg.norm(own.affine[:3, 3] - grid.affine[:3, 3])
        if (
            own.shape == grid.shape
            and np.allclose(mapping[:3, :3], np.eye(3), atol=1e-3)
            and shift > _MOST_SHIFT_MM
        ):
            warn(
                f"{title}: has the scan's shape, but its origin is {shift:.0f} mm off, so it may "
                "cut through the brain; check its affine"
            )
        log.info("%s: is on another grid; resampled by nearest neighbour", title)
        return replace(self, mapping=mapping)


def _rounded(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    return np.where(np.isfinite(values), np.rint(values), 0)


def codes_in(volume: Volume) -> list[int]:
    found: set[int] = set()
    for tile in boxes.tiles(boxes.whole(volume.grid.shape), 128):
        values = volume.raw(tile).ravel("K")
        values = np.unique(values[np.concatenate([[True], values[1:] != values[:-1]])])
        values = values[np.isfinite(values)].astype(float)
        if len(off := values[np.abs(values - np.rint(values)) > _SLACK]):
            raise VoxopfError(
                f"{volume.title}: holds values such as {off[len(off) // 2]:.3g}, so it looks "
                "interpolated or probabilistic; resample labels by nearest neighbour"
            )
        found.update(map(int, np.rint(values)))
        if len(found) > limits.CODE:
            break
    return sorted(found)


def scheme_of(volume: Volume, given: str | Scheme | None) -> Scheme:
    """The one that is given, or else that the file, a table or the file's name declares."""
    if given:
        return given if isinstance(given, Scheme) else schemes.parse(given)
    if volume.class_names:
        pairs = [(str(code), name) for code, name in volume.class_names.items()]
        return sidecars.from_names(volume.title, pairs)
    return sidecars.scheme_for(volume.files[0] if volume.files else None)


def open_labels(
    source: Source,
    scheme: str | Scheme | None = None,
    *,
    title: str = "labels",
    scratch: Path | None = None,
) -> LabelMap:
    volume = open_volume(source, title=title, scratch=scratch)
    assumed = not scheme and not volume.class_names
    scheme = scheme_of(volume, scheme)
    assumed = assumed and scheme.title in ("fast", "bids")
    codes = codes_in(volume)
    if unnamed := [str(code) for code in codes if code not in scheme.meaning]:
        flag = "--truth-scheme" if title == "truth" else "--label-scheme"
        listed = ", ".join(unnamed[:12]) + (" and more" if len(unnamed) > 12 else "")
        raise VoxopfError(
            f"{volume.title}: holds codes {listed}, which the scheme ({scheme.title}) does not "
            f"name; give {flag}: {schemes.known_schemes()}"
        )
    counted = codes if len(scheme.written) > _GENERAL_TABLE else scheme.meaning
    wanted = {scheme.meaning[code] for code in counted}
    names = tuple(name for name in scheme.written if name in wanted)
    if not scheme.written or len(names) > limits.CLASSES:
        raise VoxopfError(
            f"{volume.title}: holds {len(names)} classes; 1 to {limits.CLASSES} can be"
        )
    lookup = np.zeros(limits.CODE + 1, np.uint16)
    for code in codes:
        name = scheme.meaning[code]
        lookup[code] = 0 if name == BACKGROUND else names.index(name) + 1
    return LabelMap(volume, scheme, names, lookup, assumed)


def renumbering(own: tuple[str, ...], common: tuple[str, ...]) -> np.ndarray:
    """From class numbers among ``own`` names to those among ``common``; 0 stays 0."""
    return np.array([0, *(common.index(n) + 1 if n in common else 0 for n in own)], np.uint16)


def check_order(intensities: dict[str, float], labels: LabelMap) -> None:
    """A scheme that was only assumed should fit a T1."""
    medians = [intensities[name] for name in TISSUES if name in intensities]
    if labels.assumed and any(a >= b for a, b in itertools.pairwise(medians)):
        warn(
            f"{labels.volume.title}: intensity does not run CSF < GM < WM, as in a T1; if its "
            f"codes are not those of the scheme '{labels.scheme.title}', give its own"
        )


def check_comparable(names: Iterable[str], truth: LabelMap) -> None:
    """Classes are matched by name, so structures against tissues would all score 0."""
    if not ({*names} & {*truth.names}) - {"CSF"} and {"CSF"} not in ({*names}, {*truth.names}):
        by_tissue = f"{truth.scheme.title}-tissues"
        mend = (
            f"to score tissues, give --truth-scheme {by_tissue}"
            if by_tissue in schemes.KNOWN
            else "give a --truth-scheme that matches them, such as freesurfer for structures"
        )
        warn(
            f"{truth.volume.title}: names other classes than the labels that it is to score; {mend}"
        )
