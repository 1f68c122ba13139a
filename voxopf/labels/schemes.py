"""A label scheme says which code in a file means which class."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from voxopf.core import limits
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.io.tables import format_table
from voxopf.labels import freesurfer

TISSUES = ("CSF", "GM", "WM")
FAST = {"CSF": 1, "GM": 2, "WM": 3}
BIDS = {"GM": 1, "WM": 2, "CSF": 3}
BACKGROUND = "background"

_ALIASES = {
    **dict.fromkeys(("csf", "cerebrospinalfluid"), "CSF"),
    **dict.fromkeys(("gm", "graymatter", "greymatter", "gray", "grey"), "GM"),
    **dict.fromkeys(("wm", "whitematter", "white"), "WM"),
    **dict.fromkeys(("background", "bg", "notbrain"), BACKGROUND),
}
_DISEASE = re.compile(
    r"l[eäé]sion|wmh|intensit|plaque|tumou?r|glioma|metasta|o?edema|necro|enhanc|infarct|stroke"
    r"|cavit|resect|cyst|ha?emorrh|abnormal",
    re.IGNORECASE,
)
# These colours are from Okabe and Ito's palette, which colour-blind readers can tell apart.
_TISSUE_COLOURS = {"CSF": "#0072b2", "GM": "#d55e00", "WM": "#f0e442", BACKGROUND: "#000000"}
_TISSUE_COLOURS |= {"Lesion": "#ff30c8", "Mass or cavity": "#00e5ff"}
_OTHER_COLOURS = ("#009e73", "#cc79a7", "#56b4e9", "#e69f00", "#999999")


@dataclass(frozen=True)
class Scheme:
    """``meaning`` maps a file's codes to class names; ``written`` maps those to output codes."""

    title: str
    meaning: dict[int, str]
    written: dict[str, int]


def _tissue_scheme(title: str, codes: dict[str, int], extra: dict[int, str]) -> Scheme:
    return Scheme(title, {0: BACKGROUND, **extra, **{c: n for n, c in codes.items()}}, FAST)


def _structure_scheme(
    title: str, codes: dict[int, int], written: dict[str, int] = freesurfer.STRUCTURES
) -> Scheme:
    """Return a scheme whose ``codes`` map a file's to FreeSurfer's. Others mean background."""
    named = {code: name for name, code in written.items()}
    meaning = {code: named.get(codes.get(code, 0), BACKGROUND) for code in range(_LAST_STRUCTURE)}
    return Scheme(title, meaning, written)


def _merged_tissue_scheme(title: str, by_tissue: Mapping[str, Iterable[int]]) -> Scheme:
    """Return a scheme that reads a map of structures as a map of tissues."""
    named = {code: name for name, codes in by_tissue.items() for code in codes}
    return Scheme(title, dict.fromkeys(range(_LAST_STRUCTURE), BACKGROUND) | named, FAST)


_LAST_STRUCTURE = 3000
_PARCEL_TO_CORTEX = {code: 3 if code < 2000 else 42 for code in range(1000, _LAST_STRUCTURE)}

KNOWN = {
    "fast": _tissue_scheme("fast", FAST, {}),
    "bids": _tissue_scheme("bids", BIDS, {}),
    "brainweb": _tissue_scheme("brainweb", FAST, {**dict.fromkeys(range(10), BACKGROUND), 8: "GM"}),
    "brainweb20": _tissue_scheme("brainweb20", FAST, dict.fromkeys(range(12), BACKGROUND)),
    "freesurfer": _structure_scheme(
        "freesurfer", {code: code for code in range(256)} | _PARCEL_TO_CORTEX
    ),
    "freesurfer-parcels": _structure_scheme(
        "freesurfer-parcels", dict(enumerate(range(_LAST_STRUCTURE))), freesurfer.WITH_PARCELS
    ),
    "freesurfer-tissues": _merged_tissue_scheme("freesurfer-tissues", freesurfer.TISSUE_CODES),
    "neuromorphometrics": _structure_scheme(
        "neuromorphometrics", freesurfer.FROM_NEUROMORPHOMETRICS
    ),
    "neuromorphometrics-tissues": _merged_tissue_scheme(
        "neuromorphometrics-tissues", freesurfer.NEUROMORPHOMETRICS_TISSUES
    ),
}


def class_name(text: str) -> str:
    """Return the standard spelling of a tissue's name, and any other name as it is."""
    return _ALIASES.get(re.sub(r"[\s_-]", "", text).lower(), text.strip())


def names_a_disease(name: str) -> bool:
    """Return whether a user's class is one of diseased tissue, as far as its name tells."""
    return bool(_DISEASE.search(name))


def custom(title: str, pairs: Iterable[tuple[str, str]], may_name_none: bool = False) -> Scheme:
    """Return a scheme from (code, name) texts. A class is written with its first listed code."""
    meaning: dict[int, str] = {}
    written: dict[str, int] = {}
    for text, name in pairs:
        if not re.fullmatch(r"[0-9]{1,5}(\.0*)?", text.strip()) or float(text) > limits.CODE:
            raise VoxopfError(f"{title}: '{text}' is not a code from 0 to {limits.CODE}")
        code = int(float(text))
        name = class_name(name) if code else BACKGROUND
        if not name:
            raise VoxopfError(f"{title}: code {code} has no name")
        if meaning.setdefault(code, name) != name:
            raise VoxopfError(f"{title}: code {code} has two names; keep one")
        if name != BACKGROUND:
            written.setdefault(name, code)
    if not written and not may_name_none:
        raise VoxopfError(f"{title}: names no class; list each code with its name")
    return Scheme(title, {0: BACKGROUND, **meaning}, written)


def parse(text: str) -> Scheme:
    """Return the scheme that a value of ``--label-scheme`` names or lists."""
    if str(text).lower() in KNOWN:
        return KNOWN[text.lower()]
    if not isinstance(text, str) or "=" not in text:
        raise UsageError(f"unknown label scheme '{text}'; use {known_schemes()}")
    parts = [part.partition("=") for part in text.split(",") if part.strip()]
    try:
        return custom("the label scheme", [(code, name) for code, _, name in parts], True)
    except VoxopfError as error:
        raise UsageError(str(error)) from error


def known_schemes() -> str:
    return ", ".join(KNOWN) + ' or a list such as "1=CSF,2=GM,3=WM"'


def colours(classes: Iterable[str]) -> dict[str, str]:
    classes = list(classes)
    others = [name for name in classes if name not in _TISSUE_COLOURS]
    spare = {name: _OTHER_COLOURS[i % len(_OTHER_COLOURS)] for i, name in enumerate(others)}
    return {
        name: _TISSUE_COLOURS.get(name) or freesurfer.COLOURS.get(name) or spare[name]
        for name in classes
    }


def format_scheme(codes: dict[str, int], colour: Mapping[str, str] | None = None) -> str:
    """Return the text of a label map's ``dseg.tsv``."""
    colour = colour or colours(codes)
    rows = [
        {"index": code, "name": name, "color": colour[name], "mapping": BIDS.get(name)}
        for name, code in sorted(codes.items(), key=lambda pair: pair[1])
    ]
    return format_table(rows, ("index", "name", "color", "mapping"))
