"""Reads from the provider blocks which cluster, account or server each provider is connected to.

Only the arguments named here are read, and none of them is a credential. What cannot be determined is left out.
"""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from msgspec import structs

from tfstages.analysis import modules
from tfstages.analysis.graph import Graph, Kind
from tfstages.analysis.scope import Deployed, World
from tfstages.analysis.values import INVALID, KNOWN, Value, get, is_vague
from tfstages.analysis.variables import root_values
from tfstages.model.destinations import Destination
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.stages import Root
from tfstages.model.values import child
from tfstages.terraform import kubeconfig
from tfstages.terraform.engine import EngineSettings

_ACCOUNT_IN_ARN = re.compile(r"arn:aws[\w-]*:[\w-]*:[\w-]*:(\d{12}):")


def account_in(arn: object) -> str:
    """Returns the account that an ARN names, or nothing."""
    return found[1] if isinstance(arn, str) and (found := _ACCOUNT_IN_ARN.match(arn)) else ""


class _Settings:
    """One provider's arguments, with the environment that it falls back on."""

    def __init__(self, arguments: Value, environment: Mapping[str, str], directory: Path) -> None:
        self._arguments, self._environment, self.directory = arguments, environment, directory

    def block(self, name: str) -> "_Settings":
        """Returns the settings in a nested block, or in an object that stands for one."""
        return _Settings(get(get(self._arguments, name), 0), self._environment, self.directory)

    def value(self, name: str, *variables: str) -> Value:
        """Returns an argument, or if it is not set the first of these environment variables that is, or else None."""
        given = get(self._arguments, name)
        is_set = isinstance(self._arguments, dict) and name in self._arguments
        if given in (None, "") or (given is INVALID and not is_set):
            return next(filter(None, map(self._environment.get, variables)), None)
        return given

    def text(self, name: str, *variables: str) -> str:
        """Returns `value` if it is a known string, and otherwise nothing."""
        return found if isinstance(found := self.value(name, *variables), str) else ""


def _host(address: str) -> str:
    """Returns the host and port of an address, without the user, password or path that it may have."""
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        _ = parts.port  # It raises if part of a password has been taken for the host.
    except ValueError:
        return ""
    return "" if "@" in parts.path + parts.query + parts.fragment else parts.netloc.rpartition("@")[2]


def _kubernetes(settings: _Settings) -> Destination:
    if (host := settings.value("host", "KUBE_HOST")) is not None:  # It overrides a kubeconfig's.
        return Destination("kubernetes", host=_host(host) if isinstance(host, str) else "")
    paths = settings.value("config_path") or settings.value("config_paths", "KUBE_CONFIG_PATH", "KUBE_CONFIG_PATHS")
    paths = paths.split(os.pathsep) if isinstance(paths, str) else paths
    context = settings.value("config_context", "KUBE_CTX") or ""
    if not isinstance(context, str) or settings.value("config_context_cluster", "KUBE_CTX_CLUSTER"):
        return Destination("kubernetes")
    if not isinstance(paths, list) or any(map(is_vague, paths)):
        return Destination("kubernetes", context=context if paths else "")
    context, server = kubeconfig.look_up([settings.directory / os.path.expanduser(str(one)) for one in paths], context)
    return Destination("kubernetes", context=str(context), host=_host(server))


def _aws(settings: _Settings) -> Destination:
    allowed = settings.value("allowed_account_ids")
    roles = settings.value("assume_role")
    account = account_in(get(roles[-1], "role_arn")) if isinstance(roles, list) and roles else ""
    if isinstance(allowed, list) and len(allowed) == 1 and isinstance(allowed[0], str):
        account = account or allowed[0]
    # Keys win over the environment's profile.
    has_keys = settings.value("access_key", "AWS_ACCESS_KEY_ID") is not None
    profile = settings.text("profile", *(() if has_keys else ("AWS_PROFILE",)))
    region = settings.text("region", "AWS_REGION", "AWS_DEFAULT_REGION")
    return Destination("aws", account=account, profile="" if account else profile, region=region)


def _google(settings: _Settings) -> Destination:
    projects = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
    regions = ("GOOGLE_REGION", "GCLOUD_REGION", "CLOUDSDK_COMPUTE_REGION")
    return Destination("google", project=settings.text("project", *projects), region=settings.text("region", *regions))


def _destination(provider: str, settings: _Settings) -> Destination | None:
    match provider:
        case "kubernetes" | "kubectl":
            return _kubernetes(settings)
        case "helm":
            return _kubernetes(settings.block("kubernetes"))
        case "aws":
            return _aws(settings)
        case "google" | "google-beta":
            return _google(settings)
        case "azurerm" | "azapi":
            return Destination("azure", account=settings.text("subscription_id", "ARM_SUBSCRIPTION_ID"))
        case "vault":
            return Destination("vault", host=_host(settings.text("address", "VAULT_ADDR")))
        case "postgresql":
            return Destination("postgresql", host=_host(settings.text("host", "PGHOST")))
    return None


def _configurations(world: World) -> Iterator[tuple[str, str, Value]]:
    """Yields the address, name and arguments of each provider block, and of each provider that is used without one."""
    for node in world.graph.values():
        if node.kind is Kind.PROVIDER:
            for scope in world.scopes(node.module):  # There is at most one, since such a module cannot be repeated.
                yield node.address, node.name.split(".")[1], scope.find(node.name)
    bare = (node for node in world.graph.values() if node.kind is Kind.MANAGED and not node.providers)
    yield from ((f"provider.{name}", name, {}) for name in dict.fromkeys(node.type.partition("_")[0] for node in bare))


def _usable(secrets: Secrets, value: Any, unknown: Any = None, sensitive: Any = None) -> Value:
    """Returns a value without its unknown and secret parts, so that nothing is derived from those."""
    trees = (value, unknown, sensitive)
    if unknown is True or sensitive is True:
        return KNOWN
    if isinstance(value, dict):
        keys = {*value, *(unknown if isinstance(unknown, dict) else ())}
        return {key: _usable(secrets, *(child(tree, key) for tree in trees)) for key in keys}
    if isinstance(value, list):
        return [_usable(secrets, *(child(tree, index) for tree in trees)) for index in range(len(value))]
    return KNOWN if isinstance(value, str) and MASK in secrets.scrub(value) else value


def destinations(
    root: Root,
    engine: EngineSettings,
    variables: dict[str, Any] | None,
    objects: Mapping[str, tuple[Any, Any, Any]],
    secrets: Secrets,
) -> dict[str, Destination]:
    """Returns what each known provider is connected to, by its address. Some may have nothing but their `provider`.

    `variables` are a plan's, or None to read them. `objects` has each one's values, unknown marks and sensitive marks.
    """
    directory = Path(engine.directory)
    module = modules.load(directory, engine.binary.name)
    if variables is None:
        variables = root_values(module, structs.replace(root, var_files=engine.var_files, vars={}))
    declared = module.source.named("var").items()
    hidden = {name: KNOWN for name, block in declared if block.literal("sensitive") or block.literal("ephemeral")}
    deployed = Deployed(engine.workspace, lambda name: _usable(secrets, *objects[name]) if name in objects else None)
    world = World(Graph(module), _usable(secrets, variables) | hidden, deployed)
    return {
        address: found
        for address, name, given in _configurations(world)
        if (found := _destination(name, _Settings(given, engine.environment, directory)))
    }
