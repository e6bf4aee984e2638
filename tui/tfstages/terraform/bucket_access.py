"""Finds the credentials and the endpoint that Terraform's own backend would use for a bucket, as obstore's options."""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any

from tfstages.model.errors import Refused
from tfstages.terraform.backend import Backend

_BACKEND_OF = {"s3": "s3", "gs": "gcs", "az": "azurerm"}
_ASSUME_ROLE = {"role_arn": "RoleArn", "session_name": "RoleSessionName", "external_id": "ExternalId"}
# obstore asks again five minutes before the end. boto3 renews what it hands out at least ten minutes before.
_ASK_AGAIN_AFTER = timedelta(minutes=9)


class _Settings:
    """A backend's settings, each of which wins over its environment variables."""

    def __init__(self, values: Mapping[str, Any], environment: Mapping[str, str]) -> None:
        self._values = values
        self._environment = environment

    def __call__(self, *names: str) -> Any:
        """Returns the first that is set. A name in capitals is an environment variable, and `a.b` is in a block."""
        for name in names:
            value: Any = self._environment if name.isupper() else self._values
            for part in name.split("."):
                value = (value or {}).get(part)
            if value:
                return value[0] if isinstance(value, list) else value
        return None


def options_for(url: str, backend: Backend, environment: Mapping[str, str]) -> dict[str, Any]:
    """Returns the options for a bucket. The backend's settings count only if it is on the same cloud."""
    scheme = url.partition(":")[0]
    given = _Settings(backend.settings if backend.type == _BACKEND_OF[scheme] else {}, environment)
    options = {"s3": _amazon, "gs": _google, "az": _azure}[scheme](given)
    return {name: value for name, value in options.items() if value}


def _amazon(given: _Settings) -> dict[str, Any]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        session = _aws_session(given)
        region = given("region", "AWS_REGION", "AWS_DEFAULT_REGION") or session.get_config_variable("region")
        endpoint = given("endpoints.s3", "endpoint", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL")
        endpoint = endpoint or _profiles_endpoint(session)
        if not (credentials := _aws_credentials(session, given, region or "us-east-1")):
            raise Refused("There are no AWS credentials for the shared records. Give those that a backend would use.")
        credentials.get_frozen_credentials()  # so that an expired SSO login says so here, in boto3's words
    except (BotoCoreError, ClientError) as error:
        raise Refused(f"The AWS credentials for the shared records cannot be had: {error}") from None
    client: dict[str, Any] = {"allow_http": str(endpoint).startswith("http://")}
    if bundle := given("custom_ca_bundle", "AWS_CA_BUNDLE"):
        with open(os.path.expanduser(bundle), "rb") as certificates:
            client["root_certificate"] = certificates.read()
    return {
        "region": region or "us-east-1",
        "endpoint": endpoint if not endpoint or "://" in endpoint else f"https://{endpoint}",
        "credential_provider": _provider(credentials),
        "client_options": client,
    }


def _aws_session(given: _Settings) -> Any:
    from botocore.session import Session

    session = Session(profile=given("profile"))
    keys_file = given("shared_credentials_files", "shared_credentials_file", "AWS_SHARED_CREDENTIALS_FILE")
    for name, value in (
        ("profile", given("profile", "AWS_PROFILE")),
        ("config_file", given("shared_config_files", "AWS_CONFIG_FILE")),
        ("credentials_file", keys_file),
    ):
        if value:
            session.set_config_variable(name, value)
    if given("access_key"):
        session.set_credentials(given("access_key"), given("secret_key"), given("token"))
    elif given("AWS_ACCESS_KEY_ID") and not given("profile"):
        session.set_credentials(*map(given, ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")))
    return session


def _profiles_endpoint(session: Any) -> Any:
    profile = session.get_scoped_config()
    services = session.full_config.get("services", {}).get(profile.get("services"), {})
    return services.get("s3", {}).get("endpoint_url") or profile.get("endpoint_url")


def _aws_credentials(session: Any, given: _Settings, region: str) -> Any:
    """Returns the session's credentials, or those of the role that the backend assumes."""
    from botocore import UNSIGNED
    from botocore.config import Config
    from botocore.credentials import DeferredRefreshableCredentials

    by_token = given("assume_role_with_web_identity.role_arn")
    if not (by_token or given("assume_role.role_arn", "role_arn")):
        return session.get_credentials()
    endpoint = given("endpoints.sts", "sts_endpoint", "AWS_ENDPOINT_URL_STS", "AWS_STS_ENDPOINT", "AWS_ENDPOINT_URL")
    config = Config(signature_version=UNSIGNED) if by_token else None
    sts = session.create_client("sts", given("sts_region") or region, endpoint_url=endpoint, config=config)

    def assume() -> dict[str, str]:
        if by_token:
            token = _web_identity_token(given)
            answer = sts.assume_role_with_web_identity(RoleArn=by_token, RoleSessionName="tfstages", **token)
        else:
            asked = {field: given(f"assume_role.{name}", name) for name, field in _ASSUME_ROLE.items()}
            answer = sts.assume_role(**{"RoleSessionName": "tfstages"} | {k: v for k, v in asked.items() if v})
        made = answer["Credentials"]
        return {
            "access_key": made["AccessKeyId"],
            "secret_key": made["SecretAccessKey"],
            "token": made["SessionToken"],
            "expiry_time": made["Expiration"].isoformat(),
        }

    return DeferredRefreshableCredentials(assume, "assume-role")


def _web_identity_token(given: _Settings) -> dict[str, str]:
    block = "assume_role_with_web_identity"
    if token := given(f"{block}.web_identity_token"):
        return {"WebIdentityToken": token}
    with open(given(f"{block}.web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE") or "") as file:
        return {"WebIdentityToken": file.read().strip()}


def _provider(credentials: Any) -> Callable[[], dict[str, Any]]:
    def provide() -> dict[str, Any]:
        now = credentials.get_frozen_credentials()
        return {
            "access_key_id": now.access_key,
            "secret_access_key": now.secret_key,
            "token": now.token,
            "expires_at": datetime.now(UTC) + _ASK_AGAIN_AFTER,
        }

    return provide


def _google(given: _Settings) -> dict[str, Any]:
    if token := given("access_token", "GOOGLE_OAUTH_ACCESS_TOKEN"):
        return {"credential_provider": lambda: {"token": token, "expires_at": None}}
    found = given("credentials", "GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CREDENTIALS", "GOOGLE_APPLICATION_CREDENTIALS")
    if found and found.lstrip().startswith("{"):
        return {"service_account_key": found}
    return {"application_credentials": found and os.path.expanduser(found)}


def _azure(given: _Settings) -> dict[str, Any]:
    secrets = {
        "account_key": given("access_key", "ARM_ACCESS_KEY"),
        "sas_key": given("sas_token", "ARM_SAS_TOKEN"),
        "client_secret": given("client_secret", "ARM_CLIENT_SECRET"),
        "federated_token_file": given("oidc_token_file_path", "ARM_OIDC_TOKEN_FILE_PATH", "AZURE_FEDERATED_TOKEN_FILE"),
    }
    is_managed = given("use_msi") or given("ARM_USE_MSI") == "true"
    return secrets | {
        "account_name": given("storage_account_name", "AZURE_STORAGE_ACCOUNT_NAME"),
        "client_id": given("client_id", "ARM_CLIENT_ID"),
        "tenant_id": given("tenant_id", "ARM_TENANT_ID"),
        "use_azure_cli": not (is_managed or any(secrets.values())),
    }
