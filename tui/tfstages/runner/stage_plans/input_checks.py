"""Checks that a stage's inputs name something, and have values, before the engine is asked for a plan."""

from pathlib import Path

from tfstages.hcl import declarations
from tfstages.hcl.syntax import Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import BadInput, Failed, Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.stages import Input, Stage
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.job.job import Job
from tfstages.runner.root.inputs import current
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task


def check_names(job: Job, asked: list[Stage]) -> None:
    """Raises BadInput if an input of these stages' roots names a variable or an output that is not declared."""
    stages, outputs = job.stages, dict[str, set[str] | None]()
    written_later = {stage.root for stage in asked if stage.before}  # A `before` command can generate files.
    for label in dict.fromkeys(stage.root for stage in asked):
        listed = stages.inputs_of(label)
        names = [one.variable for one in listed]
        variables = declarations.variables(Path(stages.roots[label].dir)).assuming(names) if listed else {}
        for one in listed:
            subject, source = f"{stages.at(one.line)}: the input {one.variable}", stages.stage(one.stage).root
            if one.variable not in variables and label not in written_later:
                hint = did_you_mean(one.variable, variables)
                raise BadInput(f"{subject} names no variable of {label or 'the root'}.{hint}")
            if source not in outputs:
                outputs[source] = _outputs_if_readable(Path(stages.roots[source].dir))
            if (known := outputs[source]) is not None and one.output not in known and source not in written_later:
                hint = did_you_mean(one.output, known)
                raise BadInput(f"{subject} is {one.source}, but stage {one.stage} has no output {one.output}.{hint}")


def _outputs_if_readable(folder: Path) -> set[str] | None:
    try:
        return declarations.outputs(folder)
    except Unreadable:  # Its state may have the output all the same, which `lacking` finds out.
        return None


def lacking(job: Job, roots: Roots, stage: Stage) -> list[Input]:
    """Returns the inputs that a stage has to have, and whose outputs are neither in a state nor foreseen."""
    root = roots.opened.get(stage.root)  # OpenTofu may need them to open it.
    listed = root.inputs.in_effect if root else job.stages.inputs_of(stage.root)
    absent = [
        one for one in listed if current(job, one) is None and not (root and one.variable in root.inputs.foreseen)
    ]
    # A later stage of the root can take an input from something that comes after this one.
    before = {one.written_name for one in job.stages.upstream(stage.name)} if absent else ()
    return [one for one in absent if one.stage in before]


def refuse_unless_coming(job: Job, roots: Roots, asked: list[Stage]) -> None:
    """Raises Refused if a stage lacks an input from a stage that was not asked for."""
    coming = {stage.written_name for stage in asked}
    for stage in asked:
        for one in lacking(job, roots, stage):
            if one.stage not in coming:
                why = "is not in its state" if job.stages.stage(one.stage).root in roots.opened else "cannot be read"
                raise Refused(
                    f"Stage {stage.name} waits for the input {one.variable}: the output {one.source} {why}. "
                    f"Apply stage {one.stage} first, or use --stage {stage.name} --with-needs. Nothing was changed."
                )


def never_came(job: Job, one: Input) -> Failed:
    """Returns the error for an input whose stage is done, and has left no such output."""
    causes = "The engine stores no output that is null"
    if not job.stages.stage(one.stage).is_rest:
        causes += ", and a root's earlier stages write only the outputs that come from their own resources"
    return Failed(
        f"The input {one.variable} has no value: stage {one.stage} has left no output {one.output}. {causes}."
    )


def take(task: Task, roots: Roots) -> None:
    """Gives a stage its inputs as they are now. Raises Failed if one has no value."""
    assert task.stage
    task.root.inputs.refresh()
    if absent := lacking(task.job, roots, task.stage):
        raise never_came(task.job, absent[0])
    root = task.root
    if root.inputs.overridden:
        names = listing(f"{one.variable} (not {one.source})" for one in root.inputs.overridden)
        task.report.say_once(f"Using the value that was given for {names}.", "warning")
    for one in _unmarked(root):
        warning = (
            f"{one.source} is sensitive, and the variable {one.variable} is not. tfstages masks the value, but "
            "not what is computed from it: add `sensitive = true` to the variable."
        )
        if warning not in root.warnings:
            root.warnings.append(warning)


def refuse_secret_keys(root: RootSession, changes: list[ResourceChange]) -> None:
    """Raises Failed if a new instance's key is a sensitive input, as the engine would if the variable were marked."""
    for one in _unmarked(root):
        for change in (change for change in changes if change.action == "create"):
            keys, block = addresses.text_keys(change.address), addresses.block_of(change.address)
            if root.inputs.is_held_by(one.variable, keys) and one.variable in root.graph.variables([block]):
                raise Failed(
                    f"{one.source} is sensitive, and {block} has a part of it in an instance key, which cannot be "
                    f"masked. Add `sensitive = true` to the variable {one.variable}, and keep it out of for_each."
                )


def _unmarked(root: RootSession) -> list[Input]:
    """Returns the inputs that are sensitive, and whose variables are not."""
    sensitive = (one for one in root.inputs.in_effect if root.inputs.is_sensitive(one.variable))
    declared = root.workdir.declared.assuming(one.variable for one in sensitive)
    return [one for one in sensitive if not (one.variable in declared and declared[one.variable].is_secret)]
