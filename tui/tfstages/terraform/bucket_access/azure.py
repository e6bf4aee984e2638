"""The endpoint and credentials of an Azure storage account, as the `azurerm` backend has them."""

import base64
import contextlib
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access.azure_cloud import Answer, ask, cloud_of
from tfstages.terraform.bucket_access.azure_login import Login
from tfstages.terraform.bucket_access.settings import Settings, as_url

_STORAGE = "https://storage.azure.com"  # a token's audience, which is the same in every cloud


def options(container: str, given: Settings) -> dict[str, Any]:
    """Returns the options of a container in Azure Blob Storage."""
    account = _Account(given)
    url = as_url(account.endpoint()).rstrip("/")
    return {
        "config": {"account_name": account.name, "endpoint": url, "use_emulator": False},
        "credential_provider": account.provider(),
        "client_options": {"allow_http": url.startswith("http://")},
    }


class _Account:
    """A storage account."""

    def __init__(self, given: Settings) -> None:
        self.name = given("storage_account_name", "AZURE_STORAGE_ACCOUNT_NAME")
        if not self.name:
            raise Refused("The shared records need a storage account. Set AZURE_STORAGE_ACCOUNT_NAME.")
        if not re.fullmatch("[A-Za-z0-9]+", self.name):
            raise Refused(f"The name of a storage account has only letters and digits, unlike {self.name!r}.")
        self._given = given
        self._cloud = cloud_of(given)
        self._login = Login(given, self._cloud)
        self._key = given("access_key", "ARM_ACCESS_KEY")
        self._signature = given("sas_token", "ARM_SAS_TOKEN")
        self._group = given("resource_group_name")
        # The backend's default: the identity only fetches the account's key, and may have no right to the data.
        self._fetches_key = self._group and not (
            self._key or self._signature or given.flag("use_azuread_auth", "ARM_USE_AZUREAD")
        )

    def endpoint(self) -> str:
        given = self._given
        if not given("storage_account_name") and (written := given("AZURE_STORAGE_ENDPOINT")):
            return str(written)
        if self._group and given.flag("lookup_blob_endpoint", "ARM_USE_DNS_ZONE_ENDPOINT"):
            return self._looked_up_endpoint()
        if self._fetches_key:  # Terraform then looks it up too. OpenTofu does not, so it may not be allowed.
            with contextlib.suppress(Refused):
                return self._looked_up_endpoint()
        return f"https://{self.name}.blob.{self._cloud.storage_suffix}"

    def _looked_up_endpoint(self) -> str:
        return self._ask_manager("").text("properties", "primaryEndpoints", "blob")

    def provider(self) -> Callable[[], dict[str, Any]]:
        if self._key:
            try:
                base64.b64decode(self._key, validate=True)
            except ValueError:
                raise Refused("access_key, or ARM_ACCESS_KEY, must be in base64.") from None
            return lambda: {"access_key": self._key, "expires_at": None}
        if self._signature:
            if not all("=" in part for part in self._signature.strip("?& \n").split("&")):
                raise Refused("sas_token, or ARM_SAS_TOKEN, must be a query string such as sv=…&sig=….")
            return lambda: {"sas_token": self._signature, "expires_at": None}
        if self._fetches_key:
            key = cache(lambda: self._ask_manager("/listKeys", form={}).text("keys", 0, "value"))
            return lambda: {"access_key": key(), "expires_at": None}
        return lambda: self._login.token(_STORAGE)._asdict()

    def _ask_manager(self, action: str, form: dict[str, str] | None = None) -> Answer:
        group = f"{self._cloud.manager}/subscriptions/{self._login.subscription()}/resourceGroups/{self._group}"
        url = f"{group}/providers/Microsoft.Storage/storageAccounts/{self.name}{action}?api-version=2023-01-01"
        token = self._login.token(self._cloud.manager_audience).token
        return ask(url, {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}, form)
