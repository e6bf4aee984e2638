"""Tells which cluster a kubeconfig's context leads to, since colleagues name their contexts as they like."""

import contextlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_TUNNELS = ("localhost", "127.0.0.1", "::1")


def cluster(files: list[Path], context: str) -> str:
    """Returns the cluster's address, or the context's name if that says more. No `context` means the current one."""
    context, server = look_up(files, context)
    with contextlib.suppress(ValueError):
        if server and urlsplit(server).hostname not in _TUNNELS:
            return server
    return context


def look_up(files: list[Path], context: str) -> tuple[str, str]:
    """Returns a context's name and its server's address, each empty if the files do not give it."""
    import yaml  # slow to import, and few backends get here

    with contextlib.suppress(OSError, yaml.YAMLError, AttributeError, KeyError, TypeError, ValueError):
        documents = [yaml.safe_load(file.read_bytes()) or {} for file in files if file.exists()]
        context = context or next(filter(None, (one.get("current-context") for one in documents)), "")

        def named(kind: str, name: str) -> Any:
            entries = (entry for one in reversed(documents) for entry in one.get(f"{kind}s") or ())
            return {entry["name"]: entry[kind] for entry in entries}[name]

        return context, str(named("cluster", named("context", context)["cluster"])["server"]).rstrip("/")
    return context, ""
