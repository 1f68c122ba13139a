"""This module upgrades the records of earlier releases. No other module knows their formats."""

import re
from pathlib import Path
from typing import Any, cast

from voxopf.labels.schemes import TISSUES
from voxopf.results import privacy
from voxopf.results.record import FORMAT, Record

_ALWAYS_MEASURED = {"structures": "structures_ml", "lesions": "lesions_ml"}
_BY_OPTION = {
    "structures": "structures",
    "masks": "masks",
    "fractions": "pve",
    "corrected": "save_corrected",
    "lesions": "lesions",
    "warp": "space",
    "parcels": "parcels",
}
"""These are the products that earlier releases had, each with the setting that asked for it."""
_DROPPED = ("source", "source_from_here", "dicom_folder", "fingerprint", "scan_digest", "digest")


def upgrade(saved: dict[str, Any], folder: Path, is_bids: bool) -> Record:
    """Return a record that was read in ``folder``, in today's format.

    Up to 0.4 a record had no format number, held paths, and lacked more keys the older it was.
    """
    if "record_format" in saved:
        return cast(Record, saved)
    record = saved | {"record_format": FORMAT}
    if "volumes_ml" in saved:
        record = _implied_keys(saved) | record
    record.setdefault("inputs", {"image": saved.get("scan_digest") or None})
    if source := saved.get("source"):
        record["location"] = privacy.location_of(Path(source))
    if "input" in saved:
        record = _without_paths(record, folder, is_bids)
    return cast(Record, {key: value for key, value in record.items() if key not in _DROPPED})


def _implied_keys(saved: dict[str, Any]) -> dict[str, Any]:
    """Return the keys that a finished result's record lacked, as far as its other keys tell."""
    settings, inputs = saved["settings"], saved.get("inputs") or _implied_inputs(saved)
    is_trained = bool({"train", "model"} & inputs.keys())
    convention = settings.get("convention", "appearance")
    contrasts = saved.get("contrasts") or ["unnamed"] * len(saved.get("channels", [1]))
    made_with = {name: False for name, key in _ALWAYS_MEASURED.items() if key in saved}
    made_with |= {name: settings[key] for name, key in _BY_OPTION.items() if settings.get(key)}
    keys: dict[str, Any] = {
        "inputs": inputs,
        "algorithm": None,
        "trained_on_labels": is_trained,
        "convention": "trained" if is_trained and convention == "appearance" else convention,
        "classified": [*(saved["volumes_ml"] if is_trained else TISSUES)],
        "contrasts": contrasts,
        "tissue_contrasts": contrasts,
        "contrast_in_names": "T1w",
        "priors": "off",
        "qc": {"flags": [], "sentences": []},
        "from_dicom": "dicom_folder" in saved,
    }
    if "model_classes" in saved:
        keys["codes"] = saved["model_classes"]
    if "template_fit" in saved and settings.get("space"):
        made_with["template_fractions"] = convention
        keys |= {"template_convention": convention, "transforms_follow_itk": False}
    version = saved["versions"]["voxopf"]
    products = {name: {"version": version, "made_with": how} for name, how in made_with.items()}
    return keys | {"products": products}


def _implied_inputs(saved: dict[str, Any]) -> dict[str, str | None]:
    """Return the inputs' roles. Up to 0.3 only the scan had a digest, and in 0.1 not even that."""
    is_trained = bool(saved["learning_curve"])
    has_role = {
        "mask": saved["settings"]["mask"] == "file",
        "truth": "dice" in saved,
        "edits": "edits" in saved,
        "exclude": any("were excluded" in note for note in saved["notes"]),
        "train" if saved["trained_on_this_scan"] else "model": is_trained,
    }
    has_role |= {f"channel{number}": True for number in range(1, len(saved.get("channels", ())))}
    roles = dict.fromkeys(role for role, is_there in has_role.items() if is_there)
    return {"image": saved.get("scan_digest") or None} | roles


def _without_paths(saved: dict[str, Any], folder: Path, is_bids: bool) -> dict[str, Any]:
    by_role = {"image": [Path(path) for path in (saved["input"], saved.get("source")) if path]}
    further = enumerate(saved.get("channels", [])[1:], 1)
    by_role |= {f"channel{number}": [Path(path)] for number, path in further}
    record = privacy.without_paths(cast(Record, saved), privacy.titles_of(by_role), [folder])
    for key in ("notes", "warnings"):  # Only these texts named the files of masks and labels.
        record[key] = [*map(_without_companions, cast(list[str], record.get(key, [])))]
    return dict(privacy.under_its_name(record, is_bids))


def _without_companions(text: str) -> str:
    text = re.sub(
        r"^(The voxels of|The lesions are those of) .+?( were excluded)?\.$", r"\1 a mask\2.", text
    )
    return re.sub(r"^[^:]*[/\\][^:]*(?=: )", "a file", text)
