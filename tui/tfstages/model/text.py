"""Making other people's text safe to show, and small phrases used everywhere."""

import difflib
import re
import time
from collections.abc import Iterable, Sequence
from typing import Annotated

# An address, a name or an ID, which code looks things up by. Every other string in an event is masked.
Identifier = Annotated[str, "identifier"]

_ESCAPE_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?|[ -/]*[0-~])"
_CONTROL_OR_BIDI = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_UNSAFE = re.compile(f"{_ESCAPE_SEQUENCE}|{_CONTROL_OR_BIDI}")


def without_controls(text: str) -> str:
    """Returns text without whatever a terminal would act on instead of showing. Newlines and tabs stay."""
    return _UNSAFE.sub("", text)


def clean(text: str) -> str:
    """Returns text that is fit to show: no control characters, and spaces for tabs."""
    return without_controls(text).expandtabs(4)


def did_you_mean(word: str, known: Iterable[str], closeness: float = 0.6) -> str:
    """Returns a sentence that suggests the closest known word, or nothing if none is close."""
    close = difflib.get_close_matches(word, sorted(known), n=1, cutoff=closeness)
    return f" Did you mean {close[0]}?" if close else ""


def count(number: int, noun: str) -> str:
    """Returns a number with its noun, such as `1 stage` or `2 stages`."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def named(noun: str, names: Sequence[str], most: int = 8) -> str:
    """Returns a noun, in the plural if need be, and the names, such as `stages a, b`."""
    return f"{noun}{'s' if len(names) > 1 else ''} {listing(names, most)}"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Returns names with commas between them, and a count of those beyond the first `most`."""
    ordered = list(dict.fromkeys(names))
    more = f" and {len(ordered) - most} more" if len(ordered) > most else ""
    return ", ".join(ordered[:most]) + more


def headed(text: str) -> str:
    """Returns the first line of some text, with an ellipsis if more follows."""
    first, _, rest = text.strip().partition("\n")
    return f"{first} …" if rest else first


def duration(seconds: float) -> str:
    """Returns a time span such as `45s`, `2m05s` or `1h30m`."""
    minutes, rest = divmod(max(0, int(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def age(seconds: float) -> str:
    """Returns a time span in its largest unit, such as `45 seconds` or `3 days`."""
    for unit, length in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return count(int(seconds // length), unit)
    return count(max(0, int(seconds)), "second")


def moment(at: float) -> str:
    """Returns a time that means the same to a reader anywhere."""
    return time.strftime("%Y-%m-%d at %H:%M UTC", time.gmtime(at))


def labelled(root: str, address: str) -> str:
    """Returns an address, led by its root's label if that root has one."""
    return f"{root}: {address}" if root else address
