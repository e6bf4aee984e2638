"""Chooses the rounds that a destroy goes through, in reverse."""

from collections.abc import Collection

from tfstages.model import address as addresses
from tfstages.model.environments import qualified
from tfstages.model.events import Round
from tfstages.model.rounds import UNPLANNED, round_of
from tfstages.model.stage_names import name_for, unique
from tfstages.runner.discovery import targets
from tfstages.runner.discovery.needs import Need
from tfstages.runner.root import known_rounds, runs
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task


def choose(task: Task, roots: Roots, wanted: Collection[str]) -> None:
    """Gives the root's automatic stage the rounds in which it went up.

    Without a record of those, or if they would take a cluster before what runs on it, they come from the files.
    The rounds of the last run stand if a `wanted` stage is one of them.
    """
    job, auto = task.job, task.root.stages[-1].auto
    names = {one for name in wanted for one in (name, qualified(task.root.definition.environment, name))}
    if auto is None or names & ({one.name for one in job.rounds.get(auto, ())} - {auto}):
        return
    applies = (found.run for found in runs.earlier(job, roots.opened) if found.run.first_job.command != "destroy")
    rounds = next((run.rounds[auto] for run in applies if run.rounds.get(auto)), [])
    taken = {stage.name for stage in job.stages.stages if stage.auto != auto}
    wiring = task.root.wiring
    needs = [*wiring.needs, *wiring.definitions] if wiring.needs else []
    if not (taken.isdisjoint(one.name for one in rounds) and all(_keeps(need, rounds, task) for need in needs)):
        rounds = _from_needs(task, needs, auto, taken)
    known_rounds.use(job, auto, rounds)


def _keeps(need: Need, rounds: list[Round], task: Task) -> bool:
    """Whether everything that uses a provider is in a later round than all that the provider is configured from."""
    names = [one.name for one in rounds]

    def places(blocks: frozenset[str]) -> list[int]:
        present = (name for name in task.root.state.managed if addresses.block_of(name) in blocks)
        own = (name for name in present if not task.root.ownership.named_owner(name))
        return [names.index(round_of(name, rounds)) if rounds else 0 for name in own]

    return max(places(need.sources), default=-1) < min(places(need.users), default=len(rounds) + 1)


def _from_needs(task: Task, needs: list[Need], auto: str, taken: set[str]) -> list[Round]:
    """Returns the rounds that a first deploy would take for the providers' sake alone."""
    graph, state, is_implied = task.root.graph, task.root.state, task.job.stages.is_implied
    rounds: list[Round] = []
    left = {name for name in state.managed if not task.root.ownership.named_owner(name)}
    while True:
        blocks = set(map(addresses.block_of, left))
        unmet = [need for need in needs if not blocks.isdisjoint(need.sources)]
        users = {user for need in unmet for user in need.users}
        waiting = (users | graph.dependents(users)) & blocks
        now = {name for name in left if addresses.block_of(name) not in waiting}
        if not (waiting and now):
            return [*rounds, Round(UNPLANNED if is_implied else auto)] if rounds else []
        name = name_for({block for need in unmet for block in need.sources & blocks} - waiting or now)
        name = unique(name if is_implied else f"{auto}-{name}", taken | {one.name for one in rounds})
        rounds.append(Round(name, list(targets.around(now, waiting))))
        left -= now
