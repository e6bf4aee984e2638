"""Finds the end of a run, and every step that has been taken since."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from tfstages.model import events
from tfstages.model.errors import BadInput, Refused
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run, StepRef
from tfstages.records.checkpoints import Checkpoint
from tfstages.runner.job.job import Job
from tfstages.store.layout import StoredJob, events_of


@dataclass(eq=False)
class ResourceHistory:
    """What the steps since a run did to one resource, across its moves."""

    address: str
    original: str  # its address at the end of that run
    effects: list[tuple[StepRef, events.Effect]] = field(default_factory=list)  # other than moves

    @property
    def kinds(self) -> tuple[events.EffectKind, ...]:
        """The kind of each effect, in order."""
        return tuple(effect.kind for _, effect in self.effects)

    @property
    def began_as_new(self) -> bool:
        """Whether a step made it at its first address, rather than found it there."""
        return self.kinds[0] in ("created", "imported", "lost") if self.kinds else self.address == self.original


@dataclass
class Since:
    """What the steps since a run did on one deployment."""

    label: str  # its root's, in the latest of them
    steps: list[StepRef] = field(default_factory=list)
    resources: dict[str, ResourceHistory] = field(default_factory=dict)
    displaced: list[ResourceHistory] = field(default_factory=list)  # deleted, and another has moved to the address

    def add(self, step: StepRef, effects: list[events.Effect], revert: Checkpoint | None) -> None:
        """Takes in the next step's effects. A revert with aliases has its moves only in its checkpoint."""
        self.steps.append(step)
        moves = {effect.address: effect.previous for effect in effects if effect.previous}
        in_state = {alias: name for name, alias in revert.aliases.items()} if revert else {}
        if revert and revert.aliases:
            moves |= {change.address: change.previous for change in revert.changes if change.previous}
        moving = {new: self.resources.pop(old, ResourceHistory(new, old)) for new, old in moves.items()}
        for address, history in moving.items():
            if address in self.resources:
                self.displaced.append(self.resources[address])
            history.address, self.resources[address] = address, history
        for effect in effects:
            if effect.kind != "moved" and not effect.unseen:
                address = in_state.get(effect.address, effect.address)
                self.resources.setdefault(address, ResourceHistory(address, address)).effects.append((step, effect))

    def histories(self, then: Collection[str], now: Collection[str]) -> list[ResourceHistory]:
        """Returns one for each resource that there was then, that there is now, or that a step has touched."""
        made = {history.address for history in self.resources.values() if history.original == history.address}
        found = []
        for history in (*self.resources.values(), *self.displaced):
            is_gone = history.address not in now or history in self.displaced
            if is_gone and history.original not in self.resources and history.original not in now:
                history.address = history.original  # It can be made again where it was.
            elif is_gone and history.address != history.original and history.original in made:
                continue  # It has been, and that object stands for it.
            found.append(history)
        untouched = (set(then) - {one.original for one in found}) | (set(now) - {one.address for one in found})
        return found + [ResourceHistory(name, name) for name in sorted(untouched)]


@dataclass(frozen=True)
class Point:
    """The moment just after a run: the end of its last job that is not a later rollback."""

    number: int
    run: Run
    job: StoredJob
    deployments: Mapping[str, str]  # of the roots that the job opened, by label


def point_after(job: Job, number: int, keys: Mapping[str, str]) -> Point:
    """Returns the end of the newest run with this number. Raises unless it was on these deployments."""
    numbers = []
    for jobs in job.store.runs():
        if (joined := jobs[0].joined()) and joined.run == number:
            break
        numbers += [joined.run] if joined else []
    else:
        if numbers and number < min(numbers):
            raise Refused(f"The records of run {number} have been pruned. The oldest run on record is {min(numbers)}.")
        raise BadInput(f"There is no run {number}. `tfstages history` lists the runs.")
    ledger = Ledger(events_of(jobs))
    if (run := ledger.run) is None or not run.is_understood(job.known_commands):
        raise Refused(f"A later release of tfstages recorded run {number}. Upgrade tfstages to return to it.")
    moved = [label for label, key in run.deployments.items() if keys.get(label, key) != key]
    if moved or set(keys.values()).isdisjoint(run.deployments.values()):
        was = ledger.connections[next(iter(moved or run.deployments))]
        raise Refused(
            f"Run {number} was on another root, backend or workspace: {was.dir}, on {was.backend}, "
            f"workspace {was.workspace}."
        )
    last = next(one for one in reversed(jobs) if one is jobs[0] or (one.started and one.started.command != "rollback"))
    opened = Ledger(last.events()).connections
    return Point(number, run, last, {label: connection.deployment for label, connection in opened.items()})


def steps_since(job: Job, point: Point, keys: Mapping[str, str]) -> dict[str, Since]:
    """Returns what has been done since a point, by deployment key. Raises Refused if some of it cannot be read."""
    ours, found = {*keys.values(), *point.deployments.values()}, dict[str, Since]()
    for later in (one for one in job.store.jobs() if one.id > point.job.id):
        ledger = Ledger(later.events())
        places = {label: connection.deployment for label, connection in ledger.connections.items()}
        is_elsewhere = ours.isdisjoint(places.values()) and not any(e.kind == "connected" for e in ledger.unknown)
        if is_elsewhere:
            continue
        if ledger.damage:
            raise Refused(f"{ledger.damage[0]} So what has changed since run {point.number} is not known.")
        if ledger.lacks_essentials or (ledger.run and not ledger.run.commands <= job.known_commands):
            which = f"run {joined.run}" if (joined := later.joined()) else "a run"
            raise Refused(
                f"A later release of tfstages recorded {which}, so what has changed since run {point.number} is not "
                "known. Upgrade tfstages."
            )
        for started, ended in later.steps():
            key, step = places.get(started.root, ""), StepRef(later.id, started.step)
            if key in ours or started.root not in keys:
                since = found.setdefault(key, Since(started.root))
                since.label = started.root
                has_reverted = started.kind == "revert" and (ended.ok or ended.effects)
                since.add(step, ended.effects, later.checkpoint(step.step).load() if has_reverted else None)
    return found
