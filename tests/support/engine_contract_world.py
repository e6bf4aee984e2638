"""The part of the engine contract that is about imports, modules, and objects that change outside the state."""

from support.engine_contract import PINNED, actions, by_name, output
from support.stack import data, full, lifecycle, run_on_destroy, short
from tfstages.runner.capture.config_files import module_folders
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import quiet


def _install(bench):
    home = bench.engine.settings.data_dir
    assert bench.engine.get(quiet, home).ok and bench.engine.init(quiet).ok
    return module_folders(home / "modules")


class WorldContract:
    """Its `bench` must be able to install the `local` provider."""

    def test_an_import(self, bench):
        def importing(name):
            return f'import {{\n  to = {full(name)}\n  id = "old-{name}"\n}}\n'

        bench.configure(data("a"), data("b", input="terraform_data.a.id"), data("c"), *map(importing, "ab"))
        assert actions(bench.plan("c")) == {"c": "create"}
        plan = bench.plan("b")
        found = {name: (change.action, change.importing) for name, change in by_name(plan.changes).items()}
        assert found == {"a": ("import", True), "b": ("update", True)}
        assert plan.prior.keys() == plan.state_to_write.managed.keys() == {full("a"), full("b")}
        assert (bench.try_apply().counts["import"], bench.completed) == (2, ["update b"])
        assert bench.engine.show_state()[full("b")]["values"]["input"] == bench.objects()["a"].id == "old-a"
        assert actions(bench.plan()) == {"c": "create"}
        bench.engine.forget(full("a"))
        assert actions(bench.plan("a")) == {"a": "import"}

    def test_a_file_that_drifts_or_vanishes_with_its_folder(self, bench):
        file, name = bench.stack.signals / "box" / "note", "local_file.note"

        def blocks(number, content="one"):
            return (
                data("box", run_on_destroy("rm -rf $SIGNALS/box"), triggers_replace=number),
                f'resource "local_file" "note" {{\n  filename = "{file}"\n  content = "{content}"\n'
                "  depends_on = [terraform_data.box]\n}\n",
            )

        bench.configure(*blocks(1))
        _install(bench)
        bench.deploy(*blocks(1))
        first = bench.objects()[name].id
        assert bench.deploy(*blocks(2)) == ["delete box", "create box"]
        assert name in bench.objects() and not file.exists()
        assert not bench.plan(refresh=False).changes and not bench.plan("box").drift
        plan = bench.plan()
        assert (actions(plan), plan.drift[name].action, name in plan.prior) == ({name: "create"}, "delete", False)
        bench.apply()
        assert (file.read_text(), bench.objects()[name].id) == ("one", first)
        bench.configure(*blocks(2, "two"))
        assert [(one.action, one.forced_by) for one in bench.plan().changes] == [("replace", (("content",),))]
        file.write_text("by hand")
        assert actions(bench.plan()) == {name: "create"}
        bench.configure(blocks(2)[0])
        assert not bench.plan().changes
        assert (bench.apply(), bench.objects().keys(), file.read_text()) == ([], {"box"}, "by hand")
        assert bench.engine.schema_facts()["terraform_data"].computed_only == ["id", "output"]

    def test_a_module(self, bench):
        def blocks(number, name="m"):
            return (
                data("a", input=number),
                data("first"),
                f'module "{name}" {{\n  source = "./inner"\n  word = terraform_data.a.input\n'
                "  depends_on = [terraform_data.first]\n}\n",
                data("reader", input=f"module.{name}.word"),
                data("last", depends_on=f"[module.{name}]"),
            )

        inner = data("x", input="var.word"), data("y", count=1), output("word", "terraform_data.x.input")
        bench.stack.write("inner/main.tf", 'variable "word" {}', *inner)
        bench.configure(*blocks(1))
        assert diagnostics.asks_for_init(bench.try_plan())
        assert _install(bench) == {"": ".", "m": "inner"}
        bench.deploy(*blocks(1))
        assert {name: set(map(short, item.depends_on)) for name, item in bench.objects().items()} == {
            "a": set(),
            "first": set(),
            "module.m.x": {"a", "first"},
            "module.m.y[0]": {"first"},
            "reader": {"a", "first", "module.m.x"},
            "last": {"a", "first", "module.m.x", "module.m.y"},
        }
        graph = bench.engine.graph()
        assert set(map(short, graph.dependents([full("a")]))) == {"module.m.x", "reader", "last"}
        assert graph.modules == {"module.m"}

        bench.configure(*blocks(2))
        plan = bench.plan("module.m")
        assert actions(plan) == {"a": "update", "module.m.x": "update"}
        assert plan.blocks["module.m.terraform_data.x"]["expressions"] == {"input": {"references": ["var.word"]}}
        assert actions(bench.plan(f"reader module.m.{full(PINNED).replace('.a[', '.x[')}")) == {"a": "update"}
        bench.stack.write("inner/z_override.tf", data("x", lifecycle("ignore_changes = all")))
        assert actions(bench.plan()) == {"a": "update"}

        bench.configure(*blocks(1, "n"), "moved {\n  from = module.m\n  to = module.n\n}\n")
        _install(bench)
        assert len(diagnostics.excluded_moves(bench.try_plan("a"))) == 4
        assert actions(bench.plan()) == {"module.n.x": "move", "module.n.y[0]": "move"}

    def test_a_count_that_rests_on_a_comparison_with_a_new_id(self, bench):
        size = "length(terraform_data.a.id)"
        bench.configure(data("a"), data("b", count=f"{size} > 0 ? 2 : 0"), data("c", count=f"{size} > 99 ? 2 : 1"))
        assert {error.summary for error in bench.try_plan()} == {"Invalid count argument"}
        assert actions(bench.plan("a")) == {"a": "create"}
        bench.apply()
        assert actions(bench.plan()) == {"b[0]": "create", "b[1]": "create", "c[0]": "create"}
