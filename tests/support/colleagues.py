"""Several clones of one root on the fake engine, with one state and one folder of shared records."""

import shutil

from support.fake_stack import FakeStack
from support.stack import data
from tfstages.records.blobs.store import Unreachable
from tfstages.records.blobs.team_folder import TeamFolderBlobs

PASSPHRASE = "correct horse battery staple"


class Colleagues:
    def __init__(self, first):
        self._first = first
        self.records = first.folder / "records"
        self.settings = {"records": str(self.records), "lease_timeout": "1s"}
        self._state_file = first.folder / "shared.tfstate"

    def clone(self, name, *blocks, **settings):
        """A fresh checkout. Its stages are `a`, and then the rest."""
        stack = FakeStack(self._first.folder.parent / name)
        stack.state_file, stack.signals = self._state_file, self._first.signals
        stack.settings = self._first.settings
        stack.write("backend.tf", f'terraform {{\n  backend "local" {{\n    path = "{self._state_file}"\n  }}\n}}\n')
        stack.configure(*blocks or version(1))
        stack.stages({key: value for key, value in (self.settings | settings).items() if value}, one="a", two="rest")
        return stack

    def files(self):
        return sorted(path for path in self.records.rglob("*") if path.is_file() and not path.name.startswith("."))

    def lose_records(self):
        shutil.rmtree(self.records)


def version(number, *more):
    return data("a", input=number), data("b", input=number), *more


class Outage:
    """Counts the requests to the shared store, and fails them from the `start`th on."""

    def __init__(self, monkeypatch):
        self.count, self.start, self.length, self.kind = 0, None, None, "down"
        for method in ("get", "list", "put", "delete"):
            monkeypatch.setattr(TeamFolderBlobs, method, self._faulty(method, getattr(TeamFolderBlobs, method)))

    def begin(self, start=0, kind="down", length=None):
        """`kind` is `down`, `refuses writes`, or `loses answers`, where a write is made and still fails."""
        self.count, self.start, self.kind, self.length = 0, start, kind, length

    def end(self):
        self.start = None

    def _faulty(self, method, real):
        def call(*arguments, **options):
            self.count += 1
            late = -1 if self.start is None else self.count - 1 - self.start
            is_hit = late >= 0 and (self.length is None or late < self.length)
            if is_hit and (self.kind == "down" or method in ("put", "delete")):
                if self.kind == "loses answers":
                    real(*arguments, **options)
                raise Unreachable("503 Slow Down")
            return real(*arguments, **options)

        return call
