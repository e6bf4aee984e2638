"""Finds engines that have outlived the runner that started them."""

import os
from pathlib import Path

import psutil


def engines_working_in(folder: Path) -> list[psutil.Process]:
    """Returns this user's engines whose command line names a plan in `folder`.

    A stored process ID would not do, since it is reused after a reboot.
    """
    prefix = f"{folder}{os.sep}"
    return [
        process
        for process in psutil.process_iter(["cmdline", "uids"])
        if process.info["uids"]
        and process.info["uids"].effective == os.geteuid()
        and any(prefix in word and word.endswith(".tfplan") for word in process.info["cmdline"] or ())
        and {"apply", "plan"} & set(process.info["cmdline"])
    ]


def has_gone(process: psutil.Process, wait: float) -> bool:
    """Whether the process has ended, after waiting for it for up to `wait` seconds."""
    try:
        if process.status() != psutil.STATUS_ZOMBIE:
            process.wait(wait)
    except psutil.TimeoutExpired:
        return False
    except psutil.NoSuchProcess:
        pass
    return True
