"""Which state a data directory is bound to."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.model.secrets import without_password
from tfstages.terraform import kubeconfig
from tfstages.terraform.state import quoted

# Settings that say where the state is. Credentials rotate, so they are no part of a backend's identity.
_LOCATING = (
    "path", "workspace_dir", "bucket", "storage_account_name", "container_name", "prefix", "key",
    "workspace_key_prefix", "endpoint", "endpoints", "address", "conn_str", "schema_name", "table_name",
    "hostname", "organization", "workspaces", "host", "config_context", "namespace", "secret_suffix",
)  # fmt: skip
_LOCATING_VARIABLES = {
    "pg": ("PG_CONN_STR", "PG_SCHEMA_NAME", "PG_TABLE_NAME", "PGHOST", "PGPORT", "PGDATABASE"),
    "http": ("TF_HTTP_ADDRESS",),
    "consul": ("CONSUL_HTTP_ADDR",),
    "kubernetes": ("KUBE_NAMESPACE", "KUBE_HOST", "KUBE_CTX"),
    "cloud": ("TF_CLOUD_ORGANIZATION", "TF_CLOUD_HOSTNAME"),
}
# Colleagues can spell these differently for one state. `service` tells what they come down to.
_ROUTES = ("endpoint", "endpoints", "config_context", "KUBE_CTX")
_LOGIN = re.compile(r"(?<=://)[^/@]*@|\b(?:user|password|sslmode)=[^\s&]*[\s&]*|\?(?=user=|password=|sslmode=)")
_S3_ENDPOINTS = ("endpoint", "AWS_ENDPOINT_URL_S3", "AWS_S3_ENDPOINT", "AWS_ENDPOINT_URL")
_DEFAULTS = {"", "env:", "terraform_remote_state", "app.terraform.io"}


class Backend(NamedTuple):
    """A backend's type and resolved settings."""

    type: str
    settings: dict[str, Any]

    @property
    def is_hosted(self) -> bool:
        """Whether this is HCP Terraform, or a service like it, which can run the engine itself."""
        return self.type in ("cloud", "remote")

    def location(self, environment: Mapping[str, str]) -> dict[str, Any]:
        """Returns the settings and environment variables that say where the state is, without passwords."""
        found = {name: self.settings[name] for name in _LOCATING if name in self.settings}
        found |= {name: environment[name] for name in _LOCATING_VARIABLES.get(self.type, ()) if environment.get(name)}
        return {name: without_password(value) if isinstance(value, str) else value for name, value in found.items()}

    def state_identity(self, environment: Mapping[str, str], workspace: str) -> list[str]:
        """Returns what names a workspace's state, the same however a colleague spells it or reaches it."""
        if file := self.state_file("", workspace):
            return [os.path.realpath(file) if file.is_absolute() else os.path.normpath(file)]
        ignored = set(_ROUTES)
        if workspace == "default":
            ignored.add("workspace_key_prefix")
        found = (value for name, value in self.location(environment).items() if name not in ignored)
        texts = (value if isinstance(value, str) else json.dumps(value, sort_keys=True) for value in found)
        return sorted({_LOGIN.sub("", text).strip("/ ") for text in texts} - _DEFAULTS)

    def service(self, environment: Mapping[str, str], root: Path) -> list[str]:
        """Returns what else chooses the state: which service, cluster or datacenter has it, if not the usual one."""

        def given(*names: str) -> str:
            found = (self.settings.get(name) or environment.get(name) for name in names)
            return str(next(filter(None, found), "")).strip("/ ")

        if self.type == "s3":
            endpoint = (self.settings.get("endpoints") or {}).get("s3") or given(*_S3_ENDPOINTS)
            host = re.sub(r"^\w+://", "", endpoint).strip("/ ").lower()
            partition = re.match(r"cn|us-gov|us-iso\w?|eusc", given("region", "AWS_REGION", "AWS_DEFAULT_REGION"))
            is_amazon = not host or re.search(r"\.(amazonaws\.com(\.cn)?|api\.aws)(:443)?$", host)
            return ([partition[0]] if partition else []) if is_amazon else [host]
        if self.type == "kubernetes":
            paths = given("config_path", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS").split(os.pathsep)
            files = [root / os.path.expanduser(name) for name in self.settings.get("config_paths") or paths if name]
            cluster = given("host", "KUBE_HOST") or kubeconfig.cluster(files, given("config_context", "KUBE_CTX"))
            return [cluster, given("namespace", "KUBE_NAMESPACE") or "default"]
        chooser = {"consul": given("datacenter"), "azurerm": given("environment", "ARM_ENVIRONMENT").lower()}
        return [found] if (found := chooser.get(self.type)) and found != "public" else []

    def describe(self, environment: Mapping[str, str]) -> str:
        """Returns the backend's type and location on one line."""
        place = [value.partition("?")[0] for value in self.location(environment).values() if isinstance(value, str)]
        return " ".join([self.type, *place])

    def seen_from_elsewhere(self, root: str) -> "Backend":
        """Returns the same backend for an engine in a checkout, with local paths made absolute."""
        if self.type != "local":
            return self
        defaults = {"path": "terraform.tfstate", "workspace_dir": "terraform.tfstate.d"}
        return Backend(
            "local", {name: str(Path(root, self.settings.get(name, path))) for name, path in defaults.items()}
        )

    def state_file(self, root: str, workspace: str) -> Path | None:
        """Returns the file that holds a workspace's state, or None unless the backend is local."""
        if self.type != "local":
            return None
        places = self.seen_from_elsewhere(root).settings
        return (
            Path(places["path"])
            if workspace == "default"
            else Path(places["workspace_dir"], workspace, "terraform.tfstate")
        )

    def as_override(self) -> str:
        """Returns the text of a `.tf.json` override file that selects this backend."""
        block = {"cloud": self.settings} if self.type == "cloud" else {"backend": {self.type: self.settings}}
        return json.dumps({"terraform": block})


def locating_variables(environment: Mapping[str, str]) -> list[str]:
    """Returns the environment variables that can choose a backend's location, without passwords."""
    names = sorted(name for group in _LOCATING_VARIABLES.values() for name in group if name in environment)
    return [f"{name}={without_password(environment[name])}" for name in names]


def read_backend(data_dir: Path) -> Backend | None:
    """Returns the backend that a data directory is bound to, or None until `init` has met a backend block."""
    try:
        record = json.loads((data_dir / "terraform.tfstate").read_bytes()).get("backend")
    except (FileNotFoundError, ValueError):
        return None
    return Backend(record["type"], _given(record["config"] or {})) if record else None


def bind(data_dir: Path, backend: Backend, like: Path) -> None:
    """Binds a data directory to a backend as `init` would, given one that is bound to it already, unless it is local.

    The record's hash then differs from the configuration's, and so the engine compares their settings.
    """
    record = {"type": "local", "config": backend.settings, "hash": 0}
    if backend.type != "local":
        record = json.loads((like / "terraform.tfstate").read_bytes())["backend"]
    with open(os.open(data_dir / "terraform.tfstate", os.O_WRONLY | os.O_CREAT, 0o600), "w") as file:
        json.dump({"version": 3, "backend": record}, file)


def _given(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if value.keys() == {"value", "type"} and isinstance(value["type"], list):  # `tags`, stored with their type
        return value["value"]
    return {name: _given(item) for name, item in value.items() if item is not None}


def as_assignment(setting: str, *, complex_allowed: bool = True) -> str:
    """Returns a `key=value` from a command line as a line of HCL."""
    name, _, value = setting.partition("=")
    return f"{name.strip()} = {value if complex_allowed and value.startswith(('[', '{')) else quoted(value)}\n"
