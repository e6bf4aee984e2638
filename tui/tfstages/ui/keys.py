"""The keys of the main screen, from which the help page and the command palette are made."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tfstages.render.present import Line, Parts

Hint = tuple[str, str]  # a key, and a word or two on what it does


class Key(NamedTuple):
    """A key, the action that it runs (a screen's `do_<action>` method), and its description in the help."""

    key: str
    action: str
    meaning: str


ACTING = (
    Key("a", "apply", "apply the pending stages"),
    Key("s", "apply_stage", "apply the selected stage"),
    Key("c", "apply_changed", "apply only the roots that have changed"),
    Key("p", "plan", "plan: show what each stage would do"),
    Key("d", "drift", "drift: show what was changed outside Terraform"),
    Key("r", "retry", "retry the selected resource, or the failed stage"),
    Key("t", "taint", "taint and retry the selected resource"),
    Key("u", "untaint", "untaint the selected resource"),
    Key("i", "import", "import an existing object as the selected resource"),
    Key("z", "roll_back", "roll back the selected resource or stage"),
    Key("Z", "roll_back_run", "roll back the run"),
    Key("D", "destroy", "destroy the selected stage, and what depends on it"),
    Key("S", "save_stages", "save an automatic run's rounds as a stages file"),
    Key("W", "end_watch", "end a watch early, and go on"),
    Key("x", "cancel", "cancel gracefully"),
    Key("X", "force", "force a cancel that does not finish"),
    Key("R", "recover", "recover from a killed run, an unsaved state or a lock"),
)
IN_A_GRAPH = (Key("w", "apply_with_needs", "apply the selected stage, with all that it needs"),)
LIVE = (
    Key("v", "review", "view the waiting review, or the last plan"),
    Key("o", "outputs", "outputs"),
    Key("E", "estate", "estate: every stage in every environment"),
    Key("h", "history", "history of runs; z there rolls back to a run"),
    Key("ctrl+r", "reread", "read the stages file and the state again"),
)
LOOKING = (
    Key("enter", "details", "details of the selection"),
    Key("l", "log_of_selection", "log of the selection, or of everything"),
    Key("f", "full_log", "log on the full screen"),
    Key("e", "next_error", "next failed or running resource; in the log, next error"),
    Key("/", "find", "filter by name, status or value; in the log, search"),
    Key("n", "next_match", "next match in the log"),
    Key("N", "previous_match", "previous match in the log"),
    Key("T", "timeline", "timeline: which resources took the time"),
    Key("?", "help", "help"),
    Key("q", "leave", "leave; a run goes on"),
)
PLAYING = (
    Key("space", "pause", "pause or play"),
    Key("+", "faster", "faster"),
    Key("-", "slower", "slower"),
    Key(".", "skip", "skip to the next thing that happens"),
    Key("0", "restart", "play from the start"),
)
_MOVING = (
    ("↑↓ j k", "move; PgUp PgDn by a page; g G to either end"),
    ("←→", "fold or unfold; in the log, scroll sideways"),
    ("Space", "fold or unfold; in the log, pause or follow"),
    ("Tab", "between the list and the log; in a plan, to the next change"),
    ("Esc", "back"),
    (": Ctrl-P", "command palette"),
    ("Ctrl-C", "leave; during a run, asks whether to leave or cancel"),
)
_NAMES = {"enter": "Enter", "escape": "Esc", "space": "Space", "tab": "Tab", "ctrl+r": "Ctrl-R", "down": "↓"}


def key_name(key: str) -> str:
    """Return a key's name as the user sees it."""
    return _NAMES.get(key, key)


def help_parts(groups: Iterable[tuple[str, Iterable[Key]]]) -> Iterator[Parts]:
    """Yield the lines of the help page: these titled groups of keys, then the keys that move."""
    listed = [(title, [(key_name(key.key), key.meaning) for key in keys]) for title, keys in groups]
    for number, (title, keys) in enumerate([*listed, ("Move", list(_MOVING))]):
        yield from ([[Line("")]] if number else [])
        yield [Line(title, "heading")]
        yield from ([Line(f"  {name:<10}", "busy"), Line(meaning)] for name, meaning in keys)
