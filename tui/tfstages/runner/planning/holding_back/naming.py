"""Checks that each exclusion names something. A mistyped one would let through the very change that was meant."""

from collections.abc import Callable, Iterable

from tfstages.model import address as addresses
from tfstages.model import exclusions
from tfstages.model.errors import BadInput
from tfstages.model.stages import Stage
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.job import scheduler
from tfstages.runner.job.exclusions import Survey
from tfstages.runner.job.job import Job
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError


def names_any(exclusion: str, root: str, known: Iterable[str]) -> bool:
    """Whether an exclusion names any of these addresses."""
    return any(exclusions.names(exclusion, root, address) for address in known)


def check(job: Job, roots: Roots, asked: list[Stage], survey: Callable[[Task], object]) -> None:
    """Raises BadInput if an exclusion of this command names nothing. `survey` has a root's keys confirmed.

    A key that can be known only after an apply or a command is confirmed then, before its root's next plan.
    """
    given, unmatched = job.asked_to_exclude, job.exclusions.unmatched
    if not given:
        return
    blocks: dict[str, set[str]] = {}
    matched: set[str] = set()

    def read(label: str) -> None:
        task = Task(job, roots.opened[label])
        existing = [*task.root.state.managed, *task.changed_by_run()]
        matched.update(one for one in given if names_any(one, label, existing))
        try:
            if not matched.issuperset(given):
                blocks[label] = task.known_blocks()
        except EngineError:
            if len(job.stages.roots) == 1:
                raise
        task.root.set_aside()

    scheduler.each(job, roots.opened, read)
    for one in (one for one in given if one not in matched):
        any_key = exclusions.without_keys(one)
        if not (having := {label for label, known in blocks.items() if names_any(any_key, label, known)}):
            raise _no_block(job, one, blocks)
        if any_key != one:
            unmatched[one] = having
    written_later = {stage.root for stage in asked if stage.before}
    for label in dict.fromkeys(stage.root for stage in asked):
        is_sure = label not in written_later and not job.stages.inputs_of(label)
        if is_sure and any(label in having for having in unmatched.values()):
            survey(Task(job, roots.opened[label]))
            roots.opened[label].set_aside()


def confirm_keys(task: Task, survey: Survey) -> None:
    """Raises BadInput if this was the last root that could have had an exclusion's instance key, and it has not."""
    label, unmatched = task.root.label, task.job.exclusions.unmatched
    for one in [one for one, having in unmatched.items() if label in having]:
        any_key = exclusions.without_keys(one)
        if names_any(one, label, survey.addresses):
            del unmatched[one]
        elif not names_any(any_key, label, survey.unplanned):
            unmatched[one].remove(label)
            if not unmatched[one]:
                near = [name for name in survey.addresses if exclusions.names(any_key, label, addresses.block_of(name))]
                raise _names_nothing(one, did_you_mean(exclusions.split(one)[1], near, closeness=0))


def _no_block(job: Job, exclusion: str, blocks: dict[str, set[str]]) -> BadInput:
    root, text = exclusions.split(exclusion)
    if root is not None and root not in job.stages.roots:
        labels = listing(label or "." for label in job.stages.roots)
        return BadInput(f"--exclude {exclusion} names no root. The roots are: {labels}.")
    hint = did_you_mean(text, {name for label, known in blocks.items() if root in (None, label) for name in known})
    if unread := [label or "." for label in job.stages.roots if label not in blocks and root in (None, label)]:
        hint += f" What is in {listing(unread)} cannot be read yet."
    return _names_nothing(exclusion, hint)


def _names_nothing(exclusion: str, hint: str) -> BadInput:
    return BadInput(f"--exclude {exclusion} names nothing in the configuration or the state.{hint}")
