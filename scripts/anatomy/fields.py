"""Smooth fields and blurs, on tensors."""

import math

import torch
from torch.nn import functional as F


def _along_each_axis(volume, matrices):
    """Multiplies the last three axes by a matrix each: many times as fast as filtering them."""
    x, y, z = matrices
    volume = y @ (volume @ z.T)
    return (x @ volume.flatten(-2)).unflatten(-1, volume.shape[-2:])


def blurred(volume, sigma):
    radius = int(2.5 * sigma + 0.5)
    total = sum(math.exp(-0.5 * (at / sigma) ** 2) for at in range(-radius, radius + 1))
    places = (torch.arange(n, device=volume.device) for n in volume.shape)
    gaps = ((at[:, None] - at).abs() for at in places)
    return _along_each_axis(
        volume, [(gap <= radius) * torch.exp(-0.5 * (gap / sigma) ** 2) / total for gap in gaps]
    )


def resized(volume, shape):
    """(channels, x, y, z), by linear interpolation."""
    identities = (torch.eye(n, device=volume.device)[None] for n in volume.shape[1:])
    return _along_each_axis(
        volume,
        [
            F.interpolate(eye, n, mode="linear")[0].T
            for eye, n in zip(identities, shape, strict=True)
        ],
    )


def halved(volume):
    """The mean of each eight voxels."""
    return resized(volume[None], [n // 2 for n in volume.shape])[0]


def looked_up(volume, points):
    """The voxels nearest to ``points`` (3, ...), and 0 outside. The volume's faces must be 0."""
    x, y, z = (
        (at + 0.5).clamp_(0, n - 1).int() for at, n in zip(points, volume.shape, strict=True)
    )
    return from_table(volume.flatten(), (x * volume.shape[1] + y) * volume.shape[2] + z)


def from_table(table, codes):
    """``table[codes]``, but faster."""
    return table.index_select(0, codes.flatten()).view(codes.shape)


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
