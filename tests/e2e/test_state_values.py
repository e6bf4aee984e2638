"""The values that the screen shows for each resource, read from a real state."""

from support.stack import data
from support.terminal import Terminal


def test_browsing_shows_and_finds_values_but_never_a_secret(stack):
    secret = 'variable "token" {\n  default = "hunter2-hunter2"\n  sensitive = true\n}\n'
    stack.configure(secret, data("app", input='{ url = "https://app.test", token = var.token }'), data("other"))
    stack.stages(one="rest")
    stack.apply()
    with Terminal.of(stack) as terminal:
        terminal.wait_for("d drift")
        terminal.press("j", 'input.url = "https://app.test"', "input.token = (sensitive)", "output.token = (sensitive)")
        terminal.press("/app.test", "matching app.test in a value", without=["terraform_data.other"])
        terminal.press("\x15hunter2", "Nothing matches the filter.")
        assert b"hunter2-hunter2" not in terminal.received
