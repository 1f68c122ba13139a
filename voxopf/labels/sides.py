"""This module tells from a region's name which side it lies on."""

import re

_SIDE = re.compile(
    r"(?<![A-Za-z])(?i:(left|lh|l)|right|rh|r)(?![A-Za-z])|(?:(Left)|Right)(?![a-z])"
    r"|(?<![A-Za-z])(?:(left)|right)(?=[A-Z])"
)


def split_side(name: str) -> tuple[int, str]:
    """Return -1 for a name of the left side, 1 for the right or else 0, and the name's rest."""
    matches = [*_SIDE.finditer(name)]
    if not matches:
        return 0, name
    found = max(matches, key=lambda match: len(match[0]))  # "Left" outweighs a stray "R".
    rest = f"{name[: found.start()]} {name[found.end() :]}"
    return -1 if any(found.groups()) else 1, " ".join(rest.strip(" _.-").split())
