"""The estate as the records have it, and roots that have left the stages file."""

import json
import shutil

import pytest

from support.estates import Estate, output, variable
from support.fake_stack import kill
from support.rollouts import Rollout, opened
from support.stack import data, traced
from tfstages.model import commands, events
from tfstages.render import estate as drawing


def test_each_cell_has_its_commit_outcome_hold_and_edits(fake):
    shop = Rollout(fake)
    first = fake.commit()
    shop.run("apply", "dev", "staging", "eu")
    shop.release(2)
    second = fake.commit()
    shop.run("apply", "dev", "staging")
    shop.run("rollback", "staging")
    fake.engines.calls.clear()
    cells = {name: (one.outcome, one.commit, one.holds, one.changed) for name, one in shop.cells().items()}
    assert [cells[f"{name}/apps"] for name in shop.names] == [
        ("done", second, 0, []),
        ("rolled back", first, 2, []),
        ("done", first, 0, ["main.tf"]),
        ("never applied", None, 0, []),
    ]
    assert fake.engines.calls == []


def test_the_drift_that_a_plan_found_reaches_the_team_and_an_apply_clears_it(fake, team):
    shop = Rollout(fake, top=team.settings)
    fake.apply()
    fake.state_file = shop.states / "eu"
    fake.engines.altered[fake.state()["web"]["id"]] = lambda _: "by hand"
    fake.do(commands.Plan(drift=True))
    shutil.rmtree(fake.root / ".tfstages")
    assert {name: cell.drift for name, cell in shop.cells().items() if cell.drift != 0} == {"eu/apps": 1}
    shop.run("apply", "eu")
    assert shop.cells()["eu/apps"].drift is None


def test_the_table_fits_80_columns_in_blocks(fake):
    Rollout(fake, [f"production-{number}" for number in range(7)])
    fake.commit()
    fake.apply()
    view = fake.estate()
    lines = [line.text for line in drawing.table_lines(view, view.cells[0].at + 7300, 80)]
    assert max(map(len, lines)) <= 80
    assert "".join(lines).count(f"ok {view.cells[0].commit[:7]} 2h") == 14


@pytest.fixture(params=["local records", "a fresh clone"])
def gone(request, fake, team):
    """`old` took an input from `net`, and has left the file together with its folder and its module."""
    estate, top = Estate(fake), team.settings if request.param == "a fresh clone" else {}
    estate.servers = dict.fromkeys(["net", "old"])
    estate.configure("net", data("n"), output("id", "terraform_data.n.id"))
    estate.configure(
        "old",
        variable("net"),
        variable("name"),
        'module "m" { source = "../module" }',
        data("o", traced("old"), input="[var.net, var.name]"),
    )
    fake.write("module/main.tf", data("m"))
    fake.write("old/names.tfvars", 'name = "x"')
    estate.stages(top, net={}, old={"inputs": {"net": "net.id"}, "var_files": "names.tfvars"})
    estate.run("apply", 0)
    estate.stages(top, net={})
    for name in ("old", "module", *[".tfstages"] * bool(top)):
        shutil.rmtree(fake.root / name)
    estate.top = top
    return estate


def test_a_root_that_has_left_is_named_and_can_be_destroyed_without_its_folder(gone, fake):
    gone.run("plan", 0)
    assert [(one.root, one.stage, one.resources) for one in fake.events(events.Departed)] == [("old", "old", 2)]
    assert [one.root for one in fake.estate().departed] == ["old"]
    assert gone.run("destroy", 0, stage="old").message == "Destroyed 2 resources."
    assert (list(gone.state()), fake.trace(), opened(fake)) == (["net.n"], ["+old", "-old"], ["old"])
    assert fake.estate().departed == [] and not (fake.root / "old").exists()
    assert [outcome for _, outcome in fake.history()] == ["completed", "completed"]


def test_a_killed_destroy_of_it_is_recovered(gone, fake):
    fake.engines.before_apply = kill
    fake.do(commands.Destroy(approval="yes", stage="old"), code=None)
    fake.engines.before_apply = None
    gone.run("recover", 0)
    gone.run("destroy", 0, stage="old")
    assert list(gone.state()) == ["net.n"]


def test_protect_still_covers_it(gone, fake):
    gone.stages(gone.top | {"protect": "terraform_data.o"}, net={})
    gone.run("destroy", 3, stage="old")
    assert "old.o" in gone.state()


def test_a_root_that_has_only_moved_has_not_left(gone, fake):
    backend = f'terraform {{\n  backend "http" {{\n    address = "{gone.address_of("old")}"\n  }}\n}}\n'
    fake.write("new/main.tf", backend, data("o"))
    gone.stages(gone.top, net={}, new={})
    assert fake.estate().departed == []
    assert "no stage named old" in fake.do(commands.Destroy(approval="yes", stage="old"), code=2)


def test_an_environment_that_has_left_is_named_and_can_be_destroyed(fake):
    shop = Rollout(fake)
    fake.apply()
    shop.waves = ["dev", "eu"]
    shop.write_stages()
    assert sorted(one.stage for one in fake.estate().departed) == ["staging/apps", "us/apps"]
    with shop.only("dev"):
        assert fake.estate().departed == []
    shop.run("destroy", stage="us/apps")
    assert shop.releases() == {"dev": 1, "staging": 1, "eu": 1, "us": None}


def test_a_name_alone_does_not_destroy_a_departed_root_in_every_environment(fake):
    shop = Rollout(fake, ["dev", "eu"])
    fake.write("extra/main.tf", data("x", traced("x")))
    top = {"environments": shop.waves, "backend_config": {"path": f"{shop.states}/${{environment}}"}}
    top["var_files"] = "${environment}.tfvars"
    fake.write("extra/backend.tf", 'terraform {\n  backend "local" {}\n}')
    extra = {"targets": "rest", "dir": "extra", "backend_config": {"path": f"{shop.states}/x-${{environment}}"}}
    fake.stages(top, base="rest", extra=extra)
    fake.apply()
    fake.stages(top, base="rest")
    fake.apply()
    assert "needs --env" in shop.run("destroy", code=2, stage="extra")
    assert fake.trace() == ["+x", "+x"]
    shop.run("destroy", "dev", stage="ex*")
    assert (fake.trace(), [one.root for one in fake.estate().departed]) == (["-x"], ["eu/extra"])


def test_a_pattern_takes_an_environment_that_has_left_only_by_its_name(fake):
    shop = Rollout(fake, ["dev", "eu"])
    fake.apply()
    shop.waves = ["dev"]
    shop.write_stages()
    shop.run("destroy", code=2, stage="*")
    shop.run("destroy", stage="eu/*")
    assert shop.releases() == {"dev": 1, "eu": None}


def test_an_environment_is_named_though_it_was_never_opened_beside_the_others(fake):
    shop = Rollout(fake, ["dev", "eu"])
    shop.waves = ["eu"]
    shop.write_stages()
    fake.apply()
    for shop.waves in (["dev", "eu"], ["dev"]):
        shop.write_stages()
        shop.run("apply", "dev")
    assert [one.stage for one in fake.estate().departed] == ["eu/apps"]


@pytest.mark.parametrize("kept", [["a", "b"], ["a"]])
def test_the_state_that_a_move_left_behind_is_not_offered_for_a_destroy(fake, kept):
    estate = Estate(fake)
    estate.configure("net", data("n"))
    estate.configure("db", data("a", traced("a")), data("b"))
    estate.stages(net={}, db={})
    estate.run("apply", 0)
    estate.configure("store", data("a", traced("a")), *[data("b")] * ("b" in kept))
    state = json.loads(estate.raw("db"))
    state["resources"] = [one for one in state["resources"] if one["name"] in kept]
    fake.write("store/terraform.tfstate", json.dumps(state | {"lineage": "another"}))
    estate.stages(net={}, store={})
    estate.run("apply", 0)
    notices = list(map(drawing.departure, fake.estate().departed))
    assert len(notices) == ("b" not in kept) and not any("destroy" in notice for notice in notices)
    assert "store has" in estate.run("destroy", 3, stage="db").message
    assert fake.trace() == ["+a"]


def test_a_departed_root_is_not_destroyed_until_what_needed_it_has_been_applied_without_it(fake):
    estate = Estate(fake)
    estate.configure("base", data("n"), output("id", "terraform_data.n.id"))
    estate.configure("app", data("a"))
    estate.stages(base={}, app={"needs": ["base"]})
    estate.run("apply", 0)
    estate.stages(app={})
    assert "base when it was last applied" in estate.run("destroy", 3, stage="base").message
    estate.run("apply", 0)
    estate.run("destroy", 0, stage="base")
    assert list(estate.state()) == ["app.a"]


def test_the_rollback_of_a_failed_run_shows_no_hold_and_no_old_drift(fake):
    shop = Rollout(fake, ["dev"])
    fake.apply()
    fake.state_file = shop.states / "dev"
    fake.engines.altered[fake.state()["web"]["id"]] = lambda _: "by hand"
    fake.do(commands.Plan(drift=True))
    fake.engines.altered.clear()
    shop.release(2)
    fake.signal("broken-dev")
    shop.run("apply", code=1)
    fake.clear("broken-dev")
    shop.run("rollback", whole_run=True)
    assert drawing.marks(shop.cells()["dev/apps"]) == "*"
