"""This module measures the distances between a tissue's surfaces in two label maps."""

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from voxopf.geometry import boxes
from voxopf.geometry.grids import Grid
from voxopf.labels.label_maps import LabelMap


def _surface(labels: LabelMap, name: str, grid: Grid) -> np.ndarray:
    """Return the centres, in mm, of a tissue's voxels that share a face with something else."""
    points = [np.zeros((0, 3))]
    for tile in boxes.tiles(boxes.whole(grid.shape), 128) if name in labels.names else ():
        outer = boxes.clip(boxes.grow(tile, 1), grid.shape)
        tissue = labels.classes(outer) == labels.names.index(name) + 1
        edge = (tissue & ~ndimage.binary_erosion(tissue))[boxes.shift(tile, -boxes.corner(outer))]
        points.append((np.argwhere(edge) + boxes.corner(tile)) @ grid.affine[:3, :3].T)
    return np.concatenate(points)


def surface_distances(
    found: LabelMap, truth: LabelMap, name: str
) -> tuple[float, float] | tuple[None, None]:
    """Return the 95th percentile and the mean of the surface distances, pooled over both ways."""
    one, other = (_surface(labels, name, found.volume.grid) for labels in (found, truth))
    if not len(one) or not len(other):
        return None, None
    distances = np.concatenate([KDTree(one).query(other)[0], KDTree(other).query(one)[0]])
    return float(np.percentile(distances, 95)), float(distances.mean())
