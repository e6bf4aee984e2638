"""The hosts of each Azure cloud, and the one way in which they are asked for JSON."""

import json
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any, NamedTuple
from urllib.error import HTTPError
from urllib.parse import parse_qsl, urlencode, urlsplit

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access.settings import Settings

EXCHANGE = "api://AzureADTokenExchange"


class Cloud(NamedTuple):
    """Where one cloud has its services."""

    login: str
    manager: str  # Resource Manager
    manager_audience: str
    storage_suffix: str
    exchange_audience: str = EXCHANGE  # that of an OIDC token


def _cloud(login: str, manager: str, storage_suffix: str, exchange: str = "") -> Cloud:
    return Cloud(f"https://{login}", f"https://{manager}", f"https://{manager}", storage_suffix, EXCHANGE + exchange)


_CLOUDS = {
    "public": _cloud("login.microsoftonline.com", "management.azure.com", "core.windows.net"),
    "usgovernment": _cloud(
        "login.microsoftonline.us", "management.usgovcloudapi.net", "core.usgovcloudapi.net", "USGov"
    ),
    "china": _cloud("login.chinacloudapi.cn", "management.chinacloudapi.cn", "core.chinacloudapi.cn", "China"),
}
_ALIASES = {
    "global": "public",
    "usgovernmentl4": "usgovernment",
    "usgovernmentl5": "usgovernment",
    "dod": "usgovernment",
}


def cloud_of(given: Settings) -> Cloud:
    """Returns the cloud that `metadata_host` describes, or else the one that `environment` names."""
    if host := given("metadata_host", "ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"):
        told = ask(f"https://{host}/metadata/endpoints?api-version=2022-09-01")
        return Cloud(
            told.text("authentication", "loginEndpoint").rstrip("/"),
            told.text("resourceManager").rstrip("/"),
            told.text("authentication", "audiences", 0),
            told.text("suffixes", "storage"),
        )
    name = (given("environment", "ARM_ENVIRONMENT") or "public").lower()
    if cloud := _CLOUDS.get(_ALIASES.get(name, name)):
        return cloud
    raise Refused(f"The Azure environment {name} is not known. Use {', '.join(_CLOUDS)}, or set metadata_host.")


class Answer(NamedTuple):
    """The JSON that someone answered with."""

    source: str
    body: bytes

    def text(self, *path: str | int) -> str:
        """Returns the value at a path. Raises Refused if there is none."""
        try:
            value = json.loads(self.body)
            for step in path:
                value = value[step]
        except (ValueError, LookupError, TypeError):
            value = None
        if value is None:
            raise Refused(f"The answer of {self.source} has no {'.'.join(map(str, path))}.")
        return str(value)


def with_query(url: str, defaults: Mapping[str, str]) -> str:
    """Returns a URL with these parameters, where it does not have them already."""
    start, _, query = url.partition("?")
    return f"{start}?{urlencode({**defaults, **dict(parse_qsl(query))})}"


def ask(
    url: str, headers: Mapping[str, str] = {}, form: Mapping[str, str] | None = None, *, is_local: bool = False
) -> Answer:
    """Makes a request, which is a POST if there is a form. No proxy is used for what `is_local` to the machine."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({} if is_local else None))
    host = "an Azure endpoint"
    try:
        host = urlsplit(url).netloc.rpartition("@")[2] or host
        request = urllib.request.Request(url, None if form is None else urlencode(form).encode())
        for name, value in headers.items():
            request.add_unredirected_header(name, value)
        with opener.open(request, timeout=15) as response:
            return Answer(host, response.read())
    except HTTPError as error:
        raise Refused(f"{host} answered {error.code}: {_complaint(error)}") from None
    except OSError as error:
        raise Refused(f"{host} did not answer: {getattr(error, 'reason', error)}.") from None
    except (ValueError, HTTPException):  # Their words can quote a token.
        raise Refused(f"A request to {host} could not be made. Check its URL and its token.") from None


def _complaint(error: HTTPError) -> str:
    try:
        told: Any = json.loads(error.read())
        return str(told.get("error_description") or told["error"]["message"]).splitlines()[0]
    except (OSError, HTTPException, ValueError, LookupError, TypeError, AttributeError):
        return f"{error.reason}."
