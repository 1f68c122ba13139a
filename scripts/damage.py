"""Ways in which one head comes to differ from scan to scan. Each takes RAS values and an affine."""

import numpy as np
from scipy import ndimage


def white_level(values):
    """Roughly the level of white matter, in a T1 head."""
    middle = values[tuple(slice(n * 3 // 8, n * 5 // 8) for n in values.shape)]
    return np.percentile(middle[middle > 0], 85)


def _centre(values):
    """The head's centre, in voxels."""
    return np.array(ndimage.center_of_mass(values > 0.5 * white_level(values)))


def noise(values, affine):
    real, imaginary = np.random.default_rng(0).normal(
        0, 0.01 * white_level(values), (2, *values.shape)
    )
    return np.hypot(values + real, imaginary), affine


def dropped_slice(values, affine):
    first = np.flatnonzero(values.any(axis=(0, 1)))[0]
    return values[..., first + 1 :], affine


def larger_voxels(values, affine):
    """By 1 % in volume."""
    return values, affine @ np.diag([1.01 ** (1 / 3)] * 3 + [1])


def pitch(values, affine):
    turned = ndimage.rotate(np.pad(values, ((0, 0), (16, 16), (16, 16))), 20, (1, 2), reshape=False)
    inside = ndimage.rotate(
        np.pad(values > 0, ((0, 0), (16, 16), (16, 16))), 20, (1, 2), reshape=False, order=0
    )
    return turned.clip(0) * inside, affine


def tight_crop(values, affine):
    """8 mm off each ear."""
    planes = np.flatnonzero((values > 0.3 * white_level(values)).sum(axis=(1, 2)) > 200)
    cut = round(8 / np.linalg.norm(affine[:3, 0]))
    return values[planes[0] + cut : planes[-1] - cut], affine


def defaced(values, affine):
    _, y, z = np.indices(values.shape, sparse=True)
    zooms, centre = np.linalg.norm(affine[:3, :3], axis=0), _centre(values)
    face = ((y - centre[1]) * zooms[1] > 50) & ((z - centre[2]) * zooms[2] < -35)
    return values * ~face, affine


def coil(factor):
    """A field of ``factor`` ** r², with r = 1 on an ellipsoid of a brain's size."""

    def damage(values, affine):
        zooms, places = (
            np.linalg.norm(affine[:3, :3], axis=0),
            np.indices(values.shape, sparse=True),
        )
        axes = zip(places, _centre(values), zooms, (70, 88, 76), strict=True)
        return values * factor ** sum(((at - c) * z / r) ** 2 for at, c, z, r in axes), affine

    return damage


def offset(values, affine):
    return values + 0.1 * white_level(values), affine


def negative_background(values, affine):
    return np.where(values > 0, values, -white_level(values) / 2), affine


def z_scored(values, affine):
    return (values - values.mean()) / values.std(), affine


def z_scored_in_mask(values, affine):
    inside = values[values > 0]
    return np.where(values > 0, (values - inside.mean()) / inside.std(), 0), affine


def overflow(values, affine):
    values = values.copy()
    values[:25, :25, -25:] = values[-15:, -30:, -20:] = 32767
    return values, affine


STEADY = {
    "1 % noise": noise,
    "A slice dropped": dropped_slice,
    "Voxels 1 % larger": larger_voxels,
    "Pitched by 20°": pitch,
    "Cropped at the ears": tight_crop,
    "Defaced": defaced,
    "Coil field of 0.4": coil(0.4),
    "Coil field of 2.5": coil(2.5),
    "10 % of WM added": offset,
    "Negative background": negative_background,
    "Z-scored": z_scored,
    "Z-scored where not 0": z_scored_in_mask,
    "Background patches at 32767": overflow,
}


def cut_top(values, affine):
    """The brain's top 25 mm, under 12 of scalp and skull."""
    crown = np.flatnonzero((values > 0.3 * white_level(values)).sum(axis=(0, 1)) > 50)[-1]
    return values[..., : crown - round(37 / np.linalg.norm(affine[:3, 2]))], affine


def cut_cerebellum(values, affine):
    crown = np.flatnonzero((values > 0.3 * white_level(values)).sum(axis=(0, 1)) > 50)[-1]
    return values[..., crown - round(110 / np.linalg.norm(affine[:3, 2])) :], affine


def ghost(values, affine):
    return values + 0.12 * np.roll(values, values.shape[1] // 2, 1), affine


def motion(values, affine):
    """A quarter of the lines of k-space are taken with the head up to 4 mm away."""
    rng, zooms = np.random.default_rng(0), np.linalg.norm(affine[:3, :3], axis=0)
    lines = np.fft.fft(values, axis=1)
    for moved in np.array_split(rng.permutation(values.shape[1])[: values.shape[1] // 4], 4):
        shifted = np.roll(values, np.rint(rng.uniform(-4, 4, 3) / zooms).astype(int), (0, 1, 2))
        lines[:, moved] = np.fft.fft(shifted, axis=1)[:, moved]
    return np.abs(np.fft.ifft(lines, axis=1)), affine


def heavy_noise(values, affine):
    real, imaginary = np.random.default_rng(0).normal(
        0, 0.12 * white_level(values), (2, *values.shape)
    )
    return np.hypot(values + real, imaginary), affine


def thick_slices(values, affine):
    n = round(4.8 / np.linalg.norm(affine[:3, 2]))
    return ndimage.uniform_filter1d(values, n, 2)[..., ::n], affine @ np.diag([1, 1, n, 1])


def half_size(values, affine):
    return values, affine @ np.diag([0.55, 0.55, 0.55, 1])


def turned(values, affine):
    return values.transpose(0, 2, 1)[:, ::-1], affine


FLAGGED = {
    "The top 25 mm cut off": (cut_top, "cut_off"),
    "The cerebellum cut off": (cut_cerebellum, "cut_off"),
    "A ghost of 12 %": (ghost, "motion"),
    "Motion": (motion, "motion"),
    "12 % noise": (heavy_noise, "low_cnr"),
    "4.8 mm slices": (thick_slices, "thick_slices"),
    "Voxel size 45 % too small": (half_size, "size"),
    "Turned by 90°": (turned, "orientation"),
}
"""Each with the flag that it should raise."""


def clipped(share):
    return lambda values, affine: (np.minimum(values, share * white_level(values)), affine)


def curved(curve):
    """A function of intensity, in which white matter is about 1."""
    return lambda values, affine: (100 * curve(values.clip(0) / white_level(values)), affine)


def equalised(values, affine):
    head = np.sort(values[values > 0.15 * white_level(values)][::7])
    return np.interp(
        values, [0, *np.unique(head)], [0, *(20 + 235 * np.unique(head, True)[1] / len(head))]
    ), affine


def t1_map(values, affine):
    """In ms. The relaxation rate is taken to follow intensity."""
    relative = values / white_level(values)
    return (relative > 0.08) * 1000 / np.interp(
        relative, [0.2, 0.65, 1, 2], [0.25, 0.7, 1.15, 3]
    ), affine


def signed(values, affine):
    """As a real-valued inversion recovery is: CSF is negative, and the air is noise about 0."""
    white = white_level(values)
    head = ndimage.binary_closing(values > 0.2 * white, iterations=4)
    head = np.stack([ndimage.binary_fill_holes(plane) for plane in head.T]).T
    air = np.random.default_rng(0).normal(0, 0.2 * white, values.shape)
    return np.where(head, 10 * (values - 0.45 * white), air), affine


def distance_from(point, shape, affine):
    axes = zip(
        np.indices(shape, sparse=True), point, np.linalg.norm(affine[:3, :3], axis=0), strict=True
    )
    return np.sqrt(sum(((at - centre) * zoom) ** 2 for at, centre, zoom in axes))


def void(towards, noisy=False):
    """As from metal: no signal within 35 mm of a point, and little for 15 mm more.

    The point lies 10 mm outside the brain, in a direction from its centre.
    """

    def damage(values, affine, labels):
        zooms, tissue = np.linalg.norm(affine[:3, :3], axis=0), np.argwhere(labels > 1)
        way, centre = np.divide(towards, np.linalg.norm(towards)), tissue.mean(axis=0)
        offsets = (tissue - centre) * zooms
        near_the_ray = np.linalg.norm(np.cross(offsets, way), axis=1) < 12
        point = centre + way * ((offsets[near_the_ray] @ way).max() + 10) / zooms
        gain = ((distance_from(point, values.shape, affine) - 35) / 15).clip(0, 1)
        air = np.random.default_rng(0).rayleigh(0.02 * white_level(values), values.shape) * noisy
        return np.hypot(values * gain, air * (1 - gain)), affine

    return damage


def hemisphere(blank):
    def damage(values, affine, labels):
        middle = round(np.nonzero(labels)[0].mean())
        return values * (np.arange(len(values)) < middle)[:, None, None] if blank else values[
            :middle
        ], affine

    return damage


def cut_to(square_cm, axis, end):
    """The field of view ends in the first slice, from that end, which holds so much brain."""

    def damage(values, affine, labels):
        area = np.delete(np.linalg.norm(affine[:3, :3], axis=0), axis).prod() / 100
        areas = (np.moveaxis(labels, axis, 0)[::end] > 1).sum(axis=(1, 2)) * area
        kept = np.moveaxis(values, axis, 0)[::end][np.argmax(areas >= square_cm) :]
        return np.moveaxis(kept[::end], 0, axis), affine

    return damage


def stripped(values, affine, labels):
    return values * (labels > 0), affine


def blurred(values, affine, mm):
    return ndimage.gaussian_filter(
        values.astype("f4"), mm / np.linalg.norm(affine[:3, :3], axis=0), truncate=3
    )


def feathered(mm):
    """Stripped with a soft mask."""
    return lambda values, affine, labels: (values * blurred(labels > 0, affine, mm), affine)


def haloed(mm):
    """Stripped, and its edge smoothed outwards."""

    def damage(values, affine, labels):
        return np.where(labels > 0, values, blurred(values * (labels > 0), affine, mm)), affine

    return damage


def _without_labels(change):
    return lambda values, affine, _: change(values, affine)


NOT_LINEAR = {
    "Clipped at 0.85 of WM": clipped(0.85),
    "Clipped at WM's level": clipped(1.0),
    "Gamma 0.5": curved(np.sqrt),
    "Gamma 0.75": curved(lambda v: v**0.75),
    "Gamma 1.4": curved(lambda v: v**1.4),
    "Gamma 2": curved(np.square),
    "Logarithm": curved(lambda v: np.log1p(10 * v)),
    "Sigmoid": curved(lambda v: (v > 0) / (1 + np.exp(-6 * (v - 0.6)))),
    "Equalised": equalised,
    "A map of T1": t1_map,
}
ODD = {title: _without_labels(change) for title, change in NOT_LINEAR.items()} | {
    "Signed": _without_labels(signed),
    "A void behind the nose": void((0, 1, -0.5)),
    "A noisy void at the side": void((1, 0, 0.3), noisy=True),
    "A noisy void at the back": void((0.3, -1, 0), noisy=True),
    "A void at the ear": void((-1, 0, -0.6)),
    "One hemisphere, cropped": hemisphere(blank=False),
    "One hemisphere, blanked": hemisphere(blank=True),
    "8 cm² in the top slice": cut_to(8, 2, -1),
    "8 cm² in the bottom slice": cut_to(8, 2, 1),
    "8 cm² in the leftmost slice": cut_to(8, 0, 1),
}
"""Images that are no plain MR scan. Each is made of a whole head and its labels."""
ODD_STRIPPED = {
    "Feathered by 1 mm": feathered(1),
    "Feathered by 2.5 mm": feathered(2.5),
    "A halo of 1.5 mm": haloed(1.5),
    "One hemisphere, stripped": lambda v, a, labels: hemisphere(True)(v * (labels > 0), a, labels),
    "Motion, stripped": lambda v, a, labels: (motion(v, a)[0] * (labels > 0), a),
}
"""These are compared with the head when it is stripped cleanly."""


def mass(radius, core, ring=None):
    """A ball beside the right ventricle. Its ``core`` and a ``ring`` of 5 mm are shares of WM."""

    def damage(values, affine, structures):
        zooms, white = np.linalg.norm(affine[:3, :3], axis=0), np.median(values[structures == 41])
        centre = np.argwhere(structures == 43).mean(axis=0) + [0.9 * radius, 5, 8] / zooms
        distances = distance_from(centre, values.shape, affine)
        ball = (distances < radius) & (structures > 0) & (structures != 43)
        level = np.where(distances > radius - 5, ring or core, core)
        noise = np.random.default_rng(0).normal(0, 0.025, values.shape)
        return np.where(ball, white * np.abs(level + noise), values), affine, ball

    return damage


MASSES = {
    "A cavity of 15 mm radius": mass(15, 0.2),
    "A cavity of 25 mm": mass(25, 0.2),
    "A cavity of 35 mm": mass(35, 0.2),
    "An infarct of 25 mm, darker than GM": mass(25, 0.5),
    "A tumour of 20 mm that enhances": mass(20, 1.5),
    "The same, with a dark core": mass(20, 0.45, 1.5),
}
"""Each is made of a whole head and its structures, and also returns where it painted."""
