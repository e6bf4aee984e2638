"""Asks for a review's answer at the plain prompt."""

import contextlib
import os
import re
import select
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from typing import NoReturn

import click

from tfstages.cli.output import output
from tfstages.local.job_control import JobControl
from tfstages.model import exclusions
from tfstages.model.errors import Exit
from tfstages.model.review import Review
from tfstages.model.text import clean
from tfstages.render.freshness import PROBE, Freshness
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


def _question(review: Review) -> str:
    if review.must_be_typed:
        return f"Type {review.confirm} to go ahead: "
    return "Go ahead? [y/N]: "


def _exclusion(typed: str) -> str:
    """Returns what to hold back. The runner asks again if that names no change, so a slip declines nothing."""
    try:
        return exclusions.normalised(typed.strip("'")[:_LONGEST_EXCLUSION])
    except ValueError:
        return f"`hold {clean(typed)[:_LONGEST_EXCLUSION]}`".replace(" `", "`")


def _offer_to_hold(review: Review, name: str = "") -> None:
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
        self._polled: int | None = None
        self._freshness = Freshness()
        self._unfinished = ""  # the start of an escape sequence

    def _answer(self, review: Review, typed: str) -> None:
        word = typed.strip()
        if review.can_hold_back and (held := _HOLD.fullmatch(word)):
            self._control.hold_back(review.id, _exclusion(held[1] or ""))
            return
        is_yes = word.lower() in ("y", "yes")
        self._control.answer(review.id, review.confirm in (word, word.lower()) if review.must_be_typed else is_yes)

    def poll(self, review: Review) -> None:
        """Asks while nothing else goes on. It never blocks for long, since another terminal may answer first."""
        if self._polled != review.id:
            self._polled = review.id
            output.status("")
            _offer_to_hold(review)
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the plan was shown answers nothing.
            _echo(clean(_question(review)))
        if typed := _read(_POLL_SECONDS):
            self._answer(review, typed)

    def closed(self, review: int) -> None:
        """Ends the line of a polled question that nobody answered."""
        if review == self._polled and not self._control.answer_to(review):
            _echo("\n")

    def ask(self, review: Review, name: str, *, show: Callable[[], None], is_open: Callable[[], bool]) -> None:
        """Shows a review that may come hard on another, and returns once it is answered or no longer open."""
        output.status("")
        with _key_by_key():
            is_due = self._wait_for_quiet(name, is_open)
            show()
            _offer_to_hold(review, name)
            if is_due and (typed := self._read_line(clean(tag(name) + _question(review)), name, is_open)) is not None:
                self._answer(review, typed)
        self._freshness.disturb(time.monotonic())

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
