"""Converting between scans and napari's layers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import nibabel as nib
import numpy as np

from voxopf.core.errors import VoxopfError
from voxopf.geometry import boxes
from voxopf.io import names
from voxopf.io.images import open_volume
from voxopf.io.volume import Volume

if TYPE_CHECKING:
    from napari.layers import Image

LayerData = tuple[np.ndarray, dict[str, object], str]

_KEY = "voxopf"


@dataclass(frozen=True, eq=False)
class ShownScan:
    """A scan, and the orientation of its layer's array.

    A scan that voxopf opened is ``upright``: it has axial slices along its own axes, with the front
    at the top and the left on the left. Its tilt is left out, as napari cannot slice obliquely.
    """

    volume: Volume
    upright: bool

    def to_layer(self, stored: np.ndarray) -> np.ndarray:
        return self.volume.grid.to_canonical(stored).T[:, ::-1] if self.upright else stored

    def from_layer(self, shown: np.ndarray) -> np.ndarray:
        return self.volume.grid.to_stored(shown[:, ::-1].T) if self.upright else shown


def read(path: str | Path) -> list[LayerData]:
    scan = ShownScan(volume := open_volume(path), upright=True)
    values = volume.grid.to_stored(volume.read(boxes.whole(volume.grid.shape)))
    values = np.nan_to_num(scan.to_layer(values), posinf=0, neginf=0)
    low, high = np.quantile(values[::3, ::3, ::3], [0, 0.998])
    options: dict[str, object] = {
        "name": names.stem(Path(volume.title)),
        "scale": volume.grid.zooms[::-1],
        "contrast_limits": (low, high if high > low else low + 1),
        "metadata": {_KEY: scan},
    }
    return [(values, options, "image")]


def get_reader(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    return read if isinstance(path, str) and names.suffix(Path(path)) else None


def scan_of(layer: "Image") -> ShownScan:
    """Return a layer's scan. If voxopf did not open it, napari's world is taken as RAS in mm."""
    known = layer.metadata.get(_KEY)
    if isinstance(known, ShownScan) and layer.data.shape == known.volume.grid.shape[::-1]:
        return known
    if layer.ndim != 3 or layer.multiscale or layer.rgb:
        raise VoxopfError(f"{layer.name}: is not a single 3D volume; choose another layer")
    origin, *ends = (np.array(layer.data_to_world(point)) for point in np.eye(4, 3, -1))
    affine = nib.affines.from_matvec((np.array(ends) - origin).T, origin)
    return ShownScan(open_volume((layer.data, affine), title=layer.name), upright=False)


def placement(layer: "Image") -> dict[str, object]:
    """Return the options that put a new layer exactly over this layer."""
    return {key: getattr(layer, key) for key in ("scale", "translate", "rotate", "shear", "affine")}
