"""The screen's questions: a missing variable's value, and the ID to import."""

from tfstages.model import commands, events
from tfstages.model.inputs import Source


async def test_missing_variables_are_asked_for_and_the_command_goes_on(record, screen, desk):
    def lacking():
        run = record()
        missing = [events.Variable("key", "", True, "The [/x] key"), events.Variable("size", "app")]
        run.add(events.JobEnded(1, "No value.", missing=missing))
        run.vanish()
        return run.job

    desk.jobs = [lacking]
    async with screen() as ui:
        await ui.press("a")
        await ui.shows("var.key needs a value. The [/x] key", "Value (hidden):")
        await ui.press(*"swordfish")
        await ui.shows("•" * 9, without=["swordfish"])
        await ui.press("enter", "3")
        await ui.shows("app: var.size", "Value: 3", without=["swordfish"])
        await ui.press("enter")
        await ui.shows("noted 2")
    assert desk.requests == [commands.Apply()] * 2
    assert desk.answers == (Source({"key": "swordfish"}, root=""), Source({"size": "3"}, root="app"))


async def test_what_exists_already_can_be_imported(record, screen, desk):
    run = record()
    run.begin("apps", ["aws_iam_role.app"])
    run.progress("failed", "aws_iam_role.app")
    run.add(events.Problem("EntityAlreadyExists", "", "", "apps", "aws_iam_role.app"), events.StepEnded(1, False))
    run.end(1, "Stage apps failed.")
    async with screen() as ui:
        await ui.shows("i import")
        await ui.press("i", *"quit", "escape", "i", "enter")
        await ui.shows("needs an ID")
        await ui.press("i", *"a/Z", "enter")
        await ui.shows("noted 1")
    assert desk.requests == [commands.Import(addresses=("aws_iam_role.app",), root="", id="a/Z")]


async def test_what_is_in_the_state_cannot(failed_run, screen, desk):
    async with screen() as ui:
        await ui.press("i")
        await ui.shows("not in the state first", without=["i import"])
    assert desk.requests == []
