"""What a rollback does with each kind of change, and what it reports."""

import pytest

from support.backends import use_backend
from support.stack import data, fails_while, held_until, lifecycle, run_on_create, run_on_destroy, traced
from tfstages.model import events

pytestmark = pytest.mark.usefixtures("backend")


@pytest.fixture
def backend(request, stack):
    """The two take turns. Never the default workspace, which a copy that had lost its way would find."""
    block = 'terraform {\n backend "local" {}\n}'
    if len(request.node.name) % 2 and not request.node.get_closest_marker("fake_engine"):
        server = request.getfixturevalue("postgres")
        block = server.block(server.new_database())
    use_backend(stack, block, "prod")


def moved(old, new):
    return f"moved {{\n from = terraform_data.{old}\n to = terraform_data.{new}\n}}"


@pytest.mark.installed
def test_each_kind_of_change_is_undone_and_reported_in_its_own_word(stack):
    stack.configure(
        data("updated", input="1"), data("replaced", triggers_replace="1"), data("deleted", input="1"), data("old")
    )
    stack.stages(one="rest")
    stack.apply()
    before = stack.state()
    stack.configure(
        data("updated", input="2"),
        data("replaced", triggers_replace="2"),
        data("created"),
        data("tainted", fails_while("broken")),
        data("new"),
        moved("old", "new"),
    )
    stack.signal("broken")
    stack.apply(code=1)
    assert {name: change.way_back for name, change in stack.reviewed().items()} == {
        "updated": "restorable",
        "replaced": "new_identity",
        "deleted": "new_identity",
        "created": "removable",
        "tainted": "removable",
        "new": "restorable",
    }
    files = (stack.root / "main.tf").read_bytes()

    outcomes = stack.roll_back("--run")
    assert outcomes == {
        "updated": "restored",
        "replaced": "recreated",
        "deleted": "recreated",
        "created": "removed",
        "tainted": "removed",
        "old": "restored",
    }
    shown = next(change for change in outcomes.reviews[0]["changes"] if change["action"] == "update")
    assert (shown["attributes"][0]["before"], shown["attributes"][0]["after"]) == ("2", "1")
    assert "next apply" in outcomes.message
    after = stack.state()
    assert set(after) == {"updated", "replaced", "deleted", "old"}
    assert (after["updated"], after["old"]) == (before["updated"], before["old"])
    assert (after["replaced"]["triggers_replace"], after["deleted"]["input"]) == (1, 1)
    assert (stack.root / "main.tf").read_bytes() == files

    assert "Nothing more to undo" in stack.run("rollback", "--run", "--yes").stdout
    assert stack.state() == after


def test_an_import_leaves_the_state_undestroyed_and_a_failed_creation_may_exist(stack, providers):
    stack.env |= providers
    stack.configure(
        'import {\n to = random_integer.n\n id = "5,1,9"\n}',
        'resource "random_integer" "n" {\n min = 1\n max = 9\n}',
        'resource "local_file" "f" {\n filename = "main.tf/impossible"\n content = "x"\n}',
    )
    stack.stages(one="rest")
    stack.apply(code=1)
    outcomes = stack.roll_back()
    assert outcomes == {"random_integer.n": "kept", "local_file.f": "may exist outside state"}
    assert "main.tf/impossible" in outcomes.details["local_file.f"]
    assert stack.state() == {}
    assert not any("Destroying" in line.text for line in stack.events(events.Log))


@pytest.mark.fake_engine
def test_what_cannot_be_undone_is_left_and_reported(stack):
    stack.configure(data("a", input="1"))
    stack.engine("apply", "-auto-approve")
    stack.configure(data("a", input="2"), data("b"))
    stack.stages(one="rest")
    assert "cannot be rolled back" in stack.apply().stdout

    assert stack.roll_back("terraform_data.a", code=3) == {"a": "not restored"}
    assert stack.roll_back(code=1) == {"a": "not restored", "b": "removed"}
    assert stack.inputs() == {"a": 2}


def test_a_deposed_creation_is_removed_too(stack):
    def configure(version):
        stack.configure(
            data("a", lifecycle("create_before_destroy = true"), fails_while("broken"), triggers_replace=version)
        )

    stack.stages(one="a")
    stack.signal("broken")
    configure(1)
    stack.apply(code=1)
    stack.run("untaint", "--yes", "terraform_data.a")
    configure(2)
    stack.apply(code=1)
    assert set(stack.state()) == {"a", "a#"}
    assert stack.roll_back() == {"a": "removed"}
    assert stack.state() == {}


def scenario(stack):
    """Stage one updates `cluster`. Stage two adds `sg`, points `db` at it, drops `old`, and fails on `bad`."""
    stack.configure(
        data("cluster", input='"v1"'), data("db", input='[terraform_data.cluster.id, "none"]'), data("old", input="1")
    )
    stack.stages(one="cluster", two="rest")
    stack.apply()
    before = stack.state()
    still_used = f"{stack.engine_path} state pull | grep -c ${{self.id}} > $SIGNALS/mentions"
    stack.configure(
        data("cluster", input='"v2"'),
        data("sg", run_on_destroy(still_used)),
        data("db", input="[terraform_data.cluster.id, terraform_data.sg.id]"),
        data("bad", fails_while("broken"), depends_on="[terraform_data.db]"),
    )
    stack.signal("broken")
    stack.apply(code=1)
    return before, stack.state()


def test_rows_1_to_4_a_stage_goes_back_exactly_and_in_order(stack):
    before, failed = scenario(stack)
    assert stack.roll_back() == {"sg": "removed", "bad": "removed", "db": "restored", "old": "recreated"}
    after = stack.state()
    assert set(after) == {"cluster", "db", "old"}
    assert (after["db"], after["cluster"]) == (before["db"], failed["cluster"])
    # When sg was destroyed, the state had its ID just once: db had let go.
    assert (stack.signals / "mentions").read_text().strip() == "1"


def test_row_5_a_creation_that_is_in_use_takes_its_user_back_as_wider_reach(stack):
    before, failed = scenario(stack)
    assert "terraform_data.db" in stack.roll_back("terraform_data.sg", code=3).message
    assert stack.state() == failed
    assert stack.roll_back("terraform_data.sg", "--allow-wider") == {
        "sg": "removed",
        "db": "restored",
        "bad": "removed",
    }
    assert stack.state() == {"cluster": failed["cluster"], "db": before["db"]}


@pytest.mark.fake_engine
def test_row_6_a_dependency_keeps_the_instances_it_gained(stack):
    def configure(nodes, size):
        stack.configure(data("node", count=nodes), data("app", input=f"[terraform_data.node[0].id, {size}]"))

    configure(2, 1)
    stack.stages(one="node", two="app")
    stack.apply()
    before = stack.state()
    configure(3, 2)
    stack.apply()
    grown = stack.state()
    assert stack.roll_back() == {"app": "restored"}
    assert stack.state() == grown | {"app": before["app"]}
    assert stack.roll_back("--run") == {"node[2]": "removed"}
    assert stack.state() == before


def test_rows_7_and_8_a_template_goes_back_and_its_file_lands_in_the_real_folder(stack, providers):
    stack.env |= providers
    stack.configure(
        'resource "local_file" "f" {\n filename = "out/config.txt"\n'
        ' content = templatefile("${path.module}/config.tftpl", { n = 1 })\n}'
    )
    stack.stages(one="rest")
    stack.write("config.tftpl", "old ${n}")
    stack.apply()
    stack.write("config.tftpl", "new ${n}")
    stack.apply()
    assert stack.roll_back() == {"local_file.f": "recreated"}
    assert (stack.root / "out" / "config.txt").read_text() == "old 1"
    assert (stack.root / "config.tftpl").read_text() == "new ${n}"


def test_row_9_the_copys_path_never_reaches_a_value(stack):
    def configure(version):
        stack.configure(
            data("here", input=f"[abspath(path.root), {version}]"),
            data("user", input=f"[terraform_data.here.id, path.cwd, {version}]"),
        )

    configure(1)
    stack.stages(one="rest")
    stack.apply()
    before = stack.state()
    configure(2)
    stack.apply()
    assert stack.reviewed()["here"].way_back == "none"
    changed = stack.state()
    outcomes = stack.roll_back(code=1)
    assert outcomes == {"here": "not restored", "user": "restored"}
    assert "abspath" in outcomes.details["here"]
    assert stack.state() == {"here": changed["here"], "user": before["user"]}


@pytest.mark.fake_engine
def test_rows_10_and_11_with_nothing_new_nothing_is_destroyed_and_no_old_state_is_pushed(stack):
    stack.configure(data("keep", traced("keep")), data("a", input="1"))
    stack.engine("apply", "-auto-approve")
    stack.stages(one="rest")
    stack.apply()
    assert "Nothing was rolled back" in stack.run("rollback", "--run", "--yes", code=3).stderr
    stack.configure(data("keep", traced("keep")), data("a", input="2"))
    stack.apply()
    stack.write("theirs.tf", data("theirs"))
    stack.engine("apply", "-auto-approve")
    serial = stack.raw_state()["serial"]
    assert stack.roll_back("--run") == {"a": "restored"}
    assert stack.inputs() == {"keep": None, "a": 1, "theirs": None}
    assert stack.raw_state()["serial"] > serial
    assert stack.trace() == ["+keep"]


@pytest.mark.fake_engine
def test_row_12_removal_obeys_todays_configuration(stack):
    stack.configure(data("a", traced("a")), data("precious", lifecycle("prevent_destroy = true")))
    stack.stages(one="rest")
    stack.apply()
    outcomes = stack.roll_back(code=1)
    assert outcomes == {"a": "removed", "precious": "not restored"}
    assert "prevent_destroy" in outcomes.details["precious"]
    assert stack.trace() == ["+a", "-a"]


@pytest.mark.fake_engine
def test_row_13_an_old_backend_block_is_not_followed(stack):
    backend = (stack.root / "backend.tf").read_text()
    stack.configure(data("a", input="1"))
    stack.engine("apply", "-auto-approve")
    stack.write("backend.tf", 'terraform {\n backend "local" { path = "elsewhere.tfstate" }\n}')
    stack.commit()
    stack.write("backend.tf", backend)
    stack.configure(data("a", input="2"))
    stack.stages(one="a")
    stack.apply()
    assert stack.roll_back() == {"a": "restored"}
    assert stack.inputs() == {"a": 1}


def test_row_14_an_earlier_stage_in_a_nested_downloaded_module_keeps_its_new_values(stack):
    stack.write(
        "../library/inner/main.tf",
        'variable "v" {}',
        data("x", input="var.v"),
        'output "id" { value = terraform_data.x.id }',
    )
    stack.write(
        "../library/main.tf",
        'variable "v" {}\nmodule "inner" {\n source = "./inner"\n v = var.v\n}',
        'output "id" { value = module.inner.id }',
    )
    stack.commit()

    def configure(version):
        call = f'module "m" {{\n source = "git::file://{stack.root.parent}//library"\n v = {version}\n}}'
        stack.configure(call, data("app", input=f"[module.m.id, {version}]"))

    configure(1)
    stack.stages(one="module.m", two="app")
    stack.apply()
    before = stack.state()
    configure(2)
    stack.apply()
    assert stack.roll_back() == {"app": "restored"}
    assert stack.inputs() == {"module.m.module.inner.x": 2, "app": before["app"]["input"]}


def test_a_rollback_that_fails_or_is_cancelled_can_be_run_again(stack):
    def configure(version):
        stack.configure(
            data("a", fails_while("broken"), held_until("go"), triggers_replace=version), data("b", input=version)
        )

    stack.signal("go")
    configure(1)
    stack.stages(one="b", two="a")
    stack.apply()
    configure(2)
    stack.write("more.tf", data("new", run_on_create("true")))
    stack.stages(one="b new", two="a")
    stack.apply()

    stack.signal("broken")
    assert stack.roll_back("--run", code=1) == {"a": "not restored", "b": "restored", "new": "removed"}
    for flag in ("broken", "go", "go-reached"):
        stack.clear(flag)
    stack.run("rollback", "--run", "--yes", "--detach")
    stack.wait_for_signal("go-reached")
    stack.run("cancel")
    assert stack.board().end.code == 130
    stack.signal("go")
    assert stack.roll_back("--run") == {"a": "recreated"}
    state = stack.state()
    assert (set(state), state["a"]["triggers_replace"], state["a"]["tainted"], state["b"]["input"]) == (
        {"a", "b"},
        1,
        False,
        1,
    )


@pytest.mark.both_engines
def test_provisioners_run_in_the_real_folder_or_else_are_out_of_scope(stack):
    def deploy(version):
        stack.write("terraform.tfvars", f"size = {version}")
        start = run_on_create(f"sh start.sh {version} ${{var.size}}")
        stack.configure('variable "size" {}', data("daemon", start, run_on_destroy("true"), triggers_replace=version))
        stack.apply("--reapply")

    stack.stages(one="rest")
    stack.write("start.sh", 'echo "$(pwd -P) $*" > $SIGNALS/started')
    deploy(1)
    deploy(2)
    assert stack.roll_back("--run") == {"daemon": "recreated"}
    assert (stack.signals / "started").read_text() == f"{stack.root.resolve()} 1 1\n"

    stack.write("start.sh", "true")
    deploy(3)
    assert "the real one has another start.sh" in stack.roll_back("--run", code=3).message
    (stack.signals / "started").unlink()
    assert stack.roll_back("--run", "--allow-wider") == {"daemon": "recreated"}
    assert (stack.signals / "started").read_text().endswith(" 1 1\n")


def test_create_before_destroy_is_inherited_from_a_block_that_has_no_instance(stack):
    heir = data("permission", lifecycle("create_before_destroy = true"), count=0, input="terraform_data.fn.id")
    stack.stages(one="rest")
    stack.configure(heir, data("archive", triggers_replace=1), data("fn", depends_on="[terraform_data.archive]"))
    stack.apply()
    between = data("hash", input=2, depends_on="[terraform_data.archive]")
    stack.configure(heir, data("archive", triggers_replace=2), between, data("fn", input="terraform_data.hash.output"))
    stack.apply()
    assert stack.roll_back("--run") == {"archive": "recreated", "fn": "restored", "hash": "removed"}
    assert stack.reviewed()["archive"].create_first


@pytest.mark.both_engines
def test_adding_and_removing_count_is_undone(stack):
    stack.stages(one="gains other", two="rest")
    stack.configure(data("gains"), data("loses", count=1), data("other", input=1))
    stack.apply()
    before, files = stack.state(), (stack.root / "main.tf").read_text()
    stack.configure(data("gains", count=2), data("loses", input="terraform_data.new.id"), data("new"), data("other"))
    stack.apply()
    assert "not restored" not in stack.roll_back("--run").values()
    assert {name: one["id"] for name, one in stack.state().items()} == {name: one["id"] for name, one in before.items()}
    stack.write("main.tf", files)
    stack.assert_converged()
