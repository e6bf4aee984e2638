"""Tells whether a program on this host stands in for a terminal that is at the other end of a link."""

import contextlib
import os
import subprocess


def is_relayed() -> bool:
    """Whether tmux, screen, Zellij or mosh may stand between here and a link. They reply to probes themselves."""
    if os.environ.get("STY") or os.environ.get("ZELLIJ"):  # Neither says where it is attached from.
        return True
    if os.environ.get("TMUX"):
        return bool(os.environ.get("SSH_CONNECTION")) or not _is_tmux_attached_locally()
    return _is_under_mosh()


def _is_under_mosh() -> bool:
    import psutil  # slow to import

    process: psutil.Process | None = psutil.Process()
    with contextlib.suppress(psutil.Error):  # A host may hide other users' processes, but mosh's is this user's.
        while process and (process := process.parent()):
            if process.name() == "mosh-server":
                return True
    return False


def _is_tmux_attached_locally() -> bool:
    """A pane keeps the environment that it began with, but its session takes that of each client that attaches."""
    try:
        asked = subprocess.run(["tmux", "show-environment"], capture_output=True, timeout=2, check=True)
    except (OSError, subprocess.SubprocessError):
        return False
    return not any(line.startswith(b"SSH_CONNECTION=") for line in asked.stdout.splitlines())
