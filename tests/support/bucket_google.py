"""A mock of Google Cloud Storage and of the services that hand out its tokens.

It has the XML API for the records, and enough of the JSON API for the `gcs` backend.
"""

import base64
import contextlib
import hashlib
import itertools
import json
import os
import time
from typing import NamedTuple

from werkzeug import Request, Response

from support.bucket_network import Network, refusal, serving

BUCKET = "team"
DEPLOYER = "deployer@shop.example.invalid"
PIPELINE_TOKEN = "the-pipeline's-oidc-token"


class _Object(NamedTuple):
    content: bytes
    generation: int
    metadata: dict


def _json(value, status=200):
    return Response(json.dumps(value), status, mimetype="application/json")


class Google:
    """One bucket, which only the identities in `members` may use."""

    url = f"gs://{BUCKET}/records"

    def __init__(self):
        self.endpoint = ""
        self.members = {DEPLOYER}
        self.kms_key = None  # which the bucket demands for the records
        self.lifetime = 3600
        self.tokens = {"a-given-token": DEPLOYER}
        self.impersonations = []
        self.objects = {}
        self.network = Network(Request.application(self._answer))
        self.network.limits_writes = True
        self._generations = itertools.count(1)

    def workload_identity(self, folder):
        """Returns the credentials that a pipeline has: its OIDC token is exchanged, and then acts as DEPLOYER."""
        (token := folder / "oidc-token").write_text(PIPELINE_TOKEN)
        pool = "projects/1/locations/global/workloadIdentityPools/ci/providers/ci"
        return {
            "type": "external_account",
            "audience": f"//iam.googleapis.com/{pool}",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.endpoint}/token",
            "service_account_impersonation_url": self.impersonation_url.format(DEPLOYER),
            "credential_source": {"file": str(token)},
        }

    @property
    def impersonation_url(self):
        return f"{self.endpoint}/v1/projects/-/serviceAccounts/{{}}:generateAccessToken"

    def _answer(self, request):
        caller = self.tokens.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
        if request.path == "/token":
            return self._log_in(request.form)
        if caller and request.path.endswith(":generateAccessToken"):
            account = request.path.rpartition("/")[2].partition(":")[0]
            self.impersonations.append(request.json | {"by": caller})
            end = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + self.lifetime))
            return _json({"accessToken": self._token(account)["access_token"], "expireTime": end})
        if caller not in self.members:
            return refusal(403, "AccessDenied", f"{caller} has no access.")
        if "/storage/v1/b/" in request.path:
            return self._json_api(request, request.path.partition(f"/b/{BUCKET}/o")[2].lstrip("/"))
        bucket, _, name = request.path[1:].partition("/")
        if bucket != BUCKET:
            return refusal(404, "NoSuchBucket", "The specified bucket does not exist.")
        return self._xml_api(request, name) if name else self._listing(request.args)

    def _token(self, identity):
        self.tokens[token := os.urandom(8).hex()] = identity
        return {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}

    def _log_in(self, form):
        if form.get("subject_token") == PIPELINE_TOKEN:
            return _json(self._token("pipeline"))
        if assertion := form.get("assertion"):
            return _json(self._token(json.loads(base64.urlsafe_b64decode(assertion.split(".")[1] + "=="))["iss"]))
        return _json({"error": "invalid_grant", "error_description": "The token has expired."}, 400)

    def _is_current(self, name, generation):
        return generation is None or int(generation) == (self.objects[name].generation if name in self.objects else 0)

    def _xml_api(self, request, name):
        if not self._is_current(name, request.headers.get("x-goog-if-generation-match")):
            return refusal(412, "PreconditionFailed", "At least one of the pre-conditions did not hold.")
        if request.method == "PUT":
            if request.headers.get("x-goog-encryption-kms-key-name") != self.kms_key:
                return refusal(403, "AccessDenied", "The bucket demands its own key.")
            metadata = {key: value for key, value in request.headers if key.lower().startswith("x-goog-meta-")}
            self.objects[name] = _Object(request.get_data(), next(self._generations), metadata)
        if (found := self.objects.get(name)) is None:
            return refusal(404, "NoSuchKey", "The specified key does not exist.")
        if request.method == "DELETE":
            del self.objects[name]
            return Response(status=204)
        headers = {
            "ETag": f'"{hashlib.md5(found.content).hexdigest()}"',
            "x-goog-generation": found.generation,
            "Last-Modified": "Thu, 01 Jan 2026 00:00:00 GMT",
        }
        return Response(found.content if request.method == "GET" else b"", 200, headers | found.metadata)

    def _listing(self, query):
        prefix, entries = query.get("prefix", ""), set()
        for name, found in self.objects.items():
            if not name.startswith(prefix):
                continue
            head, slash, _ = name.removeprefix(prefix).partition("/")
            if slash and query.get("delimiter"):
                entries.add(f"<CommonPrefixes><Prefix>{prefix}{head}/</Prefix></CommonPrefixes>")
            else:
                facts = f"<Size>{len(found.content)}</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
                entries.add(f"<Contents><Key>{name}</Key>{facts}</Contents>")
        return Response(f"<ListBucketResult>{''.join(sorted(entries))}</ListBucketResult>", mimetype="text/xml")

    def _json_api(self, request, name):
        if request.method == "POST":
            parts = request.get_data().split(f"\r\n--{request.mimetype_params['boundary']}".encode())
            described, content = (part.partition(b"\r\n\r\n")[2] for part in parts[:2])
            name = json.loads(described)["name"]
        if not self._is_current(name, request.args.get("ifGenerationMatch")):
            return _json({"error": {"code": 412}}, 412)
        if request.method == "POST":
            self.objects[name] = _Object(content, next(self._generations), {})
        if not name:
            return _json({"items": [{"name": one} for one in self.objects if one.startswith(request.args["prefix"])]})
        if name not in self.objects:
            return _json({"error": {"code": 404}}, 404)
        found = self.objects.pop(name) if request.method == "DELETE" else self.objects[name]
        return _json({"name": name, "bucket": BUCKET, "generation": str(found.generation)})


@contextlib.contextmanager
def serving_google(certificate):
    google = Google()
    with serving(google.network, certificate) as google.endpoint:
        yield google
