"""What was released keeps working. The fixture is a description made by voxopf 0.1 itself."""

import inspect
import json
import shutil
from functools import reduce
from pathlib import Path

import pytest
import typer
from helpers import record, rows

import voxopf
from voxopf.cli.main import app

FIXTURES = Path(__file__).parent / "fixtures"
RELEASED = record(FIXTURES / "public_0.1.json")


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_commands_keep_their_flags_and_defaults(name):
    parameters = typer.main.get_command(app).commands[name].params
    defaults = {flag: p.default for p in parameters for flag in p.opts}
    for flags, default in RELEASED["commands"][name].items():
        assert [defaults[flag] for flag in flags.split()] == [default] * len(flags.split())


@pytest.mark.parametrize("name", RELEASED["signatures"])
def test_functions_keep_their_parameters_and_defaults(name):
    """A star marks a keyword-only parameter."""
    parameters = inspect.signature(reduce(getattr, name.split("."), voxopf)).parameters.values()
    assert all(p.kind != p.VAR_KEYWORD for p in parameters)
    now = {
        "*" * (p.kind == p.KEYWORD_ONLY) + p.name: "required" if p.default is p.empty else p.default
        for p in parameters
        if p.name != "self"
    }
    then = RELEASED["signatures"][name]
    assert json.loads(json.dumps({key: now[key] for key in then})) == then
    assert [key for key in now if key[0] != "*"] == [key for key in then if key[0] != "*"]
    assert "required" not in [now[key] for key in now.keys() - then.keys()]


def test_names_and_members():
    assert {*RELEASED["all"]} <= {*voxopf.__all__}
    for name, members in RELEASED["members"].items():
        kind = getattr(voxopf, name)
        assert {*members} <= {*dir(kind), *getattr(kind, "__dataclass_fields__", ())}


def test_a_misnamed_option_is_an_error(scan):
    with pytest.raises(TypeError, match="methd"):
        voxopf.segment_volume(scan.path, methd="paper")


def test_output_names_and_keys(cli):
    extras = ["--probabilities", "--pve", "--save-corrected", "--report"]
    cli("phantom", "-o", ".", "--voxel-size", 4, "--pve")
    labels = ["--train", "phantom_truth_dseg.nii.gz", "--truth", "phantom_truth_dseg.nii.gz"]
    cli("segment", "phantom_T1w.nii.gz", *labels, "-o", "all", *extras)
    Path("study/sub-01/anat").mkdir(parents=True)
    Path("study/dataset_description.json").write_text("{}")
    shutil.copy("phantom_T1w.nii.gz", "study/sub-01/anat/sub-01_T1w.nii.gz")
    cli("bids", "study", "derived", "participant", *extras)
    assert [name for name in RELEASED["files"] if not Path(name).is_file()] == []
    written = record("all/phantom_T1w_dseg.json")
    nested = {
        f"{k}.{inner}" for k in written if isinstance(written[k], dict) for inner in written[k]
    }
    assert {*RELEASED["record"]} <= {*written, *nested}
    assert [*rows("all/summary.tsv")[0]][: len(RELEASED["summary"])] == RELEASED["summary"]
    shutil.copy(FIXTURES / "format1/standard.npz", "model.npz")
    for command, keys in RELEASED["json"].items():
        assert {*keys} <= {*json.loads(cli(*command.split(), "--json").out)}
