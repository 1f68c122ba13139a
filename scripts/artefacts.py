"""Artefacts that real scans have, to be put on a sound T1 of a whole head.

Each function takes a :class:`Head`, and returns the changed values with their affine.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import nibabel as nib
import numpy as np
from damage import blurred, distance_from
from scipy import ndimage
from scipy.spatial.transform import Rotation

Scan = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Head:
    """A scan in RAS order, with the tissues and structures that voxopf finds in it."""

    values: np.ndarray
    affine: np.ndarray
    tissues: np.ndarray
    structures: np.ndarray

    @property
    def zooms(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)

    @cached_property
    def levels(self) -> list[float]:
        """The intensities of CSF, GM and WM."""
        codes = ((4, 43), (3, 42), (2, 41))
        return [float(np.median(self.values[np.isin(self.structures, own)])) for own in codes]

    def normal_noise(self, share_of_white: float, seed: int = 0) -> np.ndarray:
        noise = np.random.default_rng(seed).standard_normal(self.values.shape, np.float32)
        return noise * np.float32(share_of_white * self.levels[2])

    def positions(self, axis: int) -> np.ndarray:
        """Each voxel's index along one axis, in a shape that broadcasts."""
        return np.indices(self.values.shape, sparse=True)[axis]


def dura(head: Head, gap_mm: float = 1.6, brightness: float = 0.85) -> Scan:
    """A sheet 1 mm thick lies around the hull of the cerebrum's upper part."""
    brain = np.pad(head.tissues > 1, 12)
    grown = ndimage.distance_transform_edt(~brain, head.zooms) <= 8
    hull = ndimage.distance_transform_edt(ndimage.binary_fill_holes(grown), head.zooms) > 8
    outside = ndimage.distance_transform_edt(~(hull | brain), head.zooms)[12:-12, 12:-12, 12:-12]
    sheet = (outside > gap_mm) & (outside <= gap_mm + 1)
    return np.where(sheet, brightness * head.levels[1], head.values), head.affine


def temporal_dropout(head: Head, loss: float = 0.6) -> Scan:
    """Both lower temporal lobes lose signal and half their contrast, as at 7 T."""
    weight = np.zeros(head.values.shape, np.float32)
    for code, side in ((17, -1), (53, 1)):
        hippocampus = np.argwhere(head.structures == code).mean(axis=0)
        centre = hippocampus + np.divide([15 * side, 5, -18], head.zooms)
        distances = distance_from(centre, head.values.shape, head.affine)
        weight = np.maximum(weight, np.exp(-0.5 * (distances / 20) ** 2))
    flatter = head.values + 0.5 * weight * (head.tissues > 1) * (head.levels[1] - head.values)
    return flatter * (1 - loss * weight), head.affine


def signed_with_grey_at_zero(head: Head) -> Scan:
    """A real-valued inversion recovery nulls GM. The air is noise about 0."""
    _, grey, white = head.levels
    solid = ndimage.binary_closing(head.values > 0.2 * white, iterations=4) | (head.tissues > 0)
    solid = np.stack([ndimage.binary_fill_holes(plane) for plane in solid.T]).T
    noise = head.normal_noise(0.04 * (white - grey) / white)
    return np.where(solid, head.values - grey, 0) + noise, head.affine


def sharpened(head: Head, amount: float = 0.8) -> Scan:
    detail = head.values - blurred(head.values, head.affine, 1)
    return (head.values + amount * detail).clip(0), head.affine


def smoothed(head: Head, sigma_mm: float) -> Scan:
    return blurred(head.values, head.affine, sigma_mm), head.affine


def resampled(scan: Scan, millimetres: object, order: int) -> Scan:
    values, affine = scan
    steps = np.broadcast_to(np.asarray(millimetres, float), 3) / nib.affines.voxel_sizes(affine)
    shape, first = tuple((values.shape / steps).astype(int)), (steps - 1) / 2
    values = ndimage.affine_transform(values, steps, first, shape, order=order)
    return values.clip(0), affine @ nib.affines.from_matvec(np.diag(steps), first)


def upsampled(head: Head, acquired_mm: tuple[float, ...], to_mm: object, order: int) -> Scan:
    """The head is scanned with large voxels, and then resampled to smaller ones."""
    values, sizes = head.values, np.maximum(acquired_mm, head.zooms)
    for axis, width in enumerate(sizes / head.zooms):
        taps = (width / 2 + 0.5 - np.abs(np.arange(-4, 5))).clip(0, 1)
        values = ndimage.convolve1d(values, taps / taps.sum(), axis)
    return resampled(resampled((values, head.affine), sizes, 1), to_mm, order)


def realigned(head: Head) -> Scan:
    """A linear interpolation moves the head by half a voxel along each axis."""
    return ndimage.shift(head.values, 0.5, order=1), head.affine


def noisy(head: Head, share_of_white: float, central: bool = False) -> Scan:
    """Parallel imaging makes the noise ``central``: it is strongest in the middle of the head."""
    gain = 1.0
    if central:
        centre = ndimage.center_of_mass(head.tissues > 0)
        gain = np.exp(-0.5 * (distance_from(centre, head.values.shape, head.affine) / 40) ** 2)
    real, imaginary = (gain * head.normal_noise(share_of_white, seed) for seed in (0, 1))
    return np.hypot(head.values + real, imaginary), head.affine


def median_filtered(head: Head) -> Scan:
    return ndimage.median_filter(head.values, 3), head.affine


def coarsely_quantised(head: Head) -> Scan:
    return np.rint(head.values * 25 / head.levels[2]), head.affine


def ringing(head: Head) -> Scan:
    """The outer 40 % of k-space is missing along two axes, which gives Gibbs ringing."""
    spectrum = np.fft.fft2(head.values, axes=(0, 1))
    for axis in (0, 1):
        spectrum *= np.abs(np.fft.fftfreq(spectrum.shape[axis]))[head.positions(axis)] <= 0.3
    return np.abs(np.fft.ifft2(spectrum, axes=(0, 1))), head.affine


def ghosts(head: Head, strength: float) -> Scan:
    """Every fourth line of k-space is weaker, but for the central ones."""
    spectrum, lines = np.fft.fft(head.values, axis=1), np.arange(head.values.shape[1])
    is_weak = (lines % 4 == 0) & (np.abs(np.fft.fftfreq(len(lines))) > 0.01)
    spectrum[:, is_weak] *= 1 - strength
    return np.abs(np.fft.ifft(spectrum, axis=1)), head.affine


def nodding(head: Head, degrees: float) -> Scan:
    """The head nods during the scan, and stays so for the last 45 % of k-space."""
    rotation = Rotation.from_rotvec([degrees, 0, 0], degrees=True).as_matrix()
    pivot = np.array(ndimage.center_of_mass(head.tissues > 0)) - [0, 20, 60] / head.zooms
    moved = ndimage.affine_transform(head.values, rotation, pivot - rotation @ pivot, order=1)
    spectrum, is_late = np.fft.fft(head.values, axis=1), np.fft.fftfreq(moved.shape[1]) > 0.05
    spectrum[:, is_late] = np.fft.fft(moved, axis=1)[:, is_late]
    return np.abs(np.fft.ifft(spectrum, axis=1)), head.affine


def spike(head: Head, share_of_white: float, wavelength_mm: float = 9) -> Scan:
    """One wild point in k-space lays stripes over the whole image."""
    along = sum(head.positions(axis) * head.zooms[axis] for axis in range(3)) / np.sqrt(3)
    stripes = share_of_white * head.levels[2] * np.exp(2j * np.pi * along / wavelength_mm)
    return np.abs(head.values + stripes), head.affine


def zipper(head: Head) -> Scan:
    """Radio interference fills two coronal planes with noise."""
    middle = round(ndimage.center_of_mass(head.tissues > 0)[1])
    planes = np.isin(head.positions(1), (middle + 15, middle + 16))
    return np.abs(head.values + planes * head.normal_noise(0.4)), head.affine


def banded(head: Head, share: float, period: int) -> Scan:
    """Slices or slabs are brighter and darker by turns."""
    is_bright = head.positions(2) % period < period / 2
    return head.values * np.where(is_bright, 1 + share, 1 - share), head.affine


def wrapped(head: Head) -> Scan:
    """The field of view is too short, so the face folds over the back of the brain."""
    span = np.flatnonzero((head.tissues > 0).any(axis=(0, 2)))
    first, last = max(span[0] - 4, 0), span[-1] + 5
    values, face = head.values[:, first:last].copy(), head.values[:, last:]
    values[:, : face.shape[1]] += face
    return values, head.affine


def patchy_bias(head: Head, spread: float) -> Scan:
    """The gain varies over about 60 mm, as under an array of small coils."""
    knots = np.ceil(head.values.shape * head.zooms / 60).astype(int) + 1
    field = np.random.default_rng(0).normal(0, spread, knots)
    field = ndimage.zoom(field, head.values.shape / knots, order=2, mode="nearest")
    return head.values * np.exp(field), head.affine


def noisy_background(head: Head) -> Scan:
    """In MP2RAGE's uniform image, air and bone are salt and pepper."""
    is_air = (blurred(head.values, head.affine, 1) < 0.15 * head.levels[2]) & (head.tissues == 0)
    noise = np.random.default_rng(0).uniform(0, 1.2 * head.levels[2], head.values.shape)
    return np.where(is_air, noise, head.values), head.affine


def stripped_and_resampled(head: Head) -> Scan:
    """A spline leaves faint values all around a stripped brain."""
    stripped = head.values * (head.tissues > 0)
    return ndimage.shift(stripped, 0.4, order=3).clip(0), head.affine


ARTEFACTS: dict[str, Callable[[Head], Scan]] = {
    "Dura, 1.6 mm outside the brain": dura,
    "Dura, as bright as GM": partial(dura, brightness=1.0),
    "Temporal lobes lose 60 %": temporal_dropout,
    "Temporal lobes lose 30 %": partial(temporal_dropout, loss=0.3),
    "Signed, with GM at 0": signed_with_grey_at_zero,
    "Sharpened": sharpened,
    "Sharpened twice as much": partial(sharpened, amount=1.6),
    "Smoothed by 0.7 mm": partial(smoothed, sigma_mm=0.7),
    "Smoothed by 1.2 mm": partial(smoothed, sigma_mm=1.2),
    "Realigned, linearly": realigned,
    "2 mm, resampled to 1.5": partial(upsampled, acquired_mm=(2, 2, 2), to_mm=1.5, order=1),
    "2 mm, resampled to 1": partial(upsampled, acquired_mm=(2, 2, 2), to_mm=1, order=3),
    "4.5 mm slices, resampled to 1.5": partial(
        upsampled, acquired_mm=(1, 1, 4.5), to_mm=(1, 1, 1.5), order=1
    ),
    "5 % noise": partial(noisy, share_of_white=0.05),
    "10 % noise in the middle": partial(noisy, share_of_white=0.1, central=True),
    "A median filter": median_filtered,
    "25 grey levels up to WM": coarsely_quantised,
    "Gibbs ringing": ringing,
    "Faint ghosts": partial(ghosts, strength=0.25),
    "Strong ghosts": partial(ghosts, strength=0.7),
    "A nod of 1°": partial(nodding, degrees=1),
    "A nod of 3°": partial(nodding, degrees=3),
    "A spike of 4 %": partial(spike, share_of_white=0.04),
    "A spike of 15 %": partial(spike, share_of_white=0.15),
    "A zipper": zipper,
    "Alternate slices ± 5 %": partial(banded, share=0.05, period=2),
    "Slabs ± 5 %": partial(banded, share=0.05, period=40),
    "The face wraps around": wrapped,
    "Patchy bias of 8 %": partial(patchy_bias, spread=0.08),
    "Patchy bias of 20 %": partial(patchy_bias, spread=0.2),
    "MP2RAGE's background": noisy_background,
    "Stripped, then a spline": stripped_and_resampled,
}
