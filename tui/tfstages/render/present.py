"""Reviews, errors and results as lines of text, for both the screen and plain output."""

import difflib
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfstages.model.address import sort_key
from tfstages.model.events import Problem, Result
from tfstages.model.review import Attribute, Change, Review
from tfstages.model.text import count, labelled

SIGNS = {
    "delete": "-", "replace": "-/+", "forget": ".", "update": "~",
    "untaint": "~", "import": "<-", "move": "->", "create": "+", "invoke": "!",
}  # fmt: skip
_ORDER = list(SIGNS)
WAYS_BACK = {
    "removable": "can be put back: a rollback removes it",
    "restorable": "can be put back if the provider allows",
    "new_identity": "comes back with a new identity, without its data",
    "kept": "no way back: a rollback keeps it",
    "none": "no way back",
}
_OUTCOME_TONES = {"not restored": "error", "may exist outside state": "warning", "cannot be undone": "warning"}
FORCE_WARNING = (
    "Forcing kills the engine at once. What is in flight, and what finished in the last 20 seconds, may not be "
    "recorded, and the state may stay locked. The state is copied first; run `tfstages recover` afterwards."
)


class Line(NamedTuple):
    text: str
    tone: str = "plain"  # an action, or plain, quiet, heading, good, warning, error


Parts = list[Line]  # one line in several tones; plain output gives all of it the first


def tally(changes: Iterable[Change]) -> str:
    counts: Counter[str] = Counter(change.action for change in changes)
    return ", ".join(f"{counts[action]} to {action}" for action in _ORDER if counts[action]) or "no resource changes"


def review_lines(review: Review) -> Iterator[Line]:
    return (Line("".join(part.text for part in parts), parts[0].tone) for parts in review_parts(review))


def review_parts(review: Review) -> Iterator[Parts]:
    for warning in review.warnings:
        yield from ([Line(f"! {text}", "warning")] for text in warning.splitlines())
    if wider := review.out_of_scope:
        yield [Line("! Out of scope, beyond what was asked for:", "warning")]
        yield from ([Line(f"!   {text}", "warning")] for text in wider)
    if review.warnings or wider:
        yield [Line("")]
    for change in sorted(review.changes, key=lambda c: (_ORDER.index(c.action), c.root, sort_key(c.address))):
        yield from change_parts(change)
    if review.later:
        yield [Line("replaced later because of these changes", "heading")]
        for change in review.later:
            when = f"in stage {change.stage}" if change.stage else "once a stage targets it"
            yield [Line(f"    {labelled(change.root, change.address)}, {when}: {change.reason}", "replace")]
    if review.outputs:
        yield [Line("outputs", "heading")]
        for output in review.outputs:
            yield from attribute_parts(output)
    if review.metadata:
        yield [Line("recorded in the state; no infrastructure changes", "heading")]
        yield from ([Line(f"    {text}")] for text in review.metadata)
    if review.notes and (review.changes or review.outputs or review.metadata):
        yield [Line("")]
    for note in review.notes:
        yield from ([Line(text)] for text in note.splitlines())


def change_parts(change: Change) -> Iterator[Parts]:
    sign = "+/-" if change.create_first and change.action == "replace" else SIGNS[change.action]
    sign = sign.replace("-", ".") if change.forgets_old else sign
    deposed = f" (deposed object {change.deposed})" if change.deposed else ""
    tone = "warning" if change.action == "invoke" else change.action
    yield [Line(f"{sign} {change.action} {labelled(change.root, change.address)}{deposed}", tone)]
    facts = [
        f"moved from {change.previous}" if change.previous else "",
        "imported" if change.imported and change.action != "import" else "",
        "the old object is forgotten, not destroyed" if change.forgets_old else "",
        change.reason,
        change.reach,
    ]
    if any(facts):
        yield [Line(f"    {'; '.join(filter(None, facts))}", "warning" if change.wider else "quiet")]
    if change.warning:
        yield [Line(f"    ! {change.warning}", "warning")]
    for attribute in change.attributes:
        yield from attribute_parts(attribute)
    if change.drift:
        yield [Line("    changed outside the engine:", "warning")]
        for attribute in change.drift:
            yield from attribute_parts(attribute, indent="      ")
    if change.way_back:
        yield [Line(f"    [{WAYS_BACK[change.way_back]}]", "warning" if change.way_back == "none" else "quiet")]


def attribute_parts(attribute: Attribute, indent: str = "    ") -> Iterator[Parts]:
    before, after = attribute.before, attribute.after
    forces = [Line("  # forces replacement", "replace")] * attribute.forces_replacement
    name = Line(indent + attribute.path, "replace" if forces else "plain")
    new = Line(after or "null", "quiet" if (after or "").startswith("(") else "good")
    if "\n" in (before or "") + (after or ""):
        yield [name, Line(":"), *forces]
        changed = list(difflib.unified_diff((before or "").splitlines(), (after or "").splitlines(), n=2, lineterm=""))
        for text in changed[2:]:
            tone = {"+": "create", "-": "delete"}.get(text[0], "quiet")
            yield [Line(f"{indent}  {'...' if text.startswith('@@') else text}", tone)]
    elif before is None:
        yield [name, Line(" = "), new, *forces]
    else:
        old = Line(before, "quiet" if new.tone == "quiet" and not forces else "error")
        yield [name, Line(": "), old, Line(" → "), new, *forces]


def problem_lines(problem: Problem) -> Iterator[Line]:
    subject = f"{labelled(problem.root, problem.address)}: " if problem.address else ""
    yield Line(f"Error: {subject}{problem.summary}", "error")
    yield from (Line(f"  {text}") for text in problem.detail.splitlines() if text.strip())
    yield from problem_footer(problem)


def problem_footer(problem: Problem) -> Iterator[Line]:
    """What the log does not already have."""
    if problem.where:
        yield Line(f"  {problem.where}: {problem.source}".rstrip(": "), "quiet")
    yield from (Line(f"  {text}", "warning") for text in problem.advice.splitlines())


def result_lines(results: Iterable[Result]) -> Iterator[Line]:
    for result in results:
        tone = _OUTCOME_TONES.get(result.outcome, "good")
        detail = f": {result.detail}" if result.detail else ""
        yield Line(f"{labelled(result.root, result.address)}: {result.outcome}{detail}", tone)


def headline(review: Review) -> str:
    if review.waits_for:
        return f"{review.title}: waits for {review.waits_for}"
    if review.changes:
        return f"{review.title}: {tally(review.changes)}"
    if review.outputs:
        return f"{review.title}: {count(len(review.outputs), 'output')} to update"
    if review.metadata:
        return f"{review.title}: only the state's metadata changes"
    return f"{review.title}: no changes" if review.stage else review.title
