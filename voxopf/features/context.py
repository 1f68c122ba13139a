"""Features that say where a voxel is and what surrounds it, read from fields on the lattice."""

import numpy as np

from voxopf.features import morphology
from voxopf.features.recipe import Recipe, to_levels
from voxopf.features.survey import Survey
from voxopf.jit import kernel

_OUTSIDE_LEVEL = -0.4
_DEPTH = 30.0
_POSITION_JITTER, _LEVEL_JITTER = 0.05, 0.02


def width(recipe: Recipe) -> int:
    """How many features a recipe gives in all."""
    return 3 + (5 + 3 * len(recipe.scales) + 12 * len(recipe.offsets) if recipe.scales else 0)


class Context:
    """For each voxel: its position, mirrored left to right; its depth; intensity, whiteness and
    darkness at each of the recipe's scales; and intensity at each offset along each axis."""

    def __init__(self, survey: Survey, recipe: Recipe) -> None:
        self._lattice, self._offsets = survey.lattice, recipe.offsets
        spacing, share = survey.lattice.spacing, survey.share
        levels = to_levels(survey.reduced / np.float32(survey.means[2]), survey, recipe)
        filled = share * levels + (1 - share) * _OUTSIDE_LEVEL
        dark, grey, white = recipe.levels
        whiteness = ((levels - grey) / (white - grey)).clip(0, 1)
        darkness = ((grey - levels) / (grey - dark)).clip(0, 1)
        brain = morphology.fill_holes(morphology.dilate(share > 0.5, spacing, 3.0))
        depth = morphology.depth(np.pad(brain, 1), spacing, _DEPTH)[1:-1, 1:-1, 1:-1]
        blurred = [
            morphology.smooth(field, share, spacing, scale)
            for scale in recipe.scales
            for field in (levels, whiteness, darkness)
        ]
        self._fields = np.stack([filled, depth / _DEPTH, *blurred], axis=-1).astype(np.float32)
        self._around = np.stack([filled, blurred[0]], axis=-1).astype(np.float32)
        cells = np.argwhere(share >= 0.5 * share.max())
        self._centre, self._spread = cells.mean(axis=0), np.maximum(cells.std(axis=0), 1)

    def extend(self, vectors: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        """``vectors`` with the context of their ``voxels`` (n, 3) appended."""
        lattice = self._lattice
        places = (voxels - lattice.origin + 0.5) / lattice.step - 0.5
        position = (places - self._centre) / self._spread
        outward = np.where(position[:, :1] < 0, [-1.0, 1.0, 1.0], 1.0)
        columns = [vectors, position * outward, sample(self._fields, places)]
        for offset in self._offsets:
            for step in np.diag(offset / lattice.spacing):
                columns += [sample(self._around, places + s * step * outward) for s in (-1, 1)]
        return np.concatenate(columns, axis=1, dtype=np.float32)


def sample(fields: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Trilinear values (n, c) of ``fields`` (x, y, z, c) at ``places``; constant past the edges."""
    out = np.zeros((len(places), fields.shape[3]), np.float32)
    _sample(fields, np.ascontiguousarray(places), out)
    return out


@kernel
def _sample(fields: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    nx, ny, nz, _ = fields.shape
    for n in range(len(places)):
        x = min(max(places[n, 0], 0.0), nx - 1.0)
        y = min(max(places[n, 1], 0.0), ny - 1.0)
        z = min(max(places[n, 2], 0.0), nz - 1.0)
        for i, u in ((int(x), 1 - x + int(x)), (min(int(x) + 1, nx - 1), x - int(x))):
            for j, v in ((int(y), 1 - y + int(y)), (min(int(y) + 1, ny - 1), y - int(y))):
                for k, w in ((int(z), 1 - z + int(z)), (min(int(z) + 1, nz - 1), z - int(z))):
                    weight = np.float32(u * v * w)
                    for c in range(out.shape[1]):
                        out[n, c] += weight * fields[i, j, k, c]


def variations(recipe: Recipe) -> np.ndarray:
    """Typical differences between subjects, as directions (rows) among the features: of position
    along each axis, and of the intensity level."""
    rows = np.zeros((4, width(recipe)))
    rows[[0, 1, 2], [3, 4, 5]] = _POSITION_JITTER
    blurred = 8 + 3 * len(recipe.scales)
    rows[3, [0, 1, 2, 6]] = rows[3, 8:blurred:3] = rows[3, blurred:] = _LEVEL_JITTER
    return rows
