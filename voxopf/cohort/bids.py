"""The BIDS App: find a data set's T1 scans, and lay their results out as a derivative."""

import json
from collections.abc import Sequence
from pathlib import Path

from voxopf import __version__
from voxopf.cohort.finding import BatchEntry
from voxopf.core.errors import UsageError, VoxopfError
from voxopf.io import names, schemes
from voxopf.io.scratch import write_text
from voxopf.io.tables import format_json
from voxopf.model.fitted import FittedModel
from voxopf.options import output_codes
from voxopf.outputs.layout import NOT_BIDS, OutputPaths
from voxopf.segment.inputs import Inputs


def find_scans(
    root: Path, out: Path, participants: Sequence[str], mask: str | Path
) -> list[BatchEntry]:
    if not (root / "dataset_description.json").is_file():
        raise VoxopfError(f"{root}: has no dataset_description.json; give a BIDS data set's root")
    if out.resolve() == root.resolve():
        raise UsageError(
            f"{out}: is the data set itself; write to {root / 'derivatives' / 'voxopf'}"
        )
    entries: dict[tuple[Path, str], BatchEntry] = {}
    for label in dict.fromkeys(label.removeprefix("sub-") for label in participants or ["*"]):
        scans = [
            path
            for anat in ("anat", "ses-*/anat")
            for path in sorted(root.glob(f"sub-{label}/{anat}/sub-*_T1w.nii*"))
            if names.suffix(path)
            and not any(f"_part-{p}_" in path.name for p in ("phase", "real", "imag"))
        ]
        if not scans:
            raise VoxopfError(f"{root}: has no T1w scan for sub-{label}; check the labels")
        for scan in scans:
            paths = OutputPaths(
                out / scan.parent.relative_to(root), names.stem(scan).removesuffix("_T1w"), True
            )
            if (paths.folder, paths.name) in entries:
                raise VoxopfError(f"{scan}: is there both zipped and not; keep one")
            entries[paths.folder, paths.name] = BatchEntry(Inputs(scan, mask), paths)
    return list(entries.values())


def _is_ours(description: Path) -> bool:
    try:
        makers = json.loads(description.read_text("utf-8-sig"))["GeneratedBy"]
        return any(maker["Name"] == "voxopf" for maker in makers)
    except (ValueError, LookupError, TypeError):
        return False


def describe(out: Path, model: FittedModel | None) -> None:
    """Write the files at the derivative's root. Every job writes the same, so they may race."""
    path = out / "dataset_description.json"
    if path.exists() and not _is_ours(path):
        raise VoxopfError(f"{out}: holds another data set; give a folder of voxopf's own")
    description = {
        "Name": "voxopf tissue segmentation",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "voxopf", "Version": __version__}],
    }
    codes = output_codes(model.codes, bids_order=True) if model else schemes.BIDS
    texts = {
        path.name: format_json(description),
        "dseg.tsv": schemes.format_scheme({name: code for name, code in codes.items() if code}),
        ".bidsignore": "\n".join(NOT_BIDS) + "\n",
    }
    for name, text in texts.items():
        if not (out / name).exists():  # The user may have added authors or a licence.
            write_text(out / name, text)
