"""Help, history, and the question that Ctrl-C asks."""

from collections.abc import Iterator

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import ModalScreen
from textual.widgets import OptionList, Static

from tfstages.model.present import Line
from tfstages.ui import panels
from tfstages.ui.style import rule

# key, action, what it does. The help, the command palette and the bindings all come from this.
KEYS = (
    ("a", "apply", "apply the pending stages"),
    ("s", "apply_stage", "apply the selected stage"),
    ("p", "plan", "plan: show what each stage would do"),
    ("r", "retry", "retry the selected resource, or the failed stage"),
    ("t", "taint", "taint and retry the selected resource"),
    ("u", "untaint", "untaint the selected resource"),
    ("z", "roll_back", "roll back the selected resource or stage"),
    ("Z", "roll_back_run", "roll back the run"),
    ("D", "destroy", "destroy the selected stage"),
    ("x", "cancel", "cancel gracefully"),
    ("X", "force", "force a cancel that does not finish"),
    ("R", "recover", "recover from a killed run, an unsaved state or a lock"),
    ("enter", "details", "details of the selection"),
    ("l", "log_of_selection", "log of the selection, or of everything"),
    ("f", "full_log", "log on the full screen"),
    ("e", "next_error", "next failed or running resource; in the log, next error"),
    ("slash", "find", "filter by text or status; in the log, search (n, N: next, previous)"),
    ("h", "history", "history of runs"),
    ("question_mark", "help", "help"),
    ("q", "leave", "leave; a run goes on"),
)
SHOWN_AS = {"slash": "/", "question_mark": "?", "enter": "Enter"}


def help_lines() -> Iterator[Line]:
    yield Line("An action opens its plan. y approves it; n or Esc declines.")
    for key, _, meaning in KEYS:
        yield Line(f"  {SHOWN_AS.get(key, key):<7}{meaning}")
    yield Line("  ↑↓ j k g G move, Tab goes between the list and the log, Esc goes back")
    yield Line("  Space pauses the log, left and right show long lines, Ctrl-P lists the commands")


class LeaveOrCancel(ModalScreen[str]):
    DEFAULT_CSS = """
    LeaveOrCancel { align: center middle; }
    LeaveOrCancel Static { width: 58; padding: 1 2; border: ascii ansi_yellow; background: ansi_default; }
    """
    BINDINGS = [
        Binding("q,l", "dismiss('leave')", show=False),
        Binding("x,c", "dismiss('cancel')", show=False),
        Binding("escape", "dismiss('stay')", show=False),
    ]

    def compose(self) -> ComposeResult:
        choices = [("q", "leave, and let the run go on"), ("x", "cancel the run gracefully"), ("Esc", "stay")]
        lines = [Text.assemble((f"{key:<5}", "bold cyan"), meaning) for key, meaning in choices]
        yield Static(Text("\n").join([Text("A run is live. Leave or cancel?\n", "bold"), *lines]))


class History(ModalScreen[int | None]):
    DEFAULT_CSS = """
    History { background: ansi_default; }
    History OptionList, History OptionList:focus { height: 1fr; max-height: 100%; border: none; padding: 0; }
    History OptionList { text-wrap: nowrap; background: ansi_default; }
    History OptionList > .option-list--option-highlighted, History OptionList:focus > .option-list--option-highlighted {
        text-style: reverse; color: ansi_default; background: ansi_default;
    }
    """
    BINDINGS = [
        Binding("escape,q,h", "dismiss(None)", show=False),
        Binding("j", "move(1)", show=False),
        Binding("k", "move(-1)", show=False),
    ]

    def __init__(self, lines: list[str]) -> None:
        super().__init__()
        self._lines = lines

    def compose(self) -> ComposeResult:
        width = self.app.size.width
        yield Static(rule("History" if self._lines else "History: nothing has been run yet", width, "bold"))
        yield OptionList(*map(Text, self._lines))
        yield Static(panels.hints([("Enter", "open the run and its log"), ("Esc", "back")], width))

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        if self._lines:
            options.highlighted = max(0, min((options.highlighted or 0) + step, len(self._lines) - 1))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_index)
