"""S3 and STS on the loopback interface, by moto, with faults that a test can switch on."""

import contextlib
import logging
import threading
import time
import uuid

import boto3
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

from support.bucket_network import Network
from support.bucket_s3_rules import S3Rules

KEYS = {"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing"}


class Bucket:
    """Holds the state under `state/` and the records under `records/`. Faults hit only the records."""

    def __init__(self):
        self.name = f"team-{uuid.uuid4().hex[:12]}"
        self.fault = None  # "down", "refuses writes" or "slow"
        self.signers = set()  # the access keys that signed requests for records
        self.rules = S3Rules(DomainDispatcherApplication(create_backend_app))
        self.network = Network(self.rules)
        self.server = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        self.url = f"s3://{self.name}/records"
        self.env = {"AWS_EC2_METADATA_DISABLED": "true", "TFSTAGES_RECORDS_KEY": "the team's passphrase"}
        self.s3 = boto3.client("s3", "us-east-1", endpoint_url=self.endpoint, **{k.lower(): v for k, v in KEYS.items()})

    def _answer(self, environ, start_response):
        if "records" in environ["PATH_INFO"] + environ["QUERY_STRING"]:
            self.signers.add(environ.get("HTTP_AUTHORIZATION", "").partition("Credential=")[2].partition("/")[0])
            is_write = environ["REQUEST_METHOD"] not in ("GET", "HEAD")
            if self.fault == "slow":
                time.sleep(0.1)
            elif self.fault == "down" or (self.fault and is_write):
                environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
                status, code = ("503 Down", "SlowDown") if self.fault == "down" else ("403 No", "AccessDenied")
                start_response(status, [("Content-Type", "application/xml")])
                return [f"<Error><Code>{code}</Code><Message>Switched off.</Message></Error>".encode()]
        return self.network(environ, start_response)

    def backend(self, *settings):
        lines = "\n    ".join(settings)
        return f"""
terraform {{
  backend "s3" {{
    bucket    = "{self.name}"
    key       = "state/shop.tfstate"
    region    = "us-east-1"
    endpoints = {{ s3 = "{self.endpoint}", sts = "{self.endpoint}", iam = "{self.endpoint}" }}

    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
    {lines}
  }}
}}
"""

    def objects(self):
        """The records, by key."""
        listed = self.s3.list_objects_v2(Bucket=self.name, Prefix="records/").get("Contents", ())
        return {one["Key"]: self.s3.get_object(Bucket=self.name, Key=one["Key"])["Body"].read() for one in listed}


@contextlib.contextmanager
def serving_bucket():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket()
    threading.Thread(target=bucket.server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        bucket.s3.create_bucket(Bucket=bucket.name)
        yield bucket
    finally:
        bucket.server.shutdown()
