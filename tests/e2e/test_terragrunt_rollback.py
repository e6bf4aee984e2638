"""After a rollback of Terragrunt units, Terragrunt's own plan of the old commit is empty."""

import shutil

import pytest

from support.postgresql import postgresql_lab
from support.stack import data, run_on_create
from support.units import Units, dependency, hook, inputs

SETTINGS = "terragrunt: .\nrecords: {}\n"


def generated(provider):
    file = f'path = "provider.tf"\n  if_exists = "overwrite"\n  contents = <<EOF\n{provider}EOF'
    return f'generate "provider" {{\n  {file}\n}}'


def chain(stack, output="terraform_data.a.input", terraform=()):
    """`down` makes its input from the output of `up`, whose resource is replaced when its input changes."""
    units = Units(stack)
    resource = data("a", input="var.v", triggers_replace="var.v")
    units.module("up", 'variable "v" {}', resource, f'output "value" {{ value = {output} }}')
    units.module("down", 'variable "v" {}', data("b", input="var.v"))
    units.unit("up", inputs(v='"one"'))
    units.unit("down", dependency("up"), inputs(v='"of ${dependency.up.outputs.value}"'), terraform=terraform)
    return units


@pytest.mark.both_engines
def test_the_first_run_after_adoption_finds_its_baseline_in_git(stack):
    units = chain(stack, terraform=(hook("before", "before"), hook("after", "after")))
    old = stack.commit()
    units.terragrunt("run", "--all", "--", "apply")
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    units.edit("../modules/down/main.tf", "input = var.v", 'input = "${var.v}!"')
    stack.commit()
    stack.apply()
    assert units.inputs("down") == {"b": "of two!"}
    stack.trace()
    assert stack.roll_back("--run") == {"a": "recreated", "b": "restored"}
    assert stack.trace() == ["before", "after"]
    stack.git("checkout", old)
    units.assert_converged()


@pytest.mark.long
def test_a_colleague_rolls_back_from_another_clone(stack):
    units = chain(stack)
    stack.flags = ()
    stack.env["TFSTAGES_RECORDS_KEY"] = "a long passphrase for the team's records"
    stack.write("stages.yaml", SETTINGS.format(stack.folder / "records"))
    old = stack.commit()
    stack.apply()
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    stack.commit()
    stack.apply()
    stack.git("clone", "-q", ".", stack.folder / "theirs")
    shutil.rmtree(stack.root.parent)
    stack.root = stack.folder / "theirs" / "infra"
    assert len(stack.json("history")) == 2
    assert stack.roll_back("--run") == {"a": "recreated", "b": "restored"}
    stack.git("checkout", old)
    units.assert_converged()


def test_a_unit_whose_old_values_came_from_an_output_that_cannot_come_back_is_not_restored(one_stack):
    stack, units = one_stack, chain(one_stack, output="terraform_data.a.id")
    stack.apply()
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    stack.apply()
    before = units.inputs("down")
    outcomes = stack.roll_back("--run", code=None)
    assert (dict(outcomes), units.inputs("down")) == ({"a": "recreated", "b": "not restored"}, before)
    assert outcomes.code != 0 and "Revert the files and apply" in outcomes.details["b"]
    units.edit("up/terragrunt.hcl", '"two"', '"one"')
    stack.apply()
    units.assert_converged()


@pytest.mark.long
def test_a_secret_output_stays_masked_through_a_change_and_its_rollback(one_stack):
    stack, units = one_stack, chain(one_stack)
    units.module("up", 'variable "v" {}', data("a"), 'output "value" {\n  value = sha1(var.v)\n  sensitive = true\n}')
    seen = stack.apply().text
    secrets = [units.output("up", "value")]
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    seen += stack.run("plan").text + stack.run("plan", "--markdown").text + stack.apply("--stage", "up").text
    seen += stack.apply("--stage", "down").text
    secrets.append(units.output("up", "value"))
    seen += stack.run("rollback", "--yes", "--to-run", "1").text + stack.run("destroy", "--yes").text
    seen += "".join(journal.read_text() for journal in stack.root.glob(".tfstages/records/jobs/*/journal.jsonl"))
    assert "terraform_data.b" in seen and not [secret for secret in secrets if secret in seen]


@pytest.mark.long
def test_a_rollback_has_todays_credentials_on_a_real_server(tmp_path, engine_name):
    with postgresql_lab(tmp_path / "lab", engine_name) as lab:
        units = Units(lab)
        (lab.root / "provider.tf").unlink()
        lab.sql("create role deployer superuser login password 'first-password'")
        (tmp_path / "lab/data/pg_hba.conf").write_text("host all tester all trust\nhost all all all scram-sha-256\n")
        lab.sql("select pg_reload_conf()")
        lab.env["DEPLOYERS"] = "first-password"
        provider = (
            'provider "postgresql" {\n  host = "127.0.0.1"\n  username = "deployer"\n  sslmode = "disable"\n'
            '  password = "${get_env("DEPLOYERS")}"\n}\n'
        )
        generate = generated(provider)
        role = 'resource "postgresql_role" "a" {\n  name = var.name\n  connection_limit = var.most\n}'
        for name in ("owner", "reader"):
            units.module(name, 'variable "name" {}', 'variable "most" {}', role, 'output "most" { value = var.most }')
        units.unit("owner", generate, inputs(name='"owner"', most=5))
        units.unit(
            "reader", generate, dependency("owner"), inputs(name='"reader"', most="dependency.owner.outputs.most * 2")
        )
        old = lab.commit()
        lab.apply()
        units.edit("owner/terragrunt.hcl", "most = 5", "most = 7")
        lab.apply()
        limits = "select rolconnlimit from pg_roles where rolname in ('owner', 'reader') order by rolname"
        assert lab.sql(limits) == ["7", "14"]
        lab.sql("alter role deployer password 'second-password'")
        lab.env["DEPLOYERS"] = "second-password"
        units.delete_caches()
        lab.roll_back("--run")
        assert lab.sql(limits) == ["5", "10"]
        lab.git("checkout", old, ".")
        units.assert_converged()


@pytest.mark.long
@pytest.mark.parametrize("deployer", ["tfstages", "terragrunt"])
def test_a_file_that_an_input_names_by_its_absolute_path_goes_back_too(one_stack, deployer):
    stack, units = one_stack, Units(one_stack)
    units.module("role", 'variable "path" {}', data("a", input="file(var.path)"))
    units.unit("role", inputs(path='"${get_terragrunt_dir()}/../policy.json"'))
    stack.write("policy.json", "old")
    old = stack.commit()
    if deployer == "tfstages":
        stack.apply()
    else:
        units.terragrunt("run", "--all", "--", "apply")
    stack.write("policy.json", "new")
    stack.commit()
    assert "Taking role" in stack.apply("--changed").text
    (moved := stack.folder / "elsewhere").mkdir()
    stack.root = stack.root.parent.rename(moved / "repo") / "infra"
    assert (stack.roll_back(), units.inputs("role")) == ({"a": "restored"}, {"a": "old"})
    stack.git("checkout", old)
    units.assert_converged()


@pytest.mark.long
@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_package_that_a_hook_builds_goes_back_unless_git_tracks_it(one_stack, is_ignored):
    stack, units = one_stack, Units(one_stack)
    execute = '["sh", "-c", "cd ${get_terragrunt_dir()} && cp source package.zip"]'
    build = f'before_hook "build" {{\n    commands = ["plan", "apply"]\n    execute = {execute}\n  }}'
    deploy = run_on_create("cp ${var.path} $SIGNALS/deployed")
    units.module(
        "code", 'variable "path" {}', data("a", deploy, input="var.path", triggers_replace="filesha1(var.path)")
    )
    units.unit("code", inputs(path='"${get_terragrunt_dir()}/package.zip"'), terraform=[build])
    stack.write("code/.gitignore", "*.zip" * is_ignored)
    for release in ("old", "new"):
        stack.write("code/source", release)
        stack.commit()
        stack.apply()
    outcomes = stack.roll_back(code=0 if is_ignored else 3)
    assert (stack.signals / "deployed").read_text() == ("old" if is_ignored else "new")
    assert (stack.root / "code/package.zip").read_text() == "new"
    assert is_ignored or "Revert that file" in outcomes.details["a"]


@pytest.mark.long
def test_a_unit_logs_in_with_the_password_that_its_dependency_has_just_put_back(tmp_path, engine_name):
    with postgresql_lab(tmp_path / "lab", engine_name) as lab:
        units, trusted = Units(lab), (lab.root / "provider.tf").read_text()
        (lab.root / "provider.tf").unlink()
        (tmp_path / "lab/data/pg_hba.conf").write_text("host all tester all trust\nhost all all all scram-sha-256\n")
        lab.sql("select pg_reload_conf()")
        powers = "login = true\n  superuser = true\n  password = var.v"
        owner = f'resource "postgresql_role" "a" {{\n  name = "owner"\n  {powers}\n}}'
        secret = 'output "password" {\n  value = postgresql_role.a.password\n  sensitive = true\n}'
        units.module("owner", trusted, 'variable "v" {}', owner, secret)
        units.module(
            "reader",
            'variable "v" {}',
            'resource "postgresql_role" "b" {\n  name = "reader"\n  connection_limit = var.v\n}',
        )
        provider = trusted.replace('"tester"', '"owner"\n  password = "${dependency.owner.outputs.password}"')
        generate = generated(provider)
        for password, most in (("first-password", 5), ("second-password", 7)):
            units.unit("owner", inputs(v=f'"{password}"'))
            units.unit("reader", dependency("owner"), generate, inputs(v=most))
            lab.commit()
            lab.apply()
        lab.roll_back("--run")
        assert lab.sql("select rolconnlimit from pg_roles where rolname = 'reader'") == ["5"]
        lab.git("checkout", "HEAD~1")
        units.assert_converged()
