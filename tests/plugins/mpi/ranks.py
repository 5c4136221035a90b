"""Jobs whose ranks all run on this machine, and talk TCP over loopback."""

import contextlib
import functools
import os
import re
import signal
import subprocess
from pathlib import Path

from tools.serve.serving import Server

from support import TENON, run
from support.toolchain import setting

# For MPICH over UCX or libfabric, and for Open MPI. MPI's own libraries leak.
LOOPBACK_TCP = {
    "MPIR_CVAR_NOLOCAL": "1",
    "UCX_TLS": "tcp,self",
    "UCX_NET_DEVICES": "lo",
    "FI_PROVIDER": "tcp",
    "FI_TCP_IFACE": "lo",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "tcp,self",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "ASAN_OPTIONS": "exitcode=99:detect_leaks=0",
}
REPLY = ["-p", "hello, hello there", "--raw", "-n", 30, "--temp", 0, "--ignore-eos", "-c", 64, "-t", 1]


@functools.cache
def _version():
    return run(setting("MPIEXEC_EXECUTABLE"), "--version").stdout


def is_mpich():
    return "HYDRA" in _version()


def launch(*commands, flags=()):
    """The command line that starts a rank for each command."""
    here = ["-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"] if is_mpich() else ["--oversubscribe"]
    # From version 5, Open MPI holds output back until a line is whole.
    here += ["--output", ":raw"] * ("(Open MPI)" in _version())
    words = [word for command in commands for word in [":", "-n", 1, *command]]
    return [str(word) for word in [setting("MPIEXEC_EXECUTABLE"), *here, *flags, *words[1:]]]


def job(count, *arguments, **options):
    """Runs tenon with the same arguments in each rank."""
    return run(*launch(*[[TENON, *arguments]] * count), **options)


def reply(result):
    """Open MPI gives its ranks a terminal, on which a reply ends its line."""
    return result.stdout.rstrip("\n")


def traffic(result, rank=1):
    """What a verbose job says that a worker was sent, and sent: bytes and messages of each."""
    pattern = rf"rank {rank} \(.*\) was sent (\d+) bytes in (\d+) messages, and sent (\d+) bytes in (\d+)"
    return [int(number) for number in re.search(pattern, result.stderr).groups()]


def errors(text):
    return [line for line in text.splitlines() if line.startswith("tenon: error: ")]


def process_state(pid):
    """The fields of /proc/PID/stat from the state on, or None once the process has ended."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return None if fields[0] in "ZX" else fields


@contextlib.contextmanager
def served(folder, count, *arguments, flags=()):
    """A server over several ranks. Its `ranks` are their process ids, and its `process` is the launcher."""
    noting = ["sh", "-c", 'echo $$ > "$0"; exec "$@"']
    command = [TENON, "serve", "--port", 0, "-t", 1, *arguments]
    line = launch(*[[*noting, folder / f"{rank}.pid", *command] for rank in range(count)], flags=flags)
    with (folder / "log").open("w") as log:
        server = Server(subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log), folder / "log")
    server.ranks = []
    try:
        server.port = int(server.await_log(r"ready at http://.*:(\d+)\n")[1])
        server.ranks = [int((folder / f"{rank}.pid").read_text()) for rank in range(count)]
        yield server
    finally:
        if server.process.poll() is None:
            for pid in filter(process_state, server.ranks):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            server.process.terminate()
        server.process.wait()
