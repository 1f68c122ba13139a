"""What a synthetic head is painted with, and the classes that the network tells apart."""

CLASSES = (
    *("outside", "csf", "cortex", "white_matter", "lateral_ventricle", "third_ventricle"),
    *("fourth_ventricle", "cerebellar_cortex", "cerebellar_white_matter", "brainstem", "thalamus"),
    *("caudate", "putamen", "pallidum", "hippocampus", "amygdala", "accumbens"),
    *("ventral_diencephalon", "lesion", "abnormal"),
)
LOGIT_SHIFTS = {"caudate": -1.0, "hippocampus": -1.5, "amygdala": -1.5}
"""On real scans these spill into their surroundings, by a third or more."""

# name: (class, left or unsided source labels, right source labels, paint).
# Paint is the name of a substance, or a (low, high) place on the line from grey matter (0) to
# white matter (1).
MATERIALS = {
    "air": ("outside", [0], [], "air"),
    "csf": ("csf", [24, 72], [], "fluid"),
    "dura": ("csf", [], [], "dura"),
    "cortex": ("cortex", [3], [42], (0, 0)),
    "white_matter": ("white_matter", [2], [41], (1, 1)),
    "lateral_ventricle": ("lateral_ventricle", [4, 5], [43, 44], "fluid"),
    "choroid": ("lateral_ventricle", [136, 137], [163, 164], "choroid"),
    "third_ventricle": ("third_ventricle", [14], [], "fluid"),
    "fourth_ventricle": ("fourth_ventricle", [15], [], "fluid"),
    "cerebellar_cortex": ("cerebellar_cortex", [8], [47], (-0.15, 0.35)),
    "cerebellar_white_matter": ("cerebellar_white_matter", [7], [46], (0.75, 1.1)),
    "brainstem": ("brainstem", [16], [], (0.55, 1.05)),
    "thalamus": ("thalamus", [10], [49], (0.25, 0.8)),
    "caudate": ("caudate", [11], [50], (0, 0.4)),
    "putamen": ("putamen", [12], [51], (0.15, 0.65)),
    "pallidum": ("pallidum", [13], [52], (0.6, 1.1)),
    "hippocampus": ("hippocampus", [17], [53], (-0.1, 0.2)),
    "amygdala": ("amygdala", [18], [54], (-0.1, 0.2)),
    "accumbens": ("accumbens", [26], [58], (-0.05, 0.3)),
    "ventral_diencephalon": ("ventral_diencephalon", [28], [60], (0.6, 1)),
    "lesion": ("lesion", [25], [57], "lesion"),
    "perforators": ("putamen", [30], [62], (-0.5, 0.5)),
    "chiasm": ("csf", [85], [], (0.5, 1)),
    "nerve": ("outside", [512, 530], [], (0.2, 1)),
    "spinal_fluid": ("outside", [506], [], "fluid"),
    "artery": ("outside", [502], [], "artery"),
    "vein": ("outside", [514], [], "vein"),
    "muscle": ("outside", [507, 508], [], "muscle"),
    "fat": ("outside", [], [], "fat"),
    "mucosa": ("outside", [509], [], "mucosa"),
    "skin": ("outside", [511], [], "skin"),
    "bone": ("outside", [515], [], "bone"),
    "marrow": ("outside", [516], [], "marrow"),
    # Prepared heads hold the codes of those above, so new materials go last.
    "vessel": ("csf", [], [], "vein"),
    "hole": ("lesion", [], [], "hole"),
    "cavity": ("abnormal", [], [], "fluid"),
    "damaged": ("abnormal", [], [], "lesion"),
    "tumour": ("abnormal", [], [], "tumour"),
    "necrosis": ("abnormal", [], [], "hole"),
    "lining": ("white_matter", [], [], "lesion"),
}
CODE = {name: code for code, name in enumerate(MATERIALS)}
LEFT, RIGHT = 64, 128  # added to a material's code
