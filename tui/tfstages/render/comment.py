"""A plan as a pull-request comment.

Whatever a user or a provider wrote goes in a fenced block or in `<code>`, where it is neither markup nor a mention.
"""

import html
from collections.abc import Iterable
from typing import NamedTuple

from tfstages.model.review import Review
from tfstages.model.text import count
from tfstages.render import present
from tfstages.render.board import Board
from tfstages.render.lines import Heading
from tfstages.render.summary import INTERRUPTED, errors_of, places

# GitHub allows 65,536 characters. Counting bytes is safe however it counts, and the rest is for a line of one's own.
_LIMIT = 65_000
_LONGEST_LINE = 1000
_SMALLEST_SECTION = 1500
_FOR_A_NOTE = 200
_CUT = "Shortened to fit a comment. `tfstages plan` shows all of it."


class _Entry(NamedTuple):
    """A line of a review, and the values below it, which are the first to go."""

    head: str
    body: list[str]


def _size(lines: Iterable[str]) -> int:
    return sum(len(line.encode(errors="replace")) + 1 for line in lines)


def _clipped(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}… ({len(line) - _LONGEST_LINE} more)"


def _code(text: str) -> str:
    return f"<code>{html.escape(' '.join(text.split())[:150])}</code>"


def _entries(review: Review) -> list[_Entry]:
    """Returns a review without its policy, which has a block of its own."""
    entries: list[_Entry] = []
    is_folded = False
    for parts in present.review_parts(review, policy=False):
        lines = "".join(part.text for part in parts).splitlines() or [""]
        is_folded = isinstance(parts, Heading) or (is_folded and lines[0].startswith(" "))
        if is_folded and not isinstance(parts, Heading):
            entries[-1].body.extend(lines)
        else:
            entries += [_Entry(line, []) for line in lines]
    return entries


def _plain(lines: Iterable[str]) -> list[_Entry]:
    return [_Entry(part, []) for line in lines for part in line.splitlines() or [""]]


def _block(entries: list[_Entry], room: int, language: str = "text") -> list[str]:
    """Returns a fenced block within `room` bytes. It keeps every heading before any value, and counts what is cut."""
    whole = present.fenced([line for head, body in entries for line in (head, *body)], language)
    if not entries or _size(whole) <= room:
        return whole if entries else []
    entries = [_Entry(_clipped(head), list(map(_clipped, body))) for head, body in entries]
    fence = present.fenced([line for head, body in entries for line in (head, *body)], language)[0]
    room -= 2 * _size([fence]) + _FOR_A_NOTE
    kept = 0
    while kept < len(entries) and (room := room - _size([entries[kept].head])) >= 0:
        kept += 1
    lines, bare = [], 0
    for head, body in entries[:kept]:
        lines.append(head)
        if _size(body) <= room:
            lines += body
            room -= _size(body)
        elif body:
            bare += 1
    cuts = [f"the values of {count(bare, 'change')}"] if bare > 0 else []
    cuts += [f"the last {count(len(entries) - kept, 'line')}"] if kept < len(entries) else []
    return present.fenced([*lines, *([f"… left out: {' and '.join(cuts)}"] if cuts else []), f"… {_CUT}"], language)


def _section(review: Review, room: int) -> list[str]:
    """Returns a review within `room` bytes, folded unless the policy refuses it."""
    is_refused = any(result.failure for result in review.policy)
    flags = (["refused by the policy"] if is_refused else []) + (["out of scope"] if review.out_of_scope else [])
    summary = _code(present.headline(review)) + "".join(f" · <b>{flag}</b>" for flag in flags)
    start, end = [f"<details{' open' if is_refused else ''}><summary>{summary}</summary>", ""], ["", "</details>", ""]
    room -= _size([*start, "", *end])
    entries, said = _entries(review), _plain(line.text for line in present.policy_lines(review.policy))
    policy = _block(said, max(room // 3, room - _size(_block(entries, _LIMIT, "diff"))))
    return [*start, *_block(entries, room - _size(policy), "diff"), *([""] if policy else []), *policy, *end]


def _sections(reviews: list[Review], room: int) -> list[str]:
    """Shares the room out evenly. What a short review does not need goes to the longer ones."""
    sizes = [_size(_section(review, _LIMIT)) for review in reviews]
    kept, least = 0, _FOR_A_NOTE
    while kept < len(reviews) and (least := least + min(sizes[kept], _SMALLEST_SECTION)) <= room:
        kept += 1
    drawn: dict[int, list[str]] = {}
    room -= _FOR_A_NOTE
    for done, index in enumerate(sorted(range(kept), key=sizes.__getitem__)):
        share = room // (kept - done)
        drawn[index] = _section(reviews[index], _LIMIT if sizes[index] <= share else share)
        room -= _size(drawn[index])
    note = [f"Left out: the last {count(len(reviews) - kept, 'step')}. {_CUT}", ""] if kept < len(reviews) else []
    return [*(line for index in range(kept) for line in drawn[index]), *note]


def _title(board: Board) -> str:
    code = board.end.code if board.end else 1
    changes = [change for review in board.previews if review.is_pending for change in review.changes]
    if any(review.is_drift for review in board.previews):
        facts = [f"{count(len(changes), 'resource')} changed outside Terraform"]
    else:
        facts = [present.tally(changes)] if changes or not code else []
    if resting := sum(bool(review.rests_on and not review.waits_for) for review in board.previews):
        facts.append(f"{count(resting, 'stage')} with inputs about to change")
    if waiting := sum(bool(review.waits_for) for review in board.previews):
        facts.append(f"{count(waiting, 'stage')} not planned yet")
    if held := {(one.root, one.address) for review in board.previews for one in review.held_back}:
        facts.append(f"{len(held)} held back")
    if any(review.unapproved for review in board.previews):
        facts.append("not all approved by the file")
    outcome = {0: "", 3: " refused", 130: " cancelled"}.get(code, " failed")
    title = f"### tfstages plan{outcome}"
    return f"{title}: {', '.join(facts)}" if facts else title


def comment(board: Board) -> str:
    """Returns the comment for a plan that has ended, however it ended."""
    steps = [review for review in board.previews if not review.unapproved]
    shown = [review for review in steps if review.is_pending or _entries(review) or review.policy]
    facts = [board.end.message if board.end else INTERRUPTED, *places(board)]
    if idle := [review.stage for review in steps if review.stage and review not in shown]:
        facts.append(f"No changes in: {', '.join(idle)}")
    errors = [fault.text for fault in board.faults]
    errors += [line.text for line in errors_of(board, board.problems)]
    lines = [_title(board), ""]
    if losses := [present.data_loss(change) for review in shown for change in review.data_losses]:
        lines += ["**Data is lost:**", "", *_block(_plain(dict.fromkeys(losses)), _LIMIT // 5), ""]
    if unapproved := [line for review in board.previews for line in review.unapproved]:
        lines += ["**Not approved by the file:**", "", *_block(_plain(unapproved), _LIMIT // 10), ""]
    if returning := present.returning(shown):
        lines += ["**Rolled back before:**", "", *_block(_plain(returning), _LIMIT // 10), ""]
    lines += [*_block(_plain(facts), _LIMIT // 10), ""]
    lines += [*_block(_plain(errors), _LIMIT // 5), ""] if errors else []
    return "\n".join([*lines, *_sections(shown, _LIMIT - _size(lines))]).rstrip()
