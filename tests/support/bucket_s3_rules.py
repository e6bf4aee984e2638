"""The rules of S3 that moto does not enforce."""

import base64
import hashlib
import io
import json
import re
from urllib.parse import parse_qsl

from werkzeug import Request, Response

from support.bucket_network import refusal

_CUSTOMER_KEY = "x-amz-server-side-encryption-customer-key"


def _digest(algorithm, content):
    return base64.b64encode(hashlib.new(algorithm, content).digest()).decode()


class S3Rules:
    """A WSGI application in front of moto."""

    def __init__(self, moto):
        self.demands = {}  # the headers that the bucket's policy wants with every object, the state too
        self.knows_checksums = True
        self.roles = []  # each request to STS for one, with the access key that signed it
        self._moto = moto
        self._customer_keys = {}

    def __call__(self, environ, start_response):
        request = Request(environ)
        body = request.get_data()
        if body.startswith(b"Action=AssumeRole"):
            signer = re.search(r"Credential=([^/]+)|$", request.headers.get("Authorization", ""))[1]
            self.roles.append(dict(parse_qsl(body.decode())) | {"signer": signer})
        if request.path == "/federation/credentials":  # of IAM Identity Center, which moto lacks
            keys = {"accessKeyId": request.args["role_name"], "secretAccessKey": "secret", "sessionToken": "token"}
            response = Response(json.dumps({"roleCredentials": keys | {"expiration": 4e12}}))
        elif (response := self._refusal(request, body)) is None:
            response = Response.from_app(self._moto, environ | {"wsgi.input": io.BytesIO(body)}, buffered=True)
            if request.method in ("PUT", "DELETE") and response.status_code < 300:
                self._customer_keys[request.path] = request.headers.get(_CUSTOMER_KEY)
                if request.method == "DELETE":
                    del self._customer_keys[request.path]
        return response(environ, start_response)

    def _refusal(self, request, body):
        headers = {name.lower(): value for name, value in request.headers}
        signed = re.search(r"SignedHeaders=([^,]+)", headers.get("authorization", ""))
        if signed and any(name.startswith("x-amz-") and name not in signed[1].split(";") for name in headers):
            return refusal(403, "AccessDenied", "There were headers present in the request which were not signed")
        if not self.knows_checksums and any("checksum" in name for name in headers if request.method != "GET"):
            return refusal(501, "NotImplemented", "A header you provided implies functionality that is not implemented")
        key = headers.get(_CUSTOMER_KEY)
        if key and headers.get(f"{_CUSTOMER_KEY}-md5") != _digest("md5", base64.b64decode(key)):
            return refusal(400, "InvalidArgument", "The calculated MD5 hash of the key did not match")
        if request.method == "PUT" and request.path.count("/") > 1:
            if any(headers.get(name) != value for name, value in self.demands.items()):
                return refusal(403, "AccessDenied", "An explicit deny in a resource-based policy")
            if headers.get("x-amz-checksum-sha256", right := _digest("sha256", body)) != right:
                return refusal(400, "BadDigest", "The SHA256 you specified did not match the calculated checksum")
        if request.method == "GET" and (needed := self._customer_keys.get(request.path, key)) != key:
            if needed is None:
                return refusal(400, "InvalidRequest", "The encryption parameters are not applicable to this object.")
            return refusal(400, "InvalidRequest", "The object was stored using a form of Server Side Encryption.")
        return None
