"""Age and illness, painted into a posed map of materials at 1 mm."""

import nibabel as nib
import numpy as np
import torch
from fields import Randomness, blurred, from_table, looked_up, resized
from materials import CODE, MATERIALS

_BRAIN_IN_MNI = np.array([[-72, -108, -72], [72, 73, 82]])
_WHITE = ("white_matter", "lining", "cerebellar_white_matter", "brainstem")
_NO_TISSUE = ("outside", "csf", "lateral_ventricle", "third_ventricle", "fourth_ventricle")
_TISSUE = [name for name, entry in MATERIALS.items() if entry[0] not in _NO_TISSUE]


def load_shapes(folder, pattern):
    """Masks in MNI space at 1 mm, each cut to the box around the brain."""
    shapes = []
    for path in sorted(folder.glob(pattern)):
        image = nib.as_closest_canonical(nib.load(path))
        box = tuple(map(slice, *np.rint(_BRAIN_IN_MNI - image.affine[:3, 3]).astype(int).clip(0)))
        shapes.append(torch.from_numpy(np.pad(image.dataobj[box] > 0, 1)).contiguous())
    if not shapes:
        raise SystemExit(f"{folder}: holds no {pattern}")
    return shapes


def made_of(head, *names):
    table = torch.zeros(len(CODE), dtype=torch.bool, device=head.device)
    table[[CODE[name] for name in names]] = True
    return from_table(table, head)


class Disease(Randomness):
    """``folder`` holds the shapes of real lesions: ``ms*.nii.gz`` and ``stroke*.nii.gz``."""

    def __init__(self, folder, device, rng):
        super().__init__(device, rng)
        self.plaques, self.infarcts = (
            [shape.to(device) for shape in load_shapes(folder, f"{kind}*.nii.gz")]
            for kind in ("ms", "stroke")
        )

    def __call__(self, head, places):
        """``places`` (3, x, y, z) run from 0 to 1 across the box around this head's brain."""
        if self.chance(0.4):
            head = self.shrunken(head)
        if self.chance(0.4):
            head = self.lined(head)
        if self.chance(0.3):
            head = self.with_lesions(head, self.shaped(self.plaques, places))
        if self.chance(0.25):
            head = self.with_lesions(head, self.around_the_ventricles(head))
        if self.chance(0.07):
            head = self.with_infarct(head, self.shaped(self.infarcts, places))
        if self.chance(0.07):
            head = self.with_cavity(head)
        if self.chance(0.07):
            head = self.with_tumour(head)
        return self.with_vessels(head) if self.chance(0.6) else head

    def shaped(self, shapes, places):
        """A real lesion, a little moved, on either side."""
        shape = shapes[self.rng.integers(len(shapes))]
        shape = shape.flip(0) if self.chance(0.5) else shape
        size, shift = (
            torch.tensor(values, dtype=torch.float32, device=self.device).view(3, 1, 1, 1)
            for values in (shape.shape, self.rng.normal(0, 2, 3))
        )
        return looked_up(shape, places * size + shift)

    def shrunken(self, head):
        """Sulci open and the cortex thins. In half of the heads, the gyri's cores shrink too."""
        white = blurred(made_of(head, "white_matter").float(), 1.6)
        severity = self.rng.uniform(0.1, 1) * (1 + 0.5 * self.field(head.shape, 40)[0]).clamp(
            0, 1.6
        )
        cortex = made_of(head, "cortex")
        if self.chance(0.5):
            rim = made_of(head, "white_matter") & (blurred(cortex.float(), 1.6) > 0.2)
            head = head.masked_fill(rim & (white < 0.45 + 0.2 * severity), CODE["cortex"])
            severity = 1.7 * severity
        return head.masked_fill(cortex & (white < 0.08 * severity), CODE["csf"])

    def lined(self, head):
        """Healthy ventricles have a thin wall that looks like a lesion, and is none."""
        near = blurred(made_of(head, "lateral_ventricle").float(), 1.2)
        wall = near * torch.exp(0.6 * self.field(head.shape, 14)[0]) > self.rng.uniform(0.04, 0.25)
        return head.masked_fill(wall & made_of(head, "white_matter"), CODE["lining"])

    def around_the_ventricles(self, head):
        """Caps and bands that run together, as small-vessel disease leaves them, and some spots."""
        ventricles = made_of(head, "lateral_ventricle")[::2, ::2, ::2].float()
        near = resized(blurred(ventricles, self.rng.uniform(1, 5))[None], head.shape)[0]
        uneven = self.field(head.shape, 22)[0] + 0.5 * self.field(head.shape, 5)[0]
        spots = self.field(head.shape, self.rng.uniform(3, 7))[0] > self.rng.uniform(1.5, 2.5)
        return spots | (near * torch.exp(1.2 * uneven) > 0.02 * 15 ** self.rng.random())

    def with_lesions(self, head, lesions):
        """In some heads, the large ones' cores are as dark as CSF."""
        lesions = lesions & made_of(head, *_WHITE)
        head = head.masked_fill(lesions, CODE["lesion"])
        if self.chance(0.5):
            depth = blurred(lesions.float(), 1.2) + 0.2 * self.field(head.shape, 10)[0]
            head = head.masked_fill(lesions & (depth > self.rng.uniform(0.6, 1)), CODE["hole"])
        return head

    def with_infarct(self, head, infarct):
        """A fresh one is all damaged tissue. An old one is fluid, with a rim and strands of it."""
        infarct = infarct & made_of(head, *_TISSUE)
        depth = blurred(infarct.float(), 2) + 0.2 * self.field(head.shape, 5)[0]
        head = head.masked_fill(infarct, CODE["damaged"])
        return head.masked_fill(infarct & (depth > self.rng.uniform(0.4, 1.3)), CODE["cavity"])

    def depths_in_a_lump(self, head):
        """How far inside a lump of the brain each voxel lies, in mm. Negative outside it."""
        radius = self.rng.uniform(9, 36)
        bumps = self.rng.uniform(0, 0.3) * self.field(head.shape, 14)[0]
        return radius * (1 + bumps) - self.distances(made_of(head, *_TISSUE))

    def with_cavity(self, head):
        depths, tissue = self.depths_in_a_lump(head), made_of(head, *_TISSUE)
        head = head.masked_fill(tissue & (depths > -self.rng.uniform(-3, 4)), CODE["damaged"])
        return head.masked_fill(tissue & (depths > 0), CODE["cavity"])

    def with_tumour(self, head):
        """Solid, or a ring about a dead core, with oedema in the white matter around it."""
        depths, rng = self.depths_in_a_lump(head), self.rng
        swollen = depths > -rng.uniform(0, 15) * (1 + self.field(head.shape, 15)[0])
        brain = made_of(head, *_TISSUE, "lateral_ventricle", "choroid", "csf")
        head = head.masked_fill(swollen & made_of(head, "white_matter"), CODE["damaged"])
        head = head.masked_fill(brain & (depths > 0), CODE["tumour"])
        core = depths > rng.uniform(2, 25) + 3 * self.field(head.shape, 5)[0]
        return head.masked_fill(brain & core & (depths > 0), CODE["necrosis"])

    def with_vessels(self, head):
        """Two smooth fields are both 0 along winding lines. In a sulcus, those are vessels."""
        lines = torch.hypot(*self.field(head.shape, self.rng.uniform(7, 14), 2))
        return head.masked_fill(
            made_of(head, "csf", "dura") & (lines < self.rng.uniform(0.08, 0.25)), CODE["vessel"]
        )
