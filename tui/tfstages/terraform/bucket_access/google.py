"""The endpoint and credentials of a Google Cloud Storage bucket, as the `gcs` backend has them."""

# google-auth has few annotations.
# mypy: allow-untyped-calls

import json
import ssl
import threading
import warnings
from collections.abc import Callable
from datetime import UTC
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import google.auth
from google.auth import impersonated_credentials
from google.auth.credentials import with_scopes_if_required
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.auth.transport.requests import Request
from google.oauth2.credentials import Credentials

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access.settings import Settings, as_url

_ANY_API = "https://www.googleapis.com/auth/cloud-platform"
_STORAGE = "https://www.googleapis.com/auth/devstorage.read_write"
_KEY = ("credentials", "GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS")
_ENDPOINT = ("storage_custom_endpoint", "GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT")
_ACCOUNT = (
    "impersonate_service_account",
    "GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT",
    "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT",
)


def options(bucket: str, given: Settings) -> dict[str, Any]:
    """Returns the options of a bucket on Google Cloud Storage."""
    universe = given("universe_domain", "GOOGLE_BACKEND_UNIVERSE_DOMAIN") or "googleapis.com"
    # The backend's endpoint has the path of the JSON API. obstore speaks the XML API, at the root of the same host.
    url = urlsplit(as_url(given(*_ENDPOINT) or f"storage.{universe}"))
    key = given("kms_encryption_key", "GOOGLE_KMS_ENCRYPTION_KEY")
    return {
        "config": {"base_url": f"{url.scheme}://{url.netloc}"},
        "credential_provider": _provider(_impersonated(_own(given), given)),
        "client_options": {"allow_http": url.scheme == "http"},
        "write_headers": {"x-goog-encryption-kms-key-name": key} if key else {},
    }


def _own(given: Settings) -> Any:
    """Returns the credentials that there are before impersonation."""
    if token := given("access_token", "GOOGLE_OAUTH_ACCESS_TOKEN"):
        return Credentials(token.strip())
    # Scopes are added afterwards. Given them, google-auth would also ask Google for a project, which is not needed.
    with warnings.catch_warnings(action="ignore"):  # Its warnings are about quotas, or for programmers.
        return with_scopes_if_required(_written(given) if given(*_KEY) else _default(), [_ANY_API])


def _written(given: Settings) -> Any:
    text = given(*_KEY) if given(*_KEY).lstrip().startswith("{") else given.text(*_KEY)
    try:
        return google.auth.load_credentials_from_dict(json.loads(text or ""))[0]
    except (GoogleAuthError, ValueError, TypeError, AttributeError, KeyError):  # Its words can quote the key.
        name = next(filter(given, _KEY))
        raise Refused(
            f"The shared records need Google credentials in JSON, and what {name} gives is not valid."
        ) from None


def _default() -> Any:
    try:
        return google.auth.default()[0]
    except DefaultCredentialsError:
        advice = "Give those that a backend would use, or run `gcloud auth application-default login`."
        raise Refused(f"There are no Google credentials for the shared records. {advice}") from None


def _impersonated(source: Any, given: Settings) -> Any:
    if not (account := given(*_ACCOUNT)):
        return source
    delegates = [f"projects/-/serviceAccounts/{one}" for one in given("impersonate_service_account_delegates") or ()]
    return impersonated_credentials.Credentials(source, account, [_STORAGE], delegates)


def _provider(credentials: Any) -> Callable[[], dict[str, Any]]:
    renewing = threading.Lock()
    request = Request()
    request.session.verify = ssl.get_default_verify_paths().cafile or True  # the system's, as the engine has them

    def provide() -> dict[str, Any]:
        with renewing:
            try:
                if not credentials.valid:
                    credentials.refresh(partial(request, timeout=15))
            except (GoogleAuthError, OSError, ValueError) as error:
                raise Refused(f"the Google credentials cannot be had: {error}") from None
            expiry = credentials.expiry
            return {"token": credentials.token, "expires_at": expiry and expiry.replace(tzinfo=UTC)}

    return provide
