"""A rollout through environments in waves."""

import pytest

from support import approving
from support.fake_stack import FakeStack, kill
from support.rollouts import Rollout, opened
from support.stack import data
from tfstages.model import commands, events
from tfstages.model.inputs import Source


@pytest.fixture
def shop(fake):
    rollout = Rollout(fake)
    fake.apply()
    rollout.release(2)
    return rollout


def test_the_waves_go_in_order_and_commands_know_their_environment(fake):
    shop = Rollout(fake, after="echo $TFSTAGES_ENVIRONMENT >> $SIGNALS/trace")
    assert fake.apply() == "8 stages done."
    assert set(shop.releases().values()) == {1}
    first, second, *last = fake.trace()
    assert (first, second, sorted(last)) == ("dev", "staging", ["eu", "us"])


def test_a_failure_stops_the_later_waves_and_an_apply_resumes(shop, fake):
    fake.signal("broken-staging")
    assert "Not started: eu/base" in fake.apply(code=1)
    assert shop.releases() == {"dev": 2, "staging": 2, "eu": 1, "us": 1}
    fake.clear("broken-staging")
    fake.apply()
    assert (set(shop.releases().values()), fake.history()) == ({2}, [(2, "completed"), (1, "completed")])


def test_a_declined_review_stops_the_later_waves(shop, fake):
    fake.do(commands.Apply(), code=3, answers=[True, False])
    assert shop.releases() == {"dev": 2, "staging": 1, "eu": 1, "us": 1}


def test_env_opens_no_other_environment(shop, fake):
    (fake.root / "us.tfvars").unlink()
    for kind in ("plan", "apply", "rollback", "recover"):
        shop.run(kind, "staging")
        assert opened(fake) == ["staging"]


def test_destroy_needs_an_environment(shop, fake):
    for fields in ({}, {"stage": "apps"}):
        assert "needs --env" in shop.run("destroy", code=2, **fields)
    shop.run("destroy", "dev")
    shop.run("destroy", stage="eu/apps")
    assert shop.releases() == {"dev": None, "staging": 1, "eu": None, "us": 1}


@pytest.mark.parametrize("selected", [(), ("dev",)])
def test_two_environments_on_one_state_are_refused_before_any_change(fake, selected):
    shop = Rollout(fake, top={"backend_config": {"path": "one.tfstate"}})
    assert "dev and staging have the same state" in shop.run("apply", *selected, code=2)
    assert not (fake.root / "one.tfstate").exists()


def test_a_state_that_was_applied_as_another_environment_is_refused(fake):
    shop = Rollout(fake, ["dev", "prod"], top={"backend_config": "${environment}.tfbackend"})
    fake.write("prod.tfbackend", 'path = "one.tfstate"')
    shop.run("apply", "prod")
    (fake.root / "prod.tfbackend").rename(fake.root / "dev.tfbackend")
    assert "was last applied as prod" in shop.run("apply", "dev", code=2)


def test_a_rollback_of_one_environment_touches_no_other(shop, fake):
    fake.apply()
    shop.run("rollback", "dev", whole_run=True)
    assert shop.releases() == {"dev": 1, "staging": 2, "eu": 2, "us": 2}
    with shop.only("eu"):
        shop.run("rollback", stage="eu/apps")
    assert shop.releases() == {"dev": 1, "staging": 2, "eu": 1, "us": 2}
    with shop.only("us"):
        assert fake.history()[0] == (2, "completed")


def test_rollback_run_takes_back_the_whole_rollout(shop, fake):
    fake.signal("broken-eu")
    fake.apply(code=1)
    fake.clear("broken-eu")
    shop.run("rollback", whole_run=True)
    assert set(shop.releases().values()) == {1}
    assert {cell.outcome for name, cell in shop.cells().items() if name.endswith("apps")} == {"rolled back"}


def test_each_environment_has_its_own_newest_run(shop, fake):
    shop.run("apply", "eu")
    shop.release(3)
    shop.run("apply", "dev")
    assert "--env dev" in shop.run("rollback", code=3)
    shop.run("rollback", "eu")
    assert shop.releases() == {"dev": 3, "staging": 1, "eu": 1, "us": 1}


def test_an_environment_that_a_failed_rollout_did_not_reach_is_not_rolled_back(shop, fake):
    fake.signal("broken-dev")
    fake.apply(code=1)
    assert "attempted no change" in shop.run("rollback", "eu", code=3)


def test_a_failure_elsewhere_does_not_keep_an_environments_run_open(shop, fake):
    fake.signal("broken-staging")
    fake.apply(code=1)
    shop.release(3)
    shop.run("apply", "dev")
    shop.run("rollback", "dev")
    assert shop.releases()["dev"] == 2


def test_finishing_one_environment_does_not_complete_the_rollout(shop, fake):
    fake.signal("broken-staging")
    fake.apply(code=1)
    fake.clear("broken-staging")
    shop.run("apply", "staging")
    assert fake.history()[0] == (2, "incomplete")
    fake.apply()
    assert fake.history()[0] == (2, "completed")


def test_a_value_that_was_given_for_one_environment_reaches_no_other(shop, fake):
    fake.signal("broken-eu")
    fake.inputs_given = (Source({"size": "9"}),)
    shop.run("apply", "eu", code=1)
    fake.inputs_given = ()
    fake.clear("broken-eu")
    fake.apply()
    assert [str(shop.inputs(name)["web"][1]) for name in ("dev", "us")] == ["1", "1"]


def test_a_return_to_a_run_can_be_for_one_environment(shop, fake):
    shop.run("apply", "dev")
    shop.release(3)
    fake.apply()
    shop.run("rollback", "staging", to_run=1)
    assert shop.releases() == {"dev": 3, "staging": 1, "eu": 3, "us": 3}
    shop.run("rollback", to_run=2)
    assert shop.releases() == {"dev": 2, "staging": 1, "eu": 1, "us": 1}


def test_a_killed_rollout_is_recovered_in_the_environment_that_it_was_in(shop, fake):
    applies = iter([lambda: None, kill])
    fake.engines.before_apply = lambda: next(applies)()
    fake.apply(code=None)
    fake.engines.before_apply = None
    assert shop.cells()["staging/apps"].outcome == "interrupted"
    assert "Add --env staging" in shop.run("recover", "dev", code=3)
    shop.run("recover", "staging")
    fake.apply()
    assert set(shop.releases().values()) == {2}


def test_a_review_says_what_the_earlier_waves_run_and_how_its_plan_differs(shop, fake):
    fake.write("eu.tfvars", 'environment = "eu"\nsize = 4\n')
    fake.apply()
    said = shop.said()
    assert said["dev/apps"] == []
    assert said["staging/apps"] == ["dev: applied from these same files.", "This is the same plan as in dev."]
    assert said["eu/apps"] == [
        "dev, staging: applied from these same files.",
        "Compared with the plan in staging, apart from 1 change that they share:",
        "  terraform_data.web.input[1]: 4 here, unchanged in staging",
    ]


def test_it_says_that_from_the_records_when_the_earlier_waves_are_not_selected(shop, fake):
    shop.run("apply", "dev")
    shop.run("plan", "staging")
    assert shop.said()["staging/apps"] == ["dev: applied from these same files.", "This is the same plan as in dev."]
    shop.run("plan", "eu")
    assert shop.said()["eu/apps"][1:] == ["staging: applied from other files (run 1); main.tf changed since."]


def test_a_files_history_carries_over_when_it_gains_environments(fake):
    shop = Rollout(fake, ["dev", "prod"])
    fake.stages(
        {"backend_config": {"path": f"{shop.states}/prod"}, "var_files": "prod.tfvars"}, base="base", apps="rest"
    )
    fake.apply()
    shop.release(2, base=2)
    fake.apply()
    shop.write_stages()
    assert (shop.cells()["prod/apps"].run, shop.cells()["dev/apps"].outcome) == (2, "never applied")
    assert "no run has changed anything" in shop.run("rollback", "dev")
    shop.run("rollback", "prod", stage="apps")
    assert (shop.releases()["prod"], shop.inputs("prod")["base"]) == (1, 2)
    with shop.only("prod"):
        assert fake.history() == [(2, "partly rolled back"), (1, "completed")]


def test_inputs_stay_within_an_environment_forwards_and_back(fake):
    def write(value):
        block = 'terraform {\n  backend "local" {}\n}'
        fake.write(
            "net/main.tf",
            block,
            'variable "e" {}',
            data("a", input=f'"${{var.e}}-{value}"'),
            approving.output("o", "terraform_data.a.input"),
        )
        fake.write("app/main.tf", block, 'variable "o" {}', data("b", input="var.o"))

    state = {"backend_config": {"path": "${environment}.tfstate"}}
    write(1)
    net = {"dir": "net", "targets": "rest", "vars": {"e": "${environment}"}} | state
    fake.stages(
        {"environments": ["x", "y"]}, net=net, app={"dir": "app", "targets": "auto", "inputs": {"o": "net.o"}} | state
    )
    fake.apply()
    write(2)
    fake.apply()
    fake.environments = ("y",)
    fake.roll_back(whole_run=True)
    for name, value in (("x", "x-2"), ("y", "y-1")):
        fake.state_file = fake.root / "app" / f"{name}.tfstate"
        assert fake.inputs() == {"b": value}


def test_an_approved_rollout_can_be_applied_wave_by_wave(shop, fake):
    approving.review(fake)
    for name in ("dev", "staging"):
        with shop.only(name):
            approving.apply(fake)
    shop.release(3)
    with shop.only("eu"):
        approving.apply(fake, code=3)
    assert shop.releases() == {"dev": 2, "staging": 2, "eu": 1, "us": 1}


def test_colleagues_work_on_two_environments_at_once(fake, team):
    shop = Rollout(fake, top=team.settings)
    fake.apply()
    bob = FakeStack(fake.folder.parent / "bob")
    bob.signals, bob.settings = fake.signals, fake.settings
    other = Rollout(bob, top=team.settings)
    shop.release(2)
    other.release(3)
    once = iter([lambda: other.run("apply", "dev")])
    fake.engines.before_apply = lambda: next(once, lambda: None)()
    shop.stack.environments = ("eu",)
    fake.apply()
    assert shop.releases() == {"dev": 3, "staging": 1, "eu": 2, "us": 1}
    other.run("rollback", "eu")
    assert shop.releases()["eu"] == 1


def test_a_rollback_does_not_pass_over_an_environment_that_it_names(fake):
    shop = Rollout(fake, ["dev", "eu"])
    fake.apply()
    shop.release(2)
    shop.run("apply", "dev")
    shop.run("apply", "eu")
    assert "only some environments" in shop.run("rollback", "dev", "eu", code=3, whole_run=True)
    assert shop.releases() == {"dev": 2, "eu": 2}


def test_a_review_does_not_take_another_folder_for_these_same_files(fake):
    for name in ("dev", "eu"):
        fake.write(f"{name}/main.tf", data("a", input=1))
    fake.stages({"environments": ["dev", "eu"], "dir": "${environment}"}, all="rest")
    fake.apply()
    fake.write("eu/main.tf", data("a", input=2))
    fake.do(commands.Plan(changed=True))
    (review,) = (event.review for event in fake.events(events.Previewed))
    assert review.rollout == ["dev: up to date with its own folder, dev, which may lack this change (run 1)."]
