"""This module lists FreeSurfer's codes, names and colours for the structures of voxopf."""

# Each of our names maps to FreeSurfer's name, colour, left or only code, and right code.
TABLE = {
    "csf": ("CSF", "#3c3c3c", 24, 24),
    "cortex": ("Cerebral-Cortex", "#cd3e4e", 3, 42),
    "white_matter": ("Cerebral-White-Matter", "#f5f5f5", 2, 41),
    "lateral_ventricle": ("Lateral-Ventricle", "#781286", 4, 43),
    "third_ventricle": ("3rd-Ventricle", "#ccb68e", 14, 14),
    "fourth_ventricle": ("4th-Ventricle", "#2acca4", 15, 15),
    "cerebellar_cortex": ("Cerebellum-Cortex", "#e69422", 8, 47),
    "cerebellar_white_matter": ("Cerebellum-White-Matter", "#dcf8a4", 7, 46),
    "brainstem": ("Brain-Stem", "#779fb0", 16, 16),
    "thalamus": ("Thalamus", "#00760e", 10, 49),
    "caudate": ("Caudate", "#7abadc", 11, 50),
    "putamen": ("Putamen", "#ec0db0", 12, 51),
    "pallidum": ("Pallidum", "#0c30ff", 13, 52),
    "hippocampus": ("Hippocampus", "#dcd814", 17, 53),
    "amygdala": ("Amygdala", "#67ffff", 18, 54),
    "accumbens": ("Accumbens-area", "#ffa500", 26, 58),
    "ventral_diencephalon": ("VentralDC", "#a52a2a", 28, 60),
    "lesion": ("WM-hypointensities", "#c846ff", 77, 77),
}
_STRUCTURE_ROWS = sorted(
    (code, side + name, colour)
    for name, colour, left, right in TABLE.values()
    for side, code in ([("", left)] if left == right else [("Left-", left), ("Right-", right)])
)
STRUCTURES = {name: code for code, name, _ in _STRUCTURE_ROWS}
COLOURS = {name: colour for _, name, colour in _STRUCTURE_ROWS} | {"Right-Pallidum": "#0d30ff"}

DKT = {
    2: ("caudalanteriorcingulate", "#7d64a0"),
    3: ("caudalmiddlefrontal", "#641900"),
    5: ("cuneus", "#dc1464"),
    6: ("entorhinal", "#dc140a"),
    7: ("fusiform", "#b4dc8c"),
    8: ("inferiorparietal", "#dc3cdc"),
    9: ("inferiortemporal", "#b42878"),
    10: ("isthmuscingulate", "#8c148c"),
    11: ("lateraloccipital", "#141e8c"),
    12: ("lateralorbitofrontal", "#234b32"),
    13: ("lingual", "#e18c8c"),
    14: ("medialorbitofrontal", "#c8234b"),
    15: ("middletemporal", "#a06432"),
    16: ("parahippocampal", "#14dc3c"),
    17: ("paracentral", "#3cdc3c"),
    18: ("parsopercularis", "#dcb48c"),
    19: ("parsorbitalis", "#146432"),
    20: ("parstriangularis", "#dc3c14"),
    21: ("pericalcarine", "#78643c"),
    22: ("postcentral", "#dc1414"),
    23: ("posteriorcingulate", "#dcb4dc"),
    24: ("precentral", "#3c14dc"),
    25: ("precuneus", "#a08cb4"),
    26: ("rostralanteriorcingulate", "#50148c"),
    27: ("rostralmiddlefrontal", "#4b327d"),
    28: ("superiorfrontal", "#14dca0"),
    29: ("superiorparietal", "#14b48c"),
    30: ("superiortemporal", "#8cdcdc"),
    31: ("supramarginal", "#50a014"),
    34: ("transversetemporal", "#9696c8"),
    35: ("insula", "#ffc020"),
}
"""These are the cortical parcels of the Desikan-Killiany-Tourville protocol. A parcel's code is its
number plus 1000 on the left, and plus 2000 on the right."""
_PARCEL_ROWS = [
    (first + number, f"ctx-{side}-{name}", colour)
    for first, side in ((1000, "lh"), (2000, "rh"))
    for number, (name, colour) in DKT.items()
]
PARCELS = {name: code for code, name, _ in _PARCEL_ROWS}
WITH_PARCELS = {name: code for name, code in STRUCTURES.items() if code not in (3, 42)} | PARCELS
COLOURS |= {name: colour for _, name, colour in _PARCEL_ROWS}

TISSUE_CODES = {
    "CSF": (4, 5, 14, 15, 24, 31, 43, 44, 63, 72),
    "GM": (3, 8, *range(10, 14), 17, 18, 26, 42, 47, *range(49, 55), 58, *range(1000, 3000)),
    "WM": (2, 7, 16, 28, 41, 46, 60, 77, 78, 79, *range(251, 256)),
}
"""These codes make up each tissue in an aseg or aparc+aseg."""

# fmt: off
FROM_NEUROMORPHOMETRICS = {
    4: 14, 11: 15, 23: 58, 30: 26, 31: 54, 32: 18, 35: 16, 36: 50, 37: 11, 38: 47, 39: 8, 40: 46,
    41: 7, 44: 41, 45: 2, 46: 24, 47: 53, 48: 17, 49: 44, 50: 5, 51: 43, 52: 4, 55: 52, 56: 13,
    57: 51, 58: 12, 59: 49, 60: 10, 61: 60, 62: 28,
    **{code: 3 if code % 2 else 42 for code in range(100, 208)},
}
"""This maps the MICCAI 2012 challenge's codes to FreeSurfer's, but not the sideless vermis's."""
# fmt: on

NEUROMORPHOMETRICS_TISSUES = {
    "CSF": (4, 11, 15, 46, *range(49, 53)),
    "GM": (23, 30, 31, 32, 36, 37, 38, 39, 47, 48, *range(55, 61), *range(71, 256)),
    "WM": (35, 40, 41, 44, 45, 61, 62, 69),
}
