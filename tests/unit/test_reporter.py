"""Whatever reaches the journal is masked, and says which root and step it is about."""

import typing

import msgspec
import pytest

from support.stack import data
from tfstages.model import events
from tfstages.model.masking import masked
from tfstages.model.review import Attribute, Change, Review
from tfstages.model.secrets import Secrets
from tfstages.records.log_index import LogIndex
from tfstages.render.board import Board
from tfstages.runner.job.reporter import Reporter
from tfstages.terraform.diagnostics import Diagnostic

SECRET = "hunter22"
LEAK = f"a {SECRET}\x1b]52;c;x\x07"


@pytest.fixture
def secrets():
    known = Secrets()
    known.learn(SECRET)
    return known


def test_no_caller_has_to_mask(secrets, tmp_path):
    report = Reporter(secrets, lambda event: None, journal := tmp_path / "journal")
    change = Change("x_y.z", "update", reason=LEAK, reach=LEAK, warning=LEAK, attributes=[Attribute(LEAK, LEAK, LEAK)])
    review = Review(LEAK, changes=[change], later=[change], notes=[LEAK], warnings=[LEAK], concerns=[LEAK])
    report.emit(events.ReviewOpened(review, waits=False))
    report.emit(events.Undone([events.Result("x_y.z", "not restored", LEAK)]))
    report.emit(events.JobEnded(1, LEAK))
    report.errors([Diagnostic(LEAK, LEAK, file=LEAK, source=LEAK)])
    report.fault("locked", LEAK)
    report.waiting(LEAK)
    report.close()
    assert "a (sensitive)" in journal.read_text()
    assert SECRET not in journal.read_text() and "52;c" not in journal.read_text()
    assert review.concerns == [LEAK]


def test_a_new_field_is_masked_unless_it_is_declared_an_identifier(secrets):
    class Novel(msgspec.Struct):
        name: events.Identifier
        nested: dict[str, list[tuple[str, int]]]
        anything: typing.Any

    found = masked(Novel(SECRET, {SECRET: [(SECRET, 1)]}, [SECRET]), secrets)
    assert found == Novel(SECRET, {"(sensitive)": [("(sensitive)", 1)]}, ["(sensitive)"])


@pytest.mark.parametrize("kind", typing.get_args(events.Event), ids=lambda kind: kind.__name__)
def test_every_event_has_a_root_and_a_step(kind):
    assert {"root", "step"} <= set(kind.__struct_fields__)


def test_the_events_of_a_step_name_it_and_its_root(fake):
    for name in ("net", "app"):
        fake.write(f"{name}/main.tf", data("a"))
    fake.stages(net={"dir": "net", "targets": "rest"}, app={"dir": "app", "targets": "rest"})
    fake.apply()
    steps = {step.root: step.step for step in fake.events(events.StepStarted)}
    during = [e for e in fake.events(events.Log | events.Progress | events.StepEnded) if getattr(e, "address", True)]
    assert {(event.root, event.step) for event in during} == set(steps.items())
    assert all(event.root in steps for event in fake.events(events.StageChanged | events.ReviewClosed))


def test_interleaved_roots_keep_their_own_resources(tmp_path):
    changes = {"x_y.z": "create"}
    board = Board(
        [
            events.JobStarted(1, {"command": "apply"}, "", "", [], "1-a"),
            events.RunJoined(1, True, id="1-a"),
            events.StepStarted(1, "apply", "net", "net", changes),
            events.StepStarted(2, "apply", "app", "app", changes),
            events.StepEnded(1, True, [events.Effect("x_y.z", "created")], "net"),
            events.StepEnded(2, False, [events.Effect("x_y.z", "lost")], "app"),
        ]
    )
    assert {key: net.kind for key, net in board.run.changes.items()} == {
        ("net", "x_y.z"): "created",
        ("app", "x_y.z"): "lost",
    }
    index = LogIndex()
    for root in ("net", "app"):
        index.add(tmp_path, 0, 0, events.Log("", address="x_y.z", root=root))
    assert list(index.of_resource("app", "x_y.z")) == [1]
