"""What reaches the terminal, and what never may."""

import re
import subprocess
import sys

import pytest

from support.journals import Recorder
from support.stack import data, run_on_create
from support.terminal import ESCAPE, Terminal
from tfstages.model import events
from tfstages.model.review import Change

SECRET = "hunter2-Zq9"
COLOUR = re.compile(rb"\x1b\[(?:[\d;]*;)?(?:3[0-8]|4[0-8]|9[0-7])(?:;[\d;]*)?m")
MIXED_COLOUR = re.compile(rb"[\[;][34]8;[\d;]+m")


def test_secrets_escape_sequences_and_markup_never_act_on_the_terminal(stack):
    stack.env["TF_VAR_password"] = SECRET
    stack.write("noise.sh", r"printf '\033]52;c;QQ==\007\033[31m[bold]loud[/x] %s\n' $TF_VAR_password")
    stack.configure(
        'variable "password" { sensitive = true }',
        data("base"),
        data(
            "a",
            run_on_create("sh noise.sh"),
            for_each='toset(["[/x]\\u001b[5m"])',
            input='{ password = var.password, user = "[red]ops", base = terraform_data.base.id }',
        ),
        data("top", depends_on="[terraform_data.a]"),
        'output "password" {\n value = var.password\n sensitive = true\n}',
        'output "on" {\n value = true\n sensitive = true\n}',
        'output "leak" { value = "is ${nonsensitive(var.password)} [b]" }',
    )
    stack.stages(one="rest")
    with Terminal.of(stack, columns=120, lines=40) as terminal:
        terminal.wait_for("Nothing has been changed")
        terminal.press("a", 'create terraform_data.a["[/x]', "input.password = (sensitive)", '"[red]ops"')
        terminal.press("y", "1 stage done")
        terminal.press("f", "[bold]loud[/x] (sensitive)")
        terminal.press("fj\r", "Attributes", "output.password = (sensitive)", 'output.user = "[red]ops"')
        assert re.search(r"Depends on\W+terraform_data.base\W+Needed by\W+terraform_data.top", terminal.text())
        terminal.press("qo", "password = (sensitive)", "on = (sensitive)", 'leak = "is (sensitive) [b]"')
    for forbidden in (SECRET.encode(), b"\x1b]", b"\x1b[5m"):
        assert forbidden not in terminal.received


def test_details_mask_what_only_a_providers_schema_marks(stack, providers):
    stack.env |= providers
    stack.configure('resource "random_password" "p" {\n length = 24\n special = false\n}')
    stack.stages(one="rest")
    stack.engine("init")
    stack.engine("apply", "-auto-approve")
    with Terminal.of(stack, lines=40) as terminal:
        terminal.wait_for("random_password.p", "in state")
        terminal.press("j\r", "result = (sensitive)", "length = 24")
    assert stack.state()["random_password.p"]["result"].encode() not in terminal.received


def test_a_crash_says_where_and_shows_no_value(one_stack):
    (stack := one_stack).configure(data("a"))
    stack.stages({"vars": {"password": SECRET}}, one="a")
    stack.write(
        "broken.py",
        """
        from tfstages.cli import main, screen

        def start(self, request, answers=()):
            variables = self._load().roots[""].vars
            raise KeyError(variables)

        screen.Client.start = start
        main.main()
        """,
    )
    with Terminal([sys.executable, "broken.py"], stack.root, stack.env, columns=160) as terminal:
        terminal.wait_for("a apply")
        terminal.press("a", "tfstages has a bug (KeyError)", "raise KeyError(variables)")
        assert terminal.wait_for_exit() == 1
    assert SECRET.encode() not in terminal.received
    assert b"\x1b[?1049l" in terminal.received


@pytest.fixture
def live(one_stack):
    run = Recorder(one_stack.store, {"one": "The first", "two": ""})
    run.apply("one", [f"a.b[{number}]" for number in range(30)])
    run.begin("two", ["a.c"])
    run.progress("failed", "a.c")
    yield run
    run.vanish()


@pytest.mark.parametrize(
    ("arguments", "env", "is_right"),
    [
        ((), {"NO_COLOR": "1"}, lambda sent: not COLOUR.search(sent)),
        ((), {"COLORTERM": "truecolor"}, lambda sent: COLOUR.search(sent) and not MIXED_COLOUR.search(sent)),
        (("--ascii",), {}, bytes.isascii),
        ((), {"TERM": "linux"}, bytes.isascii),
    ],
    ids=["no colour", "only the terminal's own colours", "ascii", "bare console"],
)
def test_it_suits_plain_terminals_through_a_resize(one_stack, live, arguments, env, is_right):
    with Terminal.of(one_stack, *arguments, env=env) as terminal:
        terminal.wait_for("1 failed", "q leave", without=["Timeline"])
        terminal.resize(200, 50)
        terminal.wait_for("Timeline", "a.b[10]", "q leave")
        assert {"a.c", "failed"} <= set(terminal.selected().split())
        terminal.press(":", "apply the pending stages")
        terminal.press(ESCAPE, "Timeline", without=["apply the pending stages"])
        terminal.resize(80, 24)
        terminal.wait_for("1 failed", "q leave", without=["Timeline"])
    assert is_right(terminal.received)


def test_a_y_typed_before_the_screen_opened_answers_nothing(one_stack, live):
    review = live.ask("two", [Change("a.db", "delete")])
    with Terminal.of(one_stack) as terminal:
        terminal.press("y\ry", "y approve")
        terminal.press("\r", "Enter never approves")
        assert live.job.control.answer_to(review.id) is None
        live.add(events.ReviewClosed(review.id, "timed out"))
        terminal.wait_for("Resources", without=["y approve"])


@pytest.mark.parametrize("command", ["status", "--help"])
def test_quick_commands_do_not_import_textual(one_stack, live, command):
    argv = [sys.executable, "-X", "importtime", "-m", "tfstages", command]
    imports = subprocess.run(argv, cwd=one_stack.root, capture_output=True, text=True, check=True).stderr
    assert "tfstages.cli.main" in imports
    assert not re.search(r"\b(textual|rich)\b", imports)


def test_without_a_terminal_it_says_so(one_stack, live):
    assert "needs a terminal" in one_stack.run(code=2).stderr
