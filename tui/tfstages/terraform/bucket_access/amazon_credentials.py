"""AWS credentials in the `s3` backend's order: keys, a profile or a web identity, and then the role to assume."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config
from botocore.credentials import Credentials, DeferredRefreshableCredentials
from botocore.exceptions import BotoCoreError, ClientError

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access.settings import Settings

# obstore asks again five minutes before the end. botocore renews what it hands out at least ten minutes before.
_ASK_AGAIN_AFTER = timedelta(minutes=9)
_WEB = "assume_role_with_web_identity"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
# The names that these had before there was an `assume_role` block.
_FLAT_NAMES = {name: name for name in ("role_arn", "session_name", "external_id")} | {
    name: f"assume_role_{name}" for name in ("duration_seconds", "policy", "policy_arns", "tags", "transitive_tag_keys")
}


def provider(session: Any, given: Settings) -> Callable[[], dict[str, Any]]:
    """Returns a function that gives obstore the credentials of the moment."""
    credentials = _own(session, given)
    if credentials is None:
        raise Refused("There are no AWS credentials for the shared records. Give those that a backend would use.")
    role = given("assume_role") or {name: given(flat) for name, flat in _FLAT_NAMES.items()}
    if role.get("role_arn"):
        credentials = _assumed(session, credentials, role)

    def provide() -> dict[str, Any]:
        try:
            now = credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            raise Refused(f"the AWS credentials cannot be had: {' '.join(str(error).split())}") from None
        return {
            "access_key_id": now.access_key,
            "secret_access_key": now.secret_key,
            "token": now.token,
            "expires_at": datetime.now(UTC) + _ASK_AGAIN_AFTER,
        }

    return provide


def _own(session: Any, given: Settings) -> Any:
    """Returns the credentials that there are before `assume_role`, or None."""
    if given("access_key"):
        return _keys(given, "access_key", "secret_key", "token")
    if _WEB in given.backend:
        return _of_web_identity(session, given)
    if not given("profile"):
        if given("AWS_ACCESS_KEY_ID"):
            return _keys(given, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
        if given("AWS_WEB_IDENTITY_TOKEN_FILE"):
            return _of_web_identity(session, given)
    if given.flag("skip_metadata_api_check", "AWS_EC2_METADATA_DISABLED"):
        session.get_component("credential_provider").remove("iam-role")
    return session.get_credentials()


def _keys(given: Settings, key: str, secret: str, token: str) -> Any:
    if not given(secret):
        raise Refused(f"{key} is set and {secret} is not, so there are no AWS credentials for the shared records.")
    if not all((given(name) or "").isprintable() for name in (key, token)):  # botocore's error would quote it.
        raise Refused(f"{key} or {token} has a line break or a control character in it.")
    return Credentials(given(key), given(secret), given(token))


def _of_web_identity(session: Any, given: Settings) -> Any:
    role = (given(_WEB) or {}) | {
        "role_arn": given(f"{_WEB}.role_arn", "AWS_ROLE_ARN"),
        "session_name": given(f"{_WEB}.session_name", "AWS_ROLE_SESSION_NAME"),
    }

    def assume() -> Any:
        token = given(f"{_WEB}.web_identity_token", "AWS_WEB_IDENTITY_TOKEN")
        token = token or given.text(f"{_WEB}.web_identity_token_file", "AWS_WEB_IDENTITY_TOKEN_FILE")  # It rotates.
        if not (token and role["role_arn"]):
            raise Refused("a web identity needs both a role and a token")
        sts = session.create_client("sts", config=Config(signature_version=UNSIGNED))
        return sts.assume_role_with_web_identity(WebIdentityToken=token, **_request(role))

    return _renewing(assume)


def _assumed(session: Any, source: Any, role: dict[str, Any]) -> Any:
    def assume() -> Any:
        now = source.get_frozen_credentials()
        sts = session.create_client(
            "sts", aws_access_key_id=now.access_key, aws_secret_access_key=now.secret_key, aws_session_token=now.token
        )
        return sts.assume_role(**_request(role))

    return _renewing(assume)


def _request(role: dict[str, Any]) -> dict[str, Any]:
    """Returns a role's block as the parameters of STS."""
    parts = re.findall(r"(\d*\.?\d+)(ms|s|m|h)", role.get("duration") or "")
    request = {
        "RoleArn": role["role_arn"],
        "RoleSessionName": role.get("session_name") or "tfstages",
        "DurationSeconds": role.get("duration_seconds") or int(sum(float(n) * _SECONDS[unit] for n, unit in parts)),
        "ExternalId": role.get("external_id"),
        "Policy": (role.get("policy") or "").strip(),
        "PolicyArns": [{"arn": arn} for arn in role.get("policy_arns") or ()],
        "SourceIdentity": role.get("source_identity"),
        "Tags": [{"Key": key, "Value": value} for key, value in (role.get("tags") or {}).items()],
        "TransitiveTagKeys": role.get("transitive_tag_keys"),
    }
    return {name: value for name, value in request.items() if value}


def _renewing(assume: Callable[[], Any]) -> Any:
    def renew() -> dict[str, str]:
        made = assume()["Credentials"]
        return {
            "access_key": made["AccessKeyId"],
            "secret_key": made["SecretAccessKey"],
            "token": made["SessionToken"],
            "expiry_time": made["Expiration"].isoformat(),
        }

    return DeferredRefreshableCredentials(renew, "assume-role")
