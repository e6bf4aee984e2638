"""Which endpoint and credentials a container in Azure gets."""

import base64
import json
import os

import pytest
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, pkcs12

from support import bucket_azure as known
from support.stack import wait_until
from tfstages.model.errors import Refused
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import azure_cloud, options_for

CLIENT = {"ARM_TENANT_ID": known.TENANT, "ARM_CLIENT_ID": known.CLIENT}
OIDC = CLIENT | {"ARM_USE_OIDC": "true"}


@pytest.fixture
def blobs_of(azure, tmp_path):
    """With no azurerm backend, and so with the endpoint written out, unless there are settings."""

    def make(environment, **settings):
        place = {
            "AZURE_STORAGE_ACCOUNT_NAME": known.ACCOUNT,
            "AZURE_STORAGE_ENDPOINT": f"{azure.endpoint}/{known.ACCOUNT}",
            "ARM_METADATA_HOSTNAME": azure.host,
            "PATH": str(tmp_path / "bin"),
        }
        backend = Backend("azurerm", settings | {"storage_account_name": known.ACCOUNT}) if settings else None
        options = options_for(azure.url, backend or Backend("local", {}), place | environment, tmp_path)
        assert options["config"]["endpoint"].startswith(azure.endpoint)
        return BucketBlobs(azure.url, options)

    return make


def install_cli(folder, script):
    (folder / "bin").mkdir()
    (folder / "bin" / "az").write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(folder / "bin" / "az", 0o755)


def test_each_way_to_log_in_comes_in_the_backends_order(azure, blobs_of, tmp_path):
    own = azure.azurite.certificate
    archive = pkcs12.serialize_key_and_certificates(b"", own.key, own.public, None, BestAvailableEncryption(b"pw"))
    for name, content in {"pfx": archive, "secret": known.CLIENT_SECRET, "token": known.OIDC_TOKEN}.items():
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
    managed = {"ARM_USE_MSI": "true", "ARM_MSI_ENDPOINT": f"{azure.endpoint}/msi"}
    github = {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{azure.endpoint}/github?a=1"}
    github["ACTIONS_ID_TOKEN_REQUEST_TOKEN"] = known.REQUEST_TOKEN
    ado = {"SYSTEM_OIDCREQUESTURI": f"{azure.endpoint}/ado", "SYSTEM_ACCESSTOKEN": known.REQUEST_TOKEN}
    aks = {"AZURE_TENANT_ID": known.TENANT, "AZURE_CLIENT_ID": known.CLIENT, "AZURE_FEDERATED_TOKEN_FILE": "token"}
    secret = OIDC | github | managed | {"ARM_CLIENT_SECRET": known.CLIENT_SECRET}
    password = secret | {"ARM_CLIENT_CERTIFICATE_PASSWORD": "pw"}
    for environment, ways in [
        (secret | {"ARM_ACCESS_KEY": known.KEY, "ARM_SAS_TOKEN": "sig=wrong"}, []),
        (secret | {"ARM_SAS_TOKEN": f"?{azure.signature()}"}, []),
        (password | {"ARM_CLIENT_CERTIFICATE_PATH": "pfx"}, ["certificate"]),
        (password | {"ARM_CLIENT_CERTIFICATE": base64.b64encode(archive).decode()}, ["certificate"]),
        (secret, ["secret"]),
        (CLIENT | {"ARM_CLIENT_SECRET_FILE_PATH": "secret"}, ["secret"]),
        (OIDC | managed | {"ARM_OIDC_TOKEN": known.OIDC_TOKEN}, ["oidc"]),
        (OIDC | {"ARM_OIDC_TOKEN_FILE_PATH": "token"}, ["oidc"]),
        (OIDC | github, ["oidc"]),
        (OIDC | ado | {"ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID": "connection"}, ["oidc"]),
        (aks | {"ARM_USE_AKS_WORKLOAD_IDENTITY": "true"}, ["oidc"]),
        (CLIENT | github | managed, ["managed identity"]),
    ]:
        azure.logins.clear()
        (blobs := blobs_of(environment)).put("a", b"")
        blobs.delete("a")
        assert (blobs.list(""), azure.logins) == ([], ways)


def test_by_default_the_identity_only_fetches_the_accounts_key(azure, blobs_of):
    azure.audiences = {known.MANAGER}
    settings = {
        "resource_group_name": "ops",
        "subscription_id": known.SUBSCRIPTION,
        "client_secret": known.CLIENT_SECRET,
    }
    assert blobs_of(CLIENT | {"AZURE_STORAGE_ENDPOINT": "not this"}, **settings).put_if_absent("a", b"")
    with pytest.raises(Refused, match="AuthenticationFailed"):
        blobs_of(CLIENT, **settings, use_azuread_auth=True, lookup_blob_endpoint=True).get("a")


def test_the_azure_cli_gives_a_token_and_the_subscription(blobs_of, tmp_path):
    answers = {
        f"get-access-token --scope {audience}/.default": {"accessToken": known.bearer_token(audience)}
        for audience in (known.STORAGE, known.MANAGER)
    } | {"show": {"id": known.SUBSCRIPTION}}
    cases = "".join(f"'account {words} --output json') echo '{json.dumps(told)}';;" for words, told in answers.items())
    install_cli(tmp_path, f'case "$*" in {cases} esac')
    assert blobs_of({}).put_if_absent("a", b"") and blobs_of({}, resource_group_name="ops").get("a") == b""


def test_a_token_is_renewed_from_the_file_as_it_is_then(azure, blobs_of, tmp_path):
    azure.lifetime = 60
    (tmp_path / "token").write_text(known.OIDC_TOKEN)
    (blobs := blobs_of(OIDC | {"ARM_OIDC_TOKEN_FILE_PATH": "token"})).list("")
    (tmp_path / "token").write_text("the next one")
    with pytest.raises(Refused, match="AADSTS"):
        wait_until(lambda: blobs.list(""), "a renewal", patience=10)


def test_other_clouds_have_their_own_hosts():
    """Nothing here makes a request."""
    for name, suffix in {
        "public": "windows.net",
        "USGovernment": "usgovcloudapi.net",
        "china": "chinacloudapi.cn",
    }.items():
        backend = Backend("azurerm", {"storage_account_name": "shop", "environment": name})
        assert options_for("az://c/p", backend, {})["config"]["endpoint"] == f"https://shop.blob.core.{suffix}"


@pytest.mark.parametrize("trusted", ["api://AzureADTokenExchange", "api://AzureADTokenExchangeChina"])
def test_in_another_cloud_either_audience_of_a_github_token_works(azure, blobs_of, monkeypatch, trusted):
    monkeypatch.setitem(azure_cloud._CLOUDS, "china", azure_cloud._CLOUDS["china"]._replace(login=azure.endpoint))
    azure.exchange = trusted
    request = {"ARM_OIDC_REQUEST_URL": f"{azure.endpoint}/github", "ARM_OIDC_REQUEST_TOKEN": known.REQUEST_TOKEN}
    assert blobs_of(OIDC | request | {"ARM_METADATA_HOSTNAME": "", "ARM_ENVIRONMENT": "china"}).list("") == []


def test_credentials_that_cannot_be_used_are_refused_with_the_cause(azure, blobs_of, tmp_path):
    request = {"ARM_OIDC_REQUEST_URL": f"{azure.endpoint}/github?hunter2"}
    for environment, said in [
        ({}, "no Azure credentials, and no Azure CLI"),
        ({"ARM_USE_CLI": "false"}, r"no Azure credentials\."),
        ({"AZURE_STORAGE_ACCOUNT_NAME": ""}, "need a storage account"),
        ({"ARM_METADATA_HOSTNAME": "", "ARM_ENVIRONMENT": "mars"}, "mars is not known"),
        ({"AZURE_STORAGE_ACCOUNT_NAME": "a\nb"}, "only letters and digits"),
        ({"AZURE_STORAGE_ENDPOINT": "http://127.0.0.1:99999"}, "not a URL"),
        ({"AZURE_STORAGE_ENDPOINT": "http://me:hunter2@127.0.0.1 x"}, "not a URL"),
        ({"ARM_ACCESS_KEY": "hunter2!"}, "base64"),
        ({"ARM_ACCESS_KEY": "hunter22"}, "Authoriz"),
        ({"ARM_SAS_TOKEN": "hunter2"}, "query string"),
        ({"ARM_SAS_TOKEN": azure.signature().replace("sig=", "sig=hunter2")}, "AuthorizationFailure"),
        (CLIENT | {"ARM_CLIENT_SECRET": "hunter2"}, r"answered 401: AADSTS7000215: The credentials are not valid\)"),
        (CLIENT | {"ARM_CLIENT_CERTIFICATE": "hunter2"}, "not PKCS #12"),
        (OIDC | {"ARM_OIDC_TOKEN_FILE_PATH": "hunter2"}, "ARM_OIDC_TOKEN_FILE_PATH names"),
        (OIDC | request | {"ARM_OIDC_REQUEST_TOKEN": "hunter2"}, "answered 401"),
        (OIDC | request | {"ARM_OIDC_REQUEST_TOKEN": "hunter2\n"}, "could not be made"),
    ]:
        with pytest.raises(Refused, match=said) as refusal:
            blobs_of(environment).get("a")
        assert "hunter2" not in str(refusal.value) and "\n" not in str(refusal.value)
    install_cli(tmp_path, "echo \"ERROR: Please run 'az login'\" >&2; exit 1")
    with pytest.raises(Refused, match="az login"):
        blobs_of({}).get("a")
