"""What was released keeps working. Each fixture is a description made by that release itself."""

import inspect
import json
import shutil
from functools import reduce
from pathlib import Path

import pytest
from helpers import record, rows

import voxopf
from voxopf.cli.main import app

FIXTURES = Path(__file__).parent / "fixtures"
MANUAL = "".join(page.read_text("utf-8") for page in FIXTURES.parents[1].glob("docs/*.md"))
RELEASES = {path.stem: record(path) for path in sorted(FIXTURES.glob("public_*.json"))}

NEW_DEFAULTS = {"--convention": None, "*convention": None}
IN_TRAIN = {"--zero-label": None, "*zero_label": None, "images": [], "labels": []}
"""These defaults of train follow its target or manifest. For tissues they mean what they did."""
DROPPED_KEYS = {"source", "source_from_here", "dicom_folder"}
RENAMED_IN_BIDS = {
    "sub-01_dseg": "sub-01_seg-tissues_dseg",
    "desc-structures": "seg-structures",
    "desc-parcels": "seg-parcels",
    "modulated_probseg.json": "modulated_pve.nii.gz",  # It has no sidecar any more.
    "modulated_probseg": "modulated_pve",
}
"""These three hold the breaks that CHANGELOG.md lists, each with its upgrade step."""


def new_defaults(name):
    return NEW_DEFAULTS | (IN_TRAIN if name == "train" else {})


def named_today(file):
    for old, new in RENAMED_IN_BIDS.items() if file.startswith("derived/") else ():
        file = file.replace(old, new)
    return file


def each_of(part):
    """Every release's commands or signatures."""
    cases = [
        pytest.param(name, then, id=f"{release}-{name}")
        for release, described in RELEASES.items()
        for name, then in described[part].items()
    ]
    return pytest.mark.parametrize(("name", "then"), cases)


@each_of("commands")
def test_commands_keep_their_flags_and_defaults(name, then):
    parameters = app.commands[name].params
    defaults = {flag: p.to_info_dict()["default"] for p in parameters for flag in p.opts}
    for flags, default in then.items():
        if (name, flags) == ("compare", "--labels"):  # The manual never showed this flag.
            continue
        assert {defaults[flag] for flag in flags.split()} == {
            new_defaults(name).get(flags, default)
        }


@each_of("signatures")
def test_functions_keep_their_parameters_and_defaults(name, then):
    """A star marks a keyword-only parameter."""
    parameters = inspect.signature(reduce(getattr, name.split("."), voxopf)).parameters.values()
    assert all(p.kind != p.VAR_KEYWORD for p in parameters)
    now = {
        "*" * (p.kind == p.KEYWORD_ONLY) + p.name: "required" if p.default is p.empty else p.default
        for p in parameters
        if p.name != "self"
    }
    assert json.loads(json.dumps({key: now[key] for key in then})) == {
        key: new_defaults(name).get(key, default) for key, default in then.items()
    }
    assert [key for key in now if key[0] != "*"] == [key for key in then if key[0] != "*"]
    assert "required" not in [now[key] for key in now.keys() - then.keys()]


@pytest.mark.parametrize("release", RELEASES)
def test_names_and_members(release):
    assert {*RELEASES[release]["all"]} <= {*voxopf.__all__}
    for name, members in RELEASES[release]["members"].items():
        kind = getattr(voxopf, name)
        assert {*members} <= {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}


def test_a_misnamed_option_is_an_error(scan):
    with pytest.raises(TypeError, match="methd"):
        voxopf.segment_volume(scan.path, methd="paper")


@pytest.mark.slow
def test_output_names_and_keys(cli):
    extras = ["--probabilities", "--pve", "--save-corrected", "--report", "--structures", "--masks"]
    extras += ["--lesions", "--space", "mni", "--parcels"]
    cli("phantom", "-o", ".", "--voxel-size", 3, "--pve", "--anatomy", "human")
    labels = ["--train", "phantom_truth_dseg.nii.gz", "--truth", "phantom_truth_dseg.nii.gz"]
    cli("segment", "phantom_T1w.nii.gz", *labels, "-o", "all", *extras)
    Path("study/sub-01/anat").mkdir(parents=True)
    Path("study/dataset_description.json").write_text("{}")
    shutil.copy("phantom_T1w.nii.gz", "study/sub-01/anat/sub-01_T1w.nii.gz")
    cli("bids", "study", "derived", "participant", *extras)
    written = record("all/phantom_T1w_dseg.json")
    nested = {
        f"{k}.{inner}" for k in written if isinstance(written[k], dict) for inner in written[k]
    }
    shutil.copy(FIXTURES / "format1/standard.npz", "model.npz")
    for released in RELEASES.values():
        assert [name for name in released["files"] if not Path(named_today(name)).is_file()] == []
        documented = {key for key in released["record"] if f"`{key}`" in MANUAL}
        assert documented - DROPPED_KEYS <= {*written, *nested}
        assert {*released["summary"]} - DROPPED_KEYS <= {*rows("all/summary.tsv")[0]}
        for command, keys in released["json"].items():
            assert {*keys} <= {*json.loads(cli(*command.split(), "--json").out)}
