"""``voxopf view``."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from voxopf.core.errors import optional


def view(scan: Annotated[Path | None, Argument(help="A scan to open.")] = None) -> None:
    """Open napari, to segment a scan and paint corrections.

    \b
    voxopf view T1.nii.gz
    """
    napari = optional("napari", "view", extra="napari")
    from voxopf.napari.widget import open_viewer

    open_viewer(scan)
    napari.run()
