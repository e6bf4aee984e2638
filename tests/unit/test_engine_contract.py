"""The engine contract on the fake, and what only the fake can do."""

import contextlib

import pytest

from support.engine_contract import Bench, EngineContract, actions
from support.engine_contract_world import WorldContract
from support.fake_engine import FakeEngines
from support.stack import Stack, data, lifecycle, run_on_create, traced
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EVERYTHING, EngineError, quiet

HTTP = 'terraform {\n  backend "http" {\n    address = "http://state.invalid"\n  }\n}'


@pytest.fixture
def bench(tmp_path):
    engines = FakeEngines()
    return Bench(engines, engines.find(None, {}, ""), Stack(tmp_path, "fake"))


class TestFakeEngine(EngineContract, WorldContract):
    @contextlib.contextmanager
    def hold_lock(self, bench):
        bench.engines.lock_holder = "1234"
        yield


def test_an_http_lock_can_be_forced(bench):
    bench.configure(HTTP, data("a"))
    assert bench.engine.init(quiet).ok
    bench.engines.lock_holder = "1234"
    bench.engine.force_unlock(diagnostics.lock_holder(bench.try_plan(), "http").id)
    bench.plan()
    assert bench.apply() == ["create a"]
    assert bench.objects().keys() == {"a"}
    assert not (bench.stack.root / "terraform.tfstate").exists()


def test_a_refused_write_leaves_a_state_to_push(bench):
    bench.deploy(data("a"))
    bench.configure(data("a"), data("b"))
    bench.plan()
    bench.engines.refuses_writes = True
    assert bench.try_apply().failures()[0].summary == "Failed to save state"
    with pytest.raises(EngineError):
        bench.engine.push(bench.stack.root / "errored.tfstate")
    assert bench.objects().keys() == {"a"}
    bench.engines.refuses_writes = False
    bench.engine.push(bench.stack.root / "errored.tfstate")
    assert bench.objects().keys() == {"a", "b"}


def test_a_killed_apply_saves_nothing(bench):
    bench.configure(data("a"), data("b", input="terraform_data.a.id"))
    bench.plan()
    bench.engines.dies_after = "terraform_data.a"
    assert (bench.try_apply().code, bench.completed, bench.objects()) == (-9, ["create a"], {})


def test_calls_are_listed_and_before_apply_runs_first(bench):
    bench.engines.before_apply = lambda: bench.engine.pull()
    bench.deploy(data("a"))
    assert bench.engines.calls == [("plan", EVERYTHING), ("apply", None), ("pull", None)]


def test_destroy_false_forgets(bench):
    def block(number):
        return data("a", lifecycle("destroy = false"), traced("a"), count=3 - number, triggers_replace=number)

    bench.deploy(block(1))
    bench.configure(block(2))
    plan = bench.plan()
    assert (actions(plan), plan.changes[0].forgets_old) == ({"a[0]": "replace", "a[1]": "forget"}, True)
    bench.apply()
    assert actions(bench.plan(destroy=True)) == {"a[0]": "forget"}
    bench.apply()
    assert (bench.objects(), bench.stack.trace()) == ({}, ["+a"] * 3)


def test_a_write_only_argument_is_only_in_the_configuration(bench):
    bench.deploy(data("a", secret_wo='"one"'))
    bench.configure(data("a", secret_wo='"two"'))
    plan = bench.plan()
    assert (plan.changes, plan.considered[0].after["secret_wo"]) == ([], None)
    assert "secret_wo" in plan.blocks["terraform_data.a"]["expressions"]
    assert b'"one"' not in bench.engine.pull().raw


def test_an_altered_object_is_drift_until_it_is_updated(bench):
    bench.engines.new_id = lambda: "17"
    bench.deploy(data("a", input=1))
    bench.engines.altered["17"] = lambda value: "by hand"
    plan = bench.plan()
    assert (actions(plan), plan.drift["terraform_data.a"].after["input"]) == ({"a": "update"}, "by hand")
    bench.apply()
    assert not bench.plan().drift


@pytest.mark.parametrize(
    "block",
    [
        'module "m" { source = "example/m/aws" }',
        'resource "random_id" "a" {}',
        data("a", input='upper("a")'),
        data("a", input="path.module"),
        data("a", lifecycle("ignore_changes = [input]")),
        data("a", run_on_create("true")),
    ],
)
def test_anything_outside_the_subset_is_refused(bench, block):
    with pytest.raises(NotImplementedError, match="The fake engine does not support"):
        bench.deploy(block)
