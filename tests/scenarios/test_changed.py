"""`--changed`, and opening only the roots that a command needs."""

import shutil

import pytest

from support import approving
from support.estates import Estate, output, variable
from support.rollouts import Rollout, opened
from support.stack import data, fails_while, traced
from tfstages.model import commands, events
from tfstages.model.inputs import Source

PASSED = "--changed does not look for drift."


class Roots(Estate):
    """`app` takes an output of `net`, `dns` reads its state, and `logs` stands alone and calls a module."""

    def __init__(self, stack, top=None):
        super().__init__(stack)
        self.top = top
        self.net()
        self.configure(
            "app", variable("vpc"), data("a", fails_while("broken"), input="var.vpc", triggers_replace="var.vpc")
        )
        self.configure("dns", self.reader_of("net"), data("d", input="data.terraform_remote_state.net.outputs.vpc"))
        self.configure(
            "logs",
            'variable "days" { default = 1 }',
            'module "m" { source = "../shared" }',
            data("l", input="var.days"),
        )
        stack.write("shared/main.tf", data("s", input=1))
        self.write_stages()

    def write_stages(self, **logs):
        self.stages(self.top, net={}, app={"inputs": {"vpc": "net.vpc"}}, dns={"needs": ["net"]}, logs=logs)

    def net(self, *more, inner=1, vpc=1):
        self.configure("net", data("n", input=inner), output("vpc", vpc), *more)

    def taken(self, kind="apply", code=0, **fields):
        """Returns why each root was taken."""
        self.end = self.run(kind, code, changed=True, **fields)
        lines = (line for line in self.stack.events(events.Log) if line.text.startswith("Taking "))
        return {line.root: line.text.partition(": ")[2] for line in lines}


@pytest.fixture
def roots(fake):
    made = Roots(fake)
    assert set(made.taken().values()) == {"it has no record."}
    return made


def test_with_nothing_changed_no_engine_is_started(roots, fake):
    fake.engines.calls.clear()
    for kind in ("plan", "apply"):
        assert roots.taken(kind) == {}
        assert roots.end.message == f"No changes. Passed over 4 unchanged roots; {PASSED}"
    assert fake.engines.calls == []
    assert "attempted no change" in roots.run("rollback", 3).message


EDITS = {
    "a file": (
        lambda roots: roots.stack.write("logs/main.tf", (roots.folder("logs") / "main.tf").read_text(), "#"),
        "main.tf changed.",
    ),
    "a new file": (lambda roots: roots.stack.write("logs/more.tf", data("x")), "more.tf changed."),
    "a module": (lambda roots: roots.stack.write("shared/main.tf", data("s", input=2)), "../shared/main.tf changed."),
    "a new file in a module": (lambda roots: roots.stack.write("shared/x.tf", data("x")), "../shared/x.tf changed."),
    "a variable file": (
        lambda roots: roots.stack.write("logs/a.auto.tfvars", "days = 2"),
        "a.auto.tfvars, var.days changed.",
    ),
    "vars": (lambda roots: roots.write_stages(vars={"days": 2}), "var.days changed."),
    "env": (lambda roots: roots.write_stages(env={"REGION": "eu"}), "stages.yaml changed."),
    "--var": (lambda roots: setattr(roots.stack, "inputs_given", (Source({"days": "2"}),)), "var.days changed."),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_takes_its_root_alone_and_once(roots, fake, edit):
    change, reason = EDITS[edit]
    change(roots)
    assert (roots.taken(), opened(fake)) == ({"logs": reason}, ["logs"])
    assert roots.taken() == {}


def test_a_variable_in_the_environment_counts_only_where_it_is_declared(roots, monkeypatch):
    monkeypatch.setenv("TF_VAR_days", "3")
    assert roots.taken() == {"logs": "var.days changed."}
    monkeypatch.delenv("TF_VAR_days")
    assert roots.taken() == {"logs": "var.days changed."}


@pytest.mark.parametrize("kind", ["plan", "apply"])
def test_downstream_roots_follow_only_when_an_output_changes(roots, fake, kind):
    roots.net(inner=2)
    assert (list(roots.taken(kind)), opened(fake)) == (["net"], ["net"])
    roots.net(vpc=2)
    assert sorted(roots.taken(kind)) == ["app", "dns", "net"]
    assert roots.end.message.endswith(f"Passed over 1 unchanged root; {PASSED}")
    assert [roots.state()[name]["input"] for name in ("app.a", "dns.d")] == [2 if kind == "apply" else 1] * 2


def test_an_output_that_an_earlier_command_changed_is_followed_too(roots, fake):
    roots.net(vpc=2)
    assert (
        "These inputs have changed since they were applied: vpc of app." in roots.run("apply", 0, stage="net").message
    )
    assert opened(fake) == ["net"]
    assert roots.taken() == {
        "app": "the input vpc changed.",
        "dns": "the outputs of net, whose state it reads, changed.",
    }


def test_what_may_live_in_a_replaced_object_follows(roots):
    roots.net(data("box", traced("box"), triggers_replace=1))
    assert list(roots.taken()) == ["net"]
    roots.net(data("box", traced("box"), triggers_replace=2))
    assert sorted(roots.taken("plan")) == sorted(roots.taken()) == ["app", "dns", "net"]


def test_a_root_that_failed_or_was_rolled_back_is_taken(roots, fake):
    roots.net(vpc=2)
    fake.signal("broken")
    roots.taken(code=1)
    fake.clear("broken")
    assert roots.taken() == {"app": "it failed."}
    assert fake.history()[0] == (2, "completed")
    roots.run("rollback", 0, whole_run=True)
    taken = roots.taken("plan")
    assert (sorted(taken), taken["app"]) == (["app", "dns", "net"], "it was rolled back.")


def test_a_root_with_a_change_held_back_is_taken(roots):
    roots.net(data("x"), data("y"))
    roots.taken(exclude=("terraform_data.x",))
    assert roots.taken() == {"net": "changes are held back in it."}


def test_a_root_with_before_commands_is_always_taken(roots):
    roots.write_stages(before="true")
    assert roots.taken() == roots.taken() == {"logs": "its `before` commands could change anything."}


def test_a_root_that_uses_what_no_snapshot_holds_is_always_taken(fake):
    roots = Roots(fake, {"checkpoint_exclude": "*.bin"})
    for name in ("logs", "net"):
        fake.write(f"{name}/large.bin", "1")
    roots.net(data("x", input='"large.bin"'))
    roots.taken()
    assert roots.taken() == {"net": "it uses large.bin, which `checkpoint_exclude` leaves out."}


def test_a_return_to_a_run_that_opened_few_roots_leaves_the_others_as_they_were_then(roots):
    roots.write_stages(vars={"days": 2})
    roots.taken()
    roots.net(vpc=2)
    roots.taken()
    roots.run("rollback", 0, to_run=2)
    assert [roots.state()[name]["input"] for name in ("logs.l", "app.a", "dns.d")] == [2, 1, 1]


def test_an_approved_file_takes_the_roots_that_its_plan_took(roots, fake):
    roots.write_stages(vars={"days": 2})
    assert approving.review(fake, changed=True)["changed"]
    roots.net(inner=2)
    approving.apply(fake, changed=True)
    assert (opened(fake), roots.state()["logs.l"]["input"]) == (["logs"], 2)


def test_another_environments_variable_file_changes_nothing_here(fake):
    shop = Rollout(fake)
    fake.apply()
    fake.write("eu.tfvars", 'environment = "eu"\nsize = 4\n')
    fake.write("us.tfvars", '# a remark\nenvironment = "us"\n')
    fake.apply(changed=True)
    assert (opened(fake), shop.inputs("eu")["web"][1]) == (["eu"], 4)


def test_stage_repeats_takes_patterns_and_opens_only_what_it_needs(roots, fake):
    roots.run("apply", 0, stage=("l*", "app"))
    assert opened(fake) == ["app", "logs", "net"]
    roots.run("destroy", 0, stage=("logs", "d*"))
    assert sorted(roots.state()) == ["app.a", "net.n"]


@pytest.mark.parametrize("fields", [{"changed": True}, {"stage": "logs"}])
def test_a_fresh_clone_neither_initialises_nor_leases_the_other_roots(fake, team, fields):
    roots = Roots(fake, team.settings)
    roots.run("apply", 0)
    for folder in (fake.root / ".tfstages", *fake.root.glob("*/.terraform")):
        shutil.rmtree(folder)
    roots.write_stages(vars={"days": 2})
    before = {path: path.read_bytes() for path in team.files()}
    fake.engines.calls.clear()
    roots.run("apply", 0, **fields)
    assert [path.parent.name for path in fake.root.glob("*/.terraform")] == ["logs"]
    assert [name for name, _ in fake.engines.calls].count("init") == 1
    # Of what was there, only that root's lease and facts are written again.
    assert len({path.parent for path, content in before.items() if path.read_bytes() != content}) == 1
    assert fake.history() == [(2, "completed"), (1, "completed")]
    fake.do(commands.Rollback(approval="yes"))
    assert roots.state()["logs.l"]["input"] == 1
