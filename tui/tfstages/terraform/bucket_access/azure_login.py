"""Tokens from Microsoft Entra ID, in the `azurerm` backend's order.

Each way is one request. obstore has no certificate or request URL, and cannot get a token for Resource Manager.
azure-identity has no GitHub request URL or `msi_endpoint`, and reads the process's environment, not the root's.
"""

import base64
import contextlib
import json
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access.azure_cloud import EXCHANGE, Answer, Cloud, ask, with_query
from tfstages.terraform.bucket_access.settings import Settings

_RENEW_BEFORE_END = timedelta(minutes=5)
_INSTANCE_METADATA = "http://169.254.169.254/metadata/identity/oauth2/token"
_CERTIFICATE = ("client_certificate", "ARM_CLIENT_CERTIFICATE")
_CERTIFICATE_FILE = ("client_certificate_path", "ARM_CLIENT_CERTIFICATE_PATH")
_REQUEST_URL = ("oidc_request_url", "ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL", "SYSTEM_OIDCREQUESTURI")
_REQUEST_TOKEN = (
    "oidc_request_token",
    "ARM_OIDC_REQUEST_TOKEN",
    "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    "SYSTEM_ACCESSTOKEN",
)
_SERVICE_CONNECTION = (
    "ado_pipeline_service_connection_id",
    "ado_service_connection_id",
    "ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID",
    "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID",
    "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID",
)


class Token(NamedTuple):
    """A bearer token and its end."""

    token: str
    expires_at: datetime


class Login:
    """One identity, and the tokens that it has got so far."""

    def __init__(self, given: Settings, cloud: Cloud) -> None:
        self._given = given
        self._cloud = cloud
        self._tokens: dict[str, Token] = {}
        self._renewing = threading.Lock()
        self._is_on_aks = given.flag("use_aks_workload_identity", "ARM_USE_AKS_WORKLOAD_IDENTITY")
        self._tenant = given("tenant_id", "ARM_TENANT_ID")
        self._client = given.text("client_id_file_path", "ARM_CLIENT_ID_FILE_PATH")
        self._client = self._client or given("client_id", "ARM_CLIENT_ID")
        if self._is_on_aks:
            self._tenant = self._tenant or given("AZURE_TENANT_ID")
            self._client = self._client or given("AZURE_CLIENT_ID")
        self._token_url = f"{cloud.login}/{self._tenant}/oauth2/v2.0/token"

    def token(self, audience: str) -> Token:
        """Returns a token for a service. Raises Refused if it cannot be had."""
        with self._renewing:
            known = self._tokens.get(audience)
            if known is None or known.expires_at - datetime.now(UTC) < _RENEW_BEFORE_END:
                known = self._tokens[audience] = self._way()(audience)
            return known

    def subscription(self) -> str:
        """Returns the ID of the subscription. Only the Azure CLI has a default."""
        if found := self._given("subscription_id", "ARM_SUBSCRIPTION_ID"):
            return str(found)
        if self._way() != self._by_cli:
            raise Refused("The shared records need subscription_id, or ARM_SUBSCRIPTION_ID, to find their account.")
        return self._az("show").text("id")

    def _way(self) -> Callable[[str], Token]:
        given = self._given
        if self._tenant and self._client:
            if given(*_CERTIFICATE, *_CERTIFICATE_FILE):
                return lambda audience: self._by_assertion(self._signed_assertion(), audience)
            secret = given.text("client_secret_file_path", "ARM_CLIENT_SECRET_FILE_PATH")
            if secret := secret or given("client_secret", "ARM_CLIENT_SECRET"):
                return partial(self._exchange, {"client_secret": secret.strip()})
            if self._is_on_aks or given.flag("use_oidc", "ARM_USE_OIDC"):
                token = given.text("oidc_token_file_path", "ARM_OIDC_TOKEN_FILE_PATH")  # read anew, since it rotates
                if token := token or given("oidc_token", "ARM_OIDC_TOKEN") or given.text("AZURE_FEDERATED_TOKEN_FILE"):
                    return partial(self._by_assertion, token.strip())
                if given(*_REQUEST_URL) and given(*_REQUEST_TOKEN):
                    return self._by_azure_pipelines if given(*_SERVICE_CONNECTION) else self._by_github
        if given.flag("use_msi", "ARM_USE_MSI"):
            return self._by_managed_identity
        if given.flag("use_cli", "ARM_USE_CLI") is False:
            raise Refused("There are no Azure credentials. Give those that a backend would use.")
        return self._by_cli

    def _exchange(self, proof: dict[str, str], audience: str) -> Token:
        form = {"grant_type": "client_credentials", "client_id": str(self._client), "scope": f"{audience}/.default"}
        return _token_in(ask(self._token_url, form=form | proof))

    def _by_assertion(self, assertion: str, audience: str) -> Token:
        kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"
        return self._exchange({"client_assertion_type": kind, "client_assertion": assertion}, audience)

    def _ask_pipeline(self, query: dict[str, str], form: dict[str, str] | None = None) -> Answer:
        headers = {"Authorization": f"Bearer {self._given(*_REQUEST_TOKEN)}", "Content-Type": "application/json"}
        return ask(with_query(self._given(*_REQUEST_URL), query), headers, form)

    def _by_azure_pipelines(self, audience: str) -> Token:
        query = {"api-version": "7.1", "serviceConnectionId": self._given(*_SERVICE_CONNECTION)}
        return self._by_assertion(self._ask_pipeline(query, form={}).text("oidcToken"), audience)

    def _by_github(self, audience: str) -> Token:
        def attempt(exchange: str) -> Token:
            return self._by_assertion(self._ask_pipeline({"audience": exchange}).text("value"), audience)

        # OpenTofu asks for the cloud's own audience and Terraform for the public one, so either may be set up.
        if self._cloud.exchange_audience != EXCHANGE:
            with contextlib.suppress(Refused):
                return attempt(self._cloud.exchange_audience)
        return attempt(EXCHANGE)

    def _by_managed_identity(self, audience: str) -> Token:
        given = self._given
        url = given("msi_endpoint", "ARM_MSI_ENDPOINT", "IDENTITY_ENDPOINT", "MSI_ENDPOINT") or _INSTANCE_METADATA
        headers, query = {"Metadata": "true"}, {"api-version": "2018-02-01", "resource": audience}
        if secret := given("IDENTITY_HEADER"):  # App Service and Container Apps
            headers["X-IDENTITY-HEADER"], query["api-version"] = secret, "2019-08-01"
        if self._client:
            query["client_id"] = self._client
        return _token_in(ask(with_query(url, query), headers, is_local=True))

    def _by_cli(self, audience: str) -> Token:
        scope = ["--scope", f"{audience}/.default"]
        if subscription := self._given("subscription_id", "ARM_SUBSCRIPTION_ID"):
            scope += ["--subscription", subscription]
        elif self._tenant:
            scope += ["--tenant", self._tenant]
        told = self._az("get-access-token", *scope)
        return Token(told.text("accessToken"), _end_of(told))

    def _az(self, *words: str) -> Answer:
        command = ["az", "account", *words, "--output", "json"]
        try:
            done = subprocess.run(
                command, env=self._given.environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=60
            )
        except OSError:
            raise Refused(
                "There are no Azure credentials, and no Azure CLI. Give those that a backend would use."
            ) from None
        except subprocess.TimeoutExpired:
            raise Refused("The Azure CLI did not answer within a minute.") from None
        if done.returncode:
            raise Refused(f"The Azure CLI failed: {' '.join(done.stderr.decode(errors='replace').split())}")
        return Answer("the Azure CLI", done.stdout)

    def _signed_assertion(self) -> str:
        """Returns a JWT that the client's certificate has signed."""
        given = self._given
        password = given("client_certificate_password", "ARM_CLIENT_CERTIFICATE_PASSWORD")
        try:
            archive = base64.b64decode(given(*_CERTIFICATE) or "") or given.file(*_CERTIFICATE_FILE) or b""
            key, certificate, _ = pkcs12.load_key_and_certificates(archive, password and password.encode())
        except ValueError:
            key = certificate = None
        if not (isinstance(key, rsa.RSAPrivateKey) and certificate):
            raise Refused("The Azure client certificate is not PKCS #12 with an RSA key, or its password is wrong.")
        now = int(time.time())
        header = {"alg": "RS256", "typ": "JWT", "x5t": _encoded(certificate.fingerprint(hashes.SHA1()))}
        claims = {"aud": self._token_url, "iss": self._client, "sub": self._client, "jti": str(uuid.uuid4())}
        signed = ".".join(
            _encoded(json.dumps(part).encode()) for part in (header, claims | {"nbf": now, "exp": now + 600})
        )
        return f"{signed}.{_encoded(key.sign(signed.encode(), padding.PKCS1v15(), hashes.SHA256()))}"


def _encoded(content: bytes) -> str:
    return base64.urlsafe_b64encode(content).decode().rstrip("=")


def _token_in(told: Answer) -> Token:
    return Token(told.text("access_token"), _end_of(told))


def _end_of(told: Answer) -> datetime:
    """Returns when a token ends. One that does not say is asked for again in a minute."""
    with contextlib.suppress(Refused, ValueError):
        return datetime.fromtimestamp(float(told.text("expires_on")), UTC)
    with contextlib.suppress(Refused, ValueError):
        return datetime.now(UTC) + timedelta(seconds=float(told.text("expires_in")))
    return datetime.now(UTC) + _RENEW_BEFORE_END + timedelta(minutes=1)
