"""What a plan is made from: today's files in the real folder, or a checkout."""

from collections.abc import Hashable
from typing import Protocol

from tfstages.model.graph import Graph
from tfstages.runner.discovery.wiring import Wiring
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import Engine


class Files(Protocol):
    """A configuration with its variables' values. An open root is one, and so is a checkout."""

    @property
    def engine(self) -> Engine:
        """The engine, set up to run in the folder that holds the files."""

    @property
    def graph(self) -> Graph:
        """The dependencies between its blocks."""

    @property
    def wiring(self) -> Wiring:
        """What its providers are configured from, and where its errors are."""

    def init_if_asked(self, errors: list[Diagnostic]) -> bool:
        """Runs `init` if these errors ask for it and it has not just been run. Returns whether it did."""

    @property
    def plan_key(self) -> Hashable:
        """Stands for the files and values as they are now. Two plans with one key were made from the same."""
