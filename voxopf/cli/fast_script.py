"""The executable that ``voxopf fast --install`` writes."""

import os
import shlex
import sys
from pathlib import Path

from voxopf.core.errors import VoxopfError
from voxopf.io.scratch import whole_file

_SIGNATURE = b"# Written by 'voxopf fast --install'."


def install(folder: Path) -> Path:
    """Write an executable named ``fast`` that runs this very installation."""
    target = folder / "fast"
    if os.path.lexists(target) and not (target.is_file() and _SIGNATURE in target.read_bytes()):
        raise VoxopfError(f"{target}: exists, and is not voxopf's; choose another folder")
    command = os.fsencode(f'exec {shlex.quote(sys.executable)} -P -m voxopf fast "$@"')
    with whole_file(target) as staged:
        staged.write_bytes(b"\n".join([b"#!/bin/sh", _SIGNATURE, command, b""]))
        staged.chmod(0o755)
    return target
