"""A network namespace with only loopback, so that a provider can reach no server but the test's own."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from support.tools import unavailable

# Brings loopback up, says so, and holds the namespace until its input closes.
_HOLD = """
import fcntl, socket, struct, sys
set_interface_flags, up = 0x8914, 1
fcntl.ioctl(socket.socket(), set_interface_flags, struct.pack("16sH22x", b"lo", up))
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def network_namespace():
    """Yields the words that run a command in a new namespace. Whatever still runs in it at the end is killed."""
    unshare = ["unshare", "--map-root-user", "--net"]
    if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
        unavailable("network namespaces are not available")
    hold = [*unshare, sys.executable, "-c", _HOLD]
    with subprocess.Popen(hold, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"\n"
        namespace = _namespace_of(holder.pid)
        assert namespace not in (None, _namespace_of(os.getpid()))
        try:
            yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
        finally:
            _end_processes_in(namespace, holder.pid)


def _namespace_of(pid):
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/net")
    return None


def _end_processes_in(namespace, holder):
    """Only what the test started can be in its namespace, daemons and detached runners included."""
    while inside := [pid for pid in psutil.pids() if pid != holder and _namespace_of(pid) == namespace]:
        for pid in inside:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
