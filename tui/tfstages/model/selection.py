"""Which environments, stages and roots a command is about, as far as the stages file tells."""

from msgspec import structs

from tfstages.model.commands import Command, Destroy, OnResources, OnStages, Retry, Rollback, names_in
from tfstages.model.environments import leading, qualified
from tfstages.model.errors import BadInput
from tfstages.model.stages import Stage, StagesFile
from tfstages.model.text import listing


def narrowed(stages: StagesFile, command: Command) -> tuple[StagesFile, Command]:
    """Returns the file with only the environments that a command names, and the command with its root's full label.

    Raises BadInput if the command has to name an environment, and does not.
    """
    if not stages.waves:
        return stages, command
    names = names_in(command.stage) if isinstance(command, OnStages | Rollback | Destroy) else ()
    if isinstance(command, OnResources) and command.root is not None:
        label = root_meant(stages, command.root)
        stages, command = stages.only([stages.roots[label].environment]), structs.replace(command, root=label)
    elif names and all("/" in name and leading(name) in stages.environments for name in names):
        stages = stages.only(set(map(leading, names)))
    if isinstance(command, OnResources) and command.addresses and len(stages.environments) > 1:
        choices = listing(stages.environments, 20)
        raise BadInput(
            f"An address is in every environment, so `{command.name}` needs one --env. Choose from: {choices}."
        )
    return stages, command


def require_environment(stages: StagesFile) -> None:
    """Raises BadInput if a destroy would take every environment, since none was named."""
    if stages.waves and stages.left_out is None:
        raise BadInput(
            f"`destroy` needs --env, to say which environment goes. Choose from: {listing(stages.environments, 20)}."
        )


def is_in_file(stages: StagesFile, name: str) -> bool:
    """Whether a name or a pattern means any stage of the file, in whichever environment."""
    try:
        return bool(stages.whole.matching([name]))
    except BadInput:
        return False


def root_meant(stages: StagesFile, typed: str) -> str:
    """Returns the label of the root that `--root` names. With one environment, that need not be typed."""
    labels = [typed, *(qualified(environment, typed) for environment in stages.environments)]
    found = [typed] if typed in stages.roots else [label for label in labels if label in stages.roots]
    if len(found) > 1:
        raise BadInput(f"--root {typed or '.'} is in several environments. Choose one with --env.")
    if not found:
        raise BadInput(f"--root {typed or '.'}: the roots are {listing(label or '.' for label in stages.roots)}.")
    return found[0]


def stages_asked(stages: StagesFile, command: OnStages) -> list[Stage]:
    """Returns the stages that a plan or an apply asks for, in order. Raises BadInput."""
    if names := names_in(command.stage):
        named = stages.matching(names)
        needed = stages.upstream(*(stage.name for stage in named)) if command.with_needs else ()
        wanted = {stage.name for stage in (*named, *needed)}
        asked = [stage for stage in stages.stages if stage.name in wanted]
    else:
        asked = _in_range(stages, command.start, command.until)
    asked = [stage for stage in asked if stage.name in names or not is_excluded(stages, stage, command)]
    # An automatic stage finds its rounds anew, since the configuration may have been edited.
    return [stage for stage in asked if not (stage.is_round and stages.stage(stage.written_name) in asked)]


def is_excluded(stages: StagesFile, stage: Stage, command: Command) -> bool:
    """Whether a unit's `exclude` block keeps it out of a command. As under Terragrunt, naming it overrides that."""
    unit = stages.roots[stage.root].unit
    return unit is not None and command.name in unit.excluded_from


def _in_range(stages: StagesFile, start: str | None, until: str | None) -> list[Stage]:
    """Returns the stages from one to another. An end that names no environment counts in each."""
    asked = list(stages.stages)
    for name, direction in ((start, 1), (until, -1)):
        if name is not None:
            ends = [stages.stage(name)] if "*" in name else stages.matching([name])
            own = {stage.environment: stages.position(stage.name) for stage in ends}
            only = stages.position(ends[0].name)
            asked = [
                one for one in asked if direction * (stages.position(one.name) - own.get(one.environment, only)) >= 0
            ]
    if not asked:
        raise BadInput(f"Stage {until} comes before stage {start}.")
    return asked


def roots_needed(stages: StagesFile, command: Command) -> list[str]:
    """Returns the roots that a command opens at the most before its first plan, in order."""
    if not isinstance(command, OnStages) or command.exclude:  # An exclusion has to name something, in whichever root.
        return list(stages.roots)
    try:
        return stages.with_sources(stage.root for stage in stages_asked(stages, command))
    except BadInput:
        if not stages.has_auto:
            raise
        return list(stages.roots)  # Only the records know the names of rounds.


def opened_first(stages: StagesFile, command: Command) -> list[str]:
    """Returns the roots that a command opens before anything else. A unit that has a turn is evaluated only then."""
    if stages.terragrunt and not isinstance(command, Rollback):
        if isinstance(command, OnResources) and command.addresses and command.root in stages.roots:
            return [command.root or ""]
        if (isinstance(command, OnStages) and not command.exclude) or (
            isinstance(command, Retry) and not command.addresses
        ):
            return []
    return roots_needed(stages, command)
