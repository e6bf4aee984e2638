"""Azurite, behind a mock of the rest of an Azure cloud: its metadata, Entra ID, Resource Manager and pipelines."""

import base64
import contextlib
import hashlib
import hmac
import http.client
import json
import re
import ssl
import subprocess
import time
import uuid
from urllib.parse import urlencode

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding
from werkzeug import Request, Response

from support.bucket_network import Network, serving
from support.tools import azurite_command

ACCOUNT = "shop"
KEY = base64.b64encode(b"the account's key").decode()
STORAGE = "https://storage.azure.com"
MANAGER = "https://manager.example.invalid"  # only an audience
TENANT, CLIENT, SUBSCRIPTION = (str(uuid.UUID(int=number)) for number in (1, 2, 3))
CLIENT_SECRET, OIDC_TOKEN, REQUEST_TOKEN = "the-client-secret", "the-oidc-token", "the-request-token"
_RESOURCE = f"/subscriptions/{SUBSCRIPTION}/resourceGroups/ops/providers/Microsoft.Storage/storageAccounts/{ACCOUNT}"


def _json(value, status=200):
    return Response(json.dumps(value), status, mimetype="application/json")


def _decoded(part):
    return base64.urlsafe_b64decode(part + "==")


def bearer_token(audience):
    """Returns a JWT. Azurite checks its audience, issuer and lifetime, and no signature."""
    now = int(time.time())
    claims = {
        "aud": audience,
        "iss": f"https://sts.windows.net/{TENANT}/",
        "iat": now,
        "nbf": now - 9,
        "exp": now + 900,
    }
    parts = json.dumps({"alg": "RS256", "typ": "JWT"}), json.dumps(claims), "unsigned"
    return ".".join(base64.urlsafe_b64encode(part.encode()).decode().rstrip("=") for part in parts)


class Azurite:
    """Azurite's blob service, on TLS, since it takes a bearer token only so."""

    def __init__(self, folder, certificate):
        self.certificate = certificate
        self._trust = ssl.create_default_context(cafile=certificate.file)
        tls = ["--cert", certificate.file, "--key", certificate.key_file]
        flags = "--blobHost 127.0.0.1 --blobPort 0 --oauth basic --inMemoryPersistence --disableTelemetry --silent"
        self.process = subprocess.Popen(
            [*azurite_command(), *flags.split(), "--skipApiVersionCheck", *tls],
            cwd=folder,
            env={"AZURITE_ACCOUNTS": f"{ACCOUNT}:{KEY}"},
            stdout=subprocess.PIPE,
            text=True,
        )
        self._port = next(int(at[1]) for line in self.process.stdout if (at := re.search(r"listens.*:(\d+)", line)))

    def send(self, method, target, headers, body=b""):
        with contextlib.closing(http.client.HTTPSConnection("127.0.0.1", self._port, context=self._trust)) as link:
            link.request(method, target, body or None, headers)
            answer = link.getresponse()
            kept = [pair for pair in answer.getheaders() if pair[0].lower() not in ("transfer-encoding", "connection")]
            return Response(iter([answer.read()]), answer.status, kept)


class Azure:
    """A cloud with one storage account, and a new container in it."""

    def __init__(self, azurite):
        self.azurite = azurite
        self.endpoint = ""
        self.container = f"team-{uuid.uuid4().hex[:12]}"
        self.url = f"az://{self.container}/records"
        self.audiences = {STORAGE, MANAGER}  # what the identity has a role for
        self.exchange = "api://AzureADTokenExchange"  # what its federated credential trusts
        self.lifetime = 3600
        self.logins = []
        self.network = Network(Request.application(self._answer))
        headers = {"Authorization": f"Bearer {bearer_token(STORAGE)}", "x-ms-version": "2023-11-03"}
        assert azurite.send("PUT", f"/{ACCOUNT}/{self.container}?restype=container", headers).status_code == 201

    @property
    def host(self):
        return self.endpoint.removeprefix("https://")

    def signature(self):
        """Returns a SAS token for the container."""
        fields = {"sp": "rwdlac", "se": "2099-01-01T00:00:00Z", "sv": "2019-12-12", "sr": "c"}
        text = "{sp}\n\n{se}\n/blob/{0}/{1}\n\n\n\n{sv}\n{sr}".format(ACCOUNT, self.container, **fields) + "\n" * 6
        return urlencode(
            fields | {"sig": base64.b64encode(hmac.digest(base64.b64decode(KEY), text.encode(), "sha256"))}
        )

    def _answer(self, request):
        path, bearer = request.path, request.headers.get("Authorization", "").removeprefix("Bearer ")
        if path.startswith(f"/{ACCOUNT}/"):
            return self.azurite.send(request.method, request.environ["RAW_URI"], dict(request.headers), request.data)
        if path == "/metadata/endpoints":
            login = {"loginEndpoint": self.endpoint, "audiences": [MANAGER], "tenant": "common"}
            hosts = {"resourceManager": self.endpoint, "microsoftGraphResourceId": self.endpoint}
            login["identityProvider"] = "AAD"
            return _json({"name": "mock", "authentication": login, "suffixes": {"storage": "example.invalid"}} | hosts)
        if path == f"/{TENANT}/oauth2/v2.0/token" and (way := self._proof(request)):
            return self._token(way, request.form["scope"].removesuffix("/.default"))
        if path == "/msi" and request.headers.get("Metadata") == "true":
            return self._token("managed identity", request.args["resource"])
        if (request.method, path, bearer) == ("GET", "/github", REQUEST_TOKEN):
            return _json({"value": OIDC_TOKEN if request.args["audience"] == self.exchange else "for someone else"})
        if (request.method, path, bearer) == ("POST", "/ado", REQUEST_TOKEN):
            is_right = request.args.to_dict() == {"api-version": "7.1", "serviceConnectionId": "connection"}
            return _json({"oidcToken": OIDC_TOKEN} if is_right else {})
        if path.startswith(_RESOURCE) and json.loads(_decoded(bearer.split(".")[1]))["aud"] in (MANAGER, self.endpoint):
            if (request.method, path) == ("POST", f"{_RESOURCE}/listKeys"):
                return _json({"keys": [{"keyName": "key1", "permissions": "Full", "value": KEY}]})
            return _json({"properties": {"primaryEndpoints": {"blob": f"{self.endpoint}/{ACCOUNT}/"}}})
        return _json({"error_description": "AADSTS7000215: The credentials are not valid.\r\nTrace ID: 1"}, 401)

    def _proof(self, request):
        form = request.form
        if (form["client_id"], form["grant_type"]) != (CLIENT, "client_credentials"):
            return None
        if form.get("client_secret") == CLIENT_SECRET:
            return "secret"
        if form.get("client_assertion_type") != "urn:ietf:params:oauth:client-assertion-type:jwt-bearer":
            return None
        if (assertion := form["client_assertion"]).count(".") != 2:
            return "oidc" if assertion == OIDC_TOKEN else None
        signed, _, signature = assertion.rpartition(".")
        certificate = self.azurite.certificate.public
        certificate.public_key().verify(_decoded(signature), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
        header, claims = (json.loads(_decoded(part)) for part in signed.split("."))
        thumbprint = hashlib.sha1(certificate.public_bytes(serialization.Encoding.DER)).digest()
        is_right = (_decoded(header["x5t"]), claims["aud"], claims["sub"]) == (thumbprint, request.url, CLIENT)
        return "certificate" if is_right else None

    def _token(self, way, audience):
        self.logins.append(way)
        token = bearer_token(audience if audience in (*self.audiences, self.endpoint) else "nothing")
        return _json({"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime})


@contextlib.contextmanager
def running_azurite(folder, certificate):
    azurite = Azurite(folder, certificate)
    with azurite.process:
        try:
            yield azurite
        finally:
            azurite.process.kill()


@contextlib.contextmanager
def serving_azure(azurite):
    azure = Azure(azurite)
    with serving(azure.network, azurite.certificate) as azure.endpoint:
        yield azure
