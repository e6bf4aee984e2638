"""Pins what a plan does not show: its unknown and write-only values, its provisioners, and where each change goes."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model import pinning
from tfstages.model.approved import ApprovedChange, digest
from tfstages.model.lazy import cached_property
from tfstages.model.pinning import Pinner
from tfstages.model.resources import ResourceChange
from tfstages.model.secrets import MASK
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import write_only
from tfstages.terraform.plan import Plan

if TYPE_CHECKING:
    from tfstages.analysis.scope import World

_PROVISIONERS, _PROVIDER = "provisioner", "provider"
_INSTANCE_KEY = re.compile(r'\["[^"]*"\]$')  # of a provider that has `for_each`
_VARIABLE, _FILE = "var.", "file "


class SourcePinner:
    """Makes the digests for the changes of one plan. They are by argument, by `var.NAME` and by `file PATH`."""

    def __init__(self, task: Task, plan: Plan, key: bytes | None) -> None:
        self._task, self._plan, self._key = task, plan, key
        self._known: dict[tuple[str, str], dict[str, str]] = {}

    def added_to(self, held: ApprovedChange, change: ResourceChange) -> ApprovedChange:
        """Returns a change with its digests. Without a key, a secret variable gets none, since it could be guessed."""
        found = self._digests(held, change, ())
        hidden = {name: MASK for name in found if not self._key and self._is_secret(name)}
        return structs.replace(held, made_from=found | hidden)

    def differences(self, reviewed: ApprovedChange, change: ResourceChange) -> list[str]:
        """Returns a line for each source of a change that is not as it was at review."""
        was = reviewed.made_from
        now = self._digests(reviewed, change, (name for name in was if not name.startswith((_VARIABLE, _FILE))))
        changed = [name for name in sorted(was.keys() | now.keys()) if was.get(name) not in (now.get(name), MASK)]
        # Other code reads other variables and files, which are then not worth naming.
        in_code = [name for name in changed if not name.startswith((_VARIABLE, _FILE))]
        return [_in_words(name) for name in in_code or changed]

    def _digests(self, held: ApprovedChange, change: ResourceChange, also: Iterable[str]) -> dict[str, str]:
        block = held.address if held.address.startswith("output.") else addresses.block_of(held.address)
        found: dict[str, str] = {}
        for name in sorted({*self._hidden_arguments(held, change), *also}):
            if (block, name) not in self._known:
                self._known[block, name] = self._of_argument(block, name, change)
            found |= self._known[block, name]
        return found

    def _hidden_arguments(self, held: ApprovedChange, change: ResourceChange) -> list[str]:
        if held.address.startswith("output."):
            return ["value"] if pinning.has_unknown(held.after) else []
        names = [_PROVIDER, *([_PROVISIONERS] if held.action in ("create", "replace", "delete") else [])]
        if isinstance(held.after, dict) and held.action != "invoke":
            names += [name for name, part in held.after.items() if pinning.has_unknown(part)]
        if change.action in ("create", "update", "replace"):
            declared = self._plan.blocks.get(addresses.block_of(change.address), {})
            names += [path.partition(".")[0] for path in write_only.sent_by(self._task.root, change, declared)]
        return names

    def _of_argument(self, block: str, name: str, change: ResourceChange) -> dict[str, str]:
        from tfstages.analysis import sources  # slow to import

        if name == _PROVIDER:
            found = sources.of_provider(self._world, block, self._stored_provider(change))
        else:
            found = sources.of_argument(self._world, block, name)
        if found is None:
            return {}
        declared, config = self._world.graph.root.source.named("var"), self._task.root.config
        parts: dict[str, Any] = {name: found.code}
        for variable in found.variables:
            if not declared[variable].literal("ephemeral"):  # It is meant to differ from job to job.
                parts[_VARIABLE + variable] = self._plan.variables.get(variable)
        for path in map(os.path.normpath, found.files):
            # What lies elsewhere on the machine, or is written by the apply, is no part of the commit.
            if not (os.path.isabs(path) or path.startswith("~") or path in self._written):
                parts[_FILE + path] = config.digest(path)
        return {part: digest(self._key, "source", part, value)[:32] for part, value in parts.items()}

    def _stored_provider(self, change: ResourceChange) -> str | None:
        stored, blocks = self._stored_providers.get(change.previous or change.address, ""), self._plan.provider_blocks
        return blocks.get(stored) or blocks.get(_INSTANCE_KEY.sub("", stored))

    @cached_property
    def _stored_providers(self) -> dict[str, str]:
        return {item.address: item.metadata.get("provider") or "" for item in self._task.root.state.objects}

    @cached_property
    def _written(self) -> set[str]:
        return {os.path.normpath(read.path) for read in self._task.root.wiring.file_reads}

    def _is_secret(self, name: str) -> bool:
        if not name.startswith(_VARIABLE):
            return False
        variable = name.removeprefix(_VARIABLE)
        shown = Pinner(self._task.job.secrets, (), None, name).whole(self._plan.variables.get(variable))
        return variable in self._plan.sensitive_variables or any(True for _ in pinning.unpinned(shown))

    @cached_property
    def _world(self) -> "World":
        from tfstages.analysis import modules
        from tfstages.analysis.graph import Graph
        from tfstages.analysis.scope import Deployed, World

        root, settings = self._task.root, self._task.root.engine.settings
        module = modules.load(Path(settings.directory), settings.binary.name, root.workdir.shared)
        return World(Graph(module), self._plan.variables, Deployed(settings.workspace, lambda address: None))


def _in_words(name: str) -> str:
    if name == _PROVISIONERS:
        return "its provisioners are not those reviewed"
    if name == _PROVIDER:
        return "it has another provider configuration, or that points elsewhere than at review"
    if name.startswith((_VARIABLE, _FILE)):
        return f"it depends on {name.removeprefix(_FILE)}, which has changed since the review"
    return f"{name} could not be shown at review, and is now set from something else"
