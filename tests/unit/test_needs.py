"""`needs` and `inputs` in the stages file, and the order of work that follows from them."""

import threading
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfstages.config.load import load
from tfstages.model import needs as graphs
from tfstages.model.errors import BadInput
from tfstages.runner.job.work_queue import work_through
from tfstages.terraform import plugin_cache, runner_lock


@pytest.fixture
def read(tmp_path):
    def read(*stages):
        for name in "abcd":
            (tmp_path / name).mkdir(exist_ok=True)
            (tmp_path / name / "main.tf").touch()
        lines = (
            f"  - {{name: {stage}{'' if 'dir:' in stage else f', dir: {stage[0]}'}"
            f"{'' if 'targets:' in stage else ', targets: rest'}}}\n"
            for stage in stages
        )
        (tmp_path / "stages.yaml").write_text("stages:\n" + "".join(lines))
        return load(str(tmp_path / "stages.yaml"))

    return read


def test_a_file_without_needs_is_one_line(read):
    stages = read("a", "b", "c")
    assert (stages.is_graph, stages.roots_at_once) == (False, 1)
    assert stages.needs == {"a": (), "b": ("a",), "c": ("b",)}


def test_a_stage_needs_what_it_names_or_else_the_one_before(read):
    stages = read("a", "b, needs: []", "c", "d, needs: a")
    assert stages.needs == {"a": (), "b": (), "c": ("b",), "d": ("a",)}
    assert stages.roots_at_once == 4


def test_an_input_adds_to_the_needs_and_takes_none_away(read):
    stages = read("a", "b, needs: []", "c, inputs: {x: a.o}", "d, needs: [], inputs: {x: a.o}")
    assert (set(stages.needs["c"]), stages.needs["d"]) == ({"a", "b"}, ("a",))


def test_a_stage_may_need_one_further_down(read):
    stages = read("a, needs: c", "b, needs: []", "c, needs: []")
    assert [stage.name for stage in stages.stages] == list(stages.roots) == ["c", "a", "b"]


def test_a_stage_name_may_hold_a_dot(read):
    (one,) = read("a.v2", "b, inputs: {x: a.v2.id}").inputs_of("b")
    assert (one.stage, one.output) == ("a.v2", "id")


def test_stages_of_one_root_keep_their_order_whatever_they_say(read):
    assert read("a1, targets: x.y", "a2, needs: []").needs["a2"] == ("a1",)


def test_a_roots_earlier_stage_waits_for_a_later_ones_input_unless_that_needs_it(read):
    assert read("a1, targets: x.y", "b, needs: []", "a2, inputs: {x: b.o}").needs["a1"] == ("b",)
    assert read("a1, targets: x.y", "b, needs: a1", "a2, inputs: {x: b.o}").needs["a1"] == ()


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        (["alpha", "b, needs: alpah"], ":3: stage b needs alpah, which this file does not have. Did you mean alpha?"),
        (["a", "b", "c, needs: 'a, b'"], "Write several stages as a list"),
        (["a, needs: a"], ":2: the stages form a cycle: a needs a."),
        (["a, needs: c", "b, needs: a", "c, needs: b"], "cycle: a needs c, c needs b, b needs a."),
        (["a, needs: b", "b"], "b needs a (the stage before it, since it has no `needs`)"),
        (["a, inputs: {x: b.o}", "b, needs: a"], "a needs b (for the input x)"),
        (["a1, targets: x.y, needs: a2", "a2, needs: []"], "a2 needs a1 (the stage before it in its root)"),
        (["a", "b, needs: null"], "needs has no value"),
        (["a", "b, inputs: {x: e.o}"], "the input x names the stage e, which this file does not have"),
        (["a", "b, inputs: {x: a.o.id}"], "takes that output whole"),
        (["a", "b, inputs: {x: 10.0.0.0/16}"], "A fixed value goes in `vars`"),
        (["a", "b, inputs: [a.o]"], "inputs must be `key: value` pairs"),
        (["a", "b, inputs: {var.x: a.o}"], "var.x cannot be the name of a variable"),
        (["a", "b, inputs: {x:a.o}"], "Put a space after the colon"),
        (["a", "b, depends_on: a"], "Did you mean needs"),
        (["a", "b, vars: {x: 1}, inputs: {x: a.o}"], "also set in `vars`"),
        (["a1, targets: x.y", "a2, inputs: {x: a1.o}"], "comes from the same root"),
        (["a", "b1, targets: x.y, inputs: {x: a.o}", "b2, inputs: {x: a.p}"], "is a.o on line 3, in the same root"),
    ],
)
def test_a_wrong_graph_is_refused_with_its_cause(read, stages, message):
    with pytest.raises(BadInput) as refusal:
        read(*stages)
    assert message in str(refusal.value)


def test_a_long_chain_needs_no_recursion():
    chain = {str(number): [str(number + 1)] * (number < 5000) for number in range(5001)}
    assert graphs.in_order(chain) == list(reversed(chain))


def test_a_chosen_name_still_follows_what_it_needs_through_one_left_out():
    assert graphs.among({"a": [], "b": ["a"], "c": ["b"], "d": []}, "acd") == {"a": set(), "c": {"a"}, "d": set()}


@st.composite
def random_graphs(draw):
    size = draw(st.integers(1, 9))
    return {name: draw(st.sets(st.integers(0, name - 1), max_size=3)) if name else set() for name in range(size)}


@settings(max_examples=60)
@given(random_graphs(), st.sets(st.integers(0, 8), max_size=2), st.integers(1, 4))
def test_work_follows_its_needs_within_the_limit_and_a_failure_holds_up_only_what_needs_it(needs, failing, at_once):
    done, under_way, most = set(), set(), []

    def work(name):
        assert needs[name] <= done
        under_way.add(name)
        runner_lock.sleep(0)
        most.append(len(under_way))
        under_way.remove(name)
        if name in failing:
            raise ValueError(name)
        done.add(name)

    errors = work_through(needs, work, at_once, lambda _: False)
    free = {name for name in needs if failing.isdisjoint(graphs.upstream(needs, [name]))}
    assert (done, set(errors)) == (free - failing, free & failing)
    assert all(isinstance(error, ValueError) for error in errors.values())
    assert max(most) <= at_once


def test_threads_overlap_only_while_they_wait():
    barrier, inside, seen = threading.Barrier(3, timeout=60), [], []

    def work(name):
        with runner_lock.waiting():
            barrier.wait()
        inside.append(name)
        time.sleep(0.002)  # Without the turn, the others would run now.
        seen.append(len(inside))
        inside.pop()

    assert work_through(dict.fromkeys("abc", ()), work, 3, lambda _: True) == {}
    assert seen == [1, 1, 1]


@pytest.mark.parametrize(
    ("file", "text", "is_used"),
    [
        (".terraformrc", 'plugin_cache_dir = "$HOME/cache"', True),
        (".tofurc", 'plugin_cache_dir = "/cache"', True),
        (".config/opentofu/tofurc", 'plugin_cache_dir = "/cache"', True),
        (".terraform.d/own.tfrc", 'plugin_cache_dir = "/cache"', True),
        ("named.tfrc", 'plugin_cache_dir = "/cache"', True),
        (".terraformrc", '# plugin_cache_dir = "/cache"', False),
    ],
)
def test_a_plugin_cache_is_found_in_the_cli_configuration(tmp_path, file, text, is_used):
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(text)
    environment = {"HOME": str(tmp_path), "TF_CLI_CONFIG_FILE": str(tmp_path / "named.tfrc")}
    assert plugin_cache.is_used(environment) is is_used
