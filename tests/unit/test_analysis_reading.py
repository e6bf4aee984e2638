import json

import pytest

from support.modules import places, suggested, targets, write
from tfstages.authoring.suggest import suggest
from tfstages.model.errors import BadInput

SOURCE = 'resource "x_y" "a" {}\n'
COUNTED = 'resource "x_y" "b" {\n  count = x_y.a.size\n}\n'


def test_json_has_lines_templates_and_bare_references(tmp_path):
    document = {
        "//": "a comment",
        "locals": {"size": "${length(data.x_z.d.items)}"},
        "data": {"x_z": {"d": {"depends_on": ["x_y.a"]}}},
        "resource": [{"x_y": {"b": {"count": "${local.size}"}}}],
    }
    text = json.dumps(document, indent="\t")
    line = text[: text.index('"count"')].count("\n") + 1
    suggestion = suggested(tmp_path, {"main.tf": SOURCE, "more.tf.json": text})
    assert targets(suggestion) == [["x_y.a"]]
    assert places(suggestion.stages[0]) == {("count", "more.tf.json", line)}


def test_a_byte_order_mark_and_crlf(tmp_path):
    (tmp_path / "main.tf").write_bytes((SOURCE + COUNTED).replace("\n", "\r\n").encode("utf-8-sig"))
    assert places(suggest(tmp_path).stages[0]) == {("count", "main.tf", 3)}


def test_an_override_file_wins_whatever_its_name_sorts_as(tmp_path):
    files = {"main.tf": SOURCE + COUNTED, "a_override.tf": 'resource "x_y" "b" { count = 1 }'}
    assert targets(suggested(tmp_path, files)) == []


def test_a_tofu_file_hides_its_tf_twin(tmp_path):
    assert targets(suggested(tmp_path, {"main.tf": SOURCE, "main.tofu": SOURCE + COUNTED})) == [["x_y.a"]]


@pytest.mark.parametrize(
    "expression",
    [
        '<<-EOF\n  ${jsonencode({ a = "}${x_y.a.id}" })}\n  EOF',
        "<<EOF\n%{ for item in x_y.a.items ~}\n${item}\n%{ endfor ~}\nEOF",
        '"%{if x_y.a.on}yes%{endif}"',
        '"a ${~ x_y.a.id ~} b"',
        '"a${\n  x_y.a.id\n}"',
        "(\n  1 # why\n  + x_y.a.size\n)",
        "(\n  1\n  - x_y.a.size\n)",
        "(\n  x_y.a\n  .size\n)",
        "x_y.a.*.size[0]",
        "provider::time::parse(x_y.a.id)",
        "max(x_y.a.sizes...)",
    ],
)
def test_a_reference_is_found_in_any_syntax(tmp_path, expression):
    text = f'{SOURCE}locals {{\n  v = {expression}\n}}\nresource "x_y" "b" {{ count = length(local.v) }}\n'
    assert targets(suggested(tmp_path, text)) == [["x_y.a"]]


def test_comments_and_escaped_interpolations_are_not_references(tmp_path):
    text = SOURCE + 'resource "x_y" "b" {\n  # count = x_y.a.size\n  count = length("$${x_y.a.id}")\n}\n'
    assert targets(suggested(tmp_path, text)) == []


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"main.tf": SOURCE + "x = = 1\n"}, "main.tf:2: not valid HCL"),
        ({"main.tf": SOURCE + 'resource "x_y" "b" {\n'}, "main.tf:2: not valid HCL"),
        ({"main.tf": 'resource "x_y" {}'}, "main.tf:1: a resource block takes a type and a name"),
        ({"main.tf": SOURCE + SOURCE}, "main.tf:2: x_y.a is already declared"),
        ({"main.tf.json": '{\n"resource": ,}'}, "main.tf.json:2: not valid JSON"),
        ({"main.tf.json": '{\n"resource": 1}'}, "main.tf.json:2: a resource block must be"),
        ({"main.tf": 'module "m" { source = "./gone" }'}, "main.tf:1: the module folder ./gone does not exist"),
        ({"main.tf": 'module "m" { source = "./" }'}, "main.tf:1: the module ./ calls itself"),
        ({"main.tf": SOURCE, "terraform.tfvars": "\n= 1"}, "terraform.tfvars:2: not valid HCL"),
        ({"main.tf": SOURCE, ".terraform/modules/modules.json": "[]"}, "modules.json:1: this list"),
        ({"main.tf": "locals { a = " + "[" * 5000 + "]" * 5000 + " }"}, "nested too deeply"),
        ({"notes.txt": ""}, "has no .tf files"),
    ],
)
def test_bad_input_names_its_place(tmp_path, files, message):
    write(tmp_path, files)
    with pytest.raises(BadInput, match=message):
        suggest(tmp_path)


def test_a_file_that_is_not_utf8(tmp_path):
    (tmp_path / "main.tf").write_bytes(b'# caf\xe9 is allowed in a comment\nlocals { a = "caf\xe9" }\n')
    with pytest.raises(BadInput, match=r"main\.tf:2: this is not UTF-8"):
        suggest(tmp_path)


def test_reference_cycles_are_left_for_the_engine_to_report(tmp_path):
    text = """\
        locals {
          a = local.b
          b = local.a
        }
        resource "x_y" "c" { count = length(x_y.d) + local.a }
        resource "x_y" "d" { count = length(x_y.c) }
        """
    assert targets(suggested(tmp_path, text)) == []
