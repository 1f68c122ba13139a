"""Kernels on disk, and Numba as the calling program sees it."""

import os
import subprocess
import sys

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

    def define(factor):
        (source := tmp_path / "scaling.py").write_text(f"def scaled(x): return {factor} * x[0]")
        namespace = {"__name__": "builtins"}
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


@pytest.mark.slow
def test_a_newer_numba_runs_with_its_own_cache(procedural, tmp_path):
    """What we take from Numba's insides is gone in it."""
    newer = (
        "import numba; numba.version_info = numba.version_info._replace(short=(9, 0));"
        "import sys; sys.modules['voxopf.core.kernel_cache'] = None;"
        "from voxopf.cli.main import main; main()"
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
    assert list(tmp_path.glob("kernels/**/*.nbi"))
    assert np.array_equal(voxels(tmp_path / "b/brain_dseg.nii.gz"), procedural.labels)


def test_the_callers_own_numba_code_still_compiles():
    assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2
