"""Run the manual's Slurm recipe on a real Slurm: ``python scripts/slurm.py``.

The script starts a Slurm of one node on loopback, in a temporary folder, and stops it afterwards.
It needs root, dask-jobqueue, and Debian's slurmctld, slurmd, slurm-client and munge.
"""

import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from common import heading, row

import voxopf

MANUAL = Path(__file__).parent.parent / "docs/large.md"
SCANS = 6
_CONFIGURATION = """
ClusterName=voxopf
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName={host} NodeAddr=127.0.0.1 CPUs={cores} RealMemory=64000 State=UNKNOWN
PartitionName=all Nodes=ALL Default=YES State=UP
"""


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def daemon(folder: Path, *command: str) -> Iterator[None]:
    with (folder / f"{command[0]}.log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        time.sleep(1)
        if process.poll() is not None:
            sys.exit(f"{command[0]} did not start:\n{Path(log.name).read_text()}")
        yield
    finally:
        process.terminate()
        process.wait()


@contextmanager
def one_node(folder: Path) -> Iterator[None]:
    facts = {"host": socket.gethostname().partition(".")[0], "cores": os.cpu_count()}
    text = _CONFIGURATION.format(folder=folder, ports=[free_port(), free_port()], **facts)
    (folder / "slurm.conf").write_text(text)
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    subprocess.run(["mungekey", f"--keyfile={folder}/munge.key"], check=True)
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
    with ExitStack() as stack:
        socket_file = f"--socket={folder}/munge.socket"
        stack.enter_context(daemon(folder, "munged", "-F", "--force", socket_file, *files))
        stack.enter_context(daemon(folder, "slurmctld", "-D"))
        stack.enter_context(daemon(folder, "slurmd", "-D"))
        yield


def main() -> None:
    (recipe,) = re.findall(r"```python\n(from dask_jobqueue.*?)```", MANUAL.read_text(), re.DOTALL)
    # The recipe's scheduler would listen on every interface, so these settings keep it on loopback.
    loopback = {
        "DASK_JOBQUEUE__SLURM__INTERFACE": "lo",
        "DASK_JOBQUEUE__SLURM__SCHEDULER_OPTIONS": "{'dashboard_address': '127.0.0.1:0'}",
    }
    with tempfile.TemporaryDirectory() as name, one_node(folder := Path(name)):
        (folder / "scans").mkdir()
        for seed in range(SCANS):
            image = voxopf.make_phantom(anatomy="human", voxel_size=2, seed=seed)[0]
            image.to_filename(folder / f"scans/scan{seed}.nii.gz")
        run = [sys.executable, "-c", recipe]
        subprocess.run(run, cwd=folder, env=os.environ | loopback, check=True, timeout=600)
        voxopf.segment_many(folder / "scans", folder / "local", parcels=True)
        tables = [(folder / own / "regions.tsv").read_text() for own in ("study", "local")]
        version = subprocess.check_output(["sinfo", "--version"], text=True).strip()
        jobs = len([*folder.glob("slurm-*.out")])
    heading("Slurm", "Jobs that ran", "Scans", "Rows of regions.tsv", "The same as a local run's")
    row(version, jobs, SCANS, len(tables[0].splitlines()) - 1, tables[0] == tables[1])


if __name__ == "__main__":
    main()
