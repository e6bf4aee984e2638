"""Reviews, errors and results as lines of text, for both the screen and plain output."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import structs

from tfstages.model.address import sort_key
from tfstages.model.events import Problem, Result
from tfstages.model.review import Attribute, Change, PolicyResult, Review, RolledBack
from tfstages.model.text import count, headed, labelled, listing, moment
from tfstages.render import diff, held_back
from tfstages.render.graph import StageGraph
from tfstages.render.lines import Heading, tagged
from tfstages.render.lines import Line as Line
from tfstages.render.lines import Parts as Parts

SIGNS = {
    "delete": "-", "replace": "-/+", "forget": ".", "update": "~",
    "untaint": "~", "import": "<-", "move": "->", "create": "+", "invoke": "!",
}  # fmt: skip
_ORDER = list(SIGNS)
_REVERSIBILITY = {
    "removable": "can be put back: a rollback removes it",
    "restorable": "can be put back if the provider allows",
    "new_identity": "comes back with a new identity, without its data",
    "kept": "it existed before: a rollback does not destroy it",
    "none": "cannot be rolled back",
}
_DRIFT_FATES = {"undone": "this puts it back", "stays": "this leaves it so"}
_OUTCOME_TONES = {"not restored": "error", "may exist outside state": "warning", "cannot be undone": "warning"}
FORCE_WARNING = (
    "Forcing kills the engine at once. What is in flight, and what finished in the last 20 seconds, may not be "
    "recorded, and the state may stay locked. The state is copied first; run `tfstages recover` afterwards."
)


def tally(changes: Iterable[Change]) -> str:
    """Returns how many changes there are of each action."""
    counts: Counter[str] = Counter(change.action for change in changes)
    return ", ".join(f"{counts[action]} to {action}" for action in _ORDER if counts[action]) or "no resource changes"


def review_lines(review: Review) -> Iterator[Line]:
    """Yields a review for plain output, each line in one tone."""
    return map(_joined, review_parts(review))


def tagged_review_lines(review: Review, root: str | None, graph: StageGraph) -> Iterator[Line]:
    """Yields a review's lines, each led by its stage. In a review of several roots, that is each change's own."""
    name = whole = graph.name_of(root, review.stage)
    for parts in review_parts(review):
        if isinstance(parts, Heading) and parts.change and not whole:
            name = graph.name_of(parts.change.root, parts.change.stage)
        elif not parts[0].text.startswith(" "):
            name = whole
        yield from tagged(name, [_joined(parts)])


def _joined(parts: Parts) -> Line:
    return Line("".join(part.text for part in parts), parts[0].tone)


def change_markdown(change: Change) -> list[str]:
    """Returns a change as the lines of a fenced Markdown block."""
    return fenced([text for parts in change_parts(change) for text in _joined(parts).text.splitlines()])


def fenced(lines: list[str], language: str = "text") -> list[str]:
    """Returns lines as a fenced Markdown block, which no text inside it can close."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall("`+", line))])
    return [f"{fence}{language}", *lines, fence]


def review_parts(review: Review, *, policy: bool = True) -> Iterator[Parts]:
    """Yields a review's lines: its warnings, its changes with the destructive ones first, its notes and its policy."""
    if opening := list(_opening(review)):
        yield from ([line] for line in (*opening, Line("")))
    yield from ([Line(f"! This plan rests on {text}", "warning")] for text in review.rests_on)
    for warning in review.warnings:
        yield from ([Line(f"! {text}", "warning")] for text in warning.splitlines())
    if wider := review.out_of_scope:
        yield [Line("! Out of scope, beyond what was asked for:", "warning")]
        yield from ([Line(f"!   {text}", "warning")] for text in wider)
    if review.warnings or wider or (review.rests_on and review.changes):
        yield [Line("")]
    for change in sorted(review.changes, key=_gravest_first):
        yield from drift_parts(change) if review.is_drift else change_parts(change)
    if review.later:
        yield [Line("replaced later because of these changes", "heading")]
        for change in review.later:
            when = f"in stage {change.stage}" if change.stage else "once a stage targets it"
            yield [Line(f"    {labelled(change.root, change.address)}, {when}: {change.reason}", "replace")]
    if review.outputs:
        yield Heading([Line("outputs", "heading")], partial(_output_parts, review.outputs, unfolded=True))
        yield from _output_parts(review.outputs)
    if review.metadata:
        yield [Line("recorded in the state; no infrastructure changes", "heading")]
        yield from ([Line(f"    {text}")] for text in review.metadata)
    if review.waiting:
        yield from [] if review.waits_for else [[Line("left for a later round", "heading")]]
        yield from ([Line(f"    {text}")] for text in review.waiting)
    yield from held_back.review_parts(review.held_back)
    if review.notes and (review.changes or review.outputs or review.metadata):
        yield [Line("")]
    for note in review.notes:
        yield from ([Line(text)] for text in note.splitlines())
    if review.policy and policy:
        yield [Line("")]
        yield from ([line] for line in policy_lines(review.policy))
    if review.unapproved:
        yield [Line("")]
        yield [Line("not in the approved file", "error")]
        yield from ([Line(f"    {line}", "error")] for text in review.unapproved for line in text.splitlines())


def _opening(review: Review) -> Iterator[Line]:
    """Yields what must not be missed: which run this is, the data that is lost, and the files that were edited."""
    yield from (Line(text, "heading") for text in review.preface)
    yield from (Line(f"! {data_loss(change)}", "error") for change in review.data_losses)
    yield from (Line(f"! {text}", "warning") for text in returning([review]))
    yield from (Line(text, "busy") for text in review.rollout)
    if review.edited:
        yield Line("! These files have changed since this command started:", "warning")
        yield from (Line(f"!   {name}", "warning") for name in review.edited)


def data_loss(change: Change) -> str:
    """Returns the sentence on a change that destroys something that holds data."""
    fate = "replaced" if change.action == "replace" else "deleted"
    loss = f"{labelled(change.root, change.address)} is {fate}: what is in this {change.loses_data} now is lost."
    return f"{loss} The `backup` command runs first." if change.runs_backup else loss


def rolled_back(rollback: RolledBack) -> str:
    """Returns who rolled a change back, and when."""
    return f"rolled back by {rollback.user} on {moment(rollback.at)}"


def returning(reviews: Iterable[Review]) -> list[str]:
    """Returns a sentence for each rollback whose hold these reviews would end."""
    names: dict[RolledBack, list[str]] = {}
    for change in (change for review in reviews for change in review.held):
        assert change.rolled_back
        names.setdefault(change.rolled_back, []).append(labelled(change.root, change.address))
    return [f"This brings back what was {rolled_back(one)}: {listing(own)}." for one, own in names.items()]


def _gravest_first(change: Change) -> tuple[object, ...]:
    return not change.loses_data, _ORDER.index(change.action), change.root, sort_key(change.address)


def policy_lines(results: Iterable[PolicyResult]) -> Iterator[Line]:
    """Yields each policy command's verdict and output. One that said the same of several plans is shown once."""
    for result in dict.fromkeys(results):
        verdict = f"refuses this plan ({result.failure})" if result.failure else "passed"
        command = labelled(result.root, headed(result.command))
        yield Line(f"policy {verdict}: {command}", "error" if result.failure else "heading")
        yield from (Line(f"    {text}".rstrip()) for text in result.output.splitlines())


def _output_name(output: Attribute) -> str:
    return re.split(r"(?<=.)[.[]", output.path, maxsplit=1)[0]


def _output_parts(outputs: list[Attribute], *, unfolded: bool = False) -> Iterator[Parts]:
    drawn = {_output_name(output) for output in outputs if output.diff}
    nodes = [
        node
        for output in outputs
        for node in output.diff or ([] if _output_name(output) in drawn else [diff.node_of(output)])
    ]
    return diff.node_parts(nodes, unfolded=unfolded)


def change_parts(change: Change) -> Iterator[Parts]:
    """Yields a change's heading, and the lines below it."""
    sign = "+/-" if change.create_first and change.action == "replace" else SIGNS[change.action]
    sign = sign.replace("-", ".") if change.forgets_old else sign
    deposed = f" (deposed object {change.deposed})" if change.deposed else ""
    tone = "warning" if change.action == "invoke" else change.action
    title = Line(f"{sign} {change.action} {labelled(change.root, change.address)}{deposed}", tone)
    yield Heading([title], partial(_change_body, change, unfolded=True), change)
    yield from _change_body(change)


def drift_parts(change: Change) -> Iterator[Parts]:
    """Yields what happened to a resource outside Terraform, in words that cannot be taken for a plan."""
    past = "deleted" if change.action == "delete" else "changed"
    title = f"{SIGNS[change.action]} {labelled(change.root, change.address)} was {past} outside Terraform"
    plain = structs.replace(change, reason="")
    yield Heading([Line(title, change.action)], partial(_change_body, plain, unfolded=True), change)
    yield from _change_body(plain)


def _change_body(change: Change, *, unfolded: bool = False) -> Iterator[Parts]:
    facts = [
        f"moved from {change.previous}" if change.previous else "",
        "imported" if change.imported and change.action != "import" else "",
        "the old object is forgotten, not destroyed" if change.forgets_old else "",
        change.reason,
        change.reach,
    ]
    if any(facts):
        yield [Line(f"    {'; '.join(filter(None, facts))}", "warning" if change.wider else "quiet")]
    if change.rolled_back:
        yield [Line(f"    ! this change was {rolled_back(change.rolled_back)}", "warning")]
    if change.warning:
        yield [Line(f"    ! {change.warning}", "warning")]
    nodes = change.diff or [diff.node_of(attribute) for attribute in change.attributes]
    yield from diff.node_parts(nodes, action=change.action, unfolded=unfolded)
    if change.drift:
        nodes = change.drift_diff or [diff.node_of(attribute) for attribute in change.drift]
        for fold, fate in _DRIFT_FATES.items():
            if names := [node.name for node in nodes if node.fold == fold and not unfolded]:
                yield [Line(f"    changed outside the engine, and {fate}: {', '.join(names)}", "warning")]
        if nodes := [node for node in nodes if node.fold not in _DRIFT_FATES or unfolded]:
            yield [Line("    changed outside the engine:", "warning")]
            yield from diff.node_parts(nodes, indent=8, unfolded=unfolded)
    if change.way_back:
        yield [Line(f"    [{_REVERSIBILITY[change.way_back]}]", "warning" if change.way_back == "none" else "quiet")]


def attribute_parts(attribute: Attribute, indent: str = "    ") -> Iterator[Parts]:
    """Yields the lines for one changed leaf."""
    return diff.node_parts([diff.node_of(attribute)], indent=len(indent), unfolded=True)


def problem_lines(problem: Problem) -> Iterator[Line]:
    """Yields an error, with its detail and advice."""
    subject = f"{labelled(problem.root, problem.address)}: " if problem.address else ""
    yield Line(f"Error: {subject}{problem.summary}", "error")
    yield from (Line(f"  {text}") for text in problem.detail.splitlines() if text.strip())
    yield from problem_footer(problem)


def problem_footer(problem: Problem) -> Iterator[Line]:
    """Yields the part of an error that the log does not already have."""
    if problem.where:
        yield Line(f"  {problem.where}: {problem.source}".rstrip(": "), "quiet")
    yield from (Line(f"  {text}", "warning") for text in problem.advice.splitlines())


def result_lines(results: Iterable[Result]) -> Iterator[Line]:
    """Yields each resource's outcome in a rollback."""
    for result in results:
        tone = _OUTCOME_TONES.get(result.outcome, "good")
        detail = f": {result.detail}" if result.detail else ""
        yield Line(f"{labelled(result.root, result.address)}: {result.outcome}{detail}", tone)


def headline(review: Review) -> str:
    """Returns a review's title, with what it would do."""
    if review.rests_on and not review.waits_for:
        inputs = "an input is" if len(review.rests_on) == 1 else f"{len(review.rests_on)} inputs are"
        return f"{_headline(review)} so far, but {inputs} about to change"
    return _headline(review)


def _headline(review: Review) -> str:
    if review.edited and not (review.changes or review.outputs):
        return review.title
    if review.waits_for:
        return f"{review.title}: waits for {review.waits_for}"
    if review.is_drift and review.changes:
        return f"{review.title}: {count(len(review.changes), 'resource')} changed outside Terraform"
    if review.changes:
        losses = ", and data is lost" if review.data_losses else ""
        return f"{review.title}: {tally(review.changes)}{losses}"
    if review.outputs:
        return f"{review.title}: {count(len(set(map(_output_name, review.outputs))), 'output')} to update"
    if review.metadata:
        return f"{review.title}: only the state's metadata changes"
    if review.held_back:
        return f"{review.title}: nothing to apply, {len(review.held_back)} held back"
    return f"{review.title}: no changes" if review.stage else review.title
