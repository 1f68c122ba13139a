"""What the user sees: messages and progress on standard error, results on standard output."""

import logging
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from voxopf.core.errors import VoxopfWarning, log, printable
from voxopf.core.parallel import Progress
from voxopf.results.record import Record

if TYPE_CHECKING:
    from voxopf.results.measures import Measure


def notice(message: str) -> None:
    sys.stderr.write(printable(message) + "\n")


def lines(*texts: object) -> None:
    for text in texts:
        print(printable(str(text)))


class _Notices(logging.Handler):
    """A log handler that shows each notice once, as a scan that is surveyed twice repeats it."""

    def __init__(self) -> None:
        super().__init__()
        self._shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._shown:
            self._shown.add(message)
            notice(message)


@contextmanager
def messages() -> Iterator[None]:
    """Show the library's notices and warnings, a line each."""
    handler, level = _Notices(), log.level
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    # nibabel's log is silenced, because voxopf's own message about a header says the same.
    logging.getLogger("nibabel.global").disabled = True
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", VoxopfWarning)
            warnings.showwarning = lambda message, *_, **__: notice(f"warning: {message}")
            yield
    finally:
        logging.getLogger("nibabel.global").disabled = False
        log.removeHandler(handler)
        log.setLevel(level)


@contextmanager
def progress() -> Iterator[Progress | None]:
    """Yield a callback that draws the current stage's bar, or None if stderr is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress as Bars

    with Bars(console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:
        task, current = bars.add_task("Starting", total=None), ""

        def show(stage: str, done: int, total: int) -> None:
            nonlocal current
            if stage != current:
                bars.reset(task)
            current = stage
            bars.update(task, description=stage, completed=done, total=total or None)

        yield show


def number(value: float | None, digits: int = 4) -> str:
    return "n/a" if value is None else f"{value:,.{digits}f}"


def table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=None, pad_edge=False)
    for i, column in enumerate(columns):
        shown.add_column(
            Text("\n".join(map(printable, column.splitlines()))),
            justify="right" if i else "left",
            overflow="fold",
        )
    for row in rows:
        shown.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 400).print(shown)


def measures(declared: Iterable["Measure"], record: Mapping[str, Any]) -> None:
    """Print a record's measures: a row for each tissue, and a line for each single number."""
    from voxopf.results.measures import shown

    text = shown(declared, record)
    table(text.headings, text.rows)
    lines(*text.lines)


def result(record: Record) -> None:
    from voxopf.products import catalogue

    measures(catalogue.measures(record["products"]), record)
    lines(*record.get("notes", ()))
    if "calibration_error" in record:
        print(f"Calibration error of the probabilities, on Z2: {record['calibration_error']:.4f}")


def by_scan(records: Sequence[Record], flags: Mapping[str, str]) -> None:
    """Print a row for each scan, with only the summary's columns that fit a terminal."""
    names = list(dict.fromkeys(name for r in records for name in r.get("volumes_ml", ())))[:4]
    scored = [name for name in names if any(name in r.get("dice", ()) for r in records)]

    def cells(record: Record) -> list[str]:
        volumes = (number(record.get("volumes_ml", {}).get(name), 0) for name in names)
        dice = (number(record.get("dice", {}).get(name), 3) for name in scored)
        return [record["name"], record["status"], *volumes, *dice, flags.get(record["name"], "")]

    titles = [*(f"{name}\n(mL)" for name in names), *(f"{name}\nDice" for name in scored)]
    table(["Scan", "Status", *titles, "Flags"], map(cells, records))


def facts(found: Mapping[str, object]) -> None:
    def text(value: object) -> str:
        if isinstance(value, dict):
            return ", ".join(f"{key} {text(item)}" for key, item in value.items())
        if isinstance(value, list):
            return ", ".join(map(text, value)) or "none"
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    for key, value in found.items():
        lines(f"{key.replace('_', ' '):{max(map(len, found))}}  {text(value)}")


def model(found: Mapping[str, Any]) -> None:
    """Print the facts about a model. Regions get a table, and its scores come last."""
    rest, scores = dict(found), found.get("left_out_dice", {})
    for key in ("left_out_dice", "mean_left_out_dice", "holds"):
        rest.pop(key, None)
    if found["target"] == "regions":
        rest["classes"] = len(found["classes"])
    facts(rest)
    lines("", found["holds"])
    if found["target"] == "regions":
        rows = ([n, str(code), number(scores.get(n), 3)] for n, code in found["classes"].items())
        lines("")
        table(["Region", "Code", "Left-out Dice"], rows)
    if scores:
        lines(
            "", f"Mean Dice on training scans that were left out: {found['mean_left_out_dice']:.3f}"
        )
    elif found["target"] != "tissues":
        lines(
            "", "No scan could be left out, so the model has no score. Label a second scan for one."
        )
