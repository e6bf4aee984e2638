"""Tells which files a plan or an apply writes, by what the engine says of it.

When a file changed says nothing, since the operator can save one, or check out a branch, during an apply too.
"""

import os
import re
from collections.abc import Iterable
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.terraform.plan import Plan

_FILE_TYPES = ("local_file", "local_sensitive_file")
_OUTPUT_ARGUMENTS = ("kubeconfig_path", "kube_config_path", "kubeconfig_output_path", "output_path")


def _paths(attributes: Any, names: Iterable[str], root: str) -> set[str]:
    found = (values.child(attributes, name) for name in names)
    return {os.path.normpath(os.path.join(root, path)) for path in found if isinstance(path, str)}


def by_data_sources(plan: Plan, root: str) -> set[str]:
    """Returns the absolute paths that data sources wrote while a plan was made. An `archive_file` resource does too."""
    sources = (item for item in plan.prior.values() if item.get("mode") == "data" or item.get("type") == "archive_file")
    return {path for item in sources for path in _paths(item.get("values"), ["output_path"], root)}


def by_resources(attributes: Iterable[tuple[str, Any]], root: str) -> set[str]:
    """Returns the absolute paths that resources with these addresses and attributes write."""
    found: set[str] = set()
    for address, own in attributes:
        found |= _paths(own, ["filename"] if addresses.type_of(address) in _FILE_TYPES else _OUTPUT_ARGUMENTS, root)
    return found


def may_overwrite(plan: Plan, root: str) -> bool:
    """Whether applying a plan may write a file that exists: by a resource, or by a data source that is read then."""
    records = (one for one in plan.document.get("resource_changes") or () if one["change"]["actions"] != ["no-op"])
    return any(
        map(os.path.exists, by_resources(((one["address"], one["change"].get("after")) for one in records), root))
    )


def named_in(commands: Iterable[str], paths: Iterable[str]) -> set[str]:
    """Returns those of these paths whose file name stands in a provisioner's command."""
    words = {word for command in commands for word in re.findall(r"[\w.@+-]+", command)}
    return {path for path in paths if os.path.basename(path) in words}
