"""What a valid stages file means, however it was typed or saved."""

import codecs
from pathlib import Path
from textwrap import dedent

import pytest

from tfstages.config.earlier import root_in
from tfstages.config.load import load
from tfstages.model.stages import Retry, Root, ShellCommand, Stage

REST = "stages: [{name: all, targets: rest}]\n"


@pytest.fixture
def read(tmp_path):
    for folder in (".", "infra", "apps", "mon dépôt"):
        (tmp_path / folder).mkdir(exist_ok=True)
        for name in ("main.tf", "prod.tfvars", "backend.hcl"):
            (tmp_path / folder / name).touch()

    def run(content):
        (tmp_path / "stages.yaml").write_bytes(dedent(content).encode() if isinstance(content, str) else content)
        return load(str(tmp_path / "stages.yaml"))

    return run


def texts(targets):
    return [target.text for target in targets]


def test_defaults(read, tmp_path):
    file = read(REST)
    assert file.roots == {"": Root("", str(tmp_path))}
    assert (file.binary, file.parallelism, file.protect, file.checkpoint_exclude) == (None, None, (), ())
    assert (file.review_timeout, file.lock_timeout, file.plan_max_age) == (3600, 30, 300)
    assert file.checkpoint_limit == 200 * 2**20
    (stage,) = file.stages
    assert stage.is_rest
    assert (stage.rollback_on_failure, stage.retry.attempts) == (False, 1)
    assert stage.before == stage.after == stage.wait == ()


def test_every_top_level_key(read, tmp_path):
    file = read(
        """\
        version: 1
        dir: infra
        binary: bin/tofu
        workspace: prod
        var_files: prod.tfvars
        vars: {region: eu-west-1}
        env: {PROFILE: prod, DEBUG: 1, BLANK: }
        backend_config: [backend.hcl, key=a, {bucket: b}]
        parallelism: 4
        protect: [x_y.db, "module.*"]
        review_timeout: 2h
        lock_timeout: 0
        plan_max_age: 90s
        checkpoint_exclude: "*.zip"
        checkpoint_limit: 2GB
        stages: [{name: all, targets: rest}]
        """
    )
    infra = tmp_path / "infra"
    assert file.roots[""] == Root(
        label="",
        dir=str(infra),
        workspace="prod",
        var_files=(str(infra / "prod.tfvars"),),
        vars={"region": "eu-west-1"},
        env={"PROFILE": "prod", "DEBUG": "1", "BLANK": ""},
        backend_config=(str(infra / "backend.hcl"), "key=a", "bucket=b"),
    )
    assert (file.binary, file.parallelism) == (str(tmp_path / "bin" / "tofu"), 4)
    assert [(entry.text, entry.line) for entry in file.protect] == [("x_y.db", 10), ("module.*", 10)]
    assert (file.review_timeout, file.lock_timeout, file.plan_max_age) == (7200, 0, 90)
    assert (file.checkpoint_exclude, file.checkpoint_limit) == (("*.zip",), 2 * 2**30)


def test_every_key_of_a_stage(read):
    first, second = read(
        """\
        stages:
          - name: cluster
            description: |
              Network and
              control plane
            targets: module.eks
            on_failure: rollback
            before: ./login
            after: [one, {command: two, timeout: 1m}]
            wait: [ready, {command: steady, timeout: 10s, interval: 500ms}]
            retry: {attempts: 5, delay: 1s, when: refused}
          - {name: apps, targets: rest, on_failure: stop, retry: {}}
        """
    ).stages
    assert (first.name, first.line, first.description) == ("cluster", 2, "Network and control plane")
    assert texts(first.targets) == ["module.eks"]
    assert (first.rollback_on_failure, second.rollback_on_failure) == (True, False)
    assert first.before == (ShellCommand("./login", 1800),)
    assert first.after == (ShellCommand("one", 1800), ShellCommand("two", 60))
    assert first.wait == (ShellCommand("ready", 300, 2), ShellCommand("steady", 10, 0.5))
    assert (first.retry, second.retry) == (Retry(5, 1, ("refused",)), Retry(3, 10, ()))


@pytest.mark.parametrize(
    ("written", "seconds"), [("45", 45), ("1.5", 1.5), ("250ms", 0.25), ("1h30m", 5400), ("1m 5s", 65), ("5 m", 300)]
)
def test_durations(read, written, seconds):
    assert read(f"lock_timeout: {written}\n{REST}").lock_timeout == seconds


def test_variables_keep_what_was_typed(read):
    file = read(
        "vars: {a: no, b: 1.10, c: 007, d: 2024-01-02, e: 1:30, f: [1, 2.5, true, null, '3', {g: on}]}\n" + REST
    )
    typed = {"a": "no", "b": "1.10", "c": "007", "d": "2024-01-02", "e": "1:30"}
    assert file.roots[""].vars == typed | {"f": [1, 2.5, True, None, "3", {"g": "on"}]}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_encodings_and_line_endings(read, mark, encoding, newline):
    text = "dir: mon dépôt\nstages:\n  - name: été\n    targets: a.b\n    before: |\n      one\n      two\n"
    file = read(mark + text.replace("\n", newline).encode(encoding))
    assert file == read(text)
    assert Path(file.roots[""].dir).name == "mon dépôt"
    assert (file.stages[0].name, file.stages[0].before[0].command) == ("été", "one\ntwo\n")


@pytest.mark.parametrize("name", ["1", "no", "010", "1.10", "true", "null", "2024-01-02", "two words", "集群"])
def test_a_name_is_always_text(read, name):
    assert read(f"stages: [{{name: {name}, targets: rest}}]").stages[0].name == name


@pytest.mark.parametrize("target", ["a.b[0]", 'module.m["eu west"].a.b["*"]', "helm_release.*", "module.*.a.b"])
def test_an_address_on_its_own_line_needs_no_quotes(read, target):
    file = read(f"protect: {target}\nstages:\n  - name: s\n    targets:\n      - {target}  # why\n")
    assert texts(file.stages[0].targets) == texts(file.protect) == [target]


def test_addresses_are_spelt_as_the_engine_spells_them(read):
    file = read("""protect: [a.*, 'a.b[ 01 ]', 'a.b["e\u0301"]']\n""" + REST)
    assert texts(file.protect) == ["a.*", "a.b[1]", 'a.b["\xe9"]']


def test_curly_quotes_may_be_part_of_a_value(read):
    (stage,) = read("stages: [{name: '“a”', description: The “edge” tier, targets: rest}]").stages
    assert (stage.name, stage.description) == ("“a”", "The “edge” tier")


def test_a_list_whose_entries_are_commented_out_is_empty(read):
    file = read("protect:\n#  - a.b\nenv:\nvars:\nvar_files:\nstages:\n- name: s\n  targets: rest\n  wait:\n  retry:\n")
    assert (file.protect, file.roots[""].env, file.stages[0].wait, file.stages[0].retry.attempts) == ((), {}, (), 1)


def test_anchors_and_merges(read):
    file = read("stages:\n- &a {name: a, targets: a.b, wait: ready}\n- {<<: *a, name: b, targets: rest}\n")
    assert [(stage.name, stage.is_rest, len(stage.wait)) for stage in file.stages] == [("a", False, 1), ("b", True, 1)]


SEVERAL = """\
dir: infra
workspace: prod
vars: {size: 1}
var_files: [prod.tfvars]
env: {A: top, B: top}
stages:
  - {name: first, targets: a.b, dir: ./infra/}
  - {name: apps, targets: a.b, dir: apps, env: {B: own}, vars: {size: 2}}
  - {name: more, targets: rest, dir: apps}
  - {name: last, targets: rest}
  - {name: copy, targets: rest, dir: infra, workspace: staging}
"""


def test_several_roots(read, tmp_path):
    file = read(SEVERAL)
    assert [stage.root for stage in file.stages] == ["", "apps", "apps", "", "infra@staging"]
    assert file.roots["apps"] == Root("apps", str(tmp_path / "apps"), vars={"size": 2}, env={"A": "top", "B": "own"})
    assert (file.roots[""].workspace, file.roots["infra@staging"].vars) == ("prod", {})


def test_the_variables_of_an_earlier_version_of_the_file():
    def variables_in(content, name):
        found = root_in(content, Stage(name, ()))
        return found and (found.var_files, found.vars)

    assert variables_in(SEVERAL.encode(), "last") == (("prod.tfvars",), {"size": 1})
    assert variables_in(SEVERAL.encode(), "apps") == ((), {"size": 2})
    assert variables_in(b"stages: [", "last") is None
    assert variables_in(b"stages: [{name: s, targets: rest, vars: {a: 1}}]", "s") is None
