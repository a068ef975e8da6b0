"""A stand-in for `python` that starts at once, because it is forked from a server that has made the slow imports.

Importing torch and transformers takes about seven seconds, and the tests start dozens of processes. The stand-in is a
real executable, so SLURM and the launchers can start it. It sends its arguments, environment and standard streams to
the server, passes signals on, and ends as its fork does. If it is killed, so is its fork. In the fork,
`sys.executable` is the stand-in again, so ranks that a launcher starts are warm too.

Variables that a library reads on import have no effect in a fork. A test of those, or of a cold start, needs the real
`sys.executable`.
"""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import runpy
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

# What `lprm` sets before its imports. DeepSpeed picks its device when it is imported, so warm ranks run on the CPU.
IMPORT_ENVIRONMENT = {
    "DEEPSPEED_LOG_LEVEL": "error",
    "DS_ACCELERATOR": "cpu",
    "HF_HUB_DISABLE_PROGRESS_BARS": "1",
    "TRANSFORMERS_VERBOSITY": "error",
}
PRELOADED = [
    *["deepspeed"] * (sys.platform == "linux"),
    "lprm.cli",
    "lprm.estimator",
    "lprm.pretraining.trainer",
    "matplotlib.backends.backend_agg",
    "matplotlib.figure",
    "torch._dynamo",
    "torch.utils.tensorboard",
]
STREAMS = [0, 1, 2]


@functools.cache
def warm_python():
    """The path of the stand-in. The first call starts the server, which ends with this process."""
    folder = Path(tempfile.mkdtemp(prefix="lprm-warm-"))  # a socket's path must be short
    executable, address = folder / "python", str(folder / "socket")
    client = shlex.join([sys.executable, "-I", "-S", __file__, "client", address])
    executable.write_text(f'#!/bin/sh\nexec {client} "$@"\n')
    executable.chmod(0o700)
    with socket.create_server(address, family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, "server", str(listener.fileno()), executable],
            cwd=Path(__file__).parents[1],
            env=os.environ | IMPORT_ENVIRONMENT,
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
        )
    atexit.register(shutil.rmtree, folder)
    atexit.register(server.communicate)  # closes its standard input, which ends it
    return str(executable)


def run_client(address, *arguments):
    words = list(arguments[1:] if arguments[0] == "-u" else arguments)
    if words[0] != "-m":  # only modules are run warm
        os.execv(sys.executable, [sys.executable, *arguments])
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(address)
    socket.send_fds(connection, [b"."], STREAMS)
    connection.sendall(json.dumps([words[1:], dict(os.environ), str(Path.cwd())]).encode() + b"\n")
    forwarded = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
    for number in forwarded:
        signal.signal(number, lambda number, frame: connection.send(bytes([number])))
    status = int(connection.recv(16))
    if status < 0:  # a signal ended the fork
        if -status in forwarded:
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


def run_server(listener_fd, executable):
    gc.disable()
    for module in PRELOADED:
        importlib.import_module(module)
    gc.freeze()  # so that no fork's collector walks through, and so copies, the imported objects
    gc.enable()
    sys.executable = executable
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # no zombies
    threading.Thread(target=lambda: os.read(0, 1) or os._exit(0), daemon=True).start()
    with socket.socket(fileno=int(listener_fd)) as listener:
        while True:
            connection, _ = listener.accept()
            if not os.fork():
                break
            connection.close()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    _serve(connection)


def _serve(connection):
    """Fork once more: the child runs the module, and this process relays its signals and its exit status."""
    _, streams, _, _ = socket.recv_fds(connection, 1, len(STREAMS))
    request = connection.makefile("rb")
    arguments, environment, folder = json.loads(request.readline())
    if not (child := os.fork()):
        request.close()
        connection.close()
        return _run_module(arguments, environment, folder, streams)

    def relay_signals():
        with contextlib.suppress(OSError):
            while number := request.read(1):
                os.kill(child, number[0])
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, signal.SIGKILL)  # the client is gone

    threading.Thread(target=relay_signals, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(OSError):
        connection.sendall(str(status).encode())
    os._exit(0)


def _run_module(arguments, environment, folder, streams):
    for theirs, own in zip(streams, STREAMS, strict=True):
        os.dup2(theirs, own)
        os.close(theirs)
    # The server's stream objects remember whether its own files could seek.
    sys.stdout, sys.stderr = (os.fdopen(fd, "w", buffering=1, closefd=False) for fd in (1, 2))
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    {"client": run_client, "server": run_server}[sys.argv[1]](*sys.argv[2:])
