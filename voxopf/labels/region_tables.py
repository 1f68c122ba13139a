"""This module reads the names and colours of a user's regions, from the tables of usual tools."""

import colorsys
import csv
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from voxopf.core.errors import VoxopfError, log
from voxopf.io import names
from voxopf.io.tables import is_missing, read_table, read_text
from voxopf.labels import freesurfer, sidecars
from voxopf.labels.schemes import BACKGROUND, class_name

_SUFFIXES = (".tsv", ".csv", ".txt", ".xml", ".lut", ".ctab", ".label")
_CODE_COLUMNS = ("index", "label number", "roi label", "code", "id", "value", "number", "label")
_NAME_COLUMNS = ("name", "label name", "roi name", "region", "structure", "label")
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")


class Region(NamedTuple):
    code: int
    name: str
    colour: str = ""


def find_table(path: Path) -> Path | None:
    """Return a label map's table: one that is named after it, or one for its whole folder."""
    stem = names.stem(path)
    stems = (stem, path.name, f"{stem}_dseg", f"{stem}_labels", f"{stem}_LUT", f"{stem}LUT")
    own = (path.with_name(name + suffix) for name in stems for suffix in _SUFFIXES)
    shared = [path.with_name(name + suffix) for name in ("labels", "LUT") for suffix in _SUFFIXES]
    # A manifest may well be called labels.tsv, but it has no column of codes.
    shared = [table for table in shared if table.is_file() and not _has_column(table, "image")]
    return (
        next(filter(Path.is_file, own), None)
        or sidecars.table_for(path)
        or next(iter(shared), None)
    )


def _has_column(path: Path, column: str) -> bool:
    with suppress(VoxopfError):
        return bool(read_table(path, [column]))
    return False


def read_regions(path: Path, codes: Sequence[int]) -> list[Region]:
    """Return a table's regions. A plain list of names is matched to a map's sorted ``codes``."""
    found = _read_xml(path) if path.suffix == ".xml" else _read_columns(path)
    found = found or _read_lines(path, codes)
    named: dict[int, Region] = {}
    for region in found:
        if named.setdefault(region.code, region).name != region.name:
            raise VoxopfError(f"{path}: code {region.code} has two names; keep one")
    if not named.keys() & {*codes}:
        raise VoxopfError(
            f"{path}: names none of its label map's codes; check that it is its table"
        )
    return [*named.values()]


def read_table_of(path: Path, table: Path, codes: Sequence[int]) -> list[Region]:
    """Return the regions of the map at ``path``. A folder's ``table`` must name most of them."""
    regions = read_regions(table, codes)
    if not table.name.startswith(names.stem(path)):
        if (count := len({region.code for region in regions} & {*codes})) < len(codes) / 2:
            raise VoxopfError(
                f"{table}: names only {count} of the {len(codes)} regions of {path.name}, so it "
                f"seems to be another map's; put a table called {names.stem(path)}.tsv beside it"
            )
        log.info("%s: names the regions of the label maps beside it", table)
    return regions


def _read_xml(path: Path) -> list[Region]:
    """Read FSL's form. In its atlases of probabilities, region 0 has the code 1."""
    try:
        root = ElementTree.parse(path).getroot()
        first = int(root.findtext("header/type", "").strip().lower().startswith("probab"))
        return [
            Region(
                first + int(label.get("index") or label.findtext("index", "")),
                label.findtext("name", label.text or "").strip(),
            )
            for label in root.iter("label")
        ]
    except (ElementTree.ParseError, ValueError) as error:
        raise VoxopfError(
            f"{path}: cannot be read as one of FSL's atlas files ({error})"
        ) from error


def _read_columns(path: Path) -> list[Region]:
    """Read a table that has a header, as BIDS's does. Return nothing for any other."""
    heading = re.compile(r'(?im)(?:^|[\t,;])[ "]*([a-z ]+?)[ "]*(?=[\t,;]|$)')
    headings = {
        cell.lower() for cell in heading.findall(read_text(path).replace("\r", "\n")[:2000])
    }
    code = next((column for column in _CODE_COLUMNS if column in headings), None)
    name = next((column for column in _NAME_COLUMNS if column in headings - {code}), None)
    if not code or not name:
        return []
    regions = []
    for row in read_table(path, (code, name)):
        if not re.fullmatch(r"[0-9]+(\.0*)?", row[code]):
            raise VoxopfError(f"{path}: '{row[code]}' is not a code; give whole numbers")
        colour = row.get("color") or row.get("colour") or _as_colour(row.get(c, "") for c in "rgb")
        own = "" if is_missing(row[name]) else row[name]
        regions.append(Region(int(float(row[code])), own, colour))
    return regions


def _read_lines(path: Path, codes: Sequence[int]) -> list[Region]:
    """Read FreeSurfer's or ITK-SNAP's form, lines of a code and a name, or names alone."""
    lines = [line.strip() for line in read_text(path).splitlines()]
    lines = [line for line in lines if line.strip("\t,;") and not line.startswith("#")]
    if all(re.match(r'"?[0-9]+"?[\s,;]+\S', line) for line in lines):
        return [*map(_parse_line, lines)]
    if path.suffix == ".csv":
        lines = [cells[0] for cells in csv.reader(lines)]
    if lines and lines[0].lower().removesuffix("s") in (
        *_NAME_COLUMNS,
        "roi",
        "background",
        "unknown",
    ):
        del lines[0]
    if len(lines) == len(codes):
        return [*map(Region, codes, lines)]
    # With just one name too many, the first may be a heading, which would shift all the rest.
    if len(lines) < max(codes) or len(lines) == max(codes) + 1:
        raise VoxopfError(
            f"{path}: lists {len(lines)} names, and its label map has {len(codes)} regions with "
            f"codes up to {max(codes)}; give a table with the columns index and name"
        )
    return [Region(code, name) for code, name in enumerate(lines, 1)]


def _parse_line(line: str) -> Region:
    words = shlex.shlex(line, posix=True)
    words.whitespace, words.quotes, words.escape, words.commenters = " \t,;", '"', "", ""
    words.whitespace_split = True
    code, *rest = words
    is_text = [not _NUMBER.fullmatch(word) for word in rest]
    # Numbers in front of the name are a colour, and so are three or more behind it.
    start = is_text.index(True) if any(is_text) else 0
    stop = len(rest) - is_text[::-1].index(True) if any(is_text) else len(rest)
    if len(rest) - stop in (1, 2):
        stop = len(rest)
    elif len(rest) - stop > 4:
        stop = len(rest) - 4
    return Region(int(code), " ".join(rest[start:stop]), _as_colour(rest[:start] or rest[stop:]))


def _as_colour(cells: Iterable[str]) -> str:
    """Return red, green and blue, as whole numbers up to 255 or as shares, in hexadecimal."""
    texts = [*cells][:3]
    if len(texts) < 3 or not all(map(_NUMBER.fullmatch, texts)):
        return ""
    scale = 255 if "." in "".join(texts) and max(map(float, texts)) <= 1 else 1
    return "#" + "".join(f"{min(round(scale * float(text)), 255):02x}" for text in texts)


def complete(regions: Iterable[Region], codes: Iterable[int]) -> list[Region]:
    """Return a region for each code that is not background, with a name of its own and a colour."""
    known = {region.code: region for region in regions}
    chosen = [known.get(code, Region(code, "")) for code in sorted({*codes} - {0})]
    chosen = [region for region in chosen if class_name(region.name) != BACKGROUND]
    counts = Counter(region.name for region in chosen)
    done = []
    for code, name, colour in chosen:
        if not re.fullmatch("#[0-9a-fA-F]{6}", colour):
            shade = colorsys.hsv_to_rgb(code * 0.618034 % 1, 0.5 + code % 3 / 5, 1 - code % 4 / 10)
            colour = freesurfer.COLOURS.get(name) or _as_colour(f"{part:.3f}" for part in shade)
        own = f"region {code}" if not name else f"{name} ({code})" if counts[name] > 1 else name
        done.append(Region(code, own, colour))
    return done
