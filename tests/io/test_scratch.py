import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from voxopf.io.scratch import Scratch, stage_has_rival, sweep

# This script uses a scratch folder, and dies without cleaning up before its nth file-system call.
DIE = """
import itertools, os, sys
import os
from voxopf.io.scratch import stage_has_rival, Scratch

parent, last, calls = sys.argv[1], int(sys.argv[2]), itertools.count()
Scratch(parent).close()
events = {"open", "os.mkdir", "os.remove", "os.rmdir", "fcntl.flock"}
sys.addaudithook(lambda event, _: event in events and next(calls) == last and os._exit(9))
with Scratch(parent) as folder:
    (folder / "work").touch()
"""


def test_a_death_at_any_step_leaves_nothing_after_a_sweep(tmp_path):
    untidy = 0
    for step in range(100):
        done = subprocess.run([sys.executable, "-c", DIE, tmp_path, str(step)])
        if done.returncode != 9:
            break
        untidy += any(tmp_path.iterdir())
        sweep(tmp_path)
        assert not list(tmp_path.iterdir()), step
    assert done.returncode == 0 and untidy >= 3
    assert not list(tmp_path.iterdir())


def test_a_sweep_spares_the_folders_in_use(tmp_path):
    def use(number):
        with Scratch(tmp_path) as folder:
            (folder / "work").write_text(str(number))
            sweep(tmp_path)
            return int((folder / "work").read_text())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(use, range(200))) == list(range(200))
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX permissions")
def test_other_users_cannot_look_in(tmp_path):
    with Scratch(tmp_path) as folder:
        assert folder.stat().st_mode & 0o077 == 0


def test_another_hosts_folder_is_spared_though_its_lock_does_not_hold(tmp_path):
    theirs = tmp_path / f".voxopf-{'0' * 24}"
    theirs.mkdir()
    theirs.with_suffix(".lock").touch()
    sweep(tmp_path)
    assert theirs.is_dir()


def test_a_stage_that_was_left_long_ago_is_no_rival(tmp_path):
    with Scratch(tmp_path) as ours, Scratch(tmp_path) as theirs:
        for folder in (ours, theirs):
            (folder / "record").touch()
        assert stage_has_rival(ours / "record")
        os.utime(theirs / "record", (0, 0))
        assert not stage_has_rival(ours / "record")
