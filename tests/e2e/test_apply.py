import json

import pytest

from support.stack import data, fails_while, lifecycle, traced
from support.variants import every_engine
from tfstages.model import events

CHAIN = (
    data("cluster", input="{ nodes = 2 }"),
    data("node", count="terraform_data.cluster.output.nodes", input='"node-${count.index}"'),
    data("pod", for_each="toset(terraform_data.node[*].output)", input="each.key"),
    'output "pods" { value = [terraform_data.cluster.output.nodes, length(terraform_data.pod)] }',
)


def three_stages(stack, *more, version="1", **stages):
    blocks = [data(name, traced(name), input=f'"{version}"') for name in "abc"]
    stack.configure(*blocks, *more)
    stack.stages(**{"one": "a", "two": "b", "three": "c"} | stages)


@every_engine(usually="terraform-1.5")
def test_a_chain_of_unknowns_fails_in_one_apply_and_succeeds_in_stages(make_stack, engine):
    stack = make_stack(engine)
    stack.configure(*CHAIN)
    stack.stages(cluster="cluster", nodes="node", pods="pod")
    assert "Invalid count argument" in stack.engine("apply", "-auto-approve", "-no-color", code=1).stderr

    preview = stack.run("plan", "--detailed-exitcode", code=4).stdout
    assert "Stage cluster: 1 to create" in preview
    assert "Stage nodes: waits for stage cluster" in preview
    assert "Stage pods: waits for stage nodes" in preview
    assert stack.state() == {}

    stack.apply()
    assert set(stack.state()) == {"cluster", "node[0]", "node[1]", 'pod["node-0"]', 'pod["node-1"]'}
    assert stack.raw_state()["outputs"]["pods"]["value"] == [2, 2]
    stack.assert_converged()
    assert "No changes" in stack.run("plan", "--detailed-exitcode").stdout
    assert stack.processes() == []


@pytest.mark.installed
@pytest.mark.both_engines
def test_a_failure_stops_the_run_and_applying_again_resumes_it(stack):
    three_stages(stack, data("flaky", fails_while("broken")), two="b flaky")
    stack.signal("broken")
    assert "terraform_data.flaky" in stack.apply(code=1).stderr
    assert stack.trace() == ["+a", "+b"]
    status = stack.json("status")
    assert [stage["status"] for stage in status["stages"]] == ["done", "failed", "pending"]
    assert (status["outcome"], status["errors"][0]["address"]) == ("failed", "terraform_data.flaky")

    stack.clear("broken")
    stack.apply()
    assert stack.trace() == ["+c"]
    stack.assert_converged()
    assert [(run["run"], run["outcome"]) for run in stack.json("history")] == [(1, "completed")]


@pytest.mark.fake_engine
def test_stages_can_be_chosen(one_stack):
    three_stages(stack := one_stack)
    stack.apply("--stage", "two")
    assert set(stack.state()) == {"b"}
    stack.apply("--until", "one")
    assert set(stack.state()) == {"a", "b"}
    stack.apply("--from", "three")
    assert set(stack.state()) == {"a", "b", "c"}
    assert "Did you mean three?" in stack.apply("--stage", "thre", code=2).stderr
    stack.apply("--stage", "one", "--until", "two", code=2)
    stack.apply("--from", "three", "--until", "one", code=2)
    stack.apply("--stage", "", code=2)


@pytest.mark.fake_engine
def test_with_neither_yes_nor_a_terminal_it_shows_the_plan_and_refuses(stack):
    three_stages(stack)
    result = stack.run("apply", code=3)
    assert "+ create terraform_data.a" in result.stdout
    assert "--yes" in result.stderr
    assert stack.state() == {}


@pytest.mark.fake_engine
def test_the_closing_plan_leaves_unstaged_resources_alone(stack):
    three_stages(stack, data("stray"))
    result = stack.apply()
    assert "In no stage" in result.stdout
    assert "terraform_data.stray" in result.stdout
    assert set(stack.state()) == {"a", "b", "c"}
    stack.run("plan", "--detailed-exitcode")


@pytest.mark.fake_engine
def test_the_closing_plan_applies_outputs(stack):
    three_stages(stack)
    stack.apply()
    three_stages(stack, 'output "all" { value = "${terraform_data.a.output}${terraform_data.c.output}" }')
    stack.run("plan", "--detailed-exitcode", code=4)
    stack.apply()
    assert stack.raw_state()["outputs"]["all"]["value"] == "11"
    stack.assert_converged()


@pytest.mark.fake_engine
def test_dependencies_in_no_stage_or_in_the_rest_are_pulled_in_and_labelled(stack):
    stack.configure(data("base"), data("a", input="terraform_data.base.id"), data("other"))
    stack.stages(one="a", last="rest")
    stack.apply("--stage", "one")
    assert set(stack.state()) == {"base", "a"}
    assert "dependency" in stack.reviewed()["base"].reach


@pytest.mark.fake_engine
def test_reaching_a_stage_that_was_not_asked_for_needs_allow_wider(stack):
    stack.configure(data("a"), data("b", input="terraform_data.a.id"))
    stack.stages(one="a", two="b")
    assert "terraform_data.a" in stack.apply("--stage", "two", code=3).stderr
    assert stack.state() == {}
    stack.apply("--stage", "two", "--allow-wider")
    assert set(stack.state()) == {"a", "b"}


def test_exactly_the_reviewed_plan_is_applied(stack):
    stack.configure(data("a", input='"reviewed"'))
    stack.stages(one="rest")
    stack.run("apply", "--detach")
    stack.next_review()
    stack.configure(data("a", input='"edited"'), data("b"))
    stack.answer()
    assert stack.wait_for_end().code == 0
    assert stack.inputs() == {"a": "reviewed"}


def test_a_stale_plan_is_made_and_reviewed_again(stack):
    stack.configure(data("a"), data("b"), data("c"))
    stack.stages(one="rest")
    stack.engine("apply", "-auto-approve", "-target=terraform_data.c")
    stack.run("apply", "--detach")
    stack.next_review()
    stack.engine("apply", "-auto-approve", "-target=terraform_data.a")
    theirs = stack.state()["a"]["id"]
    assert len(stack.answer().changes) == 2
    assert [change.address for change in stack.answer().changes] == ["terraform_data.b"]
    assert stack.wait_for_end().code == 0
    assert stack.state()["a"]["id"] == theirs
    stack.assert_converged()


@pytest.mark.fake_engine
@pytest.mark.parametrize("edited", [False, True])
def test_a_late_approval_plans_again_and_asks_only_if_the_changes_differ(one_stack, edited):
    stack = one_stack
    stack.configure(data("a", input='"first"'))
    stack.stages({"plan_max_age": "0s"}, one="rest")
    stack.run("apply", "--detach")
    stack.next_review()
    if edited:
        stack.configure(data("a", input='"second"'))
    stack.answer()
    if edited:
        assert stack.answer().edited == ["main.tf"]
        assert stack.answer(False).changes[0].attributes[0].after == '"second"'
    assert stack.wait_for_end().code == (3 if edited else 0)
    assert stack.inputs() == ({} if edited else {"a": "first"})
    _, _, afterwards = stack.run("logs").stdout.partition("credentials may have expired")
    assert afterwards.count("Plan: 1 to add") == (2 if edited else 1)


def test_pending_moves_are_settled_in_a_first_step_of_their_own(stack):
    stack.configure(data("a"), data("old", input="1"), data("counted"))
    stack.stages(one="a", two="rest")
    stack.apply()
    before = stack.state()
    moved = "moved {\n from = terraform_data.old\n to = terraform_data.new\n}"
    stack.configure(data("a", input="2"), data("new", input="2"), data("counted", count="1"), moved)
    assert "moved from terraform_data.old" in stack.run("plan").stdout

    stack.apply("--stage", "one")
    first = stack.events(events.ReviewOpened)[0].review
    assert {change.action for change in first.changes} == {"move"}
    after = stack.state()
    assert (after["new"], after["counted[0]"]) == (before["old"], before["counted"])
    assert after["a"]["input"] == 2


def test_a_deletion_waits_for_a_later_stage_to_let_go(stack):
    stack.configure(data("net", traced("net")), data("app", traced("app"), triggers_replace="terraform_data.net.id"))
    stack.stages(one="net", two="app")
    stack.apply()
    stack.trace()
    stack.configure(data("net", traced("net"), count="0"), data("app", traced("app"), triggers_replace='"none"'))

    assert "terraform_data.app" in stack.apply("--stage", "one", code=3).stderr
    assert stack.trace() == []
    stack.apply()
    order = stack.trace()
    assert order.index("-app") < order.index("-net")
    assert "delete order" in stack.reviewed()["app"].reach
    stack.assert_converged()


@pytest.mark.parametrize("create_first", [True, False])
def test_a_replacement_keeps_the_engines_order(stack, create_first):
    def configure(version):
        setting = lifecycle(f"create_before_destroy = {str(create_first).lower()}")
        net = data("net", traced("net"), setting, triggers_replace=version)
        stack.configure(net, data("app", traced("app"), triggers_replace="terraform_data.net.id"))

    configure(1)
    stack.stages(one="net", two="app")
    stack.apply()
    stack.trace()
    configure(2)
    stack.apply()
    staged = stack.trace()
    configure(3)
    stack.engine("apply", "-auto-approve")
    assert staged == stack.trace()


def test_awkward_keys_and_folders_round_trip(make_stack):
    stack = make_stack("terraform", "dépôt with spaces")
    keys = ['a "quoted".key', "new\nline", "é $${x} [/b]", "back\\slash"]
    stack.configure(data("k", for_each=f"toset({json.dumps(keys, ensure_ascii=False)})"))
    stack.stages(one="k")
    stack.apply()
    before = stack.state()
    names = [row["address"] for row in stack.json("status")["resources"]]
    assert len(names) == len(before) == 4
    stack.run("retry", "--taint", "--yes", *names)
    assert all(attributes["id"] != before[name]["id"] for name, attributes in stack.state().items())
    assert set(stack.roll_back("--run").values()) == {"recreated"}


@pytest.mark.fake_engine
def test_json_output_is_only_json(one_stack):
    three_stages(stack := one_stack)
    planned = json.loads(stack.run("-f", "stages.yaml", "--json", "plan").stdout)
    assert planned["pending"]
    assert [step["changes"][0]["address"] for step in planned["steps"]] == [f"terraform_data.{name}" for name in "abc"]
    stream = [json.loads(line) for line in stack.apply("--json", "-f", "stages.yaml").stdout.splitlines()]
    assert (stream[0]["type"], stream[-1]["type"], stream[-1]["code"]) == ("job_started", "job_ended", 0)
    assert stack.json("status", "-f", "missing.yaml", code=2)["type"] == "error"


@pytest.mark.both_engines
def test_a_variable_given_twice_takes_the_stages_files_value(stack):
    stack.configure('variable "x" {}\nvariable "y" {}', data("a", input="[var.x, var.y]"))
    stack.write("terraform.tfvars", 'x = "automatic"')
    stack.env["TF_VAR_y"] = "environment"
    stack.stages({"vars": {"x": "one", "y": "two"}}, one="a")
    stack.apply()
    assert stack.inputs() == {"a": ["one", "two"]}


def test_an_update_that_turns_out_to_change_nothing_is_no_failure(stack):
    def configure(version):
        stack.configure(data("a", input=f'["same", {version}]'), data("b", input="terraform_data.a.output[0]"))

    stack.stages(one="a b")
    configure(1)
    stack.apply()
    configure(2)
    stack.apply()
    assert stack.reviewed()["b"].action == "update"
    assert stack.inputs() == {"a": ["same", 2], "b": "same"}
