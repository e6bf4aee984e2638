"""Whether something on this host replies to probes in place of a terminal that is far away."""

import subprocess
from types import SimpleNamespace

import psutil
import pytest

from support.tools import prefix
from tfstages.local.terminal_link import is_relayed


def test_tmux_is_asked_since_a_pane_can_be_older_than_the_login(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(prefix("tmux") / "bin"), prepend=":")
    tmux = ["tmux", "-S", tmp_path / "socket", "-f", "/dev/null"]
    subprocess.run([*tmux, "new-session", "-d", "cat"], check=True)
    try:
        monkeypatch.setenv("TMUX", f"{tmp_path / 'socket'},0,0")
        assert not is_relayed()
        subprocess.run([*tmux, "set-environment", "SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22"], check=True)
        assert is_relayed()
    finally:
        subprocess.run([*tmux, "kill-server"], check=True)


@pytest.mark.parametrize("variable", ["STY", "ZELLIJ", "TMUX"])
def test_a_multiplexer_that_cannot_be_asked_counts(variable, tmp_path, monkeypatch):
    monkeypatch.setenv(variable, str(tmp_path / "gone"))
    assert is_relayed()


@pytest.mark.parametrize(("server", "counts"), [("sshd", False), ("mosh-server", True)])
def test_mosh_counts_and_ssh_alone_does_not_though_roots_processes_are_hidden(server, counts, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")

    def hidden():
        raise psutil.AccessDenied

    monkeypatch.setattr(psutil.Process, "parent", lambda self: SimpleNamespace(name=lambda: server, parent=hidden))
    assert is_relayed() == counts
