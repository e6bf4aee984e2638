import hashlib

import pytest

from support.colleagues import PASSPHRASE, Colleagues
from tfstages.records.blobs import keyring


@pytest.fixture
def team(fake, monkeypatch):
    """Colleagues who share encrypted records. Stretching the passphrase is left out, as it is slow on purpose."""
    monkeypatch.setenv("TFSTAGES_RECORDS_KEY", PASSPHRASE)
    monkeypatch.setattr(keyring, "_stretched", lambda passphrase, salt: hashlib.sha256(passphrase + salt).digest())
    return Colleagues(fake)
