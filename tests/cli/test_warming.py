"""Kernels that are made ready ahead of a run must be the very ones that it needs."""

import os
import subprocess
import sys
import threading

import psutil
from helpers import VOXOPF

from voxopf.cli import warming
from voxopf.core import compiling


def test_after_the_warming_a_default_run_compiles_nothing(human, tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    every_step = "from voxopf.cli.warming import *; [step() for step in EARLY + LATE]"
    first, second = (
        subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        for command in (
            [sys.executable, "-c", every_step],
            [*VOXOPF, "segment", human.path, "-o", tmp_path / "out", "--structures"],
        )
    )
    assert not first.stderr and "Compiling" not in second.stderr


def test_the_helper_process_ends_with_the_command(monkeypatch):
    def not_on_disk():
        raise compiling.NotCached(can_be_kept=True)

    def helpers():
        return {*psutil.Process().children()} - earlier

    monkeypatch.setattr(warming, "EARLY", [not_on_disk])
    earlier, threads = {*psutil.Process().children()}, {*threading.enumerate()}
    with warming.kernels_meanwhile():
        (thread,) = {*threading.enumerate()} - threads
        while thread.is_alive() and not helpers():
            thread.join(0.01)
        assert len(helpers()) == 1
    assert not helpers() and not thread.is_alive()
