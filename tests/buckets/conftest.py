"""The stand-ins as fixtures. These tests are collected only when `tests/e2e/test_buckets.py` runs them."""

import os
import socket
from pathlib import Path

import platformdirs
import pytest

from support.bucket import serving_bucket
from support.bucket_azure import running_azurite, serving_azure
from support.bucket_google import serving_google
from support.bucket_network import Certificate

collect_ignore_glob = [] if os.environ.get("TFSTAGES_TEST_BUCKETS") else ["test_*.py"]
_OF_THIS_MACHINE = ("AWS_", "GOOGLE_", "CLOUDSDK_", "AZURE_", "ARM_", "SSL_CERT_", "REQUESTS_CA_", "CURL_CA_")


@pytest.fixture(autouse=True)
def only_stand_ins(tmp_path, monkeypatch, certificate):
    """Takes away this machine's credentials, and fails a test in which a library so much as names another host."""
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "There is a way out of this network."
    for name in [name for name in os.environ if name.startswith(_OF_THIS_MACHINE)]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CACHE_HOME", platformdirs.user_cache_dir())  # The engines stay where they are.
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate.file))
    look_up = socket.getaddrinfo

    def only_loopback(host, *rest, **keys):
        if host != "127.0.0.1":
            pytest.fail(f"{host} is no stand-in")
        return look_up(host, *rest, **keys)

    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)


@pytest.fixture
def s3():
    with serving_bucket() as served:
        yield served


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    return Certificate(tmp_path_factory.mktemp("certificate"))


@pytest.fixture
def google(certificate):
    with serving_google(certificate) as served:
        yield served


@pytest.fixture(scope="session")
def azurite(tmp_path_factory, certificate):
    with running_azurite(tmp_path_factory.mktemp("azurite"), certificate) as running:
        yield running


@pytest.fixture
def azure(azurite):
    with serving_azure(azurite) as served:
        yield served
