"""A real two-node SLURM on loopback, in a scratch folder.

    apt-get install --no-install-recommends slurmctld slurmd slurm-client munge
    eval "$(python -m tools.local_slurm start /tmp/cluster)"
    python -m tools.local_slurm stop /tmp/cluster

Each node claims 8 cores and 4 V100s, which are empty files, so the shipped scripts run with their own defaults.
"""

import argparse
import contextlib
import getpass
import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

NODES = ("node1", "node2")
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch", "srun")
PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])
START_SECONDS = 60

CONFIG = """\
ClusterName=lprm
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser={user}
SlurmdUser={user}
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/spool-%n
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmdLogFile={folder}/slurmd-%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,bf_interval=1,batch_sched_delay=0
ReturnToService=2
GresTypes=gpu
NodeName=node1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=8 Gres=gpu:v100:4
NodeName=node2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=8 Gres=gpu:v100:4
PartitionName=local Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


def why_not() -> str | None:
    """What keeps the cluster from starting on this machine."""
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=PATH)]:
        return f"SLURM is not installed (no {', '.join(missing)}): apt-get install slurmctld slurmd slurm-client munge"
    return None if os.geteuid() == 0 else "the local SLURM cluster needs root, as slurmd does"


def environment(folder: Path) -> dict[str, str]:
    """What a shell needs to use the cluster. The nodes' names do not resolve, so the ranks meet by address."""
    return {"SLURM_CONF": str(folder / "slurm.conf"), "MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}


def start(folder: Path) -> dict[str, str]:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise SystemExit(f"{folder} is not empty. Give a new folder.")
    with contextlib.ExitStack() as stack:
        ports = [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(3)]
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, ports=ports, user=getpass.getuser()))
    (folder / "gres.conf").write_text(f"Name=gpu Type=v100 File={folder}/gpu[0-3]\n")
    for index in range(4):
        (folder / f"gpu{index}").touch()
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))

    env = {**os.environ, **environment(folder), "PATH": PATH}
    files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "log", "seed")]
    munged = ["munged", "--force", f"--socket={folder}/munge.socket", *files]
    try:
        for command in (munged, ["slurmctld"], *(["slurmd", "-N", node] for node in NODES)):
            subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        deadline = time.monotonic() + START_SECONDS
        while _ask(["sinfo", "--noheader", "--Node", "--format=%T"], env).split() != ["idle"] * len(NODES):
            if time.monotonic() > deadline:
                raise SystemExit(f"The nodes did not come up. See the logs in {folder}.")
            time.sleep(0.5)
    except BaseException:
        stop(folder)
        raise
    return environment(folder)


def stop(folder: Path) -> None:
    if not (folder / "slurm.conf").is_file():
        raise SystemExit(f"{folder} holds no local cluster.")
    env = {**os.environ, **environment(folder)}
    if (folder / "slurmctld.pid").exists():
        _ask(["scancel", "--full", "--signal=KILL", "--partition=local"], env)
        _ask(["scancel", "--partition=local"], env)
    for file in sorted(folder.glob("*.pid"), reverse=True):  # munged last
        with contextlib.suppress(OSError, ValueError):
            pid = int(file.read_text())
            if Path(f"/proc/{pid}/comm").read_text().strip() in PROGRAMS:
                os.kill(pid, signal.SIGTERM)


def _ask(command: list[str], env: dict[str, str]) -> str:
    return subprocess.run(command, env=env, capture_output=True, text=True).stdout


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("action", choices=["start", "stop"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    if reason := why_not():
        raise SystemExit(reason)
    if arguments.action == "stop":
        return stop(arguments.folder.resolve())
    for name, value in start(arguments.folder.resolve()).items():
        print(f"export {name}={shlex.quote(value)}")


if __name__ == "__main__":
    main()
