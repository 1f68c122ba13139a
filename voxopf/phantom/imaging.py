"""Imaging an anatomy as a T1 scan: partial volumes, a bias field and Rician noise."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core import boxes
from voxopf.core.boxes import Box
from voxopf.core.parallel import Runner, cores
from voxopf.io.images import Source
from voxopf.io.nifti import as_image
from voxopf.io.schemes import TISSUES
from voxopf.io.scratch import Scratch
from voxopf.io.stores import Store, new_stores
from voxopf.model.cortex import rician, waves
from voxopf.options import Scanner
from voxopf.phantom.anatomy import MATERIALS, FromLabels, Procedural, Shape, VoxelSize

_OTHER_SIGNALS = {"muscle": 0.55, "skin": 0.8, "fat": 1.45, "bone": 0.1}
_WHITE = 1000
_TILE = 64
"""Each tile has its own stream of noise, so the image does not depend on the threads."""


class Phantom:
    def __init__(
        self,
        scanner: Scanner,
        shape: Shape = None,
        voxel_size: VoxelSize = None,
        anatomy: Source | None = None,
        label_scheme: str | None = None,
    ) -> None:
        self._scanner = scanner
        self.anatomy = (
            Procedural(shape, voxel_size, np.random.default_rng(scanner.seed))
            if anatomy is None
            else FromLabels(anatomy, label_scheme, shape, voxel_size)
        )
        self.grid = self.anatomy.grid
        axes = np.linspace(-70, 70, 15), np.linspace(-90, 90, 15), np.linspace(-70, 70, 15)
        ball = np.square(np.mgrid[-1:1:15j, -1:1:15j, -1:1:15j]).sum(axis=0) <= 1
        over_brain = self._field(list(axes))[ball]
        self._field_range = float(over_brain.min()), float(over_brain.max())

    def _field(self, axes: list[np.ndarray]) -> np.ndarray:
        return waves(axes, 330.0, np.random.default_rng([self._scanner.seed, 1]), 4)

    def maps(self, box: Box) -> dict[str, np.ndarray]:
        """The scan, its truth in FAST's codes, and each tissue's true fraction."""
        scanner, grid = self._scanner, self.grid
        fractions = self.anatomy.fractions(box)
        tissues = fractions[-3:]
        rest = np.maximum(fractions[:-3].max(axis=0), 1 - fractions.sum(axis=0))
        truth = np.argmax([rest, *tissues], axis=0).astype(np.uint8)
        signals = _OTHER_SIGNALS | dict(zip(TISSUES, scanner.contrast, strict=True))
        image = np.einsum("c...,c", fractions, np.array([signals[m] for m in MATERIALS], "f4"))
        low, high = self._field_range
        axes = zip(box, grid.shape, grid.zooms, strict=True)
        field = self._field([(np.r_[s] - (n - 1) / 2) * zoom for s, n, zoom in axes])
        image *= 1 + scanner.bias / 100 * ((field - low) / (high - low) - 0.5).clip(-0.6, 0.6)
        rng = np.random.default_rng([scanner.seed, 2, *boxes.corner(box).tolist()])
        image = np.rint(_WHITE * rician(image, scanner.noise / 100 * max(scanner.contrast), rng))
        if scanner.stripped:
            image = np.maximum(image, 1) * (truth > 0)
        pve = {f"label-{name}_pve": part for name, part in zip(TISSUES, tissues, strict=True)}
        return {"T1w": image.clip(max=32767).astype(np.int16), "dseg": truth, **pve}

    def render(
        self,
        runner: Runner,
        fractions: bool = False,
        file_format: str = "nifti",
        scratch: Path | None = None,
    ) -> tuple[dict[str, Store], Scratch | None]:
        types: dict[str, np.dtype] = {"T1w": np.dtype("i2"), "dseg": np.dtype("u1")}
        types |= {f"label-{name}_pve": np.dtype("f4") for name in TISSUES if fractions}
        stores, folder = new_stores(self.grid, types, _TILE, file_format, scratch)
        tiles = boxes.tiles(boxes.whole(self.grid.shape), _TILE)
        runner.map("Imaging", partial(self._fill, stores), tiles)
        return stores, folder

    def _fill(self, stores: dict[str, Store], box: Box) -> None:
        maps = self.maps(box)
        for key, store in stores.items():
            store[box] = maps[key]


def make_phantom(
    *,
    shape: int | Sequence[int] | None = None,
    voxel_size: float | Sequence[float] | None = None,
    noise: float = Scanner.noise,
    bias: float = Scanner.bias,
    contrast: Sequence[float] = Scanner.contrast,
    stripped: bool = False,
    seed: int = Scanner.seed,
    anatomy: Source | None = None,
    label_scheme: str | None = None,
) -> tuple[nib.Nifti1Image, nib.Nifti1Image]:
    """A simulated T1 scan of a head, and its truth (1 CSF, 2 GM, 3 WM).

    Parameters
    ----------
    shape, voxel_size
        Either follows from the other, so that the head fits. The default is 1 mm.
    noise, bias
        The noise's sigma as a percentage of the brightest tissue; the field's range in percent.
    contrast
        The signals of CSF, GM and WM.
    stripped
        Zero all but the brain.
    seed
        Decides the folds, the field and the noise.
    anatomy, label_scheme
        A label map to image in place of the procedural head.
    """
    scanner = Scanner(noise, bias, contrast, stripped, seed)
    phantom = Phantom(scanner, shape, voxel_size, anatomy, label_scheme)
    stores, folder = phantom.render(Runner(cores()))
    image, truth = (as_image(stores[key], phantom.grid, folder) for key in ("T1w", "dseg"))
    return image, truth
