"""This module images an anatomy as a T1 scan, with partial volumes, bias and Rician noise."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import nibabel as nib
import numpy as np

from voxopf.core.parallel import Runner, cores
from voxopf.geometry import boxes
from voxopf.geometry.boxes import Box
from voxopf.io.images import Source
from voxopf.io.nifti import as_image
from voxopf.io.stores import new_volumes
from voxopf.io.volume import Volume
from voxopf.labels.schemes import TISSUES
from voxopf.model.training_phantom import rician, waves
from voxopf.options import Scanner
from voxopf.phantom import human
from voxopf.phantom.anatomy import FromLabels, Procedural, Shape, VoxelSize
from voxopf.phantom.human import Human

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
        self.anatomy: Procedural | Human | FromLabels
        signals = _OTHER_SIGNALS | dict(zip(TISSUES, scanner.contrast, strict=True))
        if anatomy is None:
            rng = np.random.default_rng(scanner.seed)
            self.anatomy = Procedural(shape, voxel_size, signals, rng)
        elif isinstance(anatomy, str | Path) and str(anatomy) == human.NAME:
            self.anatomy = Human(shape, voxel_size, signals)
        else:
            self.anatomy = FromLabels(anatomy, label_scheme, shape, voxel_size, signals)
        self.grid = self.anatomy.grid
        axes = np.linspace(-70, 70, 15), np.linspace(-90, 90, 15), np.linspace(-70, 70, 15)
        ball = np.square(np.mgrid[-1:1:15j, -1:1:15j, -1:1:15j]).sum(axis=0) <= 1
        over_brain = self._bias_field(list(axes))[ball]
        self._field_range = float(over_brain.min()), float(over_brain.max())

    def _bias_field(self, axes: list[np.ndarray]) -> np.ndarray:
        return waves(axes, 330.0, np.random.default_rng([self._scanner.seed, 1]), 4)

    def maps(self, box: Box) -> dict[str, np.ndarray]:
        """Return a box's scan, its truth in FAST's codes, and each tissue's true fraction."""
        scanner, grid = self._scanner, self.grid
        image, tissues, rest = self.anatomy.paint(box)
        truth = np.argmax([rest, *tissues], axis=0).astype(np.uint8)
        low, high = self._field_range
        axes = zip(box, grid.shape, grid.zooms, strict=True)
        field = self._bias_field([(np.r_[s] - (n - 1) / 2) * zoom for s, n, zoom in axes])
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
    ) -> dict[str, Volume]:
        types = {"T1w": "i2", "dseg": "u1"} | {f"label-{n}_pve": "f4" for n in TISSUES if fractions}
        layouts: dict = {key: (self.grid, dtype) for key, dtype in types.items()}
        volumes = new_volumes(layouts, (_TILE,) * 3, file_format, scratch)
        tiles = boxes.tiles(boxes.whole(self.grid.shape), _TILE)
        runner.local().map("Imaging", partial(self._fill_tile, volumes), tiles)
        return volumes

    def _fill_tile(self, volumes: dict[str, Volume], box: Box) -> None:
        maps = self.maps(box)
        for key, volume in volumes.items():
            volume.data[box] = maps[key]  # type: ignore[index]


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
    """Return a simulated T1 scan of a head, and its truth (1 CSF, 2 GM, 3 WM).

    Parameters
    ----------
    shape, voxel_size
        Either follows from the other, so that the head fits. The default voxel is 1 mm wide.
    noise, bias
        The noise's sigma in percent of the brightest tissue, and the bias field's range in percent.
    contrast
        The signals of CSF, GM and WM.
    stripped
        Whether to set all but the brain to 0.
    seed
        The seed of the folds, the bias field and the noise.
    anatomy, label_scheme
        In place of the procedural head: "human" for a real one that voxopf ships, or a label map.
    """
    scanner = Scanner(noise, bias, contrast, stripped, seed)
    phantom = Phantom(scanner, shape, voxel_size, anatomy, label_scheme)
    volumes = phantom.render(Runner(cores())).values()
    image, truth = (as_image(volume.data, volume.grid, volume.keep) for volume in volumes)
    return image, truth
