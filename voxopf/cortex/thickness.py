"""Cortical thickness is the distance from each white surface point to the nearest pial point.

Where two banks of a sulcus touch, the pial surface lies half-way between their white surfaces. That
needs no open sulcus, as in projection-based thickness (Dahnke et al., NeuroImage 2013).
"""

from typing import NamedTuple

import numpy as np

from voxopf.core.jit import kernel
from voxopf.cortex import surfaces
from voxopf.cortex.ribbon import CORTEX, FLUID, WHITE, Ribbon
from voxopf.cortex.surfaces import Surface
from voxopf.geometry.cells import MaskCells, normalise

_MOST_MM = 5.0
"""Thickness is capped as in FreeSurfer. A longer distance runs along the ribbon, not across it."""
_OPPOSED = -0.75
"""Two cells are on opposite banks if their vectors from the white surface have a lower cosine."""
_NARROWEST_MM = 1.5
"""A narrower gap in the white matter is only roughness, and not a sulcus."""


class Thickness(NamedTuple):
    """Each white surface point has a cortical cell beside it, an area in mm² and a thickness in mm.
    ``by_cell`` holds the thickness at each cell's nearest point, or 0."""

    cells: np.ndarray
    areas: np.ndarray
    millimetres: np.ndarray
    by_cell: np.ndarray


def measure(ribbon: Ribbon, cortex: MaskCells) -> Thickness:
    """Return the thickness. ``cortex`` holds the ribbon's cortical cells, and may hold more."""
    cells = MaskCells(ribbon.kinds == CORTEX, cortex.spacing)
    white = surfaces.find_crossings(cells, ribbon.whiteness, ribbon.kinds == WHITE)
    nearest_white = surfaces.nearest(cells, white)
    open_pial = surfaces.find_crossings(cells, ribbon.greyness, ribbon.kinds == FLUID)
    touching = find_between_banks(cells, white, nearest_white)
    pial = Surface(*(np.concatenate(parts) for parts in zip(open_pial, touching, strict=True)))
    millimetres = surfaces.distances(cells, white, pial, surfaces.nearest(cells, pial))
    millimetres = millimetres.clip(max=_MOST_MM)
    # A surface has a point for each face that it crosses, and a slanted one crosses more of them.
    normals = np.abs(normalise(cells.gradient(ribbon.whiteness)[white.cells]))
    lengths = np.einsum("na,a->n", normals, cells.spacing).clip(cells.spacing.min())
    areas = cells.spacing.prod() / lengths
    beside = cortex.numbers.ravel()[cells.flat[white.cells]].astype(int)
    nearest = surfaces.nearest(cortex, Surface(white.points, beside))
    return Thickness(beside, areas, millimetres, np.append(millimetres, np.float32(0))[nearest])


def find_between_banks(cells: MaskCells, white: Surface, nearest_white: np.ndarray) -> Surface:
    """Return the points that lie half-way between the white surfaces of two touching banks."""
    most = 6 * len(cells.flat)
    points, beside = np.empty((most, 3), np.float32), np.empty(most, int)
    arrays = (cells.coordinates, cells.neighbours, cells.spacing, white.points, nearest_white)
    count = _find_between_banks(*arrays, points, beside)
    return Surface(points[:count], beside[:count])


@kernel
def _find_between_banks(
    coordinates: np.ndarray,
    neighbours: np.ndarray,
    spacing: np.ndarray,
    white: np.ndarray,
    nearest: np.ndarray,
    points: np.ndarray,
    beside: np.ndarray,
) -> int:
    """Write each half-way point twice, once for each of its two cells, and return the count."""
    count = 0
    for one in range(len(coordinates)):
        for axis in range(3):
            other = neighbours[one, axis]
            if other < 0 or min(nearest[one], nearest[other]) < 0:
                continue
            here = there = product = 0.0
            for n in range(3):
                a = coordinates[one, n] - white[nearest[one], n]
                b = coordinates[other, n] - white[nearest[other], n]
                here, there, product = here + a * a, there + b * b, product + a * b
            if product >= 0:
                continue
            here, there = np.sqrt(here), np.sqrt(there)
            # u and v say how fast each of the two distances grows along the axis.
            u = (coordinates[one, axis] - white[nearest[one], axis]) / here
            v = (coordinates[other, axis] - white[nearest[other], axis]) / there
            if product < _OPPOSED * here * there and u > v and here + there > _NARROWEST_MM:
                step = min(max((there - v * spacing[axis] - here) / (u - v), 0.0), spacing[axis])
                for cell in (one, np.int64(other)):
                    for n in range(3):
                        points[count, n] = coordinates[one, n] + step * (n == axis)
                    beside[count] = cell
                    count += 1
    return count
