"""Smooth fields and blurs, on tensors."""

import torch
from torch.nn import functional as F


def blurred(volume, sigma):
    radius = int(2.5 * sigma + 0.5)
    kernel = torch.exp(
        -0.5 * (torch.arange(-radius, radius + 1, device=volume.device) / sigma) ** 2
    )
    kernel = kernel / kernel.sum()
    for axis in range(3):
        length = volume.shape[axis]
        padded = F.pad(volume, [0, 0] * (2 - axis) + [radius, radius])
        volume = sum(tap * padded.narrow(axis, at, length) for at, tap in enumerate(kernel))
    return volume


def resized(volume, shape):
    return F.interpolate(volume[None], tuple(shape), mode="trilinear")[0]


def looked_up(volume, points):
    """The voxels nearest to ``points`` (..., 3), and 0 outside the volume."""
    at, size = points.round().long(), torch.tensor(volume.shape, device=volume.device)
    inside = ((at >= 0) & (at < size)).all(-1)
    flat = (at[..., 0] * size[1] + at[..., 1]) * size[2] + at[..., 2]
    return volume.flatten()[flat * inside] * inside


class Randomness:
    """Every random choice of one synthesis, on one device."""

    def __init__(self, device, rng):
        self.device, self.rng = device, rng

    def chance(self, p):
        return self.rng.random() < p

    def field(self, shape, spacing, channels=1):
        """Smooth noise that changes over `spacing` voxels."""
        return resized(
            torch.randn(channels, *[int(n / spacing) + 2 for n in shape], device=self.device), shape
        )

    def distances(self, where):
        """From a random true voxel of ``where``, in voxels, along randomly stretched axes."""
        voxels = where[::2, ::2, ::2].nonzero()
        if not len(voxels):
            return torch.full(where.shape, torch.inf, device=self.device)
        centre = 2 * voxels[self.rng.integers(len(voxels))]
        x, y, z = (
            torch.square((torch.arange(n, device=self.device) - c) * self.rng.uniform(0.8, 1.25))
            for n, c in zip(where.shape, centre, strict=True)
        )
        return (x[:, None, None] + y[:, None] + z).sqrt()
