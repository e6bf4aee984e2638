"""`--exclude` and a review's answer that holds a change back, in one root on the fake engine."""

import pytest

from support import approving
from support.approving import output
from support.stack import data, fails_while, full, lifecycle, short, traced
from tfstages.model import commands, events
from tfstages.render import held_back, summary
from tfstages.render.comment import comment

LAYOUTS = {
    "one stage": {"all": "rest"},
    "named stages": {"one": "db", "two": "app", "three": "other"},
    "named stages and the rest": {"one": "db", "two": "rest"},
    "rounds": {"all": "auto"},
}
layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


def shop(fake, version, *more, **db):
    fake.configure(
        data("db", input=version, **db),
        data("app", input=f"[{version}, terraform_data.db.id]"),
        data("other", input=version),
        *more,
    )


def exclude(*names):
    return {"exclude": tuple(map(full, names))}


def pending(fake):
    return {short(change.address): change.reason for change in fake.board().left_pending}


def deployed(fake, layout=None, **db):
    fake.stages(**layout or {"all": "rest"})
    shop(fake, 1, **db)
    fake.apply()
    return fake.state()


@layouts
@pytest.mark.parametrize("db", [{}, {"triggers_replace": 2}], ids=["update", "replacement"])
def test_the_rest_ships_and_a_later_apply_takes_what_waited(fake, layout, db):
    before = deployed(fake, layout)
    shop(fake, 2, **db)
    message = fake.apply(**exclude("db"))
    assert "Held back: terraform_data.db. Waiting for that: terraform_data.app." in message
    assert fake.state() == before | {"other": fake.state()["other"]} and fake.inputs()["other"] == 2
    assert pending(fake) == {"db": "", "app": "it depends on terraform_data.db"}
    assert fake.board().run.completed
    fake.apply()
    assert fake.inputs()["db"] == fake.inputs()["app"][0] == 2 and pending(fake) == {}


@layouts
def test_a_creation_is_held_back(fake, layout):
    fake.stages(**layout)
    shop(fake, 1)
    fake.apply(**exclude("db"))
    assert set(fake.state()) == {"other"}


@layouts
def test_what_a_held_resource_uses_is_not_destroyed(fake, layout):
    before = deployed(fake, layout)
    shop(fake, 2, triggers_replace=2)
    fake.apply(**exclude("app"))
    assert pending(fake) == {"app": "", "db": "terraform_data.app still uses it"}
    assert fake.state()["db"] == before["db"] and fake.inputs()["other"] == 2


@layouts
@pytest.mark.parametrize("name", ["db", "app"])
def test_neither_end_of_a_held_deletion_goes(fake, layout, name):
    deployed(fake, layout)
    fake.configure(data("other", input=2))
    fake.apply(**exclude(name))
    assert set(fake.state()) == {"db", "app", "other"} and fake.inputs()["other"] == 2
    fake.apply()
    assert set(fake.state()) == {"other"}


def test_a_user_moves_on_while_the_old_object_is_kept(fake):
    deployed(fake)
    fake.configure(data("new"), data("app", input="terraform_data.new.id"), data("other", input=1))
    fake.apply(**exclude("db"))
    state = fake.state()
    assert state["app"]["input"] == state["new"]["id"] and "db" in state


def test_nothing_waits_for_an_excluded_resource_that_does_not_change(fake):
    deployed(fake)
    fake.configure(data("db", input=1), data("app", input="[2, terraform_data.db.id]"), data("other", input=1))
    assert "Nothing was held back" in fake.apply(**exclude("db"))
    assert fake.inputs()["app"][0] == 2


def test_what_an_unchanged_excluded_resource_lives_in_is_not_replaced(fake):
    fake.stages(all="rest")
    for version in (1, 2):
        fake.configure(data("space", triggers_replace=version), data("app", depends_on="[terraform_data.space]"))
        message = fake.apply(**exclude("app") if version == 2 else {})
    assert "Waiting for terraform_data.app: terraform_data.space." in message and fake.steps() == []


@pytest.mark.parametrize(
    ("typed", "made"),
    [('web["b"]', ['web["a"]', "x"]), ("web", ["x"]), ("w*", ["x"]), ('*["a"]', ['web["b"]', "x"]), ("*", [])],
)
def test_keys_and_patterns(fake, typed, made):
    fake.stages(all="rest")
    fake.configure(data("web", for_each="{a = 1, b = 2}"), data("x"))
    fake.apply(**exclude(typed))
    assert sorted(fake.state()) == made


def test_a_module(fake):
    fake.stages(all="rest")
    fake.write("m/main.tf", data("a"), data("b"))
    fake.configure('module "m" {\n  source = "./m"\n}\n', data("x"))
    fake.apply(exclude=("module.m",))
    assert list(fake.state()) == ["x"]
    fake.apply(exclude=("module.m.terraform_data.a",))
    assert sorted(fake.state()) == ["module.m.b", "x"]


@pytest.mark.parametrize("command", [commands.Plan, commands.Apply])
@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("terraform_data.wbe", "Did you mean terraform_data.web?"),
        ('terraform_data.web["c"]', 'Did you mean terraform_data.web["'),
        ("aws_*", "names nothing"),
        ("net:terraform_data.web", "names no root"),
    ],
)
def test_an_exclusion_that_names_nothing_stops_before_any_change(fake, command, typed, words):
    fake.stages(one="x", two="web")
    fake.configure(data("web", for_each="{a = 1, b = 2}"), data("x"))
    message = fake.do(command(approval="yes", exclude=(typed,)), 2)
    assert f"--exclude {typed}" in message and words in message and fake.state() == {}
    fake.apply()
    assert len(fake.state()) == 3


def test_a_stage_brings_no_other_instances_and_keeps_its_dependencies(fake):
    fake.stages(one='web["a"] web["b"] x', two='web["c"]')
    fake.configure(
        data("base"), data("web", for_each="{a = 1, b = 2, c = 3}"), data("x", input="terraform_data.base.id")
    )
    fake.apply(stage="one", **exclude('web["a"]', "x"))
    assert sorted(fake.state()) == ["base", 'web["b"]']


def test_a_resource_that_cannot_be_planned_can_be_held_back(fake):
    deployed(fake)
    fake.configure(data("db", lifecycle("prevent_destroy = true"), triggers_replace=2), data("other", input=2))
    fake.apply(1)
    fake.apply(**exclude("db"))
    assert fake.inputs()["other"] == 2 and set(pending(fake)) == {"db", "app"}


def chain(fake):
    """Each count is unknown until the resource before it is applied."""
    fake.configure(
        data("net", input=2),
        data("hosts", count="terraform_data.net.output", input=1),
        data("app", count="terraform_data.hosts[0].output"),
        data("base", input=1),
        data("free", count="terraform_data.base.output"),
    )


@pytest.mark.parametrize(
    ("name", "made"),
    [("net", []), ("hosts", ["net"]), ("hosts[0]", ["hosts[1]", "net"]), ("hosts[1]", ["hosts[0]", "net"])],
)
def test_no_round_takes_it(fake, name, made):
    chain(fake)
    fake.apply(**exclude(name))
    assert sorted(fake.state()) == sorted(["base", "free[0]", *made]) and "app" in "".join(pending(fake))
    fake.apply()
    assert len(fake.state()) == 6


def test_a_key_that_only_a_round_shows_to_be_wrong_stops_before_its_block(fake):
    chain(fake)
    assert "names nothing" in fake.apply(2, **exclude("hosts[7]"))
    assert sorted(fake.state()) == ["base", "net"]


@pytest.mark.parametrize("again", [commands.Apply, commands.Retry])
def test_a_run_keeps_its_exclusions_until_it_is_complete(fake, again):
    fake.stages(all="rest")
    shop(fake, 1, data("flaky", fails_while("broken")))
    fake.signal("broken")
    fake.apply(1, **exclude("db"))
    fake.clear("broken")
    assert "Held back: terraform_data.db." in fake.do(commands.Plan())
    assert "Held back: terraform_data.db." in fake.do(again(approval="yes"))
    assert sorted(fake.state()) == ["flaky", "other"]
    fake.apply()
    assert len(fake.state()) == 4


def test_a_retry_takes_a_held_change_only_by_name(fake):
    fake.stages(all="rest")
    shop(fake, 1, data("flaky", fails_while("broken")))
    fake.signal("broken")
    fake.apply(1, **exclude("db"))
    message = fake.do(commands.Retry(approval="yes", addresses=(full("app"),)), 3)
    assert "terraform_data.app waits, since it depends on terraform_data.db" in message and "db" not in fake.state()
    fake.do(commands.Retry(approval="yes", addresses=(full("db"),)))
    assert "db" in fake.state()


@layouts
def test_a_held_replacement_does_not_lose_its_trigger(fake, layout):
    fake.stages(**layout)
    app = data("app", lifecycle("replace_triggered_by = [terraform_data.db]"), traced("app"))
    for version in (1, 2):
        fake.trace()
        fake.configure(data("db", input=version), app, data("other"))
        fake.apply(no_destroy=True, **exclude("app") if version == 2 else {})
    assert fake.inputs()["db"] == 2 and fake.trace() == []
    fake.apply()
    assert fake.trace() == ["-app", "+app"]


def test_what_differs_in_every_plan_is_still_applied_once(fake):
    fake.stages(one="clock", two="db app other", three="rest")
    clock = data("clock", traced("clock"), triggers_replace="timestamp()")
    shop(fake, 1, clock, data("user", input="terraform_data.clock.id"))
    fake.apply(**exclude("db"))
    assert fake.trace() == ["+clock"] and sorted(fake.state()) == ["clock", "other", "user"]


def test_a_move_is_refused_and_not_made(fake):
    before = deployed(fake)
    fake.configure(
        data("db", input=1), data("new"), "moved {\n  from = terraform_data.other\n  to = terraform_data.new\n}\n"
    )
    for name in ("new", "other"):
        assert "cannot be held back" in fake.apply(3, **exclude(name))
        assert fake.state() == before


@layouts
def test_outputs_are_written_unless_they_come_from_what_waits(fake, layout):
    fake.stages(**layout)
    for version in (1, 2):
        outputs = (
            output("fixed", version),
            output("db", "terraform_data.db.output"),
            output("o", "terraform_data.other.output"),
        )
        shop(fake, version, *outputs)
        fake.apply(**exclude("db") if version == 2 else {})
    assert {name: one["value"] for name, one in fake.raw_state()["outputs"].items()} == {"fixed": 2, "db": 1, "o": 2}
    assert "output.db" in pending(fake)


def test_no_null_is_written_for_the_output_of_a_held_creation(fake):
    fake.stages(all="rest")
    shop(fake, 1, output("fixed", 1), output("db", "terraform_data.db.id"))
    fake.apply(**exclude("db"))
    assert "db" not in fake.raw_state()["outputs"] and "output.db" in pending(fake)


def test_a_stage_that_rolls_itself_back_leaves_it_alone(fake):
    before = deployed(fake, {"all": {"targets": "rest", "on_failure": "rollback"}})
    shop(fake, 2, data("flaky", fails_while("broken")))
    fake.signal("broken")
    fake.apply(1, **exclude("db"))
    assert fake.state() == before


def test_a_stage_that_stays_empty_runs_no_gate(fake):
    fake.stages(one={"targets": "db", "before": ["false"], "wait": [{"command": "false", "timeout": "1s"}]}, two="rest")
    shop(fake, 1)
    fake.apply(**exclude("db"))
    assert list(fake.state()) == ["other"] and fake.board().stages["one"].note == "1 held back"


@layouts
def test_an_answer_holds_a_change_back_and_the_next_review_names_what_waits(fake, layout):
    before = deployed(fake, layout)
    shop(fake, 2, triggers_replace=2)
    fake.do(commands.Apply(), answers=[full("db"), True])
    first, second = (event.review for event in fake.events(events.ReviewOpened))
    assert first.can_hold_back and [short(change.address) for change in second.changes] == ["other"]
    assert [line.text.strip() for line in held_back.lines(second.held_back)] == [
        "held back, for later",
        "terraform_data.db (to replace): excluded",
        "terraform_data.app (to update): it depends on terraform_data.db",
    ]
    assert fake.state()["db"] == before["db"] and fake.inputs()["other"] == 2


@pytest.mark.parametrize("slip", ["terraform_data.nothing", "not an address"])
def test_an_answer_that_names_no_change_is_asked_again(fake, slip):
    fake.stages(all="rest")
    shop(fake, 1)
    fake.do(commands.Apply(), 3, answers=[slip, False])
    assert "names no change" in fake.events(events.ReviewOpened)[1].review.preface[0] and fake.state() == {}


@layouts
def test_the_approved_file_carries_the_exclusions(fake, layout):
    deployed(fake, layout)
    shop(fake, 2, output("fixed", 2))
    file = approving.review(fake, **exclude("db"))
    assert [change["address"] for change in file["changes"]] == [full("other")]
    text = comment(fake.board())
    assert "2 held back" in text and text.count("terraform_data.app (to update): it depends on terraform_data.db") == 1
    approving.apply(fake)
    assert fake.inputs()["db"] == 1 and fake.inputs()["other"] == fake.raw_state()["outputs"]["fixed"]["value"] == 2


def test_an_approved_apply_can_hold_back_more(fake):
    deployed(fake)
    shop(fake, 2)
    approving.review(fake)
    assert "no longer in the plan" not in approving.apply(fake, **exclude("db"))
    assert fake.inputs()["db"] == 1 and fake.inputs()["other"] == 2


@layouts
def test_other_work_ships_beside_a_rollbacks_hold(fake, layout):
    deployed(fake, layout)
    app = data("app", input="[1, terraform_data.db.id]")
    fake.configure(data("db", input='"bad"'), app, data("other", input=1))
    fake.apply()
    fake.roll_back(whole_run=True)
    fake.configure(data("db", input='"bad"'), app, data("other", input=2))
    assert "apply with --exclude terraform_data.db." in fake.apply(3)
    fake.apply(**exclude("db"))
    assert fake.inputs()["db"] == 1 and fake.inputs()["other"] == 2
    assert [hold["address"] for hold in summary.document(fake.board(), live=False)["holds"]] == [full("db")]
    assert "--reapply" in fake.apply(3)


@layouts
def test_a_rollback_returns_a_once_held_resource_to_its_own_old_values(fake, layout):
    before = deployed(fake, layout)
    shop(fake, 2, output("fixed", 2))
    fake.apply(**exclude("db"))
    fake.apply()
    assert fake.roll_back(whole_run=True) == {"db": "restored", "app": "restored"}
    assert fake.inputs() == {"db": 1, "app": before["app"]["input"], "other": 2}
    assert fake.raw_state()["outputs"]["fixed"]["value"] == 2


def test_the_run_that_held_something_back_can_be_rolled_back(fake):
    before = deployed(fake)
    shop(fake, 2)
    fake.apply(**exclude("db"))
    assert fake.roll_back(whole_run=True) == {"other": "restored"} and fake.state() == before


def test_status_says_what_is_pending(fake):
    deployed(fake)
    shop(fake, 2)
    fake.apply(**exclude("db"))
    fake.do(commands.Plan())
    assert "  terraform_data.db (to update): excluded" in [
        line.text for line in summary.status_lines(fake.board(), False)
    ]
    listed = summary.document(fake.board(), live=False)["held_back"]
    assert [(one["address"], one["action"]) for one in listed] == [(full("app"), "update"), (full("db"), "update")]
