"""Synthetic scans of any contrast, from maps of materials.

This is domain randomisation, after Billot et al., Medical Image Analysis 2023.
"""

import numpy as np
import torch
from contrasts import CONTRASTS
from disease import Disease
from fields import Randomness, blurred, from_table, halved, looked_up, resized
from materials import CLASSES, CODE, LEFT, MATERIALS
from network import scaled
from scipy.spatial.transform import Rotation
from torch.nn import functional as F

_MOTTLED = ("dura", "vein", "hole", "tumour")


class Synthesiser(Randomness):
    def __init__(self, heads, shapes, device, seed):
        super().__init__(device, np.random.default_rng(seed))
        self.disease = Disease(shapes, device, self.rng)
        self.heads = torch.from_numpy(heads).to(device)
        for axis in (1, 2, 3):
            self.heads.movedim(axis, 0)[[0, -1]] = 0
        self.class_of = self.tensor(
            np.resize(
                [CLASSES.index(m[0]) for m in MATERIALS.values()] + [0] * (LEFT - len(CODE)), 256
            )
        ).int()
        self.side_of = self.tensor(np.repeat([[0, 1, 2], [0, 2, 1]], LEFT, axis=1)).int()
        self.anatomy = {}

    def tensor(self, values):
        return torch.from_numpy(np.asarray(values, "f4")).to(self.device, non_blocking=True)

    def landmarks(self, index):
        """The brain's centre, the box around it, and a field that pulls towards the ventricles."""
        if index not in self.anatomy:
            classes = self.class_of[self.heads[index, ::2, ::2, ::2].int()]
            ventricles = blurred((classes == CLASSES.index("lateral_ventricle")).float(), 5)
            pull = torch.stack(torch.gradient(ventricles))
            tissue = 2 * (classes > CLASSES.index("csf")).nonzero().float()
            self.anatomy[index] = (
                2 * (classes > 0).nonzero().float().mean(0),
                tissue.aminmax(dim=0),
                pull / pull.norm(dim=0).max(),
            )
        return self.anatomy[index]

    def posed(self, shape):
        """One head, moved, scaled, bent and perhaps ill, at 1 mm; and each voxel's side."""
        rng = self.rng
        index = rng.integers(len(self.heads))
        centre, (low, high), pull = self.landmarks(index)
        angles = rng.normal(0, [13, 7, 7]) * (2 if self.chance(0.15) else 1)
        size = rng.uniform(0.72, 0.95) if self.chance(0.1) else rng.uniform(0.92, 1.17)
        linear = (
            Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
            @ (np.diag(rng.uniform(0.91, 1.09, 3)) + rng.normal(0, 0.02, (3, 3)))
            / size
        )
        mirrored = self.chance(0.5)
        linear[:, 0] *= -1 if mirrored else 1
        spare = np.array(shape) - [72, 88, 72]
        room = np.where(
            spare > 0, spare, 20 - 1.4 * spare
        )  # a patch smaller than a brain roams over it
        shift = rng.uniform(-1, 1, 3) * room * (1.6 if self.chance(0.1) else 0.8)
        if self.chance(0.12) and spare.min() < 0:
            shift[1:] = rng.uniform([-50, -135], [90, -70])  # the neck and the face

        coarse = [n // 2 for n in shape]
        axes = [
            4 * (torch.arange(n, device=self.device) - (n - 1) / 2) + s
            for n, s in zip(coarse, shift, strict=True)
        ]
        points = (
            torch.stack(torch.meshgrid(*axes, indexing="ij"), -1) @ self.tensor(linear.T) + centre
        )
        bend = rng.uniform(0, 3.5) * self.field(coarse, 9, 3) + rng.uniform(0, 1.3) * self.field(
            coarse, 3, 3
        )
        points = points + bend.movedim(0, -1)
        if self.chance(0.35):
            towards = F.grid_sample(
                pull[None], (points.flip(-1) / 127.5 - 1)[None], align_corners=True
            )[0]
            points = points + rng.uniform(-2, 11) * towards.movedim(0, -1)
        points = resized(points.movedim(-1, 0).contiguous(), [2 * n for n in shape])
        head = looked_up(self.heads[index], points).int()
        side = from_table(self.side_of[int(mirrored)], head)
        low, high = low.view(3, 1, 1, 1), high.view(3, 1, 1, 1)
        return self.disease(head & (LEFT - 1), (points - low) / (high - low)), side

    def detailed(self, head):
        """Add what the label maps lack: fat, marrow, and membranes in CSF."""
        rng = self.rng
        rough = self.field(head.shape, rng.uniform(3, 9))[0]
        head = torch.where(
            (head == CODE["muscle"]) & (rough > rng.uniform(0, 1)), CODE["fat"], head
        )
        head = torch.where(
            (head == CODE["bone"]) & (rough < -rng.uniform(0.5, 2)), CODE["marrow"], head
        )
        head = torch.where(
            (head == CODE["csf"]) & (rough.abs() < rng.uniform(-0.05, 0.12)), CODE["dura"], head
        )
        return head

    def painted(self, head):
        """The noise-free scan at 2 mm."""
        rng = self.rng
        ranges = CONTRASTS[rng.choice(len(CONTRASTS), p=[p for p, _ in CONTRASTS])][1]
        level = {name: rng.uniform(*bounds) for name, bounds in ranges.items()} | {"air": 0}
        while (
            min(abs(level["white"] - level["grey"]), 2 * abs(level["grey"] - level["fluid"])) < 0.04
        ):
            level |= {name: rng.uniform(*ranges[name]) for name in ("white", "grey", "fluid")}
        step, loose = level["white"] - level["grey"], 0.3 if self.chance(0.2) else 0.03
        means, textures = [], []
        for name, (kind, _, _, paint) in MATERIALS.items():
            if isinstance(paint, str):
                means.append(level[paint])
                textures.append(
                    level[paint]
                    * rng.uniform(0, 0.35 if kind == "outside" or paint in _MOTTLED else 0.15)
                )
            else:
                means.append(
                    level["grey"]
                    + step
                    * (rng.uniform(*paint) + (0 if paint[0] == paint[1] else rng.normal(0, loose)))
                )
                textures.append(
                    step
                    * rng.uniform(
                        0, {"white_matter": 0.15, "cerebellar_cortex": 0.45}.get(name, 0.3)
                    )
                )
        mean, texture = (
            halved(from_table(self.tensor(table), head)) for table in (means, textures)
        )
        grain = 0.7 * self.field(mean.shape, rng.uniform(1, 3)) + self.field(
            mean.shape, rng.uniform(4, 16)
        )
        return (mean + texture * grain[0]).clamp(min=0)

    def coil(self, shape):
        """A field that rises or falls away from one point, as with head coils and at 7 T."""
        axes = [
            torch.square((torch.arange(n, device=self.device) - n / 2 + self.rng.normal(0, 8)) / 39)
            for n in shape
        ]
        squared_radius = axes[0][:, None, None] + axes[1][:, None] + axes[2]
        return torch.exp(self.rng.uniform(-0.9, 0.9) * squared_radius.clamp(max=1.5))

    def void(self, target):
        """The share of the signal that is left, near metal or not."""
        if not self.chance(0.04):
            return torch.ones_like(target[0])
        distances = self.distances((target[0] > 0.5) & (blurred(1 - target[0], 2) > 0.02))
        return ((distances - self.rng.uniform(4, 18)) / self.rng.uniform(2, 8)).clamp(0, 1)

    def bent(self, scan, brain):
        """Scaled intensities after a gamma curve, and now and then clipped, or curved at random."""
        rng = self.rng
        if self.chance(0.06) and brain.any():
            scan = scaled(scan.clamp(max=scan[brain].quantile(rng.uniform(0.65, 0.95))))
        elif self.chance(0.06):
            knots = self.tensor(np.r_[0, rng.uniform(0.25, 1, 7).cumsum()])
            below = (4 * scan).floor()
            scan = scaled(
                torch.lerp(knots[below.long()], knots[below.long() + 1], 4 * scan - below)
            )
        return scan ** float(np.exp(rng.normal(0, 0.18))) * rng.uniform(0.8, 1.2)

    def acquired(self, scan, head):
        """Bias, blur, thick slices, ghosts and noise."""
        rng, shape = self.rng, scan.shape
        # MP2RAGE: no bias, and full-range noise wherever there is no signal.
        uniform = self.chance(0.06)
        if uniform:
            empty = halved(((head == CODE["air"]) | (head == CODE["bone"])).float())
            top = scan.amax().clamp(max=rng.uniform(1.1, 1.5))
            scan = torch.lerp(
                scan.minimum(top),
                top * (0.5 + rng.uniform(0.04, 0.2) * torch.randn_like(scan)),
                empty,
            )
        else:
            scan = scan * torch.exp(
                rng.uniform(0, 0.55 if self.chance(0.25) else 0.22)
                * self.field(shape, rng.uniform(18, 50))[0]
            )
        if not uniform and self.chance(0.2):
            scan = scan * self.coil(shape)
        if self.chance(0.5):
            scan = blurred(scan, rng.uniform(0.3, 0.65))
        if self.chance(0.1):
            scan = scan + rng.uniform(0, 0.12) * scan.roll(
                int(rng.integers(2, 40)), int(rng.integers(3))
            )
        sigma = rng.uniform(0, 0.07 if self.chance(0.15) else 0.025)
        scan = torch.hypot(
            scan + sigma * torch.randn_like(scan),
            sigma * rng.uniform(0, 3) + sigma * torch.randn_like(scan),
        )
        if self.chance(0.2):
            thick = list(shape)
            axis = rng.integers(3)
            thick[axis] = int(shape[axis] * 2 / rng.uniform(2.4, 6.5))
            scan = resized(F.adaptive_avg_pool3d(scan[None], thick), shape)[0]
        return scan

    def kept(self, target):
        """How much of each voxel survives skull stripping, defacing or a short field of view."""
        rng, shape = self.rng, target.shape[1:]
        keep = torch.ones(shape, device=self.device)
        if self.chance(0.3):
            brain = 1 - target[0] - (0 if self.chance(0.25) else target[1])
            near = blurred(brain, rng.uniform(1, 2.5)) + rng.uniform(0, 0.1) * self.field(shape, 8)[
                0
            ] * blurred(brain, 3)
            keep = ((near - rng.uniform(0.1, 0.55)) * 8 + 0.5).clamp(0, 1).maximum(brain)
            keep = blurred(keep, rng.uniform(0.4, 1.2)) if self.chance(0.2) else keep
        elif self.chance(0.25):
            keep = (
                1
                - (self.field(shape, 45)[0] > rng.uniform(0, 0.6))
                * (blurred(1 - target[0], 2) < 0.02).float()
            )
        for _ in range(rng.choice(3, p=[0.65, 0.25, 0.1])):
            axis, depth = (
                int(rng.integers(3)),
                int(rng.uniform(0.03, 0.42 if self.chance(0.2) else 0.15) * min(shape)),
            )
            keep.narrow(axis, 0 if self.chance(0.5) else shape[axis] - depth, depth).zero_()
        return keep

    def __call__(self, shape):
        """A scan, each class's share of each voxel, and the shares that are left and right."""
        head, side = self.posed(shape)
        head = self.detailed(head)
        target, sides = shares(from_table(self.class_of, head), len(CLASSES)), shares(side, 3)[1:]
        keep, signal = self.kept(target), self.void(target)
        scan = scaled(self.acquired(self.painted(head) * signal, head) * keep)
        seen = (2 * keep * signal - 0.3).clamp(0, 1)  # What is only dimmed is still there.
        target = target * seen
        target[0] += 1 - seen
        return self.bent(scan, target[0] < 0.5), target, sides * seen


def shares(labels, count):
    x, y, z = (n // 2 for n in labels.shape)
    corners = labels.view(x, 2, y, 2, z, 2).permute(1, 3, 5, 0, 2, 4).reshape(8, x, y, z).long()
    return torch.zeros(count, x, y, z, device=labels.device).scatter_add_(
        0, corners, torch.full((1,), 0.125, device=labels.device).expand(8, x, y, z)
    )
