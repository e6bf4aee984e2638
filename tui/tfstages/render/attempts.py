"""What a run set out to change, told apart from what its rollbacks did."""

from collections.abc import Iterable, Iterator

from tfstages.model import events
from tfstages.model.review import Change
from tfstages.model.run import ROLLBACK_STEPS, Key
from tfstages.render.present import change_markdown


class Attempts:
    """The changes that a run set out to make, apart from those of its rollbacks. A declined one is in neither."""

    def __init__(self, journal: Iterable[events.Event]) -> None:
        self.applied: list[Change] = []
        self.undone: list[Change] = []
        self.seconds: dict[Key, float] = {}  # of the run's own last attempt on each resource
        reviewed: dict[Key, list[Change]] = {}  # An address has several, if it has deposed objects.
        own_steps: set[int | None] = set()
        started: dict[Key, float] = {}
        jobs, is_a_return = 0, False
        for event in journal:
            if isinstance(event, events.JobStarted):
                jobs, own_steps, reviewed = jobs + 1, set(), {}
                is_a_return = jobs == 1 and bool(event.request.get("to_run"))  # Its reverts are the run's changes.
            elif isinstance(event, events.ReviewOpened):
                latest: dict[Key, list[Change]] = {}
                for change in event.review.changes:
                    latest.setdefault((change.root, change.address), []).append(change)
                reviewed |= latest
            elif isinstance(event, events.StepStarted):
                is_undoing = event.kind in ROLLBACK_STEPS and not is_a_return
                own_steps |= set() if is_undoing else {event.step}
                for address in event.changes:
                    (self.undone if is_undoing else self.applied).extend(reviewed.pop((event.root, address), ()))
                    started.pop((event.root, address), None)
            elif isinstance(event, events.Progress) and event.step in own_steps:
                key = event.root, event.address
                self.seconds[key] = event.at - started.setdefault(key, event.at)


def diffs(changes: Iterable[Change]) -> Iterator[str]:
    """Yields each change that has values as a fenced block. One that was tried again as it was is shown once."""
    blocks = (tuple(change_markdown(change)) for change in changes if change.attributes or change.diff)
    for block in dict.fromkeys(blocks):
        yield from ("", *block)
