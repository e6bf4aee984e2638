"""The order of a rollback's stages, which is the order in which the old files were deployed."""

from itertools import pairwise

from tfstages.model import needs as graphs
from tfstages.model.stages import Stage, StagesFile
from tfstages.runner.rollback.scope import Scope, Undo


def position(stages: StagesFile, stage: str | None) -> int:
    """Returns where a stage came in its run. Work in no stage came first, and a stage that has left the file last."""
    if stage is None:
        return -1
    return stages.position(stage) if stage in stages.needs or stages.rounds_of(stage) else len(stages.stages)


def stage_of(stages: StagesFile, undo: Undo) -> Stage:
    """Returns the stage in which a resource goes back. An automatic stage counts as one, with new rounds."""
    own = stages.stages_of(undo.root)
    stage = next((stage for stage in own if undo.change.stage in (stage.name, stage.auto or stage.name)), own[-1])
    return stages.rounds_of(stage.auto)[-1] if stage.auto else stage


def stage_needs(stages: StagesFile, scopes: dict[str, Scope]) -> dict[str, set[str]]:
    """Returns what each stage of these roots needs. Where the old files and today's disagree, the old ones win."""
    own = {label: [stage.name for stage in stages.stages_of(label)] for label in scopes}
    today = graphs.among(stages.needs, (stage.name for stage in stages.stages if stage.root in scopes))
    in_root = [(later, earlier) for names in own.values() for earlier, later in pairwise(names)]
    old = [
        (own[label][0], stages.stage(needed).name)
        for label, scope in scopes.items()
        for needed in _needed_then(scope)
        if scope.files.root_of(needed) in scopes.keys() - {label}
        and not any(stages.stage(needed).name in today[name] for name in own[label])
    ]
    if not old:
        return today
    found: dict[str, set[str]] = {name: set() for name in today}
    new = [(name, needed) for name in today for needed in sorted(today[name])]
    for name, needed in (*in_root, *old, *new):
        if name not in graphs.upstream(found, [needed]):
            found[name].add(needed)
    return {name: found[name] for name in graphs.in_order(found)}


def _needed_then(scope: Scope) -> list[str]:
    return sorted({stage for name in scope.goal.old_files for stage in scope.files.snapshot(name).needs})


def link(stages: StagesFile, scopes: dict[str, Scope], needs: dict[str, set[str]]) -> dict[str, set[str]]:
    """Tells each root which are upstream and downstream of it. Returns an order in which to plan them.

    Two roots can need each other's stages. Then each is upstream of the other, and the first to begin is planned first.
    """
    labels = list(dict.fromkeys(stages.stage(name).root for name in needs))
    direct: dict[str, set[str]] = {label: set() for label in labels}
    for name in needs:  # What uses a creation goes by today's needs, and what is restored by the old ones.
        needed = (stages.stage(other).root for other in (*needs[name], *stages.needs[name]))
        direct[stages.stage(name).root].update(label for label in needed if label in scopes)
    for label in labels:
        found = graphs.upstream(direct, [label]) - {label}
        scopes[label].upstream = [scopes[other] for other in labels if other in found]
        for other in scopes[label].upstream:
            other.downstream.append(scopes[label])
    return {label: direct[label] & set(labels[:number]) for number, label in enumerate(labels)}
