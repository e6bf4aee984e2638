"""An OpenSSH server on loopback, with keys of its own."""

import os
import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager

from support.backends import free_port
from support.stack import TFSTAGES, wait_until
from support.terminal import Terminal
from support.tools import unavailable


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def ssh_logins(folder):
    """Yields a function that logs in and runs tfstages on a stack."""
    server = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
    if not server or not shutil.which("ssh"):
        unavailable("OpenSSH's server and client are not installed")
    folder.mkdir()
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    port = free_port()
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": folder / "host",
        "AuthorizedKeysFile": folder / "user.pub",
        "PidFile": "none",
        "StrictModes": "no",
        "UsePAM": "no",
        "PasswordAuthentication": "no",
    }
    (folder / "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    client = [shutil.which("ssh"), "-tt", "-F", os.devnull, "-p", str(port), "-i", str(folder / "user")]
    client += ["-o", f"UserKnownHostsFile={folder / 'known'}", "-o", "IdentitiesOnly=yes", "-o", "BatchMode=yes"]

    def log_in(stack, *arguments):
        command = shlex.join(
            ["env", "-i", *(f"{name}={value}" for name, value in stack.env.items()), TFSTAGES, *arguments]
        )
        remote = f"cd {shlex.quote(str(stack.root))} && exec {command}"
        return Terminal([*client, "127.0.0.1", remote], folder, {"TERM": "xterm-256color"})

    with subprocess.Popen([server, "-D", "-f", folder / "config"]) as daemon:
        try:
            wait_until(lambda: _accepts(port), "sshd to listen")
            yield log_in
        finally:
            daemon.terminate()
