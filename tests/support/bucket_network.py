"""What the stand-ins for buckets share: a server on loopback, and the way to it, where a write can go wrong."""

import contextlib
import io
import ipaddress
import logging
import socket
import threading
import time
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from werkzeug import Request, Response
from werkzeug.serving import make_server


def refusal(status, code, message):
    """Returns an error in the XML that all three clouds use."""
    return Response(f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", status, mimetype="text/xml")


class Network:
    """A WSGI application in front of a service. It hands over one request at a time, so that each is atomic.

    Each of `mishaps` happens to one write of records, in order. It is called with a function that delivers the write,
    and returns the response, or None to hang up.
    """

    def __init__(self, service):
        self.mishaps = []
        self.is_down = False
        self.limits_writes = False  # to one a second for each object of the records, as GCS and R2 do
        self.throttled = 0
        self._service = service
        self._written = {}
        self._turn = threading.Lock()

    def __call__(self, environ, start_response):
        request = Request(environ)
        body = request.get_data()
        is_write = request.method in ("PUT", "DELETE") and "/records/" in request.path

        def deliver():
            with self._turn:
                if is_write and self.limits_writes and time.monotonic() < self._written.get(request.path, -1) + 1:
                    self.throttled += 1
                    return refusal(429, "SlowDown", "The object exceeded the rate limit for mutations.")
                answer = Response.from_app(self._service, environ | {"wsgi.input": io.BytesIO(body)}, buffered=True)
                if is_write and answer.status_code < 300:
                    self._written[request.path] = time.monotonic()
                return answer

        if self.is_down:
            response = refusal(503, "Unavailable", "Switched off.")
        else:
            response = self.mishaps.pop(0)(deliver) if is_write and self.mishaps else deliver()
        if response is None:
            environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
            raise ConnectionAbortedError
        return response(environ, start_response)


def lost_on_the_way(deliver):
    return refusal(500, "InternalError", "Try again.")


def answered_with_an_error(deliver):
    deliver()
    return refusal(500, "InternalError", "Try again.")


def not_answered(deliver):
    deliver()


def sent_twice_by_a_proxy(deliver):
    deliver()
    return deliver()


class Certificate:
    """A self-signed certificate for loopback. Its key also serves wherever a client needs one."""

    def __init__(self, folder):
        self.key = rsa.generate_private_key(65537, 2048)
        name, now = x509.Name.from_rfc4514_string("CN=stand-in"), datetime.now(UTC)
        self.public = (
            x509.CertificateBuilder(name, name, self.key.public_key(), 1, now - timedelta(1), now + timedelta(1))
            .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
            .sign(self.key, hashes.SHA256())
        )
        pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
        self.file, self.key_file = folder / "cert.pem", folder / "key.pem"
        self.file.write_bytes(self.public.public_bytes(pem))
        self.key_file.write_bytes(self.key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain))


@contextlib.contextmanager
def serving(application, certificate):
    """Yields the URL of a WSGI application, on TLS."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    tls = certificate.file, certificate.key_file
    server = make_server("127.0.0.1", 0, application, threaded=True, ssl_context=tls)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"https://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
