"""The order of stages that a rollback takes: today's, unless the old files were deployed in another."""

from collections.abc import Collection, Mapping
from itertools import pairwise

from tfstages.model import needs as graphs
from tfstages.model.stages import Stage, StagesFile


def position(stages: StagesFile, stage: str | None) -> int:
    """Returns where a stage came in its run. Work in no stage came first, and a stage that has left the file last."""
    if stage is None:
        return -1
    return stages.position(stage) if stage in stages.needs or stages.rounds_of(stage) else len(stages.stages)


def counted_as(stages: StagesFile, root: str, name: str | None) -> Stage:
    """Returns the stage in which a stage's changes go back. An automatic stage counts as its last round."""
    own = stages.stages_of(root)
    found = next((one for one in own if name in (one.name, one.auto or one.name)), own[-1])
    return stages.rounds_of(found.auto)[-1] if found.auto else found


def stage_needs(stages: StagesFile, needed_then: Mapping[str, Collection[str]]) -> dict[str, set[str]]:
    """Returns what each stage of some roots needs, given today's stages that each of those roots needed then."""
    own = {label: [stage.name for stage in stages.stages_of(label)] for label in needed_then}
    today = graphs.among(stages.needs, (stage.name for stage in stages.stages if stage.root in own))
    in_root = [(later, earlier) for names in own.values() for earlier, later in pairwise(names)]
    old = [
        (own[label][0], needed.name)
        for label, names in needed_then.items()
        for needed in map(stages.stage, sorted(names))
        if needed.root in own.keys() - {label} and not any(needed.name in today[name] for name in own[label])
    ]
    if not old:
        return today
    found: dict[str, set[str]] = {name: set() for name in today}
    new = [(name, needed) for name in today for needed in sorted(today[name])]
    for name, needed in (*in_root, *old, *new):
        if name not in graphs.upstream(found, [needed]):
            found[name].add(needed)
    return {name: found[name] for name in graphs.in_order(found)}


def root_needs(stages: StagesFile, needs: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """Returns the roots that each root needs, in the order in which they begin. Two can need each other's stages."""
    found: dict[str, set[str]] = {stages.stage(name).root: set() for name in needs}
    for name in needs:  # What uses a creation goes by today's needs, and what is restored by the old ones.
        needed = (stages.stage(other).root for other in (*needs[name], *stages.needs[name]))
        found[stages.stage(name).root].update(label for label in needed if label in found)
    return found
