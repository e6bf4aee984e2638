import os

import pytest

from support.fake_stack import FakeStack


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Syncing would be most of a test's time.
    stack = FakeStack(tmp_path / "stack")
    monkeypatch.setenv("SIGNALS", str(stack.signals))
    return stack


@pytest.fixture
def unpruned(monkeypatch):
    """Keeps every run's records, however many runs a test makes."""
    monkeypatch.setattr("tfstages.runner.perform.prune", lambda *arguments, **options: None)
