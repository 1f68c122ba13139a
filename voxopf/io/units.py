"""This module converts units of length, however files spell them."""

from voxopf.core.errors import VoxopfError

_PREFIXES = {
    "": 1e3,
    "kilo": 1e6,
    "deci": 1e2,
    "centi": 10.0,
    "milli": 1.0,
    "micro": 1e-3,
    "nano": 1e-6,
    "pico": 1e-9,
}
_TO_MM = {
    **{prefix + meter: mm for prefix, mm in _PREFIXES.items() for meter in ("meter", "metre")},
    **dict.fromkeys(("um", "µm", "μm", "micron"), 1e-3),
    "": 1.0,
    "mm": 1.0,
    "cm": 10.0,
    "m": 1e3,
    "nm": 1e-6,
    "angstrom": 1e-7,
    "inch": 25.4,
    "foot": 304.8,
}


def millimetres_per(unit: str | None, title: str) -> float:
    """Return the length of a unit in mm. A file that names no unit is taken to use mm."""
    name = (unit or "").strip("\0 ").lower().removesuffix("s")
    if name not in _TO_MM or (unit and not name and unit.strip("\0 ")):
        raise VoxopfError(f"{title}: its unit of length, '{unit}', is not known; use millimeter")
    return _TO_MM[name]
