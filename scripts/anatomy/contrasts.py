"""The range of each substance's intensity in each contrast, and how often that is drawn.

Brain tissue is painted between "grey" and "white".
"""

# fmt: off
T1 = {
    "grey": (0.42, 0.8), "white": (1, 1), "fluid": (0.03, 0.32), "dura": (0.1, 0.7),
    "choroid": (0.25, 0.7), "lesion": (0.45, 0.88), "artery": (0.1, 2), "vein": (0.15, 0.8),
    "muscle": (0.35, 0.85), "fat": (0.6, 2.3), "mucosa": (0.3, 0.9), "skin": (0.3, 1.3),
    "bone": (0.02, 0.25), "marrow": (0.15, 1.5), "hole": (0.05, 0.5), "tumour": (0.35, 1.3),
}
T2 = {
    "grey": (0.42, 0.6), "white": (0.24, 0.38), "fluid": (0.9, 1.4), "dura": (0.1, 0.9),
    "choroid": (0.5, 1), "lesion": (0.5, 0.9), "artery": (0, 0.4), "vein": (0, 0.5),
    "muscle": (0.08, 0.35), "fat": (0.1, 1.1), "mucosa": (0.3, 1), "skin": (0.1, 0.6),
    "bone": (0, 0.12), "marrow": (0.1, 0.7), "hole": (0.7, 1.3), "tumour": (0.3, 1),
}
GADOLINIUM = T1 | {
    "dura": (0.6, 1.6), "choroid": (0.8, 1.8), "artery": (1, 2.5), "vein": (1.2, 2.5),
    "mucosa": (1, 2), "tumour": (0.9, 2.2),
}
FLAIR = {
    "grey": (0.7, 1), "white": (0.7, 0.7), "fluid": (0.03, 0.32), "dura": (0.08, 0.8),
    "choroid": (0.5, 1.1), "lesion": (0.88, 1.45), "artery": (0, 0.6), "vein": (0, 0.7),
    "muscle": (0.15, 0.6), "fat": (0.15, 1.8), "mucosa": (0.4, 1.4), "skin": (0.15, 1),
    "bone": (0, 0.18), "marrow": (0.15, 1.1), "hole": (0.2, 1.45), "tumour": (0.6, 1.5),
}
PD = T2 | {
    "grey": (0.88, 1), "white": (0.65, 0.82), "fluid": (0.65, 1.25), "lesion": (0.9, 1.15),
    "muscle": (0.4, 0.8), "fat": (0.5, 1.5), "skin": (0.3, 1.1), "tumour": (0.7, 1.2),
}
# fmt: on
ANY = dict.fromkeys(T1, (0, 1.3)) | {"bone": (0, 0.6)}

CONTRASTS = [(0.5, T1), (0.12, GADOLINIUM), (0.09, T2), (0.2, FLAIR), (0.05, PD), (0.04, ANY)]
