"""Every label map enters voxopf through this module."""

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
from voxopf.geometry.transposing import in_c_order
from voxopf.io.images import Source, open_volume
from voxopf.io.volume import Volume
from voxopf.labels import schemes, sidecars
from voxopf.labels.schemes import BACKGROUND, TISSUES, Scheme

_ROUNDING_TOLERANCE = 0.1
_MOST_SHIFT_MM = 3.0
_MOST_CLASSES_KEPT = 100
"""If a scheme has more classes than this, as FreeSurfer's has, only those in the map count."""


@dataclass(frozen=True, eq=False)
class LabelMap:
    """A label map reads class numbers on demand: 0 for no class, and ``i + 1`` for ``names[i]``.

    ``assumed`` is true if nothing declared the scheme. ``mapping`` takes voxel indices of the
    caller's grid to those of the file, and is None if the two grids are the same.
    """

    volume: Volume
    scheme: Scheme
    names: tuple[str, ...]
    lookup: np.ndarray | None
    assumed: bool = False
    mapping: np.ndarray | None = None

    def codes(self, box: Box) -> np.ndarray:
        """Return the file's own codes in a box, in the file's own layout."""
        read, shape = self.volume.raw, self.volume.grid.shape
        if self.mapping is None:
            return _round_codes(read(box))
        return _round_codes(resample(read, shape, Affine(self.mapping), box, "nearest"))

    def classes(self, box: Box) -> np.ndarray:
        codes = self.codes(box)
        if self.lookup is None:
            return in_c_order(codes != 0, np.uint8)
        return self.lookup[in_c_order(codes, np.uint16)]

    def on(self, grid: Grid, transform: np.ndarray | None = None) -> "LabelMap":
        """Return the same labels on another grid, through the affines.

        ``transform`` takes that grid's world to the labels' own, if the head moved in between.
        """
        own = self.volume.grid
        title = self.volume.title
        if transform is not None:
            return replace(self, mapping=np.linalg.solve(own.affine, transform @ grid.affine))
        mapping = np.linalg.solve(own.affine, grid.affine)
        if self.mapping is not None and np.array_equal(mapping, self.mapping):
            return self
        same_shape = own.shape == grid.shape
        if same_shape and np.abs((mapping - np.eye(4)) @ np.diag([*own.shape, 1])).max() < 0.01:
            return replace(self, mapping=None)
        if overlap_of_grids(own, grid) < 0.5:
            raise VoxopfError(
                f"{title}: barely overlaps the image in world space; check its affine"
            )
        shift = np.linalg.norm(own.affine[:3, 3] - grid.affine[:3, 3])
        same_axes = np.allclose(mapping[:3, :3], np.eye(3), atol=1e-3)
        if same_shape and same_axes and shift > _MOST_SHIFT_MM:
            warn(
                f"{title}: has the scan's shape, but its origin is {shift:.0f} mm off, so it may "
                "cut through the brain; check its affine"
            )
        log.info("%s: is on another grid; resampled by nearest neighbour", title)
        return replace(self, mapping=mapping)


def _round_codes(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "f":
        return values
    return np.where(np.isfinite(values), np.rint(values), 0)


def codes_in(volume: Volume) -> list[int]:
    found: set[int] = set()
    # Tiles that are long in the file's first axis are read fastest.
    for tile in boxes.tiles(boxes.whole(volume.grid.stored_shape), (1024, 128, 32)):
        values = volume.raw(volume.grid.canonical_box(tile)).ravel("K")
        values = np.unique(values[np.concatenate([[True], values[1:] != values[:-1]])])
        values = values[np.isfinite(values)].astype(float)
        if len(off := values[np.abs(values - np.rint(values)) > _ROUNDING_TOLERANCE]):
            raise VoxopfError(
                f"{volume.title}: holds values such as {off[len(off) // 2]:.3g}, so it looks "
                "interpolated or probabilistic; resample labels by nearest neighbour"
            )
        found.update(map(int, np.rint(values)))
        if len(found) > limits.CODE:
            break
    return sorted(found)


def scheme_of(volume: Volume, given: str | Scheme | None) -> Scheme:
    """Return the given scheme, or else the one that the file, a table or its name declares."""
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
    counted = codes if len(scheme.written) > _MOST_CLASSES_KEPT else scheme.meaning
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
    """Return a lookup from class numbers among ``own`` to those among ``common``. 0 stays 0."""
    return np.array([0, *(common.index(n) + 1 if n in common else 0 for n in own)], np.uint16)


def check_order(intensities: dict[str, float], labels: LabelMap) -> None:
    """Warn if a scheme was only assumed, and its tissues' intensities do not fit a T1."""
    medians = [intensities[name] for name in TISSUES if name in intensities]
    if labels.assumed and any(a >= b for a, b in itertools.pairwise(medians)):
        warn(
            f"{labels.volume.title}: intensity does not run CSF < GM < WM, as in a T1; if its "
            f"codes are not those of the scheme '{labels.scheme.title}', give its own"
        )


def check_comparable(names: Iterable[str], truth: LabelMap) -> None:
    """Warn if the truth names other classes. Classes match by name, so all would score 0."""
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
