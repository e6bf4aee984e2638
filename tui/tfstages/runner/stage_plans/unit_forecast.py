"""In a plan of units: gives each the outputs that its dependencies' plans know, and names those that they don't."""

from collections.abc import Container

from tfstages.model import values
from tfstages.runner.job.job import Job
from tfstages.runner.root.task import Task
from tfstages.terraform.plan import Plan


def note(job: Job, label: str, plan: Plan) -> None:
    """Takes in what a unit's plan does to its outputs."""
    outputs = job.units.outputs
    for change in plan.outputs:
        if values.any_marked(change.unknown):
            outputs.unknown.setdefault(label, set()).add(change.address)
        else:
            is_sensitive = change.address in plan.sensitive_outputs or values.any_marked(change.after_sensitive)
            as_json = None if change.after is None else plan.json_of(change)
            outputs.foresee(label, change.address, as_json, is_sensitive=is_sensitive)


def rests_on(task: Task, unsure: Container[str]) -> list[str]:
    """Returns a line for each output that a unit is planned with as it is today, and that will or may change."""
    job, evaluated, found = task.job, task.root.workdir.evaluated, []
    for label in sorted(job.stages.root_needs[task.root.label]) if evaluated else ():
        assert evaluated
        doubtful = job.units.outputs.now.get(label, {}).keys() if label in unsure else set()
        unknown = job.units.outputs.unknown.get(label, set())
        for name in sorted(filter(evaluated.settings.may_read, unknown | doubtful)):
            found.append(f"{name}, from {label}, which {'is about to change' if name in unknown else 'may change'}")
    return found


def notes(task: Task) -> list[str]:
    """Returns a note on each output that a unit is planned with as its dependency's plan would leave it."""
    job, evaluated, outputs = task.job, task.root.workdir.evaluated, task.job.units.outputs
    return [
        f"It has the new value that is planned for {label}.{name}."
        for label in sorted(job.stages.root_needs[task.root.label] & outputs.planned.keys())
        for name, output in outputs.planned[label].items()
        if evaluated
        and evaluated.settings.may_read(name)
        and output["value"] != outputs.now[label].get(name, {}).get("value")
    ]
