"""The values that the operator has given for variables: to this command, or earlier in the run that it continues."""

from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path

from msgspec import structs

from tfstages.hcl import declarations
from tfstages.hcl.declarations import Variable
from tfstages.local.files import write_private
from tfstages.model import events
from tfstages.model.commands import Apply, Destroy, Plan, Recover, Retry, Rollback
from tfstages.model.errors import Exit, MissingVariables
from tfstages.model.inputs import Source, Sources, overlaid
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Root, StagesFile
from tfstages.runner.job import history, newest_run
from tfstages.runner.job.context import Context
from tfstages.runner.job.history import StoredRun
from tfstages.runner.job.job import Job
from tfstages.store.layout import StoredJob
from tfstages.terraform import diagnostics, inputs, variables
from tfstages.terraform.diagnostics import Diagnostic


class CliVariables:
    """One root's share of the values from `--var` and `--var-file`, which the engine reads from one private file."""

    def __init__(self, context: Context, root: Root, engine: str) -> None:
        self._context = context
        self._root = root
        self._engine = engine
        self._file = context.scratch_path("given", ".tfvars")
        self._stored: Sources = ()
        self._remembered: Sources = ()  # the stored ones, with their files read again
        self._from: StoredRun | None = None
        self.lacked: MissingVariables | None = None  # what a rollback went on without
        self._write()

    @property
    def files(self) -> tuple[str, ...]:
        """The variable file to pass after all others, unless nothing was given."""
        return (str(self._file),) if self._file.exists() else ()

    @property
    def sources(self) -> Sources:
        """All that was given, to this command or earlier in its run."""
        return overlaid(self._remembered, self._context.stages.cli_variables)

    @cached_property
    def _variables(self) -> declarations.Variables:
        return declarations.variables(Path(self._root.dir), self._engine)

    @property
    def _declared(self) -> dict[str, Variable]:
        return self._variables.assuming(self.names)

    def _of_all_roots(self) -> list[tuple[str, Variable]]:
        names = {name for source in self.sources for name in source.values}
        if self._root.unit:  # A unit's variables are known only once it has been evaluated.
            self._context.unit_variables[self._root.label] = self._variables
        roots = self._context.unit_variables.values() if self._root.unit else self._context.variables
        return [item for declared in roots for item in declared.assuming(names).items()]

    @property
    def names(self) -> set[str]:
        """The variables that have a given value in this root."""
        return {name for source in self.sources if source.root in (None, self._root.label) for name in source.values}

    def _write(self) -> None:
        if not (self.sources or self.files):
            return
        for name, variable in self._of_all_roots():
            for source in (*self._remembered, *self._context.stages.cli_variables):
                if variable.is_secret and (text := source.values.get(name)):
                    is_text = source.file is None and variable.takes_text
                    self._context.secrets.learn(text if is_text else [text, variables.values_in(text)])
        assigned = inputs.expressions(self.sources, self._root.label, self._declared)
        content = "".join(f"{name} = {expression}\n" for name, expression in assigned.items())
        write_private(self._file, content.encode(), durable=False)

    def recall(self, key: str) -> None:
        """Adds the values of the run that is being continued, now that the root is known to be this deployment."""
        context = self._context
        # The newest run may have had no need to open this root so far.
        jobs = chain(map(context.store.job, reversed(context.store.jobs_of(key))), next(context.store.runs(), ()))
        if not any(job.has_variables() for job in jobs):
            return
        connected = context.ledger.connections if isinstance(context, Job) else {}
        keys = {label: connection.deployment for label, connection in connected.items()} | {self._root.label: key}
        self._from = _continued(context, keys)
        if self._from and self._root.environment not in (self._from.run.environments or {""}):
            self._from = None
        self._stored = _remembered_by(self._from.jobs) if self._from else ()
        self._remembered = inputs.read_again(self._stored)
        self._write()

    def forget(self) -> None:
        """Drops the remembered values."""
        self._from, self._stored, self._remembered = None, (), ()
        self._write()

    def settle(self, job: Job, keys: Mapping[str, str]) -> None:
        """Keeps the remembered values only if all of these deployments are their run's, and logs their names."""
        if not (self._from and self._remembered):
            return
        if not (found := _continued(job, keys)) or found.run.id != self._from.run.id:
            self.forget()
            return
        label = self._root.label
        old = inputs.expressions(self._remembered, label, self._declared)
        if names := old.keys() - inputs.expressions(job.stages.cli_variables, label, self._declared).keys():
            job.report.about(label).say(f"Remembered from run {found.run.number}: {', '.join(sorted(names))}.")
        withheld = {name for source in self._remembered for name in source.withheld} - self.names
        lacking = {name: one for name, one in self._declared.items() if name in withheld and not one.is_ephemeral}
        if lacking and isinstance(job.command, Plan | Apply | Retry):  # It would go on with other values.
            wanted = [events.Variable(name, label, one.is_secret, one.description) for name, one in lacking.items()]
            raise MissingVariables(wanted, f"Run {found.run.number} was given a value, and stopped before {label}.")

    def remember(self, job: Job) -> None:
        """Stores the values for the run's later jobs, less the ephemeral ones and those that no root declares.

        Raises Unreadable if a file may declare a new value ephemeral, since a resume would silently lack that value.
        A rollback and a recovery go on, and store only what is known to be safe.
        """
        if not (sources := self.sources):
            return
        if job.stages.cli_variables and not isinstance(job.command, Rollback | Recover):
            for declared in self._context.variables:
                declared.required()
        kept = {name for name, _ in self._of_all_roots()}
        kept -= {name for name, variable in self._of_all_roots() if variable.is_ephemeral}
        # What is stored already stays, so that a half-finished edit of the configuration loses nothing.
        stored = {item for source in self._stored for item in source.values.items()}
        job.stored.variables().save(tuple(self._to_store(source, kept, stored) for source in sources))

    def _to_store(self, source: Source, kept: set[str], stored: set[tuple[str, str]]) -> Source:
        dropped = {name for name, _ in source.values.items() - stored if name not in kept}
        withheld = sorted({*source.withheld, *dropped}) if self._root.unit else ()
        return structs.replace(source.without(dropped), withheld=tuple(withheld))

    def require(self, job: Job, errors: Iterable[Diagnostic]) -> None:
        """Raises MissingVariables if a plan of today's configuration failed for want of values.

        A rollback goes on, since it has old configurations and their values, unless it lacks one that is never stored.
        """
        if error := missing(job.stages, self._root, errors):
            self.lacked = error
            is_ephemeral = (v.name in self._declared and self._declared[v.name].is_ephemeral for v in error.variables)
            if not isinstance(job.command, Rollback) or any(is_ephemeral):
                raise error


def missing(stages: StagesFile, root: Root, errors: Iterable[Diagnostic]) -> MissingVariables | None:
    """Returns what to raise if the engine's errors say that some of a root's required variables have no value."""
    taken = {one.variable for one in stages.inputs_of(root.label)}  # Nobody is to be asked to make one of these up.
    if not (names := [name for name in diagnostics.missing_variables(errors) if name not in taken]):
        return None
    declared = declarations.variables(Path(root.dir)).known
    unknown = Variable(takes_text=True, is_secret=True, is_ephemeral=False, description="")
    wanted = {name: declared.get(name, unknown) for name in names}
    return MissingVariables(
        [events.Variable(name, root.label, v.is_secret, v.description) for name, v in wanted.items()]
    )


def _continued(context: Context, keys: Mapping[str, str]) -> StoredRun | None:
    """Returns the run whose values apply. What only reads or mends the state takes the last run's, for its key."""
    if not isinstance(context, Job) or isinstance(context.command, Recover):
        return next(history.every_run(context.store, keys), None)
    if joined := context.ledger.joined_run:
        return next((found for found in history.earlier(context, keys) if found.run.id == joined.id), None)
    if isinstance(context.command, Rollback):
        if context.command.to_run is None:
            return newest_run.choose(context, keys).found
        return next((found for found in history.earlier(context, keys) if found.run.has_applied), None)
    found = None if isinstance(context.command, Destroy) else history.latest(context, keys)
    return found if found and found.run.is_open else None


def _remembered_by(jobs: list[StoredJob]) -> Sources:
    """Returns the values of a run's latest job. Those of a job that was declined or cancelled do not count."""
    for job in reversed(jobs):
        if (sources := job.variables().load()) is not None and not _came_to_nothing(job):
            return sources
    return ()


def _came_to_nothing(job: StoredJob) -> bool:
    for event in job.events():
        if isinstance(event, events.StepStarted):
            return False
        if isinstance(event, events.JobEnded):
            return event.code not in (Exit.DONE, Exit.FAILED)
    return False
