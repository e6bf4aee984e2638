"""Secret variables are found in every shape that the engines accept."""

import pytest

from tfstages.hcl import declarations
from tfstages.terraform import variables

BODY = '{"sensitive": true, "default": "hunter2"}'


def secrets(folder, **environment):
    return list(variables.secret_values(declarations.variables(folder), variables.automatic_files(folder), environment))


@pytest.mark.parametrize("suffix", [".tf.json", ".tofu.json"])
@pytest.mark.parametrize(
    "text",
    [
        '{"variable": {"//": "note", "p": BODY}}',
        '{"variable": [{"q": {}}, {"p": BODY}]}',
        '{"variable": {"p": [BODY]}}',
        '[{"variable": {"p": BODY}}]',
        '{"variable": {"p": BODY}, "variable": {"q": {"sensitive": false}}}',
        '{"variable": {"p": {"//": "a", "//": "b", "sensitive": "true", "default": "hunter2"}}}',
    ],
)
def test_json_shapes(tmp_path, suffix, text):
    (tmp_path / f"variables{suffix}").write_text(text.replace("BODY", BODY))
    assert secrets(tmp_path) == ["hunter2"]


def test_the_mark_and_the_default_can_be_in_different_files(tmp_path):
    (tmp_path / "main.tofu").write_text('variable "p" {\n  sensitive = "true"\n  default = "one"\n}')
    (tmp_path / "a_override.tf").write_text('variable "p" {\n  default = "two"\n}')
    assert secrets(tmp_path) == ["one", "two"]
