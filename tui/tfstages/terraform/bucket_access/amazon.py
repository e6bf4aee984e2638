"""The endpoint of an S3 bucket and what is sent with each object, as the `s3` backend has them."""

import base64
import contextlib
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config
from botocore.exceptions import BotoCoreError

from tfstages.model.errors import Refused
from tfstages.terraform.bucket_access import amazon_credentials, amazon_session
from tfstages.terraform.bucket_access.settings import Settings


def options(bucket: str, given: Settings) -> dict[str, Any]:
    """Returns the options of a bucket on S3, or on a service like it."""
    client: dict[str, Any] = {}
    if certificates := given.file(*amazon_session.CA_BUNDLE):
        client["root_certificate"] = certificates
    try:
        session = amazon_session.new(given)
        url = _url_of(bucket, session, given)
        region = session.get_config_variable("region")
        provider = amazon_credentials.provider(session, given)
    except (BotoCoreError, ValueError) as error:
        raise Refused(f"The AWS settings for the shared records cannot be used: {error}") from None
    config = {
        "region": region,
        # obstore reads the process's AWS_ENDPOINT_URL_S3 too, and lets it win over every key but this one.
        "aws_endpoint_url_s3": url,
        "virtual_hosted_style_request": True,  # which to obstore means that the URL already names the bucket
        "disable_bulk_delete": True,  # That call always has a checksum, and some services lack it altogether.
    }
    if not given.flag("skip_s3_checksum"):
        config["checksum_algorithm"] = "SHA256"
    return {
        "config": config,
        "credential_provider": provider,
        "client_options": client | {"allow_http": url.startswith("http://")},
        "encryption": _encryption(given),
        "write_headers": {"x-amz-acl": given("acl")} if given("acl") else {},
    }


def _url_of(bucket: str, session: Any, given: Settings) -> str:
    """Returns the URL that botocore's rules give a bucket. It makes no request."""
    by_path = given.flag("use_path_style", "force_path_style")
    if not given.backend:  # With no backend to say, take the style that nearly every other service has.
        by_path = bool(amazon_session.endpoint(session, given, "s3"))
    style = {"addressing_style": "path" if by_path else "virtual", "us_east_1_regional_endpoint": "regional"}
    client = session.create_client("s3", config=Config(signature_version=UNSIGNED, s3=style))
    url: str = client.generate_presigned_url("head_bucket", {"Bucket": bucket})
    return url.rstrip("/")


def _encryption(given: Settings) -> dict[str, str]:
    if not given.flag("encrypt"):  # Without it, the backend ignores both keys.
        return {}
    if key := given("kms_key_id"):
        return {"server_side_encryption": "aws:kms", "sse_kms_key_id": key}
    if not (key := given("sse_customer_key", "AWS_SSE_CUSTOMER_KEY")):
        return {"server_side_encryption": "AES256"}
    with contextlib.suppress(ValueError):
        if len(base64.b64decode(key, validate=True)) == 32:
            return {"server_side_encryption": "sse-c", "sse_customer_key_base64": key}
    raise Refused("sse_customer_key, or AWS_SSE_CUSTOMER_KEY, must be 32 bytes in base64.")
