"""The screen in a rollout: the environments, a watch, and the estate."""

import time

from tfstages.model import commands, events
from tfstages.model.estate import Cell, DepartedRoot, EstateView

ENVIRONMENTS = ["dev", "staging", *(f"prod-{number}" for number in range(8))]


async def test_a_watch_counts_down_and_a_key_ends_it_after_a_question(record, screen):
    run = record()
    run.add(
        events.StageChanged("apps", "watch", root=""),
        events.Waiting("Watching stage apps", time.time() + 600, 7, root=""),
    )
    async with screen() as ui:
        await ui.shows("left. Watching stage apps", "W end watch")
        await ui.press("W")
        await ui.shows("End the watch of stage apps?")
        assert run.job.control.watch_ended_by(7) is None
        await ui.press("y")
        await ui.until(lambda: run.job.control.watch_ended_by(7))


async def test_the_estate_of_200_roots_scrolls_both_ways_and_acts_on_a_cell(desk, screen):
    cells = [
        Cell(f"{name}/stage-{number}", name, name, "done", "abcdef0123", time.time() - 7300, 4, "ana")
        for name in ENVIRONMENTS
        for number in range(20)
    ]
    cells[-1] = Cell(
        "prod-7/stage-19",
        "prod-7",
        "prod-7",
        "rolled back",
        "1234567890",
        time.time() - 90,
        5,
        "bo",
        2,
        ["[b]main.tf"],
        3,
        time.time(),
    )
    desk.estate = lambda: (EstateView([[name] for name in ENVIRONMENTS], cells, [DepartedRoot("old", "old", 3)]), "")
    async with screen() as ui:
        await ui.press("E")
        await ui.shows(
            "✓ abcdef0 2h", "dev/stage-0: done 2 hours ago, in run 4 by ana", "old has left", without=["prod-7"]
        )
        await ui.press("G", *["right"] * 9)
        await ui.shows("↶ 1234567 1m *H~3", "[b]main.tf", "A rollback holds 2 changes", without=["staging"])
        await ui.press("z")
        await ui.until(lambda: desk.requests)
    assert desk.requests == [commands.Rollback(stage="prod-7/stage-19")]
