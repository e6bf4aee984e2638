"""The guards that read the configuration hold for unusual HCL, and never take an unreadable file for an empty one."""

import pytest

from support.stack import data, lifecycle
from tfstages.hcl import declarations
from tfstages.hcl.syntax import Unreadable
from tfstages.model.stages import Root
from tfstages.runner.discovery.wiring import Wiring
from tfstages.runner.root import config_queries
from tfstages.terraform import hosted, variables

UNUSUAL = 'locals {\n  a = "${\n    var.token\n  }"\n  b = (5\n  - 2)\n}\n'
BROKEN = "\nlocals {\n"
TOKEN = 'variable "token" {\n  ephemeral = true\n}\n'


def secrets(folder, **environment):
    return set(variables.secret_values(declarations.variables(folder), variables.automatic_files(folder), environment))


def test_unusual_hcl_switches_nothing_off(tmp_path):
    cloud = 'terraform {\n  cloud {\n    workspaces { name = "app" }\n  }\n}\n'
    (tmp_path / "main.tf").write_text(UNUSUAL + TOKEN + cloud)
    assert secrets(tmp_path, TF_VAR_token="hunter2", TF_VAR_other="plain") == {"hunter2"}
    assert declarations.ephemeral(declarations.variables(tmp_path).required()) == {"token"}
    assert hosted.declared_in(tmp_path, "Terraform", []) == hosted.Hosted("cloud", "app", False)
    assert config_queries.read_by_locals({"token"}, tmp_path, "Terraform") == {"token"}


@pytest.mark.parametrize(
    "ask",
    [
        lambda folder: declarations.variables(folder).required(),
        declarations.outputs,
        lambda folder: hosted.declared_in(folder, "Terraform", []),
        lambda folder: config_queries.read_by_locals({"token"}, folder, "Terraform"),
        lambda folder: config_queries.replacement_triggers(folder, [], "Terraform"),
        lambda folder: Wiring(Root("", str(folder)), [], "Terraform").needs,
    ],
    ids=["variables", "outputs", "cloud", "locals", "triggers", "providers"],
)
def test_an_unreadable_file_stops_whatever_needs_it(tmp_path, ask):
    (tmp_path / "main.tf").write_text(TOKEN)
    (tmp_path / "other.tf").write_text(BROKEN)
    with pytest.raises(Unreadable, match=r"^other\.tf:2: "):
        ask(tmp_path)


def test_a_file_that_the_engine_ignores_stops_nothing(tmp_path):
    (tmp_path / "main.tf").write_text(
        'provider "x" {}\n' + data("a") + data("b", lifecycle("replace_triggered_by = [terraform_data.a]"))
    )
    (tmp_path / "main.tofu").write_text(BROKEN)
    assert list(config_queries.replacement_triggers(tmp_path, [], "Terraform")) == ["terraform_data.b"]
    assert Wiring(Root("", str(tmp_path)), [], "Terraform").needs == []


def test_a_variable_that_an_unreadable_file_may_declare_is_secret(tmp_path):
    (tmp_path / "main.tf").write_text('variable "region" {}')
    (tmp_path / "other.tf").write_text(BROKEN)
    (tmp_path / "terraform.tfvars").write_text('region = "north"\nkey = "from-a-file"')
    assert secrets(tmp_path, TF_VAR_token="hunter2") == {"hunter2", "from-a-file"}


def test_any_value_in_an_unreadable_variable_file_is_secret(tmp_path):
    (tmp_path / "main.tf").write_text(TOKEN)
    (tmp_path / "terraform.tfvars").write_text('token = "hunter2\n')
    assert "hunter2" in secrets(tmp_path)
