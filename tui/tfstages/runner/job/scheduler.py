"""Works through stages or roots in the order of their needs, several at once, and makes one ending of all errors."""

from collections.abc import Callable, Iterable
from functools import partial

from tfstages.model.errors import BadInput, Cancelled, Failed, MissingVariables, NeedsRecovery, Refused, Stop
from tfstages.model.ledger import status_for
from tfstages.model.needs import Name, Needs
from tfstages.model.text import count, labelled, listing
from tfstages.runner.job.job import Job
from tfstages.runner.job.work_queue import work_through
from tfstages.terraform.engine import EngineError

_GRAVEST_FIRST = (Cancelled, NeedsRecovery, Failed, MissingVariables, BadInput, Refused)
_MOST_MESSAGES = 3


def each(job: Job, labels: Iterable[str], work: Callable[[str], object]) -> None:
    """Works on each of these roots, in no order. After an error no more start, and it is raised."""
    in_order(job, dict.fromkeys(labels, ()), str, work)


def in_order(job: Job, needs: Needs[Name], root_of: Callable[[Name], str], work: Callable[[Name], object]) -> None:
    """Does each piece of work after those that it needs. After an error no more start, and it is raised."""
    attempt = partial(_attempt, job, root_of, work)
    if errors := work_through(needs, attempt, job.stages.roots_at_once, lambda _: True):
        raise _as_one(list(errors.values()))


def stages(job: Job, needs: Needs[str], work: Callable[[str], object]) -> None:
    """Works on each stage after those that it needs. One that fails or is refused holds up only what needs it."""

    def stops_all(error: BaseException) -> bool:
        # Whatever kept one root from saving its state, or is not understood, could hit the next one too.
        if isinstance(error, NeedsRecovery) or not isinstance(error, Stop):
            job.halted = job.halted or "another root has to be recovered first"
        return bool(job.halted) or not isinstance(error, Failed | Refused)

    def start(name: str) -> None:
        started.add(name)
        _attempt(job, lambda name: job.stages.stage(name).root, work, name)

    started: set[str] = set()
    errors = work_through(needs, start, job.stages.roots_at_once, stops_all)
    if errors:
        left = [name for name in needs if name not in started]
        is_obvious = not (left and job.stages.has_branches)  # With no branches, it is every later stage.
        raise _as_one(list(errors.values()), "" if is_obvious else f"Not started: {listing(left)}.")


def _attempt(job: Job, root_of: Callable[[Name], str], work: Callable[[Name], object], name: Name) -> None:
    """Does one piece of work. The job may go on after an error, so that is put down to its stage at once."""
    label = root_of(name)
    try:
        job.check_cancel()
        with job.working_on(label):
            work(name)
    except Stop as stop:
        busy = job.ledger.busy.get(label)
        if isinstance(stop, EngineError):
            job.report.about(label, busy.stage if busy else None).errors(stop.errors)
        if busy:
            job.set_stage(busy.stage, status_for(stop.code) if job.ledger.joined else "pending")
        if isinstance(stop, Failed | Refused) and not stop.names_its_place:
            message = str(stop)
            if len(job.stages.roots) > 1:
                message = f"Stage {busy.stage}: {message}" if busy else labelled(label, message)
            stop = _retold(stop, message)
        raise stop from None


def _retold(stop: Stop, message: str) -> Stop:
    kinds: tuple[type[Stop], ...] = (Cancelled, NeedsRecovery, Failed, BadInput, Refused)
    retold = next(kind for kind in kinds if isinstance(stop, kind))(message)
    retold.names_its_place = True
    return retold


def _as_one(errors: list[BaseException], remark: str = "") -> BaseException:
    """Returns an error with the gravest exit code among these, and what each has to say."""
    stops = [error for error in errors if isinstance(error, Stop)]
    if len(stops) < len(errors) or (len(errors) == 1 and not remark):
        return next((error for error in errors if not isinstance(error, Stop)), errors[0])
    stops.sort(key=lambda stop: next(rank for rank, kind in enumerate(_GRAVEST_FIRST) if isinstance(stop, kind)))
    if isinstance(stops[0], MissingVariables):
        return MissingVariables([one for stop in stops if isinstance(stop, MissingVariables) for one in stop.variables])
    messages = list(dict.fromkeys(text if text.endswith((".", "?")) else f"{text}." for text in map(str, stops)))
    messages = [text for text in messages if text != "Cancelled." or text == messages[0]]
    if (untold := len(messages) - _MOST_MESSAGES) > 0:
        messages[_MOST_MESSAGES:] = [f"{count(untold, 'more stage')} stopped."]
    if remark:
        messages.append(remark)
    return _retold(stops[0], " ".join(messages))
