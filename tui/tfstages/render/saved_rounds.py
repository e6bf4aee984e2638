"""A run's rounds as a stages file."""

from tfstages.model import address as addresses
from tfstages.model.errors import BadInput
from tfstages.model.events import Round
from tfstages.model.suggestion import SuggestedStage, Suggestion, comment, entry, scalar
from tfstages.render.board import Board

_MOST_REASONS = 4


def can_save(board: Board) -> bool:
    """Whether the run is a complete apply that took several rounds, and still stands."""
    run = board.run
    if run is None or run.first_job.command != "apply" or not run.completed:
        return False
    # Several roots with no stages file are Terragrunt's units, whose rounds no file can list.
    return any(run.rounds.values()) and not run.rollbacks and not any(board.connections)


def of_run(board: Board) -> Suggestion:
    """Returns the stages that a run's automatic stages came to. Raises BadInput if it was not automatic."""
    run = board.run
    if run is None or not board.automatic:
        raise BadInput(f"{f'Run {run.number}' if run else 'The last command'} had no automatic stage.")
    listed = board.stages_with_automatic
    lines = [f"# The rounds of run {run.number}.", "version: 1"]
    lines += [
        *(["binary: tofu"] if any(one.engine == "OpenTofu" for one in board.connections.values()) else []),
        "",
        "stages:",
    ]
    stages, warnings = [], []
    for auto in (name for name in listed if name in board.automatic):
        rounds, root = run.rounds.get(auto) or [Round(auto)], board.automatic[auto]
        if len(listed) > 1:
            lines += comment(f"In place of stage {auto}, whose other keys go on the last of these:", "  ")
        present = [row.address for row in board.rows.values() if row.root == root and row.in_state]
        named, is_all = _lasting(rounds, present if run.completed else None)
        # A run that did not finish may need more rounds than it found.
        last = "rest" if run.completed and is_all else "auto"
        for one in (*named, rounds[-1]):
            stages.append(SuggestedStage(one.name, tuple(one.targets) or (last,), ()))
            lines += (line for reason in one.waiting[:_MOST_REASONS] for line in comment(reason, "  ", width=76))
            lines += entry(stages[-1])
            if (connection := board.connections.get(root)) and connection.dir != ".":
                lines.append(f"    dir: {scalar(connection.dir)}")
            lines.append("")
            if any(addresses.parse(target).is_keyed for target in one.targets):
                warnings.append(f"Stage {one.name} names a module's keys, so it must be edited when they change.")
    if run.changes and any(net.kind != "created" for net in run.changes.values()) and any(run.rounds.values()):
        warnings.append(f"Run {run.number} changed a stack that was up. A first deploy may need other stages.")
    return Suggestion("\n".join(lines), tuple(stages), tuple(warnings))


def _lasting(rounds: list[Round], present: list[str] | None) -> tuple[list[Round], bool]:
    """Returns the rounds before the last whose targets will hold in a later run, and whether that is all of them.

    What the run deleted is left out. A module's key that came from an apply can differ next time.
    """
    waited = {text.partition(" waits")[0] for one in rounds for text in one.waiting}
    homes = {form for name in present or () for outer in addresses.enclosing(name) for form in _forms(outer)}
    kept: list[Round] = []
    for one in rounds[:-1]:
        modules = (outer for target in one.targets for outer in addresses.enclosing(target))
        if any(addresses.parse(name).is_keyed and addresses.block_of(name) in waited for name in modules):
            return kept, False
        if targets := [target for target in one.targets if present is None or target in homes]:
            kept.append(Round(one.name, targets, one.waiting))
    return kept, True


def _forms(address: str) -> tuple[str, str]:
    return address, addresses.resource_of(address)
