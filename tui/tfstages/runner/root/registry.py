"""The roots that a job has opened, and the locks that it holds on their deployments."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext

from tfstages.estate.differences import Differences
from tfstages.estate.records import Estate
from tfstages.local.files import try_lock, write_private
from tfstages.model import address as addresses
from tfstages.model import needs as graphs
from tfstages.model.commands import Apply, OnResources, OnStages, Plan, Retry
from tfstages.model.errors import BadInput, MissingVariables, Refused
from tfstages.model.ownership import expand
from tfstages.model.selection import opened_first
from tfstages.model.stages import StagesFile
from tfstages.model.text import did_you_mean, listing
from tfstages.records import holds
from tfstages.runner.job import scheduler
from tfstages.runner.job.evaluation import LacksOutputs
from tfstages.runner.job.job import Job
from tfstages.runner.job.sharing import OVERTAKEN
from tfstages.runner.job.work_queue import work_through
from tfstages.runner.root import (
    cli_variables,
    estate_access,
    input_users,
    inputs,
    known_rounds,
    runs,
    state_health,
    status,
)
from tfstages.runner.root.session import RootSession, open_root
from tfstages.runner.root.task import Task
from tfstages.store.layout import describe_holder
from tfstages.terraform.engine import EngineError


def is_loaded_first(stages: StagesFile, label: str) -> bool:
    """Whether the engine loads a root's configuration before the first change, to find a broken one in time.

    With branches, a broken root holds up only what needs it. One with inputs may not load until it has them, nor one
    whose `before` commands generate files, though its targets have to be checked all the same.
    """
    if stages.has_branches or stages.inputs_of(label) or stages.terragrunt:
        return False
    own = stages.stages_of(label)
    return any(stage.targets for stage in own) or not any(stage.before for stage in own)


class Roots:
    """A job's roots, which it opens and locks. `opened` has those that are ready for changes, by label."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._sessions: list[RootSession] = []
        self._locks: dict[str, int] = {}
        self._has_tried_all = False
        self.opened: dict[str, RootSession] = {}
        self._watched: set[str] = set()
        self._tried: set[str] = set()
        job.exclusions.users_of = lambda label: input_users.downstream_of(job, self.with_those_after(label), label)

    @property
    def estate(self) -> Estate:
        """The records of all the roots, with the team's, even if none has been opened."""
        return estate_access.connected(self._job)

    def watch(self, labels: Iterable[str]) -> None:
        """Notes these roots' files as they are now, so that an edit during the job is seen."""
        new = [label for label in labels if label not in self._watched]
        self._watched.update(new)
        self._job.edits.watch_roots(self._job.stages.roots[label] for label in new)

    @property
    def locked(self) -> list[str]:
        """The keys of the deployments whose locks the job holds."""
        return list(self._locks)

    def tasks(self) -> list[Task]:
        """Returns a task in no stage for each opened root."""
        return [Task(self._job, root) for root in self.opened.values()]

    def open_unchecked(self, label: str) -> RootSession:
        """Opens a root and locks its deployment, without looking for state faults."""
        job = self._job
        definition = job.stages.roots[label]
        self.watch([label])
        try:  # OpenTofu needs some variables even for `init`, or to read the state.
            is_about_to_plan = isinstance(job.command, Plan | Apply | Retry)
            has_hooks = definition.unit and job.units.settings(definition).mentions("before_hook", "after_hook")
            with job.edits.running_command("", definition.folder, label) if has_hooks else nullcontext():
                root = open_root(job, definition, needs_graph=is_about_to_plan and is_loaded_first(job.stages, label))
        except EngineError as error:
            raise cli_variables.missing(job.stages, definition, error.errors) or error from None
        self._sessions.append(root)
        job.edits.watch(
            label, root.workdir.local_module_folders(), () if definition.unit else root.workdir.operators_var_files
        )
        if root.unreadable and (lacking := cli_variables.missing(job.stages, definition, root.unreadable.errors)):
            raise MissingVariables(
                lacking.variables, "The state cannot be read until then, as when its encryption key is missing."
            )
        if job.stages.waves:
            status.refuse_anothers_state(job, root)
        if root.key not in self._locks:
            if (lock := try_lock(root.local.lock)) is None:
                holder = root.local.holder.read_text() if root.local.holder.exists() else "another run is live"
                raise Refused(f"{holder}, on the same root, backend and workspace.")
            self._locks[root.key] = lock
            holder = f"{describe_holder(job.stored)} from {os.path.basename(job.stages.path)}"
            write_private(root.local.holder, holder.encode(), durable=False)
            if job.command.needs_recovery and max(job.store.jobs_of(root.key), default="") > job.stored.id:
                raise Refused(OVERTAKEN)
        return root

    def open(self, label: str) -> RootSession:
        """Returns a root that is ready for changes, opening it if need be. Raises Refused on a state fault."""
        job = self._job
        with job.alone(f"opening {label}"):
            if label in self.opened:
                return self.opened[label]
            expected = run.deployments.get(label) if (run := job.ledger.joined_run) else None
            root = self.open_unchecked(label)
            if expected not in (None, root.key):
                raise Refused(f"{label or 'The root'} is now on another backend or workspace than when the run began.")
            state_health.refuse_if_faulty(job, root)
            root.warnings += state_health.state_warnings(job, root)
            if job.command.needs_recovery:
                state_health.remember_state(job, root)
                job.store.add_job_to(root.key, job.stored.id)
                status.note_opened(job, root)
            if root.holds:
                root.report.emit(holds.as_event(label, root.holds))
            self.opened[label] = root
            if self._has_tried_all:
                root.workdir.cli_variables.settle(job, runs.keys_of(self.opened))
                if root.definition.unit and job.command.needs_recovery:  # It may be the first to declare one of them.
                    root.workdir.cli_variables.remember(job)
        return self.opened[label]

    def open_all(self, labels: Iterable[str] | None = None) -> None:
        """Opens these roots, or all, as far as they can be read yet. An earlier stage may have to make a backend."""
        job = self._job
        if job.stages.terragrunt:
            labels = self._units_to_open(opened_first(job.stages, job.command) if labels is None else labels)
        self.opened = self.open_readable(self.open, self._warn_of_unreadable, labels)
        if (latest := runs.latest(job, self.opened)) and latest.run.is_open:
            job.open_run = latest.run
        known_rounds.take_from_latest(job, latest.run if latest else None)
        self._settle_variables()
        is_whole = self.opened.keys() == job.stages.roots.keys() and not any(
            one.deployment for one in job.stages.roots.values()
        )
        if (job.stages.protect or job.stages.holds_data) and is_whole:
            try:
                self._check_entries()
            except EngineError as error:  # A broken configuration must not stand in the way of a rollback.
                job.report.say(f"`protect` and `holds_data` hold, but were not checked for typos. {error}", "warning")

    def _units_to_open(self, labels: Iterable[str]) -> list[str]:
        """Returns these units, less those that are excluded and were never applied. They may not even evaluate."""
        roots, estate = self._job.stages.roots, self.estate
        found = [
            label
            for label in labels
            if not ((unit := roots[label].unit) and "apply" in unit.excluded_from) or estate.key(label)
        ]
        # Opening a root is what reports an interrupted job, and that must come before the job joins a run.
        return found or list(roots)[: 1 if self._job.sharing.interrupted_jobs() else 0]

    @contextmanager
    def turn(self, label: str) -> Iterator[None]:
        """Marks a root's turn in a plan or an apply. A unit is opened anew in it, with its dependencies' outputs."""
        definition = self._job.stages.roots[label]
        if definition.unit is None:
            yield
            return
        self.opened.pop(label, None)
        try:
            with self._job.units.turn(definition):
                yield
        except LacksOutputs as error:
            command = self._job.command
            is_alone = isinstance(command, OnStages) and command.stage and not command.with_needs
            advice = ", or add --with-needs" if is_alone and self._job.stages.root_needs[label] else ""
            raise Refused(f"{error} Apply what gives them first{advice}.") from None

    def open_more(self, labels: Iterable[str]) -> None:
        """Opens roots that have turned out to be needed, with those of their inputs, as far as they can be read."""
        with self._job.alone("opening more"):
            wanted = self._job.stages.with_sources(labels)
            self.open_readable(
                self.open,
                self._warn_of_unreadable,
                [one for one in wanted if one not in self._tried and one not in self.opened],
            )

    def with_those_after(self, label: str) -> dict[str, RootSession]:
        """Returns the opened roots, once those that need this one are among them. They may use what it destroys."""
        self.open_more(self._job.stages.roots_after(label))
        return self.opened

    def _warn_of_unreadable(self, label: str, error: EngineError) -> None:
        warning = f"{label} cannot be read yet, and is checked when its turn comes. {error}"
        self._job.report.about(label).say(warning, "warning", verbose=isinstance(error, LacksOutputs))

    def open_readable(
        self,
        open_one: Callable[[str], RootSession],
        on_unreadable: Callable[[str, EngineError], None],
        labels: Iterable[str] | None = None,
    ) -> dict[str, RootSession]:
        """Returns the roots that `open_one` can open, in order. Only one that needs another may be unreadable."""
        stages, found = self._job.stages, {}
        self.watch(labels := list(stages.roots if labels is None else labels))
        first_stages = {stage.root: stage for stage in reversed(stages.stages)}

        def attempt(label: str) -> None:
            try:
                found[label] = open_one(label)
                found[label].set_aside()
            except EngineError as error:
                if not stages.needs[first_stages[label].name]:
                    raise
                self._tried.add(label)
                on_unreadable(label, error)

        scheduler.in_order(self._job, graphs.among(inputs.opening_order(stages), labels), str, attempt)
        return {label: found[label] for label in stages.roots if label in found}

    def _settle_variables(self) -> None:
        """Decides which remembered values apply, now that the deployments are known, and stores the job's own."""
        job, self._has_tried_all = self._job, True
        for root in self.opened.values():
            root.workdir.cli_variables.settle(job, runs.keys_of(self.opened))
        if job.command.needs_recovery and self.opened:
            given = (root.workdir.cli_variables for root in self.opened.values())
            max(given, key=lambda one: len(one.sources)).remember(job)

    def _check_entries(self) -> None:
        """Checks that each entry of `protect` and `holds_data` names something in some root."""
        stages = self._job.stages
        known = set[str]().union(*self._known_blocks(list(self.opened)).values())
        entries = [*(("protect", one) for one in stages.protect), *(("holds_data", one) for one in stages.holds_data)]
        for key, entry in entries:
            found = expand(entry, known)
            if not found or addresses.block_of(found[0]) not in known:
                text = f"{stages.at(entry.line)}: the {key} entry {entry.text} names nothing"
                # A near miss is a typo that leaves the real resource unprotected.
                if hint := did_you_mean(entry.text, known, closeness=0.9):
                    raise BadInput(f"{text}.{hint}")
                for root in self.opened.values():
                    root.warnings.append(f"{text}, so it protects nothing.")

    def _known_blocks(self, labels: list[str]) -> dict[str, set[str]]:
        found = {}

        def read(label: str) -> None:
            found[label] = Task(self._job, self.opened[label]).known_blocks()
            self.opened[label].set_aside()

        errors = work_through(dict.fromkeys(labels, ()), read, self._job.stages.roots_at_once, lambda _: True)
        for error in errors.values():
            raise error
        return found

    def having(self, command: OnResources) -> Task:
        """Returns a task on the one opened root that has all of a command's addresses. Raises BadInput otherwise."""
        tasks = [task for task in self.tasks() if command.root in (None, task.root.label)]
        by_root = self._known_blocks([task.root.label for task in tasks])
        known = [(task, by_root[task.root.label]) for task in tasks]
        for name in command.addresses:
            if not any(addresses.block_of(name) in blocks for _, blocks in known):
                hint = did_you_mean(name, [block for _, blocks in known for block in blocks])
                raise BadInput(f"{name} names nothing in the configuration or the state.{hint}")
        having = [task for task, blocks in known if blocks.issuperset(map(addresses.block_of, command.addresses))]
        if len(having) != 1:
            labels = listing(label or "." for label in self.opened)
            raise BadInput(f"These addresses are not in exactly one root. Choose one with --root: {labels}.")
        return having[0]

    def remark_on_outdated_inputs(self) -> list[str]:
        """Returns a sentence on the roots that were last applied with other inputs than they would get now, if any."""
        outdated = [(root, one) for root in self.opened.values() for one in root.inputs.outdated()]
        found = [(root.label, one.variable) for root, one in outdated if root.state.objects]
        stepped_in = (label for label in self.opened if self._job.ledger.steps_ended[label])
        for label in (label for label in self._job.stages.roots_after(*stepped_in) if label not in self.opened):
            found += [(label, name) for name in Differences(self._job.estate).outdated_inputs(label)]
        names = listing(f"{variable} of {label or 'the root'}" for label, variable in found)
        return [f"These inputs have changed since they were applied: {names}."] if names else []

    def close(self) -> None:
        """Closes every root and releases its lock."""
        for root in self._sessions:
            root.close()
        while self._locks:
            os.close(self._locks.popitem()[1])
