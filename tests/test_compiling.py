"""Kernels on disk, and Numba as the calling program sees it."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from types import ModuleType

import numba
import numpy as np
import pytest
from helpers import voxels

from voxopf.core import compiling

WHOLE, REAL = np.array([3]), np.array([0.5])


@pytest.fixture
def scaling(tmp_path, monkeypatch):
    """Defines a kernel anew, as a new process would."""
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))

    def define(factor, **imported):
        (source := tmp_path / "scaling.py").write_text(f"def scaled(x): return {factor} * x[0]")
        namespace = {"__name__": "builtins", **imported}
        exec(compile(source.read_text(), source, "exec"), namespace)
        return compiling.dispatcher(namespace["scaled"], allocates=False)

    return define


def is_loaded(kernel, values, expected):
    assert kernel(values) == expected
    return not kernel.stats.cache_misses


def test_a_kernel_is_kept_for_its_own_source_and_types(scaling):
    assert not is_loaded(scaling(2), WHOLE, 6) and not is_loaded(scaling(2), REAL, 1)
    assert is_loaded(scaling(2), WHOLE, 6) and is_loaded(scaling(2), REAL, 1)
    assert not is_loaded(scaling(10), WHOLE, 30)


@pytest.mark.parametrize("term", ["FACTOR", "other.FACTOR", "helper()", "other.helper()"])
def test_a_kernel_follows_what_it_takes_from_other_files(scaling, tmp_path, term):
    def define(factor, body="FACTOR"):
        other = ModuleType("voxopf.other")
        other.FACTOR = factor  # No file holds this value.
        (source := tmp_path / "other.py").write_text(f"def helper(): return {body}")
        exec(compile(source.read_text(), source, "exec"), vars(other))
        compiling.register_helper(other.helper)
        return scaling(term, other=other, FACTOR=factor, helper=other.helper)

    assert not is_loaded(define(2), WHOLE, 6) and is_loaded(define(2), WHOLE, 6)
    assert not is_loaded(define(10), WHOLE, 30)
    if "helper" in term:
        assert not is_loaded(define(2, "-FACTOR"), WHOLE, -6)


@pytest.mark.parametrize("length", [0, 100, -1])
def test_a_damaged_file_heals(scaling, tmp_path, length):
    scaling(2)(WHOLE)
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(file.read_bytes()[:length])
    assert not is_loaded(scaling(2), WHOLE, 6) and is_loaded(scaling(2), WHOLE, 6)


def test_a_cache_that_cannot_be_written_is_used_and_stops_nothing(scaling, tmp_path, monkeypatch):
    def full(path, content):
        path.touch()
        raise OSError(errno.ENOSPC, "No space left on device")

    scaling(2)(WHOLE)
    before = {*tmp_path.rglob("*.*")}
    monkeypatch.setattr(Path, "write_bytes", full)
    assert is_loaded(scaling(2), WHOLE, 6) and not is_loaded(scaling(2), REAL, 1)
    assert {*tmp_path.rglob("*.*")} == before


@pytest.mark.slow
def test_a_newer_numba_runs_with_its_own_cache(procedural, tmp_path):
    """What we take from Numba's insides is gone in it."""
    newer = (
        "import numba; numba.version_info = numba.version_info._replace(short=(9, 0));"
        "import sys; sys.modules['voxopf.core.kernel_cache'] = None;"
        "from voxopf.__main__ import main; main()"
    )
    command = [sys.executable, "-c", newer, "segment", procedural.path, "--priors", "off", "-o"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    first, second = (
        subprocess.run(
            [*command, tmp_path / name], env=environment, capture_output=True, check=True
        )
        for name in "ab"
    )
    assert b"Compiling" in first.stderr and b"Compiling" not in second.stderr
    for pattern in ("*_trilinear*.nbi", "*_extremes*.nbc"):
        next(tmp_path.rglob(pattern)).write_bytes(b"")
    subprocess.run([*command, tmp_path / "c"], env=environment, check=True)
    assert all(file.stat().st_size for file in tmp_path.rglob("*.nb?"))
    assert np.array_equal(voxels(tmp_path / "b/brain_dseg.nii.gz"), procedural.labels)


def test_the_callers_own_numba_code_still_compiles():
    assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2
