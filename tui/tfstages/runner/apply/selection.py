"""Chooses the stages that a plan or an apply takes, and opens the roots that those need, and no others."""

from collections.abc import Container

from tfstages.estate.differences import Differences
from tfstages.model import events
from tfstages.model.commands import OnStages
from tfstages.model.selection import opened_first, stages_asked
from tfstages.model.stages import Stage
from tfstages.model.text import count
from tfstages.runner.approval.approved_changes import file_of
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.root import unit_files
from tfstages.runner.root.registry import Roots
from tfstages.terraform.engine import EngineError


class Selection:
    """The stages that were asked for. Under `--changed`, those that follow a changed root are decided in their turn."""

    def __init__(self, job: Job, roots: Roots, asked: list[Stage], taken: set[str] | None = None) -> None:
        """`taken` are the roots that are known to have changed. With None, all are taken."""
        self._job = job
        self._roots = roots
        self._is_of_changes = taken is not None
        self._asked_in = list(dict.fromkeys(stage.root for stage in asked))
        self._taken = set(self._asked_in) if taken is None else taken
        may_follow = set(job.stages.roots_after(*self._taken)) if taken and not file_of(job) else set()
        self.certain = [stage for stage in asked if stage.root in self._taken]
        self.stages = [stage for stage in asked if stage.root in self._taken or stage.root in may_follow]

    def takes(self, stage: Stage, foreseen: str = "") -> bool:
        """Whether a stage whose turn has come is to be planned. If so, its root and those of its inputs are opened.

        `foreseen` is a reason that only a plan knows, since it has applied nothing.
        """
        job = self._job
        if stage.root not in self._taken:
            if not (reason := foreseen or Differences(job.estate).reason(stage.root)):
                return False
            self._taken.add(stage.root)
            _say_why(job, stage.root, reason)
            self._roots.open_more([] if job.stages.terragrunt else [stage.root])
            if job.ledger.joined:
                job.ask_for([one.name for one in self.stages if one.root == stage.root])
        return True

    def follows_by_state(self, stage: Stage, changing: Container[str]) -> str:
        """Returns why a stage follows a plan, if it reads the state of a root whose outputs are `changing`."""
        read = Differences(self._job.estate).remote_states(stage.root) if stage.root not in self._taken else []
        source = next((label for label in read if label in changing), None)
        return "" if source is None else f"it reads the state of {source or 'the root'}, whose outputs may change"

    def conclude(self) -> str:
        """Journals the roots that were passed over, and returns the closing message's sentence on them."""
        if not self._is_of_changes:
            return ""
        job, passed = self._job, [label for label in self._asked_in if label not in self._taken]
        job.report.emit(events.PassedOver(passed))
        run = job.ledger.joined_run
        for stage in (stage for label in passed for stage in job.stages.stages_of(label)):
            if run and stage.name in run.asked and not run.has_finished(stage.name):  # An earlier attempt asked for it.
                job.report.emit(events.StageChanged(stage.name, "done", "passed over", root=stage.root))
        return f"Passed over {count(len(passed), 'unchanged root')}; --changed does not look for drift."


def select(job: Job, roots: Roots, command: OnStages) -> Selection:
    """Opens the roots that a command needs from the start, and returns its stages."""
    needed = opened_first(job.stages, command)
    if not command.changed:
        roots.watch(job.stages.roots if job.stages.terragrunt else ())
        roots.open_all(needed)
        if job.excluded:  # Those that a resumed run brings may be in any root.
            roots.open_more(job.stages.roots)
        return Selection(job, roots, stages_asked(job.stages, command))
    asked = stages_asked(job.stages, command)
    reasons = _reasons(job, roots, list(dict.fromkeys(stage.root for stage in asked)))
    for label, reason in reasons.items():
        _say_why(job, label, reason)
    roots.watch([*reasons, *job.stages.roots_after(*reasons)])
    roots.open_all(needed if command.exclude or job.stages.terragrunt else job.stages.with_sources(reasons))
    return Selection(job, roots, stages_asked(job.stages, command), set(reasons))


def _reasons(job: Job, roots: Roots, labels: list[str]) -> dict[str, str]:
    """Returns why each of these roots that has changed is taken. An approved file has decided that already."""
    if file := file_of(job):
        reviewed = {stage.root for stage in file.stages if stage.was_planned}
        return {label: "it had changed at review" for label in labels if label in reviewed}
    differences = Differences(estate := roots.estate)
    estate.read_ahead(labels)
    reasons = {label: differences.reason(label) for label in labels}

    def evaluate(label: str) -> None:
        reasons[label] = _as_evaluated(job, label)

    scheduler.each(job, (label for label in labels if job.stages.roots[label].unit and not reasons[label]), evaluate)
    return {label: reason for label, reason in reasons.items() if reason}


def _as_evaluated(job: Job, label: str) -> str:
    """Returns why a unit whose own files are unchanged is taken all the same. Only Terragrunt can tell."""
    status = job.estate.status(label)
    assert status and status.applied_from
    try:
        evaluated = job.units.evaluate(job.stages.roots[label], initialises=False)
    except EngineError:
        return "Terragrunt cannot evaluate it as things stand"
    return "" if unit_files.digest(evaluated) == status.applied_from.evaluated else "its source or its inputs changed"


def _say_why(job: Job, label: str, reason: str) -> None:
    job.report.about(label).say(f"Taking {label or 'the root'}: {reason}.")
