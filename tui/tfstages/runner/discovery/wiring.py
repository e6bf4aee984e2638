"""Reads from a root's files what the engine's graph and errors leave out.

That graph drops every edge that a longer path implies, and has none for a file that is read by its path. An error
about `count` names a file and a line, but not the module call that it is in.
"""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from tfstages.hcl.module import is_configuration, with_modules
from tfstages.hcl.syntax import Block
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Root
from tfstages.runner.discovery.needs import FileRead, Need, Site
from tfstages.terraform.diagnostics import Diagnostic

if TYPE_CHECKING:
    from tfstages.runner.discovery.reading import Reading


def _may_connect(block: Block) -> bool:
    """Whether a block configures or chooses a provider, or is of one that reads a kubeconfig with no block."""
    is_in_cluster = any("kube" in label or "helm" in label for label in block.labels)
    return block.type == "provider" or "provider" in block.attributes or is_in_cluster


class Wiring:
    """What a root's providers are configured from, and where its errors are.

    It evaluates the files only if it must. One that cannot be read stops the command.
    """

    def __init__(self, settings: Root, module_folders: Iterable[str], engine: str) -> None:
        self._settings = settings
        self.directory = Path(settings.dir)
        self._module_folders = list(module_folders)
        self._engine = engine

    @cached_property
    def _reading(self) -> "Reading":
        from tfstages.runner.discovery.reading import Reading  # slow to import

        return Reading(self._settings, self._engine)

    @cached_property
    def needs(self) -> list[Need]:
        """Every provider that is configured from a resource or a kubeconfig."""
        return self._reading.needs if any(map(_may_connect, self._blocks())) else []

    def _blocks(self) -> list[Block]:
        return with_modules(self.directory, self._module_folders, as_read_by=self._engine)

    @cached_property
    def file_reads(self) -> list[FileRead]:
        """Each reading, at plan time, of a file that the configuration writes."""
        return self._reading.file_reads()

    @cached_property
    def provisioned(self) -> set[str]:
        """The `type.name` of each resource that has a provisioner, in whichever module."""
        return {".".join(block.labels) for block in self._blocks() if block.nested("provisioner")}

    @property
    def definitions(self) -> list[Need]:
        """Each custom resource, with what installs its CRD."""
        return self._reading.definitions

    def sites(self, error: Diagnostic) -> list[Site]:
        """Returns where an error is: one site for each call of the module that holds its line."""
        if not is_configuration(os.path.basename(error.file)):
            return []
        return self._reading.sites(os.path.relpath(self.directory / error.file, self.directory), error.line)

    def writers(self, path: str, behind: frozenset[str]) -> set[str]:
        """Returns the blocks that are known to write a file, or else those among `behind` that run a command."""
        return self._reading.writers(path, behind)

    def creates_first(self, block: str) -> bool:
        """Whether a block has `create_before_destroy`."""
        return self._reading.has_setting(block, "create_before_destroy")

    def prevents_destroy(self, block: str) -> bool:
        """Whether a block has `prevent_destroy`."""
        return self._reading.has_setting(block, "prevent_destroy")

    def creates_before_destroying(self, block: str) -> bool:
        """Whether a block has `create_before_destroy`."""
        return self._reading.has_setting(block, "create_before_destroy")

    def has_destroy_provisioner(self, block: str) -> bool:
        """Whether a block runs a command when it is destroyed."""
        return self._reading.has_destroy_provisioner(block)

    def keys_of(self, module: str) -> list[str] | None:
        """Returns the addresses of a module call's instances, or None if the files alone do not tell."""
        return self._reading.instances_of(module)
