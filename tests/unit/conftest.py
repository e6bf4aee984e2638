import hashlib
import os

import pytest

from support.colleagues import PASSPHRASE, Colleagues
from support.fake_stack import FakeStack
from tfstages.records.blobs import keyring


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Syncing would be most of a test's time.
    stack = FakeStack(tmp_path / "stack")
    monkeypatch.setenv("SIGNALS", str(stack.signals))
    return stack


@pytest.fixture
def team(fake, monkeypatch):
    """Colleagues who share encrypted records. Stretching the passphrase is left out, as it is slow on purpose."""
    monkeypatch.setenv("TFSTAGES_RECORDS_KEY", PASSPHRASE)
    monkeypatch.setattr(keyring, "_stretched", lambda passphrase, salt: hashlib.sha256(passphrase + salt).digest())
    return Colleagues(fake)
