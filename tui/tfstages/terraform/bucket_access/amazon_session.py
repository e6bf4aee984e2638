"""A botocore session that has the `s3` backend's profile, region and endpoints."""

import contextlib
from typing import Any

from botocore.config import Config
from botocore.configloader import raw_config_parse
from botocore.configprovider import ConfiguredEndpointProvider
from botocore.exceptions import ConfigNotFound
from botocore.session import Session

from tfstages.terraform.bucket_access.settings import Settings, as_url

CA_BUNDLE = ("custom_ca_bundle", "AWS_CA_BUNDLE")
_VARIABLES = {
    "profile": ("profile", "AWS_PROFILE"),
    "region": ("region", "AWS_REGION", "AWS_DEFAULT_REGION"),
    "ec2_metadata_service_endpoint": ("ec2_metadata_service_endpoint", "AWS_EC2_METADATA_SERVICE_ENDPOINT"),
    "ec2_metadata_service_endpoint_mode": (
        "ec2_metadata_service_endpoint_mode",
        "AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE",
    ),
}
_FILES = {
    "config_file": ("shared_config_files", "AWS_SHARED_CONFIG_FILE", "AWS_CONFIG_FILE"),
    "credentials_file": ("shared_credentials_files", "AWS_SHARED_CREDENTIALS_FILE", "shared_credentials_file"),
}
# What the backend reads itself, before its SDK looks at AWS_ENDPOINT_URL and the profile.
_ENDPOINTS = {
    "s3": ("endpoints.s3", "endpoint", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT"),
    "sts": ("endpoints.sts", "sts_endpoint", "AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT"),
    "sso": ("endpoints.sso", "AWS_ENDPOINT_URL_SSO"),
}
_VARIANTS = ("use_fips_endpoint", "use_dualstack_endpoint")
_SHORT_WAITS = {"connect_timeout": 5, "read_timeout": 15, "ignore_configured_endpoint_urls": True}


def new(given: Settings) -> Any:
    """Returns a session whose clients go where the backend's would, even those that a profile makes for its role."""
    session = Session()
    for variable, names in _VARIABLES.items():
        if value := given(*names):
            session.set_config_variable(variable, value)
    for variable, names in _FILES.items():
        if files := given(*names):
            session.set_config_variable(variable, _file_with_profile(files, given))
    if not session.get_config_variable("region"):
        session.set_config_variable("region", "us-east-1")
    create = session.create_client

    def create_client(service_name: str, region_name: str | None = None, config: Any = None, **keys: Any) -> Any:
        url = endpoint(session, given, service_name)
        # An endpoint that is written out is used as it is.
        variants = {name: False if url else _is_on(session, given, name) for name in _VARIANTS}
        own = Config(retries={"mode": "standard"}, **_SHORT_WAITS, **variants)
        if bundle := given(*CA_BUNDLE):
            keys["verify"] = str(given.path(bundle))
        if service_name == "sts":
            region_name = given("sts_region") or region_name
        return create(service_name, region_name, endpoint_url=url, config=own.merge(config or Config()), **keys)

    session.create_client = create_client
    return session


def endpoint(session: Any, given: Settings, service: str) -> str | None:
    """Returns the endpoint that is written out for a service, or None if its region decides."""
    found = given(*_ENDPOINTS.get(service, ()))
    if not (found or _is_on(session, given, "ignore_configured_endpoint_urls")):
        profile = session.get_scoped_config()
        found = ConfiguredEndpointProvider(session.full_config, profile, service, given.environment).provide()
    return as_url(found) if found else None


def _is_on(session: Any, given: Settings, switch: str) -> bool:
    """Whether the backend, the environment or the profile turns a switch on. The backend cannot turn one off."""
    if (found := given.flag(switch) or given.flag(f"AWS_{switch.upper()}")) is not None:
        return found
    return str(session.get_scoped_config().get(switch)).lower() == "true"


def _file_with_profile(files: str | list[str], given: Settings) -> str:
    """Returns the last of the files that has the profile. The backend merges them all, but botocore takes one."""
    paths = [str(given.path(file)) for file in ([files] if isinstance(files, str) else files)]
    profile = given(*_VARIABLES["profile"]) or "default"
    for path in reversed(paths):
        with contextlib.suppress(ConfigNotFound):
            if {profile, f"profile {profile}"} & raw_config_parse(path).keys():
                return path
    return paths[0]
