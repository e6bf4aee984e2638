"""State backends on loopback: PostgreSQL, and an HTTP server that can be told to fail."""

import json
import os
import socket
import subprocess
import threading
import uuid
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support.stack import wait_until
from support.tools import prefix


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self, programs, port):
        self._programs = programs
        self.port = port

    def sql(self, statement, database="postgres"):
        command = [self._programs / "psql", f"postgres://tester@127.0.0.1:{self.port}/{database}", "-qAtc", statement]
        return subprocess.run(command, capture_output=True, text=True)

    def new_database(self):
        """The backend's lock for creating a workspace is shared by a whole database."""
        name = f"state_{uuid.uuid4().hex}"
        assert self.sql(f"create database {name}").returncode == 0
        return name

    def block(self, database):
        address = f"postgres://tester@127.0.0.1:{self.port}/{database}?sslmode=disable"
        return f'terraform {{\n  backend "pg" {{\n    conn_str = "{address}"\n  }}\n}}\n'

    def set_available(self, database, available):
        self.sql(f"alter database {database} allow_connections {str(available).lower()}")
        if not available:
            self.sql(f"select pg_terminate_backend(pid) from pg_stat_activity where datname = '{database}'")


@contextmanager
def postgres(folder):
    programs, port = prefix("postgresql") / "bin", free_port()
    # PostgreSQL refuses to run as root; in a user namespace, root can appear as someone else.
    ordinary = ["unshare", "--user", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []
    setup = [programs / "initdb", "-D", folder, "-U", "tester", "-A", "trust", "--no-sync", "--locale=C"]
    subprocess.run([*ordinary, *setup], check=True, capture_output=True)
    settings = ["-p", str(port), "-k", "", "-c", "listen_addresses=127.0.0.1", "-c", "fsync=off"]
    server = subprocess.Popen([*ordinary, programs / "postgres", "-D", folder, *settings], stderr=subprocess.DEVNULL)
    try:
        database = Postgres(programs, port)
        wait_until(lambda: database.sql("select 1").returncode == 0, "PostgreSQL to start")
        yield database
    finally:
        server.send_signal(2)
        server.wait()


class HttpBackend(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.state = b""
        self.lock = None
        self.refuses_writes = False
        self.is_down = False
        self.lock_failure = None  # an HTTP status

    def block(self):
        address = f"http://127.0.0.1:{self.server_port}/state"
        settings = "".join(f'    {name} = "{address}"\n' for name in ("address", "lock_address", "unlock_address"))
        return f'terraform {{\n  backend "http" {{\n{settings}    retry_max = 0\n  }}\n}}\n'

    def hold_lock(self, who):
        holder = {
            "ID": "held-by-test",
            "Operation": "OperationTypeApply",
            "Who": who,
            "Created": "2026-01-02T03:04:05Z",
        }
        self.lock = json.dumps(holder).encode()

    def handle_error(self, request, client_address):
        """Clients are killed on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        backend, size = self.server, int(self.headers.get("Content-Length", 0))
        body, status, answer = self.rfile.read(size), 200, b""
        if backend.is_down or len(body) < size or (self.command == "POST" and backend.refuses_writes):
            status = 503
        elif self.command == "GET":
            status, answer = (200, backend.state) if backend.state else (404, b"")
        elif self.command == "POST":
            backend.state = body
        elif self.command == "UNLOCK":
            backend.lock = None
        elif backend.lock_failure:
            status = backend.lock_failure
        elif backend.lock:
            status, answer = 423, backend.lock
        else:
            backend.lock = body
        self.send_response(status)
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_LOCK = do_UNLOCK = _serve

    def log_message(self, *_):
        pass


@contextmanager
def http_backend():
    with HttpBackend() as backend:
        threading.Thread(target=backend.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield backend
        finally:
            backend.shutdown()


def use_backend(stack, block, workspace=None):
    """Initialises the root by hand too, so that the test can read the state without tfstages."""
    stack.write("backend.tf", block)
    stack.engine("init")
    if workspace:
        stack.engine("workspace", "new", workspace)
        stack.engine("workspace", "select", "default")
        stack.workspace = stack.settings["workspace"] = workspace
