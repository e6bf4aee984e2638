"""Asks for a review's answer at the plain prompt."""

import contextlib
import os
import re
import select
import string
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from typing import NoReturn

import click

from tfstages.cli.output import output
from tfstages.local.job_control import JobControl
from tfstages.local.terminal_link import is_relayed
from tfstages.model import exclusions
from tfstages.model.errors import Exit
from tfstages.model.review import Review
from tfstages.model.text import clean
from tfstages.render.freshness import PROBE, WHY_KEYS_CHANGE, Freshness
from tfstages.render.lines import tag

_POLL_SECONDS = 0.02
# An escape sequence, such as an arrow key or the terminal's reply to a probe; the start of one; or a character.
_KEY = re.compile(r"\x1b[\[O][0-9;?]*[@-~]|\x1b(?:[\[O][0-9;?]*)?\Z|.", re.DOTALL)
_REPLY = re.compile(r"\x1b\[[0-9;]+R")
_UNFINISHED = re.compile(r"\x1b(?:[\[O][0-9;?]*)?")
_HOLD = re.compile(r"h(?:old)?(?:\s+(.*))?", re.IGNORECASE)
_HOW_TO_HOLD = "To leave a change for later, answer: hold ADDRESS"
_LONGEST_EXCLUSION = 900  # characters. An answer is a symbolic link, of at most 4,095 bytes
_TOO_SOON = "What was typed before this review was shown answers nothing."


def _echo(text: str) -> None:
    click.echo(text, nl=False, err=True, color=True)


def _approving(review: Review, key: str) -> set[str]:
    """Returns the answers that approve a review which has this key."""
    if review.must_be_typed:
        return {review.confirm if key == "y" else f"{review.confirm} {key}"}
    return {"y", "yes"} if key == "y" else {key}


def _is_for_another(typed: str, review: Review, key: str) -> bool:
    """Whether an answer would approve a review with another key. It may be an earlier one's, so it declines nothing."""
    word = typed.strip().lower()
    bare = word.rstrip(string.digits).strip()
    is_own = word in map(str.lower, _approving(review, key))
    return bool(word) and not is_own and bare in ("", "y", "yes", review.confirm.lower())


def _question(review: Review, key: str) -> str:
    if review.must_be_typed:
        return f"Type {min(_approving(review, key))} to go ahead: "
    return "Go ahead? [y/N]: " if key == "y" else f"Go ahead? Type {key} for yes [{key}/N]: "


def _exclusion(typed: str) -> str:
    """Returns what to hold back. The runner asks again if that names no change, so a slip declines nothing."""
    try:
        return exclusions.normalised(typed.strip("'")[:_LONGEST_EXCLUSION])
    except ValueError:
        return f"`hold {clean(typed)[:_LONGEST_EXCLUSION]}`".replace(" `", "`")


def _offer_to_hold(review: Review, name: str) -> None:
    if review.can_hold_back:
        output.note(tag(name) + _HOW_TO_HOLD, "quiet")


def _leave_open() -> NoReturn:
    """Exits, since the terminal is gone or Ctrl-D was pressed. That is no answer, and the review can wait."""
    output.note("\nThe review is still open: answer it in `tfstages`, or run `tfstages cancel`.")
    raise SystemExit(Exit.REFUSED)


def _read(seconds: float) -> str:
    if not select.select([sys.stdin], [], [], seconds)[0]:
        return ""
    return (os.read(sys.stdin.fileno(), 4096) or _leave_open()).decode(errors="replace")


@contextlib.contextmanager
def _key_by_key() -> Iterator[None]:
    """Has the terminal pass on each key at once, and echo none, so that its replies to probes stay unseen."""
    before = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):  # The terminal may be gone.
            termios.tcsetattr(sys.stdin, termios.TCSANOW, before)


class Asker:
    """Puts a job's reviews to the person at the terminal, and passes on the answers."""

    def __init__(self, control: JobControl) -> None:
        self._control = control
        self._freshness = Freshness(changes_keys=is_relayed)
        self._unfinished = ""  # the start of an escape sequence

    def ask(self, review: Review, name: str, *, show: Callable[[], None], is_open: Callable[[], bool]) -> None:
        """Shows a review, and returns once it is answered or no longer open. In a graph, `name` is its stage's."""
        output.status("")
        key = self._freshness.key_for(None, review.id)
        question = clean(tag(name) + _question(review, key))
        with _key_by_key():
            is_due = self._wait_for_quiet(name, is_open)
            show()
            _offer_to_hold(review, name)
            list(self._keys())  # What was typed while the plan was printed answers nothing.
            while is_due and (typed := self._read_line(question, name, is_open)) is not None:
                if key == "y" or not _is_for_another(typed, review, key):
                    self._answer(review, typed, key)
                    break
                output.note(f"{tag(name)}Type {min(_approving(review, key))} to approve. {WHY_KEYS_CHANGE}", "warning")
        if name:  # Another root's review can open at once.
            self._freshness.disturb(time.monotonic())

    def _answer(self, review: Review, typed: str, key: str) -> None:
        word = typed.strip()
        if review.can_hold_back and (held := _HOLD.fullmatch(word)):
            self._control.hold_back(review.id, _exclusion(held[1] or ""))
        else:
            self._control.answer(review.id, not _approving(review, key).isdisjoint((word, word.lower())))

    def _keys(self) -> Iterator[str]:
        """Yields the keys that have come, and notes each reply to a probe at its place among them."""
        keys, self._unfinished = _KEY.findall(self._unfinished + _read(_POLL_SECONDS)), ""
        if keys and _UNFINISHED.fullmatch(keys[-1]):
            self._unfinished = keys.pop()
        for key in keys:
            if _REPLY.fullmatch(key):
                self._freshness.replied(time.monotonic())
            else:
                yield key

    def _wait_for_quiet(self, name: str, is_open: Callable[[], bool]) -> bool:
        """Drops keys until they have stopped coming, and returns whether the review is still open."""
        has_told = False
        while is_open():
            if list(self._keys()):
                self._freshness.disturb(time.monotonic())
                if not has_told:
                    output.note(tag(name) + _TOO_SOON, "warning")
                has_told = True
            elif self._freshness.is_quiet(time.monotonic()):
                return True
        return False

    def _read_line(self, question: str, name: str, is_open: Callable[[], bool]) -> str | None:
        """Returns a line that was typed wholly after the question was seen, or None if the review closes first."""
        probe = PROBE if sys.stderr.isatty() and os.environ.get("TERM") != "dumb" else ""
        _echo(question + probe)
        self._freshness.probed(time.monotonic())
        typed, has_told = "", False
        while is_open():
            for key in self._keys():
                if not self._freshness.is_fresh(now := time.monotonic()):
                    self._freshness.disturb(now)
                    if not has_told or key in "\r\n":
                        output.note(f"\n{tag(name)}{_TOO_SOON} Wait a second, and answer again.", "warning")
                        _echo(question + probe)
                    typed, has_told = "", True
                elif key in "\r\n":
                    _echo("\n")
                    return typed
                else:
                    typed = _edited(typed, key)
        _echo("\n")
        return None


def _edited(typed: str, key: str) -> str:
    """Returns a line after one more key, and echoes the change."""
    if key == "\x04" and not typed:
        _leave_open()
    if key in ("\x7f", "\b", "\x15"):
        kept = "" if key == "\x15" else typed[:-1]
        _echo("\b \b" * (len(typed) - len(kept)))
        return kept
    if key.isprintable():
        _echo(key)
        return typed + key
    return typed
