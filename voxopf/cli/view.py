"""``voxopf view``."""

from pathlib import Path

from click import Argument

from voxopf.cli.parsing import PATH, command
from voxopf.core.errors import optional


@command(Argument(["scan"], required=False, type=PATH, help="A scan to open."))
def view(scan: Path | None) -> None:
    """Open napari, to segment a scan and paint corrections.

    \b
    voxopf view T1.nii.gz
    """
    napari = optional("napari", "view", extra="napari")
    from voxopf.napari.widget import open_viewer

    open_viewer(scan)
    napari.run()
