import pytest

from support.operating import watching
from tfstages.model import events
from tfstages.model.review import Change
from tfstages.ui.recording import Recording
from tfstages.ui.screens.replay import Replay


@pytest.fixture
def lunch(record):
    """A review that waited for an hour, then a resource that took 100 seconds."""
    run = record(start=1_000_000)
    review = run.ask("cluster", [Change("a.b", "create", stage="cluster")])
    run.wait(3600)
    run.add(events.ReviewClosed(review.id, "approved"))
    run.apply("cluster", ["a.b"], seconds=100)
    run.end()
    return run


def test_work_plays_at_the_speed_and_waits_for_a_person_are_cut_short(lunch):
    wall = 0.0
    recording = Recording([lunch.job], 10, lambda: wall)

    def after(seconds):
        nonlocal wall
        wall += seconds
        recording.poll()
        return recording.board.rows["", "a.b"].status

    assert [after(0), after(0.2), after(0.2), after(9)] == ["planned", "planned", "running", "running"]
    recording.paused = True
    assert after(1000) == "running"
    recording.paused = False
    assert (after(1), recording.live, recording.now()) == ("done", False, 1_003_700)


async def test_its_keys_steer_the_playing_and_nothing_else(lunch):
    async with watching(lambda: Replay([lunch.job], "infra", 0.1)) as ui:
        await ui.shows("+ create a.b", "Playing at 0.1x")
        await ui.press("space", "+", "y", "n", "x")
        await ui.shows("Paused at 0.2x")
        await ui.press(".")
        await ui.shows("1 running", "Paused")
        await ui.press(".")
        await ui.shows("Replay ended", "1m40s")
        await ui.press("0")
        await ui.shows("+ create a.b", "Playing")
    assert lunch.job.control.answer_to(1) is None
    assert not lunch.job.cancel_requested
