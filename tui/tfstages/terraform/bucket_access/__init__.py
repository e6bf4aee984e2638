"""Finds the endpoint, credentials and encryption that Terraform's own backend would use for a bucket.

Each cloud's module is imported only when it is needed, since its library is slow to import.
"""

from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access.settings import Settings

_BACKEND_AND_MODULE = {"s3": ("s3", "amazon"), "gs": ("gcs", "google"), "az": ("azurerm", "azure")}


def options_for(url: str, backend: Backend, environment: Mapping[str, str], root: Path = Path()) -> dict[str, Any]:
    """Returns the options of a `BucketBlobs`. The backend's settings count only if it is on the same cloud.

    Relative paths in them start at `root`. Tokens are fetched later, so a login that is out of reach counts as a
    bucket that is.
    """
    scheme, _, place = url.partition("://")
    backend_type, module = _BACKEND_AND_MODULE[scheme]
    given = Settings(backend.settings if backend.type == backend_type else {}, environment, root)
    options: dict[str, Any] = import_module(f"{__name__}.{module}").options(place.partition("/")[0], given)
    return options
