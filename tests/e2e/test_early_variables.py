"""Variables that an engine needs before it plans reach every command that it is given."""

import pytest

from support.stack import ENCRYPTION, data, run_on_create
from support.tools import provider_mirror

PASSPHRASE = 'correct "horse" battery staple'


def test_the_schemas_are_read_with_a_const_variable(make_stack):
    stack = make_stack("terraform")
    stack.env["TF_CLI_CONFIG_FILE"] = str(provider_mirror(stack.folder / "mirror", "local"))
    call = 'variable "folder" {\n  type = string\n  const = true\n}\nmodule "m" { source = "./${var.folder}" }'
    stack.configure(call)
    stack.stages({"vars": {"folder": "m"}}, all="rest")
    for arguments in ({}, {"input": 1}):  # An argument that is newly set is looked up in the schema.
        stack.write("m/main.tf", data("a", **arguments))
        stack.apply()
    assert stack.reviewed()["module.m.a"].way_back == "restorable"


@pytest.mark.long
def test_an_opentofu_whose_apply_takes_no_variables_gets_the_passphrase_and_no_other(make_stack):
    stack = make_stack("tofu-1.9")
    stack.env["TFSTAGES_RECORDS_KEY"] = "a passphrase for the records, and long enough"
    encryption = ENCRYPTION.replace('"correct horse battery staple"', "local.passphrase")
    declared = 'variable "key" { sensitive = true }\nvariable "other" {}\nlocals { passphrase = var.key }'
    stack.write("secret.tfvars", 'key = "correct \\"horse\\" battery staple"\nother = "private"\n')
    stack.stages({"var_files": ["secret.tfvars"]}, all="rest")
    for version in (1, 2):
        checked = run_on_create("test -z $TF_VAR_other")
        stack.configure(encryption, declared, data("a", checked, input=f"[{version}, var.other]"))
        assert "horse" not in stack.apply().text
    assert stack.roll_back() == {"a": "restored"}
    assert "encrypted_data" in (stack.root / "terraform.tfstate").read_text()
    assert stack.inputs(env={"TF_VAR_key": PASSPHRASE}) == {"a": [1, "private"]}
