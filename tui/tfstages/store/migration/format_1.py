"""Builds format 2 out of format 1."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tfstages.local.files import private_dir, write_private
from tfstages.model.run import ROLLBACK_STEPS
from tfstages.records.jobs import new_id
from tfstages.records.snapshots import digest_of

Record = dict[str, Any]
ENTRIES = ("deployments", "init.lock", "files")  # `files` goes last: while it exists, there is work left
_NEED_NO_RECOVERY = ("plan", "init", "recover")


def remove(path: Path) -> None:
    """Deletes a file or a folder, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _copy(source: Path, target: Path) -> None:
    if source.is_dir():
        private_dir(target.parent)
        shutil.copytree(source, target, symlinks=True, dirs_exist_ok=True)
    elif source.exists():
        private_dir(target.parent)
        shutil.copy2(source, target)


def _load(content: bytes) -> Record | None:
    with contextlib.suppress(ValueError):
        if isinstance(record := json.loads(content), dict):
            return record
    return None


class Format1:
    """A folder in format 1, which is only read."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._records = base / "records"
        self._local = base / "local"
        self._baselines: dict[str, Record] = {}  # by deployment

    def build(self) -> None:
        """Builds format 2 beside it."""
        remove(self._records)
        remove(self._local)
        for old in self._base.glob("deployments/*"):
            new = self._records / "deployments" / old.name
            for name in ("known-state.json", "may-exist.json", "unsaved", "pushed"):
                _copy(old / name, new / name)
            _copy(old / "unrecorded.json", new / "untracked.json")
        # Stages files that shared a deployment each had their own baselines. The one that was used last wins.
        for file in sorted(self._base.glob("files/*/baselines/*.json"), key=lambda file: file.stat().st_mtime):
            self._baselines.setdefault(file.stem, {}).update(_load(file.read_bytes()) or {})
        for key, baselines in self._baselines.items():
            write_private(self._records / "deployments" / key / "baselines.json", json.dumps(baselines).encode())
        for file in self._base.glob("files/*/written/*.json"):
            target = self._local / "deployments" / file.stem / "written.json"
            known = _load(target.read_bytes()) if target.exists() else None
            write_private(target, json.dumps((known or {}) | (_load(file.read_bytes()) or {})).encode())
        for home in self._base.glob("files/*"):
            self._stages_file(home)

    def _stages_file(self, home: Path) -> None:
        for name in ("data", "displaced"):
            _copy(home / name, self._local / "files" / home.name / name)
        deployments = {file.stem for file in home.glob("baselines/*.json")}
        run_ids: dict[int, str] = {}
        for folder in sorted((path for path in home.glob("jobs/*") if path.name.isdigit()), key=lambda p: int(p.name)):
            deployments |= self._job(home, folder, run_ids)
        # Each deployment gets all of the file's snapshots. Its next job prunes those that it does not need.
        for key in deployments:
            _copy(home / "snapshots", self._records / "deployments" / key / "snapshots")
            for blob in home.glob("blobs/*"):
                _link_or_copy(blob, private_dir(self._records / "deployments" / key / "contents") / blob.name)

    def _job(self, home: Path, old: Path, run_ids: dict[int, str]) -> set[str]:
        """Migrates one job, and returns the deployments that it opened."""
        journal = old / "journal.jsonl"
        lines = journal.read_bytes().splitlines(keepends=True) if journal.exists() else []
        # The first line has the user, host and time, so copies of one folder on two machines get the same IDs.
        job_id = new_id(int(old.name), digest_of(home.name.encode() + b"".join(lines[:1]))[:16])
        upgrade = _Journal(job_id, run_ids)
        content = b"".join(new for line in lines for new in upgrade.lines_for(line))
        write_private(self._records / "jobs" / job_id / "journal.jsonl", content, durable=False)
        _copy(old / "checkpoints", self._records / "jobs" / job_id / "checkpoints")
        for name in ("scratch", "runner.err"):  # `recover` reads an interrupted job's raw output.
            _copy(old / name, self._local / "files" / home.name / "jobs" / job_id / name)
        write_private(self._records / "files" / home.name / job_id, b"", durable=False)
        for key in upgrade.deployments:
            write_private(self._records / "deployments" / key / "jobs" / job_id, b"", durable=False)
        return upgrade.deployments


def _link_or_copy(source: Path, target: Path) -> None:
    """Links a file where the file system allows it, so that many roots do not need many times the space."""
    if not target.exists():
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)


class _Journal:
    """The conversion of one job's events. Format 1 worked on one root at a time, so order gives roots and steps."""

    def __init__(self, job_id: str, run_ids: dict[int, str]) -> None:
        self.deployments: set[str] = set()
        self._job_id = job_id
        self._run_ids = run_ids
        self._run = ""
        self._step: Record | None = None
        self._rollback = ""
        self._root_of: dict[str, str] = {}  # by address, as last seen

    def lines_for(self, line: bytes) -> Iterator[bytes]:
        if not line.endswith(b"\n") or (event := _load(line)) is None:
            yield line  # torn, and so it stays
            return
        for record in self._upgraded(event):
            yield json.dumps(record, separators=(",", ":")).encode() + b"\n"

    def _upgraded(self, event: Record) -> Iterator[Record]:
        kind = event.get("type")
        if not self._rollback and (kind == "undone" or (kind == "step_started" and event["kind"] in ROLLBACK_STEPS)):
            self._rollback = f"{self._job_id}.1"
            yield {"type": "rollback_started", "id": self._rollback, "run": self._run, "at": event["at"]}
        match kind:
            case "job_started":
                event |= {"id": self._job_id, "needs_recovery": event["request"]["command"] not in _NEED_NO_RECOVERY}
            case "connected":
                self.deployments.add(event["deployment"])
            case "inventory":
                self._root_of |= {item["address"]: event["root"] for item in event["items"]}
            case "run_joined":
                event["id"] = self._run = self._run_ids.setdefault(event["run"], self._job_id)
            case "step_started":
                self._step = event
            case "undone":
                event["rollback"] = self._rollback
        step = self._step or {}
        event.setdefault("root", step.get("root", self._root_of.get(event.get("address") or "")))
        event.setdefault("step", step.get("step"))
        if kind == "step_ended":
            self._step = None
        yield event
