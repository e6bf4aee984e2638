import pytest
from textual import events as terminal

from tfstages.model import events
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Attribute, Change, PolicyResult, Review
from tfstages.model.secrets import Secrets
from tfstages.runner.approval.review import describe
from tfstages.ui.screens.review import QUIET_SECONDS, key_clock

CHANGES = [
    Change("a.new", "create", stage="apps", attributes=[Attribute("size", None, "3")]),
    Change(
        "a.db",
        "replace",
        stage="apps",
        warning="its data is lost",
        attributes=[Attribute("zone", '"a"', '"b"', forces_replacement=True), Attribute("tier", '"s"', '"m"')],
        drift=[Attribute("tags.owner", '"ops"', '"dev"')],
    ),
]


@pytest.fixture
def run(record):
    return record()


def verdict(run, review):
    return (run.job.control.answer_to(review.id) or [None])[0]


async def test_it_says_what_forces_a_replacement_and_what_drifted_and_folds(run, screen):
    run.ask("apps", CHANGES)
    async with screen() as ui:
        text = await ui.shows('zone: "a" → "b"  # forces replacement', "changed outside the engine", "tags.owner")
        assert text.index("replace a.db") < text.index("create a.new")
        colours = {s.text: s.style.color.name for strip in ui.strips() for s in strip if s.style and s.style.color}
        assert (colours['"s"'], colours['"m"']) == ("red", "green")
        await ui.press("space")
        await ui.shows("# forces replacement", "its data is lost", "size = 3", without=["tier"])
        await ui.press("tab", "left")
        await ui.shows("create a.new", without=["size = 3"])
        await ui.press("c")
        await ui.shows("tier", "size = 3")


async def test_one_key_shows_all_that_was_left_out_and_keeps_the_place(run, screen):
    before, after = {"arn": "old-arn", "size": 1, "zone": "a"}, {"size": 2, "zone": "a"}
    raw = [ResourceChange(f"a.b[{number}]", "update", before, after, {"arn": True}) for number in range(30)]
    review = run.ask("apps", [describe(change, "", "apps", Secrets()) for change in raw])
    async with screen() as ui:
        await ui.shows("size: 1 → 2", "known after apply: arn", "1 unchanged", "e expand", without=["old-arn", "zone"])
        await ui.press("c", "c", *["tab"] * 20, "e")
        await ui.shows("a.b[20]", 'arn: "old-arn" → (known after apply)', 'zone = "a"', "e less", without=["unchanged"])
        await ui.press("e")
        await ui.shows("a.b[20]", "1 unchanged", without=["old-arn"])
    assert verdict(run, review) is None


async def test_a_long_review_says_how_much_is_below(run, screen):
    run.ask("apps", [Change(f"a.b[{number}]", "delete") for number in range(100)])
    async with screen() as ui:
        await ui.shows("100 to delete", "↓ 79 more")
        await ui.press("G")
        await ui.shows("a.b[99]", without=["more"])


async def test_only_a_fresh_y_approves(run, screen):
    async with screen() as ui:
        before = key_clock()
        review = run.ask("apps", CHANGES)
        await ui.shows("y approve")
        ui.app.press("y", before)
        await ui.shows("came too soon")
        held = before
        while held < key_clock() + 1:  # a key that has been repeating since then
            ui.app.press("y", held := held + QUIET_SECONDS / 4)
        ui.app.post_message(terminal.Paste("y"))
        await ui.press("Y", "enter")
        await ui.shows("Enter never approves")
        assert verdict(run, review) is None
        ui.app.press("y", held + 2 * QUIET_SECONDS)
        assert verdict(run, review) is True


async def test_a_y_that_a_stalled_link_delivers_late_does_not_approve_the_next_stage(run, screen):
    async with screen() as ui:
        ui.app.freshness.replied(key_clock())  # This terminal replies to probes.
        review = run.ask("apps", CHANGES)
        await ui.until(lambda: ui.app.freshness.awaits_reply)
        ui.app.press("y", key_clock() + 10)
        await ui.shows("came too soon")
        assert verdict(run, review) is None
        ui.app.freshness.replied(key_clock())
        ui.app.press("y", key_clock() + 20)
        assert verdict(run, review) is True


async def test_behind_tmux_over_ssh_no_review_takes_the_key_of_the_one_before(run, screen, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
    monkeypatch.setenv("TMUX", "/tmp/tmux-1/default,1,0")
    async with screen() as ui:
        for earlier, key in [("", "y"), ("y", "2"), ("2y", "3")]:
            review = run.ask("apps", CHANGES)
            await ui.shows(f"{key} approve")
            await ui.press(*earlier)
            assert verdict(run, review) is None and (f"Press {key} to approve" in ui.text()) == bool(earlier)
            await ui.press(key)
            assert verdict(run, review) is True
            run.add(events.ReviewClosed(review.id, "approved"))


@pytest.mark.parametrize("key", ["n", "escape"])
async def test_declining_leaves_the_list_as_it_was(run, screen, key):
    run.apply("apps", ["a.db"])
    review = run.ask("apps", [Change("a.db", "delete", stage="apps")])
    async with screen() as ui:
        await ui.shows("y approve")
        await ui.press(key)
        assert verdict(run, review) is False
        run.add(events.ReviewClosed(review.id, "declined"))
        run.end(3, "Declined.")
        await ui.shows("Declined.")
        assert ui.line("a.db").split()[2:4] == ["create", "done"]


async def test_declining_leaves_the_cursor_however_late_the_job_ends(run, screen):
    run.begin("apps", ["a.broken", "a.db"])
    run.progress("failed", "a.broken")
    async with screen() as ui:
        await ui.press("G")
        review = run.ask("apps", [Change("a.db", "delete", stage="apps")])
        await ui.shows("y approve")
        chosen = ui.app.main.resources.selection
        assert chosen.address == "a.db"
        run.add(events.ReviewClosed(review.id, "declined"))
        await ui.shows("Running apply")
        run.end(3, "Declined.")
        await ui.shows("Declined.")
        assert ui.app.main.resources.selection == chosen


async def test_it_does_not_open_under_fingers_that_are_typing(run, screen):
    async with screen() as ui:
        await ui.press(*"/deplo")
        review = run.ask("apps", CHANGES)
        await ui.shows("? apps")
        await ui.press(*"yment")
        await ui.shows("deployment", without=["y approve"])
        await ui.press("escape")
        await ui.shows("y approve")
        await ui.press("l")
        await ui.shows("A review is waiting", "v review")
        await ui.press("y", "?")
        await ui.shows("Go back with Esc")
        await ui.press("escape", "v")
        await ui.shows("y approve")
    assert verdict(run, review) is None


async def test_a_key_meant_for_one_review_never_answers_the_next(run, screen):
    first = run.ask("cluster", CHANGES)
    async with screen() as ui:
        await ui.shows("Stage cluster:")
        pressed = key_clock()
        run.add(events.ReviewClosed(first.id, "approved", "another terminal"))
        second = run.ask("apps", CHANGES)
        await ui.shows("Stage apps:")
        ui.app.press("y", pressed)
        ui.app.press("n", pressed)
    assert verdict(run, second) is None


async def test_a_destroy_needs_the_exact_name_and_then_y(run, screen):
    review = run.ask("apps", [Change("a.db", "delete")], confirm="apps")
    async with screen() as ui:
        await ui.shows("Type apps")
        await ui.press("y", "enter", *"app", "enter", *"apps")
        await ui.shows("to go on: apps")
        await ui.press("enter", "enter")
        await ui.shows("Enter never approves")
        assert verdict(run, review) is None
        await ui.press("y")
        assert verdict(run, review) is True


async def test_forcing_is_a_separate_explained_step(run, screen):
    async with screen() as ui:
        await ui.press("X")
        await ui.shows("Cancel with x first")
        await ui.press("x", "x")
        run.add(events.Cancelling())
        await ui.shows("X force")
        assert (run.job.control.cancel_requested, run.job.control.force_requested) == (True, False)
        await ui.press("X")
        await ui.shows("Forcing kills the engine", "y force")
        await ui.press("y")
        assert run.job.control.force_requested


async def test_what_the_policy_says_is_in_the_review(run, screen):
    review = Review("Stage apps", 1, "apps", CHANGES[:1], policy=[PolicyResult("infracost diff", "Monthly cost: +$41")])
    run.add(events.ReviewOpened(review, waits=True))
    async with screen() as ui:
        text = await ui.shows("policy passed: infracost diff", "Monthly cost: +$41")
        assert text.index("create a.new") < text.index("Monthly cost")
