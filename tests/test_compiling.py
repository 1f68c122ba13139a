"""Kernels on disk, and Numba as the calling program sees it."""

import numba
import numpy as np
import pytest

from voxopf.core import compiling


def test_a_kernel_is_kept_for_its_own_source_and_types(tmp_path):
    source = tmp_path / "scaling.py"

    def scaling(factor):
        """As a new process would define it."""
        text = f"def scaled(values): return {factor} * values[0]"
        if not source.exists() or source.read_text() != text:
            source.write_text(text)
        namespace = {"__name__": "builtins"}
        exec(compile(text, source, "exec"), namespace)
        return compiling.dispatcher(namespace["scaled"], allocates=False)

    whole, real = np.array([3]), np.array([0.5])
    assert (scaling(2)(whole), scaling(2)(real)) == (6, 1)
    with compiling.only_loading():
        assert (scaling(2)(real), scaling(2)(whole)) == (1, 6)
        with pytest.raises(compiling.NotCached):
            scaling(10)(whole)
    assert (scaling(10)(real), scaling(10)(whole)) == (5, 30)


def test_the_callers_own_numba_code_still_compiles():
    assert numba.njit(eval("lambda x: x + 1", {}))(1) == 2
