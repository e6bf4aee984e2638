import os

import pytest


@pytest.fixture(autouse=True)
def unsynced(monkeypatch):
    """Also for property tests, which make their own stacks."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
