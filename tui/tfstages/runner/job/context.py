"""What it takes to open a root. A job has all of it, and so has a read-only query from the screen."""

import itertools
import os
from pathlib import Path
from typing import Any

from tfstages.estate.records import Estate
from tfstages.hcl import declarations
from tfstages.model.errors import Cancelled
from tfstages.model.lazy import cached_property
from tfstages.model.secrets import Secrets
from tfstages.model.stages import Root, StagesFile
from tfstages.records.deployments import OutputValue
from tfstages.runner.job import engine_programs
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.job.sharing import Sharing
from tfstages.runner.job.units import Units
from tfstages.store.layout import Store
from tfstages.terraform.binary import Binary
from tfstages.terraform.engine import Engines


class Context:
    """The stages file, its store, the engines to use, and where to report. It supervises the engine's processes."""

    def __init__(
        self, stages: StagesFile, store: Store, engines: Engines, scratch: Path, secrets: Secrets, report: Reporter
    ) -> None:
        self.stages = stages
        self.store = store
        self.engines = engines
        self.scratch = scratch
        self.secrets = secrets
        self.report = report
        self.sharing = Sharing(stages, store)
        self.outputs: dict[str, dict[str, OutputValue]] = {}  # those that are inputs, of each root that has been read
        self.outputs_at_start: dict[str, dict[str, Any]] = {}  # all of each root's, as the job first read them
        self.folders_with_modules: set[str] = set()  # those whose modules have been installed just now
        self.unit_variables: dict[str, declarations.Variables] = {}  # of the units that were opened with given values
        self.units = Units(self, stages, report, scratch, self._find_engine)
        self._estate = Estate(stages, store)
        self._scratch_numbers = itertools.count(1)

    @cached_property
    def variables(self) -> list[declarations.Variables]:
        """The variables of each root."""
        folders = (root.dir for root in self.stages.roots.values())
        return [declarations.variables(Path(one), shown_as=os.path.relpath(one, self.store.folder)) for one in folders]

    @property
    def estate(self) -> Estate:
        """The records of all the roots, with the team's once those have been reached."""
        if self.sharing.team:
            self._estate.share(self.sharing.team.mirror)
        return self._estate

    def _find_engine(self, wanted: str | None, environment: dict[str, str], directory: str) -> Binary:
        return engine_programs.find(self.engines, self.store, wanted, environment, directory)

    def engine_for(self, root: Root, environment: dict[str, str]) -> Binary:
        """Returns the engine program of a root. Raises BadInput if it is missing or too old."""
        return self.units.engine(root) if root.unit else self._find_engine(self.stages.binary, environment, root.dir)

    def scratch_path(self, prefix: str, suffix: str = "") -> Path:
        """Returns a path in the scratch folder that has not been used yet."""
        return self.scratch / f"{prefix}-{next(self._scratch_numbers)}{suffix}"

    def wants_stop(self) -> bool:
        """Whether the operator has asked to cancel."""
        return False

    def wants_kill(self) -> bool:
        """Whether the operator has asked to kill the engine."""
        return False

    def check_cancel(self) -> None:
        """Raises Cancelled if the operator has asked to cancel."""
        if self.wants_stop():
            raise Cancelled("Cancelled.")
