import json
import re

import pytest

from support.hcl_forms import VALUES
from support.stack import data, run_on_create

SECRET = "swordfish-123"
TOKEN = 'variable "token" {\n  ephemeral = true\n}'
EVERY_FORM = "".join(f'output "v{number}" {{\n  value = {form}\n}}\n' for number, form in enumerate(VALUES))


def journals(stack):
    return "".join(job.journal.read_text() for job in stack.store.jobs())


@pytest.mark.both_engines
def test_unusual_hcl_leaves_a_secret_masked_and_ephemeral(stack):
    stack.configure(TOKEN, data("a", run_on_create(f"echo said {SECRET}")), EVERY_FORM)
    stack.stages(one={"targets": "rest", "before": f"echo {SECRET}"})
    result = stack.apply("--var", f"token={SECRET}")
    assert "said (sensitive)" in journals(stack)
    assert SECRET not in result.text + journals(stack)
    outputs = json.loads(stack.engine("output", "-json").stdout)
    assert {form: outputs[f"v{number}"]["value"] for number, form in enumerate(VALUES)} == VALUES


@pytest.mark.parametrize("way", ["flag", pytest.param("environment", marks=pytest.mark.long)])
def test_a_broken_file_stops_an_apply_but_neither_a_rollback_nor_its_masking(stack, way):
    flags = ["--var", f"token={SECRET}"] if way == "flag" else []
    stack.env |= {} if flags else {"TF_VAR_token": SECRET}
    stack.stages(one="rest")
    for version in (1, 2):
        block = data("a", run_on_create(f"echo {version} said {SECRET}"), input=version, triggers_replace=version)
        stack.configure(TOKEN, block)
        stack.apply(*flags)

    stack.configure("locals {", TOKEN, block)
    result = stack.run("rollback", "--yes", *flags)
    assert "1 said (sensitive)" in stack.store.latest_job().journal.read_text()
    assert re.search(r"main\.tf(:| line )1\b", stack.apply(*flags, code=1).stderr)
    assert SECRET not in result.text + journals(stack)
    stack.configure(TOKEN, block)
    assert stack.inputs() == {"a": 1}
