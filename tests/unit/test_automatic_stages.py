"""Rounds, on the fake engine. A test that writes no stages file runs without one."""

import pytest

from support.stack import data, fails_while, lifecycle, traced
from tfstages.model import commands, events
from tfstages.render import saved_rounds

NET, HOST, APP = ("net", "net"), ("hosts", "hosts[0]"), ("app", "app[0]")


def chain(stack, *more, app=(), size=1, **net):
    """Each count is unknown until the resource before it is applied."""
    stack.configure(
        data("net", traced("net"), input=size, **net),
        data("hosts", traced("hosts"), count="terraform_data.net.output", input=1),
        data("app", *app, traced("app"), count="terraform_data.hosts[0].output"),
        *more,
    )


def reviews(stack):
    return [event.review for event in stack.events(events.ReviewOpened)]


def calls(stack):
    made = [name for name, _ in stack.engines.calls if name in ("plan", "apply")]
    stack.engines.calls.clear()
    return made


def test_each_round_is_a_stage_named_for_what_it_holds_and_its_review_says_what_waits(fake):
    chain(fake)
    assert fake.apply().startswith("3 stages done")
    assert fake.steps() == [NET, HOST, APP]
    first, second, last = reviews(fake)
    assert first.waiting[0].startswith("terraform_data.hosts waits for terraform_data.net (main.tf:")
    assert second.waiting[0].startswith("terraform_data.app waits for terraform_data.hosts (main.tf:")
    assert not last.waiting
    assert {name: stage.status for name, stage in fake.board().stages.items()} == dict.fromkeys(
        ("net", "hosts", "app"), "done"
    )


def test_a_root_that_needs_no_staging_costs_one_plan_and_one_apply(fake):
    fake.configure(data("a", input=1), data("b", input="terraform_data.a.output"))
    fake.apply()
    assert calls(fake) == ["plan", "apply"]
    assert not saved_rounds.can_save(fake.board())


def test_a_second_run_is_one_round(fake):
    chain(fake)
    fake.apply()
    chain(fake, data("extra"))
    calls(fake)
    fake.apply()
    assert calls(fake) == ["plan", "apply"]
    assert fake.steps() == [("all", "extra")]


def test_a_real_error_among_the_deferrals_applies_nothing(fake):
    fake.configure(data("kept", triggers_replace=1))
    fake.apply()
    chain(fake, data("kept", lifecycle("prevent_destroy = true"), triggers_replace=2))
    assert "Instance cannot be destroyed" in fake.apply(code=1)
    assert fake.state().keys() == {"kept"}


def test_declining_a_round_keeps_the_earlier_ones_and_the_next_apply_goes_on(fake):
    chain(fake)
    fake.do(commands.Apply(approval="ask"), code=3, answers=[True, False])
    assert fake.trace() == ["+net"]
    fake.apply()
    assert fake.steps() == [HOST, APP]
    assert fake.board().run.number == 1


@pytest.mark.parametrize("again", [commands.Apply, commands.Retry])
def test_a_failed_round_is_resumed_in_the_same_run(fake, again):
    chain(fake, app=[fails_while("down")])
    fake.signal("down")
    assert "Stage app failed" in fake.apply(code=1)
    fake.clear("down")
    fake.do(again(approval="yes"))
    assert fake.trace() == ["+net", "+hosts", "+app"]
    assert fake.board().run.number == 1
    assert [stage.name for stage in saved_rounds.of_run(fake.board()).stages] == ["net", "hosts", "app"]


def test_a_rollback_takes_the_last_round_and_then_the_whole_run(fake):
    chain(fake)
    fake.apply()
    fake.trace()
    assert fake.roll_back() == {"app[0]": "removed"}
    assert fake.roll_back(whole_run=True) == {"hosts[0]": "removed", "net": "removed"}
    assert fake.trace() == ["-app", "-hosts", "-net"]


def test_a_destroy_goes_through_the_rounds_in_reverse_even_after_a_later_run_of_one_round(fake):
    chain(fake)
    fake.apply()
    chain(fake, data("extra"))
    fake.apply()
    fake.do(commands.Destroy(approval="yes"))
    assert [step[0] for step in fake.steps()] == ["app", "hosts", "net"]
    assert fake.state() == {}


def test_replacing_what_an_unplannable_dependent_uses_is_beyond_yes(fake):
    chain(fake, triggers_replace=1)
    fake.apply()
    fake.trace()
    chain(fake, triggers_replace=2)
    assert "terraform_data.hosts" in fake.apply(code=3)
    assert fake.trace() == []
    fake.apply(allow_wider=True)
    assert fake.trace() == ["-net", "+net"]


def test_a_deletion_that_nothing_waits_for_is_left_until_its_dependent_can_be_planned(fake):
    fake.configure(data("old", traced("old")), data("user", count=1, input="terraform_data.old.id"))
    fake.apply()
    fake.configure(data("new", input=1), data("user", count="terraform_data.new.output", input=2))
    fake.apply()
    assert [set(step[1:]) for step in fake.steps()] == [{"new"}, {"old", "user[0]"}]


def test_what_differs_in_every_plan_is_applied_once(fake):
    chain(fake, data("migration", traced("migration"), triggers_replace="timestamp()"))
    fake.apply()
    assert fake.trace().count("+migration") == 1


def test_a_value_that_no_apply_makes_known_stops_the_run_and_is_named(fake):
    fake.configure(data("free"), data("never", count="timestamp()"))
    message = fake.apply(code=1)
    assert "No round can make progress: terraform_data.never still waits (main.tf:" in message
    assert fake.state().keys() == {"free"}


def test_a_plan_shows_the_first_round_and_what_waits(fake):
    chain(fake)
    fake.do(commands.Plan())
    assert fake.reviewed().keys() == {"net"}
    assert "terraform_data.hosts waits for terraform_data.net" in fake.board().previews[1].waiting[0]
    assert fake.state() == {}


def test_auto_in_a_file_follows_named_stages_and_runs_its_commands_once(fake):
    chain(fake)
    say = "echo {} >> $SIGNALS/trace".format
    fake.stages(base="net", top_up={"targets": "auto", "before": say("before"), "after": say("after")})
    fake.apply()
    assert fake.steps() == [("base", "net"), ("top_up-hosts", "hosts[0]"), ("top_up", "app[0]")]
    assert fake.trace() == ["+net", "before", "+hosts", "+app", "after"]


def test_on_failure_rollback_undoes_every_round_of_an_automatic_stage(fake):
    chain(fake, app=[fails_while("down")])
    fake.stages(base="net", rest={"targets": "auto", "on_failure": "rollback"})
    fake.signal("down")
    fake.apply(code=1)
    assert fake.state().keys() == {"net"}


@pytest.mark.parametrize("guard", ["protect", "no_destroy"])
def test_guards_hold_in_a_later_round(fake, guard):
    fake.configure(data("disk", count=2))
    fake.stages({"protect": ["terraform_data.disk"]} if guard == "protect" else {}, all="auto")
    fake.apply()
    fake.configure(data("size", input=1), data("disk", count="terraform_data.size.output"))
    assert "terraform_data.disk[1]" in fake.apply(code=3, no_destroy=guard == "no_destroy")
    assert fake.state().keys() == {"size", "disk[0]", "disk[1]"}


def test_the_saved_rounds_deploy_the_root_from_nothing(fake):
    chain(fake)
    fake.apply()
    fake.write("stages.yaml", saved_rounds.of_run(fake.board()).text)
    fake.do(commands.Destroy(approval="yes"))
    fake.apply()
    assert fake.steps() == [NET, HOST, APP]


def test_the_rounds_are_saved_of_a_run_that_began_with_other_stages(fake):
    chain(fake)
    fake.stages(everything="rest")
    fake.apply(code=1)
    fake.stages(all="auto")
    fake.apply()
    assert fake.history() == [(1, "completed")]
    assert len(saved_rounds.of_run(fake.board()).stages) == 3


def test_the_saved_rounds_do_not_name_what_the_run_deleted(fake):
    fake.configure(data("old"))
    fake.apply()
    chain(fake)
    fake.apply()
    assert "old" in fake.steps()[0]
    assert saved_rounds.of_run(fake.board()).stages[0].targets == ("terraform_data.net",)


def test_a_rollback_puts_back_a_deleted_instance_of_a_block_that_the_run_moved(fake):
    fake.configure(data("keys", input='["x", "y"]'), data("old", for_each="toset(terraform_data.keys.output)"))
    fake.apply()
    moved = "moved {\n  from = terraform_data.old\n  to = terraform_data.new\n}"
    fake.configure(data("keys", input='["x", "z"]'), data("new", for_each="toset(terraform_data.keys.output)"), moved)
    fake.apply()
    outcomes = fake.roll_back(whole_run=True)
    assert (outcomes['new["y"]'], outcomes['new["z"]']) == ("recreated", "removed")
    assert fake.state().keys() == {"keys", 'old["x"]', 'old["y"]'}


def test_a_replacement_waits_for_a_new_dependent_that_would_have_it_made_first(fake):
    fake.configure(data("base", triggers_replace=1))
    fake.apply()
    uses = {"count": "terraform_data.size.output", "input": "terraform_data.base.id"}
    heir = data("heir", lifecycle("create_before_destroy = true"), **uses)
    fake.configure(data("base", triggers_replace=2), data("size", input=1), heir)
    fake.apply()
    assert fake.steps()[0] == ("size", "size")
    assert fake.reviewed()["base"].create_first
