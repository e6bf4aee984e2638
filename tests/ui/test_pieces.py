import pytest

from tfstages.model import events
from tfstages.model.review import Review
from tfstages.render.board import Board, Row
from tfstages.render.estimates import Estimates
from tfstages.render.timeline import timeline
from tfstages.ui.spans import fit, shorten, width_of, wrap

TEXTS = ["short", "  indented words " * 9, "x" * 200, "漢字 " * 40, "漢" * 61, "e\u0301" * 50, "a " + "b" * 70 + " c"]


@pytest.mark.parametrize("text", TEXTS)
def test_text_fits_any_width_and_wrapping_loses_nothing(text):
    for width in range(8, 90):
        rows = wrap([(text, ""), (" tail", "red")], width)
        assert max(map(width_of, rows)) <= width
        assert "".join(piece for row in rows for piece, _ in row).replace(" ", "") == text.replace(" ", "") + "tail"
        assert width_of(fit([(text, ""), ("tail", "red")], width)) == width
        assert width_of([(shorten(text, width), "")]) <= width


def test_the_timeline_leaves_out_pauses_but_not_overlaps():
    times = {"a": (100, 110), "b": (105, 120), "c": (5000, None)}
    periods, total = timeline([Row("", name, started=s, ended=e) for name, (s, e) in times.items()], now=5004)
    assert [(period.start, period.seconds) for period in periods] == [(0, 10), (5, 15), (20, 4)]
    assert total == 24


def test_an_estimate_comes_only_from_the_same_work():
    def step(seconds, **changes):
        yield events.StepStarted(1, "apply", "", "one", changes, at=0)
        for status, at in (("running", 1), ("done", seconds)):
            yield from (events.Progress("", name, status, at=at) for name in changes)
        yield events.StepEnded(1, True, at=seconds)

    estimates = Estimates(event for seconds in (600, 500, 9000) for event in step(seconds, a="create"))
    assert estimates.step(next(step(0, a="create"))) == 600
    assert estimates.step(next(step(0, a="create", b="create"))) == 599
    assert estimates.step(next(step(0, a="update"))) is None


def test_a_stage_is_not_charged_for_the_wait_at_its_review():
    stage = Board(
        [
            events.StageChanged("one", "planning", at=10),
            events.ReviewOpened(Review("Stage one"), waits=True, at=12),
            events.ReviewClosed(0, "approved", at=912),
            events.StageChanged("one", "done", at=915),
        ]
    ).stages["one"]
    assert stage.ended - stage.started == 5
