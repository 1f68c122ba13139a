import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import VOXOPF, posix_only, record

import voxopf
from voxopf.cli.main import app

DOCS = Path(__file__).parents[2] / "docs"
COMMANDS = app.commands


def imported(*arguments):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0
    return set(re.findall(r"\| +([\w.]+)", done.stderr))


def test_only_what_is_needed_is_imported(scan, tmp_path):
    for arguments in (
        ["-c", "import voxopf"],
        ["-m", "voxopf", "--help"],
        ["-m", "voxopf", "segment", "-h"],
    ):
        assert not imported(*arguments) & {"numba", "dask", "scipy", "matplotlib", "numpy"}
    found = imported("-m", "voxopf", "segment", scan.path, "-o", tmp_path)
    assert {"numba", "dask"} <= found and not found & {
        "distributed",
        "sklearn",
        "matplotlib",
        "zarr",
        "scipy.special",
    }


def test_version_and_help(cli):
    assert cli("--version").out == f"voxopf {voxopf.__version__}\n"
    assert "segment" in cli().out
    assert "...\n" not in cli().out.partition("Commands:")[2]
    for name in COMMANDS:
        assert "Usage" in cli(name, "--help").out


def test_the_manual_names_every_flag_and_public_name():
    commands, api = (
        "".join((DOCS / f"{page}.md").read_text("utf-8") for page in pages)
        for pages in (("commands", "switching"), ("python",))
    )
    flags = {flag for command in COMMANDS.values() for p in command.params for flag in p.opts[:1]}
    assert [flag for flag in flags if flag.startswith("-") and flag not in commands] == []
    assert [name for name in voxopf.__all__ if getattr(voxopf, name).__name__ not in api] == []


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--methd", "paper"], "--method"),
        (["--method", "best"], "paper, standard, context"),
        (["--method", "context"], "needs labels"),
        (["--chunk", "0"], "chunk"),
        (["--threads", "many"], "--threads"),
        (["--z1", "2.5"], "not a whole number"),
        (["--mask", "truth"], "--truth"),
        (["--mask", "brain"], "nonzero"),
        (["--tissues", "bone"], "no class 'bone'"),
        (["--label-scheme", "1=GM,1=WM"], "two names"),
    ],
)
def test_wrong_usage_gets_one_line(scan, refused, options, cause):
    assert cause in refused("segment", scan.path, "-o", "out", *options, status=2)


def test_a_whole_number_may_be_printed_as_a_float(scan, cli):
    cli("segment", scan.path, "-o", "out", "--seed", "3.0\r", "--priors", "off")
    assert record("out/brain_dseg.json")["settings"]["seed"] == 3


def test_train_then_describe_and_use(scan, cli, refused):
    pair = ["--image", scan.path, "--labels", scan.truth_path]
    for _ in range(2):
        cli("train", *pair, *pair, "--z1", 500, "-o", "models/m.npz")
    assert "--overwrite" in refused("train", *pair, "--z1", 400, "-o", "models/m.npz")
    assert "each image" in refused("train", *pair, "--image", scan.path, "-o", "n.npz", status=2)
    assert json.loads(cli("info", "models/m.npz", "--json").out)["classes"] == {
        "CSF": 1,
        "GM": 2,
        "WM": 3,
    }
    assert re.search("shape +60, 72, 60", cli("info", scan.path).out)
    options = ["--model", "models/m.npz", "--truth", scan.truth_path]
    assert "Unseen Dice" in cli("segment", scan.path, *options, "-o", "out").out
    assert "fixes the method" in refused(
        "segment", scan.path, *options, "--z1", 9, "-o", "o", status=2
    )


@posix_only
def test_a_terminal_gets_a_progress_bar(scan, tmp_path):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = [*VOXOPF, "segment", scan.path, "-o", tmp_path]
    with subprocess.Popen(command, stderr=theirs, stdout=subprocess.DEVNULL, env=environment):
        shown = b""
        while b"Labels:" not in shown and b"rror" not in shown:
            shown += os.read(ours, 4096)
    assert "━" in shown.decode()


@pytest.mark.slow
def test_the_demo(cli):
    scores = [float(line.split()[-1]) for line in cli("demo").out.splitlines()[1:4]]
    assert scores[0] > 0.75 and min(scores[1:]) > 0.93


def test_a_run_needs_no_network_and_leaves_no_telemetry(scan, tmp_path):
    """In a network namespace of its own, which has no interface up."""
    cut_off = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*cut_off, "true"]).returncode:
        pytest.skip("needs network namespaces")
    (home := tmp_path / "home").mkdir()
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_"))}
    command = [*cut_off, *VOXOPF, "segment", scan.path, "-o", tmp_path / "out"]
    subprocess.run(command, env=environment | {"HOME": str(home)}, check=True)
    assert record(tmp_path / "out/brain_dseg.json")["network"]
    assert [path for path in home.rglob("*") if path.is_file() and path.suffix != ".nbc"] == []
    shown = "import os, voxopf; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    own = environment | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", shown], env=own).strip() == b"0"


@posix_only
@pytest.mark.parametrize("module", ["click", "numpy._core._multiarray_umath", "nibabel", "dask"])
def test_ctrl_c_while_starting_gets_one_line(scan, tmp_path, module):
    program = f"""
import os, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it ignored.
def hook(event, arguments):
    if event == "import" and arguments[0] == "{module}" and not os.environ.get("SENT"):
        os.environ["SENT"] = "1"
        signal.raise_signal(signal.SIGINT)
sys.addaudithook(hook)
from voxopf.__main__ import main
main()"""
    command = [sys.executable, "-c", program, "segment", scan.path, "-o", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "interrupted; finished results are kept\n")
