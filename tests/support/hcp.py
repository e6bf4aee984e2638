"""A small stand-in for the HCP Terraform API, on loopback. It stores states and locks, and runs nothing."""

import base64
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit


@dataclass
class Workspace:
    mode: str = "local"
    state: bytes = b""
    locked: bool = False
    has_vcs: bool = False

    def inputs(self):
        resources = json.loads(self.state or "{}").get("resources", ())
        return {found["name"]: found["instances"][0]["attributes"]["input"]["value"] for found in resources}


class Hcp(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.host = f"127.0.0.1:{self.server_port}"
        self.workspaces = {}
        self.unexpected = []  # every other write, such as creating a workspace or starting a run

    def serve(self, stack, header, workspaces):
        """Points the stack here. `header` is `cloud` or `backend "remote"`."""
        services = "".join(f'"{name}" = "http://{self.host}/api/v2/"\n' for name in ("tfe.v2", "tfe.v2.1", "state.v2"))
        file = stack.folder / "cli.tfrc"
        credentials = f'credentials "{self.host}" {{\ntoken = "mock"\n}}\n'
        file.write_text(f'host "{self.host}" {{\nservices = {{\n{services}}}\n}}\n{credentials}')
        stack.env["TF_CLI_CONFIG_FILE"] = str(file)
        settings = f'hostname = "{self.host}"\norganization = "acme"\n{workspaces}'
        stack.write("backend.tf", f"terraform {{\n{header} {{\n{settings}\n}}\n}}\n")

    def _described(self, name):
        workspace = self.workspaces[name]
        attributes = {
            "name": name,
            "execution-mode": workspace.mode,
            "operations": workspace.mode != "local",
            "terraform-version": "1.2.3",
            "tag-names": ["app"],
            "permissions": {"can-queue-run": True, "can-queue-apply": True},
            "vcs-repo": {"identifier": "acme/infra"} if workspace.has_vcs else None,
        }
        return {"type": "workspaces", "id": name, "attributes": attributes}

    def answer(self, method, path, body):
        known = self.workspaces
        match [method, *path.removeprefix("/api/v2/").split("/")]:
            case ["GET", "ping"]:
                return 200, {}
            case ["GET", "organizations", "acme", "entitlement-set"]:
                return 200, {"data": {"type": "entitlement-sets", "id": "acme", "attributes": {"operations": True}}}
            case ["GET", "organizations", "acme", "workspaces"]:
                return 200, _page([self._described(name) for name in known])
            case ["GET", "organizations", "acme", "workspaces", name] if name in known:
                return 200, {"data": self._described(name)}
            case ["GET", "workspaces", _, "vars" | "all-vars"]:
                return 200, _page([])
            case ["GET", "workspaces", name, "current-state-version"] if known[name].state:
                return 200, self._version(name)
            case ["GET", "download", name]:
                return 200, known[name].state
            case ["POST", "workspaces", name, "state-versions"]:
                if not (
                    state := json.loads(body)["data"]["attributes"].get("state")
                ):  # The engine then sends it inline.
                    return 422, _error("param is missing or the value is empty: state")
                known[name].state = base64.b64decode(state)
                return 201, self._version(name)
            case ["POST", "workspaces", name, "actions", action]:
                if action == "lock" and known[name].locked:
                    return 409, _error("conflict")
                known[name].locked = action == "lock"
                return 200, {"data": self._described(name)}
        if method != "GET":
            self.unexpected.append(f"{method} {path}")
        return 404, _error("not found")

    def _version(self, name):
        attributes = {"hosted-state-download-url": f"http://{self.host}/api/v2/download/{name}"}
        return {"data": {"type": "state-versions", "id": "sv-1", "attributes": attributes}}


def _page(items):
    return {"data": items, "meta": {"pagination": {"current-page": 1, "total-pages": 1}}}


def _error(title):
    return {"errors": [{"title": title}]}


class _Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.answer(self.command, urlsplit(self.path).path, body)
        answer = answer if isinstance(answer, bytes) else json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/vnd.api+json")
        self.send_header("TFP-API-Version", "2.6")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def hcp_server():
    with Hcp() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
