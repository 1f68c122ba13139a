"""The BIDS App: find a data set's T1 scans, and lay their results out as a derivative."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from voxopf import __version__
from voxopf.errors import UsageError, VoxopfError
from voxopf.io import names, schemes
from voxopf.io.scratch import write_text
from voxopf.segment.cohort import Member
from voxopf.segment.model import Parts
from voxopf.segment.outputs import Place
from voxopf.segment.pipeline import Inputs
from voxopf.segment.settings import output_codes
from voxopf.segment.summary import as_json

_NOT_BIDS = ("summary.tsv", "*.html", "*_failed.json", "*_desc-bias_fieldmap.nii.gz")


def find_members(root: Path, out: Path, participants: Sequence[str], mask: Any) -> list[Member]:
    if not (root / "dataset_description.json").is_file():
        raise VoxopfError(f"{root}: has no dataset_description.json; give a BIDS data set's root")
    if out.resolve() == root.resolve():
        raise UsageError(
            f"{out}: is the data set itself; write to {root / 'derivatives' / 'voxopf'}"
        )
    members: dict[tuple[Path, str], Member] = {}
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
            place = Place(
                out / scan.parent.relative_to(root), names.stem(scan).removesuffix("_T1w"), True
            )
            if (place.folder, place.name) in members:
                raise VoxopfError(f"{scan}: is there both zipped and not; keep one")
            members[place.folder, place.name] = Member(Inputs(scan, mask), place)
    return list(members.values())


def describe(out: Path, parts: Parts | None) -> None:
    """Write the files at the derivative's root. Every job writes the same, so they may race."""
    path = out / "dataset_description.json"
    if path.exists() and b'"voxopf"' not in path.read_bytes():
        raise VoxopfError(f"{out}: holds another data set; give a folder of voxopf's own")
    description = {
        "Name": "voxopf tissue segmentation",
        "BIDSVersion": "1.10.0",
        "DatasetType": "derivative",
        "GeneratedBy": [{"Name": "voxopf", "Version": __version__}],
    }
    codes = output_codes(parts.codes, bids_order=True) if parts else schemes.BIDS
    texts = {
        path.name: as_json(description),
        "dseg.tsv": schemes.format_scheme({name: code for name, code in codes.items() if code}),
        ".bidsignore": "\n".join(_NOT_BIDS) + "\n",
    }
    for name, text in texts.items():
        if not (out / name).exists():  # The user may have added authors or a licence.
            write_text(out / name, text)
