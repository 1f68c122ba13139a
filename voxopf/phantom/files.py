"""This module writes a phantom to files."""

from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.core.parallel import Runner
from voxopf.io.scratch import InputFiles, Scratch, publish
from voxopf.io.stores import SUFFIXES, write_store
from voxopf.labels import schemes
from voxopf.options import Settings
from voxopf.phantom.imaging import Phantom


def write_phantom(
    phantom: Phantom, folder: Path, name: str, settings: Settings, overwrite: bool, runner: Runner
) -> list[Path]:
    """Write the scan, the truth, any fractions and the truth's table, and return their paths."""
    keys = ["dseg", *(f"label-{tissue}_pve" for tissue in schemes.TISSUES if settings.pve)]
    suffix = SUFFIXES[settings.format]
    paths = {"T1w": folder / f"{name}_T1w{suffix}"}
    paths |= {key: folder / f"{name}_truth_{key}{suffix}" for key in keys}
    targets = [*paths.values(), table := folder / f"{name}_truth_dseg.tsv"]
    InputFiles(getattr(phantom.anatomy, "files", ())).protect(targets)
    for target in targets:
        if target.exists() and not overwrite:
            raise VoxopfError(f"{target}: exists; give --overwrite, or another --name")
    with Scratch(folder) as stage:
        volumes = phantom.render(runner, settings.pve, settings.format, stage)
        runner.local().map(
            "Writing", lambda k: write_store(stage / paths[k].name, volumes[k]), [*paths]
        )
        (stage / table.name).write_text(schemes.format_scheme(schemes.FAST), "utf-8", newline="")
        for target in targets:
            publish(stage / target.name, target)
    return targets
