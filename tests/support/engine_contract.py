"""What the runner relies on in an engine. The fake and the real engines pass the same tests.

A test file subclasses `EngineContract`, and provides a `bench` fixture and `hold_lock`.
"""

import dataclasses
import hashlib
import itertools
import json
from pathlib import Path

import pytest

from support.stack import data, fails_while, full, lifecycle, short, traced
from tfstages.terraform import diagnostics, stream
from tfstages.terraform.backend import Backend, read_backend
from tfstages.terraform.engine import EngineError, EngineSettings, PlanRequest, quiet

CREATE_FIRST = lifecycle("create_before_destroy = true")
PINNED = 'a["no-such-key"]'


class Bench:
    """One engine in the folder of a `Stack`. Addresses go in and come out without `terraform_data.`."""

    def __init__(self, engines, binary, stack):
        self.engines, self.stack = engines, stack
        self.configure = stack.configure
        self._numbers = itertools.count()
        (scratch := stack.folder / "scratch").mkdir()
        self.engine = engines.create(
            EngineSettings(binary, str(stack.root), stack.folder / "data", "default", stack.env, (), scratch, self)
        )

    def wants_stop(self):
        return False

    def change_settings(self, **settings):
        self.engine = self.engine.using(dataclasses.replace(self.engine.settings, **settings))

    def try_plan(self, targets=None, replace="", **options):
        """Saves a plan, and returns its errors. Addresses are space-separated."""
        self.file = self.engine.settings.scratch / f"{next(self._numbers)}.tfplan"
        targets = targets and tuple(map(full, targets.split()))
        request = PlanRequest(targets, tuple(map(full, replace.split())), **options)
        return self.engine.plan(request, self.file, quiet).failures()

    def plan(self, *arguments, **options):
        assert self.try_plan(*arguments, **options) == []
        return self.engine.show(self.file)

    def try_apply(self):
        """Applies the latest plan, and returns the transcript. `completed` then has the order of completions."""
        messages, self.output = [], self.file.with_suffix(".out")
        transcript = self.engine.apply(self.file, messages.append, self.output, has_ephemeral=False)
        self.completed = [f"{m.action} {short(m.address)}" for m in messages if m.type == "apply_complete"]
        return transcript

    def apply(self):
        assert self.try_apply().failures() == []
        return self.completed

    def deploy(self, *blocks):
        self.configure(*blocks)
        assert self.try_plan() == []
        return self.apply()

    def objects(self):
        """Returns the stored objects. The name of a deposed one ends in `#`."""
        return {short(item.address) + "#" * bool(item.deposed): item for item in self.engine.pull().objects}


def actions(plan):
    return {short(change.address): change.action for change in plan.changes}


def by_name(changes):
    return {short(change.address): change for change in changes}


def output(name, value):
    return f'output "{name}" {{\n  value = {value}\n}}\n'


def moved(old, new):
    return f"moved {{\n  from = {full(old)}\n  to = {full(new)}\n}}\n"


class EngineContract:
    def hold_lock(self, bench):
        """Returns a context manager, inside which someone else holds the state lock."""
        raise NotImplementedError

    def test_a_held_lock(self, bench):
        bench.configure(data("a"))
        bench.try_plan()
        with self.hold_lock(bench):
            assert diagnostics.lock_holder(bench.try_apply().failures(), "local")
            assert diagnostics.lock_holder(bench.try_plan(), "local")

    def test_another_roots_state_is_read_by_the_plan(self, bench):
        def publish(word):
            outputs = {"word": {"value": word, "type": "string"}}
            document = {"version": 4, "terraform_version": "1.0.0", "serial": 1, "lineage": "other", "outputs": outputs}
            bench.stack.write("other.tfstate", json.dumps(document))

        read = "data.terraform_remote_state.other"
        bench.configure(
            'data "terraform_remote_state" "other" {\n  backend = "local"\n  config = { path = "other.tfstate" }\n}',
            'variable "unit" { default = 1 }',
            data("a", input=f"sha1({read}.outputs.word)"),
            data("b", input="var.unit"),
            output("passed_on", f"{read}.outputs.word"),
        )
        assert "Unable to find remote state" in [error.summary for error in bench.try_plan()]
        publish("first")
        assert not bench.plan("b").outputs
        for target in (read, "a"):
            assert [one.address for one in bench.plan(target).outputs] == ["passed_on"]
        publish("second")
        bench.apply()
        assert bench.engine.show_state()[full("a")]["values"]["input"] == hashlib.sha1(b"first").hexdigest()
        graph = bench.engine.graph()
        assert (graph.dependencies([full("a")]), graph.dependents(["var.unit"])) == ({read}, {full("b")})

    def test_values_and_secrets(self, bench):
        (file := bench.stack.folder / "given.tfvars.json").write_text(json.dumps({"word": "given"}))
        bench.change_settings(var_files=(str(file),))
        bench.configure(
            'variable "word" { default = "unused" }',
            'variable "key" {\n  default = "hush"\n  sensitive = true\n}',
            'locals { first = "${terraform_data.a[0].input}!" }',
            data("a", count=2, input='"${var.word}-${count.index}"'),
            data("b", for_each='toset(["x"])', input="{ key = each.key, first = local.first, hidden = [var.key] }"),
            data("c", input="[for one in terraform_data.b : one.id]", depends_on="[terraform_data.a]"),
            data("d", input="timestamp()", triggers_replace="[1, true]"),
            output("all", "terraform_data.a[*].output"),
        )
        assert bench.engine.pull().objects == ()
        plan = bench.plan()
        changes = by_name(plan.changes)
        assert actions(plan) == dict.fromkeys(["a[0]", "a[1]", 'b["x"]', "c", "d"], "create")
        assert changes['b["x"]'].after["input"] == {"key": "x", "first": "given-0!", "hidden": ["hush"]}
        assert changes['b["x"]'].after_sensitive["input"] == {"hidden": [True]}
        assert changes["c"].after == {"input": [None], "triggers_replace": None}
        assert changes["c"].unknown == {"id": True, "input": [True], "output": True}
        assert (plan.variables, plan.sensitive_variables) == ({"word": "given", "key": "hush"}, {"key"})
        assert plan.resource_variables == {"word", "key"}
        assert plan.blocks["terraform_data.a"]["count_expression"] == {"constant_value": 2}
        assert plan.blocks["terraform_data.c"]["expressions"] == {"input": {"references": ["terraform_data.b"]}}
        assert plan.blocks["terraform_data.c"]["depends_on"] == ["terraform_data.a"]
        assert [(change.address, change.action) for change in plan.outputs] == [("all", "create")]

        transcript = bench.try_apply()
        state = bench.engine.pull()
        assert transcript.counts["add"] == 5
        assert transcript.ids == {address: item.id for address, item in state.managed.items()}
        assert (state.outputs, state.secrets) == ({"all": ["given-0", "given-1"]}, ("hush",))
        assert state.managed["terraform_data.c"].depends_on == ("terraform_data.a", "terraform_data.b")
        replayed = stream.Transcript()
        for line in bench.output.read_text().splitlines():
            replayed.note(stream.parse(line))
        assert replayed == transcript
        shown = bench.engine.show_state()["terraform_data.c"]["values"]
        assert shown["output"] == [transcript.ids['terraform_data.b["x"]']]
        assert bench.engine.graph().dependents(["terraform_data.a"]) == {"terraform_data.b", "terraform_data.c"}
        assert actions(bench.plan()) == {"d": "update"}

    def test_reasons(self, bench):
        def blocks(number):
            return (
                data("a", input=number),
                data("forced", triggers_replace=number),
                data("asked"),
                data("ignoring", lifecycle("ignore_changes = all"), input=number, triggers_replace=number),
                data("triggered", lifecycle("replace_triggered_by = [terraform_data.a]")),
                data("calm", lifecycle("replace_triggered_by = [terraform_data.a.id]")),
                data("counted", count=3 - number),
                data("keyed", for_each=f'toset(["{number}"])'),
            )

        bench.deploy(*blocks(1), data("gone"))
        bench.configure(*blocks(2))
        changes = by_name(bench.plan(replace="asked").changes)
        assert {name: (change.action, change.reason, change.forced_by) for name, change in changes.items()} == {
            "a": ("update", None, ()),
            "forced": ("replace", "replace_because_cannot_update", (("triggers_replace",),)),
            "asked": ("replace", "replace_by_request", ()),
            "triggered": ("replace", "replace_by_triggers", ()),
            "counted[1]": ("delete", "delete_because_count_index", ()),
            'keyed["1"]': ("delete", "delete_because_each_key", ()),
            'keyed["2"]': ("create", None, ()),
            "gone": ("delete", "delete_because_no_resource_config", ()),
        }
        assert changes["a"].unknown == {"output": True}
        assert diagnostics.trigger_is_not_in_plan(bench.try_plan(f"triggered {PINNED}"))

    def test_targets_and_pins(self, bench):
        def blocks(number):
            return (
                data("a", count=2, input=number),
                data("b", input=f"[terraform_data.a[0].input, {number}]"),
                data("c", input=number),
                output("near", "terraform_data.b.output"),
                output("far", "[terraform_data.b.output, terraform_data.c.output]"),
                output("fixed", number),
            )

        bench.deploy(*blocks(1))
        bench.configure(*blocks(2))
        assert actions(bench.plan("b", replace="c")) == dict.fromkeys(["a[0]", "a[1]", "b"], "update")
        nothing = bench.plan("typo")
        assert (nothing.considered, nothing.outputs, len(nothing.blocks), len(nothing.prior)) == ([], [], 3, 4)
        assert actions(bench.plan(f"b {PINNED}")) == {"b": "update"}
        assert bench.apply() == ["update b"]
        # Only OpenTofu updates an output that untargeted resources feed too.
        far = [[1, 2 if bench.engine.settings.binary.name == "OpenTofu" else 1], 1]
        assert bench.engine.pull().outputs == {"near": [1, 2], "far": far, "fixed": 1}

    def test_an_untargeted_deletion_is_planned_but_skipped(self, bench):
        user = data("b", depends_on="[terraform_data.a]")
        bench.deploy(data("a", count=2), user)
        bench.configure(data("a", count=1), user)
        assert actions(bench.plan("b")) == {"a[1]": "delete"}
        assert bench.apply() == []

    def test_order_of_replacements_and_destroy(self, bench):
        def blocks(number):
            return (
                data("a", traced("a"), triggers_replace=number),
                data("b", traced("b"), triggers_replace="terraform_data.a.id"),
                data("other"),
                output("of_a", "terraform_data.a.id"),
                output("of_b", "terraform_data.b.id"),
                output("of_other", "terraform_data.other.id"),
            )

        bench.deploy(*blocks(1))
        assert bench.deploy(*blocks(2)) == ["delete b", "delete a", "create a", "create b"]
        plan = bench.plan("a", destroy=True)
        assert actions(plan) == {"a": "delete", "b": "delete"}
        assert bench.apply() == ["delete b", "delete a"]
        assert " ".join(bench.stack.trace()) == "+a +b -b -a +a +b -b -a"
        assert (plan.outputs, set(bench.engine.pull().outputs)) == ([], {"of_a", "of_b", "of_other"})
        bench.try_plan(destroy=True)
        assert bench.apply() == ["delete other"]
        assert bench.engine.pull().outputs == {}

    def test_create_before_destroy(self, bench):
        def blocks(number):
            return (
                data("a", traced("a"), triggers_replace=number),
                data("b", CREATE_FIRST, fails_while("broken"), triggers_replace="terraform_data.a.id"),
            )

        bench.deploy(*blocks(1))
        assert bench.deploy(*blocks(2)) == ["create a", "create b", "delete b", "delete a"]
        assert bench.stack.trace() == ["+a", "+a"]  # A deposed object runs no destroy provisioner.
        bench.configure(*blocks(3))
        assert not bench.plan("a").changes[0].create_first
        bench.stack.signal("broken")
        bench.try_plan()
        assert not bench.try_apply().ok
        tainted = {name: item.tainted for name, item in bench.objects().items()}
        assert tainted == {"a": False, "a#": False, "b": True, "b#": False}
        bench.stack.clear("broken")
        changes = {(short(c.address), c.action, bool(c.deposed)) for c in bench.plan().changes}
        assert changes == {("a", "delete", True), ("b", "delete", True), ("b", "replace", False)}
        bench.apply()
        assert bench.objects().keys() == {"a", "b"}
        assert bench.stack.trace() == ["+a"]

    def test_a_failed_creation(self, bench):
        bench.stack.signal("broken")
        bench.configure(
            data("a", fails_while("broken"), traced("a")), data("b", input="terraform_data.a.id"), data("c")
        )
        bench.try_plan()
        transcript = bench.try_apply()
        (error,) = transcript.failures()
        assert (error.summary, error.address) == ("local-exec provisioner error", "terraform_data.a")
        assert (transcript.errored, transcript.summarised) == ({("terraform_data.a", "create")}, False)
        assert {name: item.tainted for name, item in bench.objects().items()} == {"a": True, "c": False}
        assert by_name(bench.plan().changes)["a"].reason == "replace_because_tainted"
        assert not bench.try_apply().ok
        assert (bench.completed, bench.stack.trace()) == (["delete a"], [])
        bench.engine.untaint("terraform_data.a")
        assert actions(bench.plan()) == {"b": "create"}

    def test_plans_that_fail(self, bench):
        kept = data("kept", lifecycle("prevent_destroy = true"))
        bench.deploy(kept)
        assert diagnostics.prevents_destroy(bench.try_plan(destroy=True), "terraform_data.kept")
        assert diagnostics.prevents_destroy(bench.try_plan(replace="kept"), "terraform_data.kept")
        bench.configure(
            kept,
            data("a"),
            data("b", count="length(terraform_data.a.id)"),
            data("c", for_each="toset([terraform_data.a.id])"),
        )
        errors = bench.try_plan()
        assert list(map(diagnostics.is_about_instances, errors)) == [True, True]
        assert actions(bench.engine.show(bench.file)) == {"a": "create"}
        assert not bench.try_apply().ok
        bench.configure(data("a", input="terraform_data.missing.id"))
        assert diagnostics.is_mistake_in_configuration(bench.try_plan())

    def test_moves(self, bench):
        bench.deploy(data("old"), data("single"), data("other"))
        bench.configure(data("new"), data("single", count=1), data("other"), moved("old", "new"))
        excluded = diagnostics.excluded_moves(bench.try_plan("other"))
        assert list(map(short, excluded)) == ["new", "old", "single"]
        expected = {"new": ("move", "terraform_data.old"), "single[0]": ("move", "terraform_data.single")}
        for plan in (bench.plan(), bench.plan("new old single", refresh_only=True)):
            assert {name: (c.action, c.previous) for name, c in by_name(plan.changes).items()} == expected
        assert bench.apply() == []
        assert bench.objects().keys() == {"new", "single[0]", "other"}

    def test_an_empty_plan_writes_metadata_and_makes_others_stale(self, bench):
        bench.deploy(data("a"), data("b"))
        bench.configure(data("a"), data("b", CREATE_FIRST, depends_on="[terraform_data.a]"))
        bench.try_plan()
        earlier, plan = bench.file, bench.plan()
        assert plan.changes == []
        bench.apply()
        for state in (plan.state_to_write, bench.engine.pull()):
            assert state.managed["terraform_data.b"].depends_on == ("terraform_data.a",)
            assert state.managed["terraform_data.a"].metadata["create_before_destroy"]
        bench.file = earlier
        assert diagnostics.plan_is_stale(bench.try_apply().failures())

    def test_a_copy_with_overrides_and_push(self, bench):
        bench.deploy(data("a", input=1), data("b", count=2))
        first = bench.engine.pull()
        backend = Backend("local", {}).seen_from_elsewhere(str(bench.stack.root))
        bench.stack.write("copy/main.tf", data("a", input=2), data("b", count=2))
        bench.stack.write("copy/z_override.tf", data("a", lifecycle("ignore_changes = all")), data("b", count=1))
        bench.stack.write("copy/backend_override.tf.json", backend.as_override())
        bench.change_settings(directory=str(bench.stack.root / "copy"))
        assert diagnostics.asks_for_init(bench.try_plan())
        assert bench.engine.init(quiet).ok
        assert read_backend(bench.engine.settings.data_dir) == backend
        assert bench.engine.workspaces() == ["default"]
        bench.try_plan()
        assert bench.apply() == ["delete b[1]"]
        stored = Path(backend.settings["path"])
        serial = json.loads(stored.read_text())["serial"]
        assert serial > first.serial

        (file := bench.stack.folder / "pushed.tfstate").write_bytes(first.raw)
        with pytest.raises(EngineError):
            bench.engine.push(file)
        file.write_text(json.dumps(json.loads(first.raw) | {"serial": serial + 1}))
        bench.engine.push(file)
        assert bench.engine.pull().managed == first.managed
        stored.write_text("{ cut")
        with pytest.raises(EngineError) as raised:
            bench.engine.pull()
        assert diagnostics.state_is_not_json(raised.value.errors)
