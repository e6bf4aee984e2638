"""Where the last good configuration comes from, whatever carried the change, and how it is kept."""

import os
import stat

import pytest

from support.stack import data

USES_VARIABLE = ('variable "v" { type = string }', data("a", input="var.v"))


def by_tf_json(stack, value):
    stack.write("main.tf.json", f'{{"resource": {{"terraform_data": {{"a": {{"input": "{value}"}}}}}}}}')


def by_outside_module(stack, value):
    stack.write("../modules/m/main.tf", data("a", input=f'"{value}"'))
    stack.configure('module "m" { source = "../modules/m" }')


def by_outside_chart(stack, value):
    stack.write("../charts/app/templates/deployment.yaml", value)
    stack.configure(
        'locals { chart = "${path.module}/../charts/app" }',
        data("a", input='file("${local.chart}/templates/deployment.yaml")'),
    )


def by_linked_file(stack, value):
    stack.write("../common/shared.tf", data("a", input=f'"{value}"'))
    if not (stack.root / "shared.tf").exists():
        (stack.root / "shared.tf").symlink_to("../common/shared.tf")


def by_automatic_tfvars(stack, value):
    stack.configure(*USES_VARIABLE)
    stack.write("terraform.tfvars", f'v = "{value}"')


def by_var_file(stack, value):
    stack.configure(*USES_VARIABLE)
    stack.write("../envs/prod.tfvars", f'v = "{value}"')
    stack.settings["var_files"] = ["../envs/prod.tfvars"]


def by_vars(stack, value):
    stack.configure(*USES_VARIABLE)
    stack.settings["vars"] = {"v": value}


def by_environment(stack, value):
    stack.configure(*USES_VARIABLE)
    stack.env["TF_VAR_v"] = value


def by_overriding_a_default(stack, value):
    stack.configure('variable "v" { default = "old" }', data("a", input="var.v"))
    if value != "old":
        stack.settings["vars"] = {"v": value}


def by_module_version(stack, value):
    stack.write("../library/main.tf", data("a", input=f'"{value}"'))
    commit = stack.commit()
    stack.configure(f'module "m" {{ source = "git::file://{stack.root.parent}//library?ref={commit}" }}')


def on_the_fake(*carriers):
    return [pytest.param(carry, marks=pytest.mark.fake_engine) for carry in carriers]


IN_GIT = [
    by_outside_module,
    by_outside_chart,
    by_var_file,
    *on_the_fake(by_tf_json, by_linked_file, by_automatic_tfvars, by_vars),
]


def operators_files(stack):
    paths = (path for path in stack.root.parent.rglob("*") if path.is_file())
    ours = (".git", ".terraform", ".tfstages")
    return {p: p.read_bytes() for p in paths if not set(p.parts) & set(ours) and "tfstate" not in p.name}


def change_and_roll_back(stack, carry):
    carry(stack, "new")
    stack.stages(one="rest")
    stack.apply()
    assert list(stack.inputs().values()) == ["new"]
    assert {change.way_back for change in stack.reviewed().values()} == {"restorable"}
    files = operators_files(stack)
    assert list(stack.roll_back().values()) == ["restored"]
    assert list(stack.inputs().values()) == ["old"]
    assert operators_files(stack) == files


@pytest.mark.parametrize("carry", [*IN_GIT, *on_the_fake(by_environment, by_overriding_a_default), by_module_version])
def test_it_goes_back_whatever_carried_the_change(stack, carry):
    carry(stack, "old")
    stack.stages(one="rest")
    stack.apply()
    change_and_roll_back(stack, carry)


@pytest.mark.parametrize("carry", IN_GIT)
def test_on_first_use_the_baseline_is_proven_out_of_git(one_stack, carry):
    carry(stack := one_stack, "old")
    stack.stages(one="rest")
    stack.engine("init")
    given = {by_vars: ["-var=v=old"], by_var_file: ["-var-file=../envs/prod.tfvars"]}.get(carry, [])
    stack.engine("apply", "-auto-approve", *given)
    stack.commit()
    change_and_roll_back(stack, carry)


@pytest.mark.fake_engine
def test_a_commit_that_was_never_applied_is_not_taken_for_the_baseline(stack):
    for version in (1, 2, 3):
        stack.configure(data("a", input=version))
        stack.commit()
        if version == 1:
            stack.engine("apply", "-auto-approve")
    stack.write("untracked.tf", data("b", input="terraform_data.a.id"))
    stack.stages(one="rest")
    stack.apply()
    assert stack.roll_back() == {"a": "restored", "b": "removed"}
    assert stack.inputs() == {"a": 1}


@pytest.mark.fake_engine
def test_to_names_a_commit_and_it_must_match_the_checkpoint(stack):
    commits = []
    for version in range(7):
        stack.configure(data("a", input=version))
        commits.append(stack.commit())
        if version == 0:
            stack.engine("apply", "-auto-approve")
    stack.stages(one="rest")
    stack.apply()
    assert stack.reviewed()["a"].way_back == "none"
    stack.run("rollback", "--yes", "--to", "no-such-commit", code=2)
    assert stack.roll_back("--to", commits[1], code=3) == {"a": "not restored"}
    assert stack.inputs() == {"a": 6}
    assert stack.roll_back("--to", "HEAD~6") == {"a": "restored"}
    assert stack.inputs() == {"a": 0}


@pytest.mark.fake_engine
def test_after_an_outside_apply_of_unknown_files_a_rollback_goes_to_the_last_known_ones_and_says_so(stack):
    stack.configure(data("a", input=1), data("b", input=1))
    stack.stages(one="rest")
    stack.apply()
    stack.configure(data("a", input=2), data("b", input=1))
    stack.engine("apply", "-auto-approve")
    stack.configure(data("a", input=3), data("b", input=3))
    stack.apply()
    shown = stack.run("rollback", "--yes").stdout
    assert "a: restored: input had been changed outside tfstages" in shown and "b: restored\n" in shown
    assert stack.inputs() == {"a": 1, "b": 1}


def test_a_provider_version_that_is_gone_is_refused_with_that_cause(stack, providers):
    stack.env |= providers
    required = (
        'terraform {{\n required_providers {{\n random = {{ source = "hashicorp/random", version = "{}" }}\n}}\n}}'
    )
    stack.configure(required.format(">= 3"), data("a", input=1), 'resource "random_id" "r" { byte_length = 1 }')
    stack.engine("init")
    stack.engine("apply", "-auto-approve")
    stack.write("main.tf", (stack.root / "main.tf").read_text().replace(">= 3", "< 3"))
    stack.commit()
    stack.write(
        "main.tf", (stack.root / "main.tf").read_text().replace("< 3", ">= 3").replace("input = 1", "input = 2")
    )
    stack.stages(one="rest")
    stack.apply()
    assert "provider version" in stack.roll_back("--to", "HEAD", code=3).message
    assert stack.inputs()["a"] == 2


def test_files_that_a_provisioner_writes_reach_the_real_folder_and_an_edit_is_not_lost(one_stack):
    stack = one_stack

    def configure(version):
        writes = f'provisioner "local-exec" {{ command = "echo {version} >> made.log; echo {version} > ../note.txt" }}'
        stack.configure(data("a", writes, triggers_replace=version))

    stack.stages(one="rest")
    stack.write("../.gitignore", "*.log\n")
    stack.git("init", "-q")
    for version in (1, 2):
        configure(version)
        stack.apply()
    assert stack.roll_back() == {"a": "recreated"}
    assert (stack.root / "made.log").read_text().split() == ["1", "2", "1"]
    assert (stack.root.parent / "note.txt").read_text() == "1\n"

    stack.apply("--reapply")
    stack.write("made.log", "edited by hand\n")
    stack.roll_back()
    assert (stack.root / "made.log").read_text() == "edited by hand\n1\n"


def test_an_edited_file_that_a_provisioner_overwrites_from_a_copy_is_put_aside(one_stack):
    stack = one_stack
    stack.stages(one="rest")
    for version in (1, 2):
        stack.write("make.sh", f"echo {version} > made.log\n")
        runs = 'provisioner "local-exec" { command = "sh ${path.module}/make.sh" }'
        stack.configure(data("a", runs, triggers_replace=version))
        stack.apply()
    stack.write("made.log", "edited by hand\n")
    assert stack.roll_back() == {"a": "recreated"}
    assert (stack.root / "made.log").read_text() == "1\n"
    assert [file.read_text() for file in stack.store.local.home.glob("displaced/*/made.log")] == ["edited by hand\n"]


@pytest.mark.fake_engine
def test_a_folder_past_the_limit_is_reported_before_the_apply(one_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.write("assets/big.bin", "x" * 3000)
    stack.stages({"checkpoint_limit": "2KB"}, one="a")
    assert "over the checkpoint limit" in stack.run("apply", code=3).stdout
    stack.stages({"checkpoint_limit": "2KB", "checkpoint_exclude": ["assets"]}, one="a")
    assert "checkpoint limit" not in stack.apply().text


@pytest.mark.fake_engine
def test_checkpoints_are_private_and_pruned_without_losing_a_needed_baseline(one_stack):
    stack = one_stack
    stack.stages({"keep_runs": 1}, early="a", busy="b")
    for version in range(4):
        stack.configure(data("a", input='"old"'), data("b", input=f'"version-{version}"'))
        stack.apply(*(["--stage", "busy"] if version else []))
    kept = [path for path in stack.store.base.rglob("*") if not path.is_symlink() and "data" not in path.parts]
    assert {stat.S_IMODE(os.stat(path).st_mode) for path in kept} == {0o600, 0o700}
    assert sum(job.has_checkpoints() for job in stack.store.jobs()) == 1
    assert not any(
        b"version-1" in blob.read_bytes() for blob in stack.store.base.glob("records/deployments/*/contents/*")
    )

    stack.configure(data("a", input='"new"'), data("b"))
    stack.apply("--stage", "early")
    assert stack.roll_back() == {"a": "restored"}


@pytest.mark.both_engines
def test_a_version_bump_of_a_module_that_plain_terraform_deployed_goes_back(stack):
    library = stack.folder / "library"
    library.mkdir()
    for version in (1, 2):
        stamp = data("stamp", input=f"{{ version = {version}, at = timestamp() }}")
        (library / "main.tf").write_text(stamp + data(f"only{version}"))
        for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "release"], ["tag", f"v{version}"]):
            stack.git("-C", str(library), *command)

    def use(version):
        stack.configure(f'module "app" {{\n  source = "git::file://{library}?ref=v{version}"\n}}')
        stack.commit()

    stack.stages(one="rest")
    use(1)
    stack.engine("init")
    stack.engine("apply", "-auto-approve")
    use(2)
    stack.apply()
    assert sorted(stack.roll_back("--run").values()) == ["recreated", "removed", "restored"]
    state = stack.state()
    assert state.keys() == {"module.app.stamp", "module.app.only1"}
    assert state["module.app.stamp"]["input"]["version"] == 1
