"""Reads a job that was on several environments as if it had been on the selected ones alone.

So each environment has a history of its own, in which the others' failures and changes have no part.
"""

from collections.abc import Collection, Iterable

from msgspec import structs

from tfstages.model import events
from tfstages.model.environments import leading
from tfstages.model.errors import Exit
from tfstages.model.events import Event
from tfstages.model.ledger import Ledger
from tfstages.model.review import Review
from tfstages.model.run import BROKEN
from tfstages.model.text import listing


class Selection:
    """A filter for the events of one job that has ended. It is given all of them first."""

    def __init__(self, journal: Iterable[Event], environments: Collection[str]) -> None:
        whole = list(journal)
        ledger = Ledger(whole)
        listed = ledger.job.stages if ledger.job else []
        self._environments = environments
        self._others = {stage.root for stage in listed if stage.environment not in environments}
        self._names = listing(stage.environment for stage in listed if stage.environment in environments)
        verdicts = (event for event in whole if isinstance(event, events.Undone) and event.results)
        self._rollbacks_elsewhere = {one.rollback for one in verdicts if self._others >= {r.root for r in one.results}}
        self._has_done_its_part = self._stopped_elsewhere(whole, ledger)

    def _stopped_elsewhere(self, whole: list[Event], ledger: Ledger) -> bool:
        """Whether an apply got through all of the selected stages, and then went wrong in another environment."""
        if not (ledger.run and ledger.job and ledger.job.command in ("apply", "retry")):
            return False
        statuses, own = ledger.run.stages, self._own(ledger.run.asked)
        changes = (event for event in whole if isinstance(event, events.StageChanged) and event.root in self._others)
        has_stopped = any(event.status in (*BROKEN, "refused") for event in changes)
        has_stopped |= any(leading(name) not in self._environments for name in ledger.run.failed_stages)
        errors = (event for event in whole if isinstance(event, events.Problem) and event.root not in self._others)
        is_done = bool(own) and all(statuses.get(name) == "done" for name in own)
        return is_done and has_stopped and all(error.stage for error in errors)

    def __call__(self, event: Event) -> Event | None:
        """Returns an event as it is for the selected environments, or None if it is about another."""
        if event.root in self._others:
            return None
        match event:
            case events.JobStarted():
                own = (stage for stage in event.stages if stage.environment in self._environments)
                return structs.replace(
                    event, stages=[structs.replace(one, waits_for=self._own(one.waits_for)) for one in own]
                )
            case events.RunJoined():
                return structs.replace(event, asked=self._own(event.asked), unchecked=self._own(event.unchecked))
            case events.ReviewOpened():
                return structs.replace(event, review=self._review(event.review))
            case events.RollbackStarted() if event.id in self._rollbacks_elsewhere:
                return None
            case events.Undone():
                results = [result for result in event.results if result.root not in self._others]
                return None if event.rollback in self._rollbacks_elsewhere else structs.replace(event, results=results)
            case events.JobEnded() if event.code and self._has_done_its_part:
                message = f"Done in {self._names}. The rollout stopped in another environment."
                return events.JobEnded(Exit.DONE, message, at=event.at)
        return event

    def _own(self, stages: Iterable[str]) -> list[str]:
        return [name for name in stages if leading(name) in self._environments]

    def _review(self, review: Review) -> Review:
        return structs.replace(review, changes=[one for one in review.changes if one.root not in self._others])
