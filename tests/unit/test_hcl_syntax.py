"""The trees that are read from HCL, in its native syntax and in JSON."""

import json

import pytest

from support.hcl_forms import VALUES
from tfstages.analysis.variables import constant
from tfstages.hcl import module, parse, syntax
from tfstages.hcl.syntax import Call, Literal, Name, Unreadable


def read(text, name="main.tf"):
    return parse.configuration(text.encode(), name)


def headers(block):
    return [(inner.type, *inner.labels) for inner in block.blocks]


@pytest.mark.parametrize("expression", VALUES)
def test_an_expression_has_its_value_and_hides_nothing_after_it(expression):
    file = read(f"a = {expression}\nafter {{}}\n")
    assert constant(file.expression("a")) == VALUES[expression]
    assert headers(file) == [("after",)]


@pytest.mark.parametrize(
    "text",
    [
        'variable "v" { sensitive = true }',
        "variable v {\n  sensitive = true\n}\n",
        'variable"v"{sensitive=true}',
        '\ufeffvariable "v" {\r\n\tsensitive = true\r\n}\r\n',
        '/* a */ variable /* b */ "\\u0076" /* c */ { # d\n  sensitive /* e\n */ = true // f\n} # g',
        '# variable "w" {}\n/*\nvariable "x" {}\n*/\nvariable "v" {\n  sensitive = (\n    true\n  )\n}',
    ],
)
def test_the_ways_to_write_a_block(text):
    (block,) = read(text).blocks
    assert (block.type, block.labels, block.literal("sensitive")) == ("variable", ("v",), True)


def test_keywords_are_names_in_a_body():
    file = read("for = 1\nnull = 2\nif in {\n  true = 3\n}\n")
    assert (list(file.attributes), headers(file)) == (["for", "null"], [("if", "in")])


@pytest.mark.parametrize("text", ["", "\n\n", "# only this", "/* or this */"])
def test_a_file_can_be_empty(text):
    assert not read(text).blocks


@pytest.mark.parametrize("call", ["provider::a::b(x)", "provider :: a :: b (x)"])
def test_a_providers_function(call):
    assert parse.expression(call) == Call("provider::a::b", (Name("x"),))


def test_references():
    found = syntax.traversals(parse.expression('"${a.b[c.d].e}%{if f.0.g}${module.m.out}%{endif}$${not.this}"'))
    assert list(found) == [["a", "b", "e"], ["c", "d"], ["f", "g"], ["module", "m", "out"]]


@pytest.mark.parametrize(
    "mistake",
    [
        "b {",
        "}",
        'b = "open',
        'b = "${open"',
        'b = "\\q"',
        'b = "%{if true}"',
        'b = "${}"',
        "b = <<E\nopen",
        "b = [1",
        "b = 1 +\n2",
        "b = 1 c = 2",
        "b = 0x10",
        "b =",
        "a = 2",
        "/* open",
        "<<<<<<< HEAD",
    ],
)
def test_a_mistake_is_reported_with_its_line(mistake):
    with pytest.raises(Unreadable, match=r"^main\.tf:2: "):
        read(f"a = 1\n{mistake}\n")


def test_nesting_that_is_too_deep_is_reported():
    with pytest.raises(Unreadable, match=r"main\.tf:1: this is nested too deeply"):
        read(f"a = {'[' * 5000}{']' * 5000}")


def test_json_gives_the_same_tree():
    body = {
        "//": "a comment",
        "input": "a${var.v}",
        "depends_on": ["x_y.b"],
        "lifecycle": {"create_before_destroy": True},
    }
    (from_json,) = read(json.dumps({"resource": [{"x_y": {"a": body}}]}), "main.tf.json").blocks
    (native,) = read(
        'resource "x_y" "a" {\ninput = "a${var.v}"\ndepends_on = [x_y.b]\nlifecycle { create_before_destroy = true }\n}'
    ).blocks

    def tree(block):
        return block.type, block.labels, headers(block), [one.expression for one in block.all_attributes()]

    assert tree(from_json) == tree(native)


def test_a_string_in_a_json_variable_file_is_not_a_template():
    assert parse.values(b'{"a": "${b}"}', "x.tfvars.json").expression("a") == Literal("${b}")


@pytest.mark.parametrize("text", ['{\n"variable": }', '{\n"variable": 1}'])
def test_a_mistake_in_json_is_reported_with_its_line(text):
    with pytest.raises(Unreadable, match=r"^main\.tf\.json:2: "):
        read(text, "main.tf.json")


def test_a_modules_blocks_come_with_their_text_and_overrides_last(tmp_path):
    first, second = 'resource "x_y" "a" {\n  v = <<E\né }\nE\n  # why\n}', 'resource "x_y" "a" { v = 2 }'
    (tmp_path / "main.tf").write_text(f"\ufeff# é\n{first} # after\nlocals {{}}\n")
    (tmp_path / "a_override.tf").write_text(second)
    (tmp_path / "more.tf.json").write_text('{"//": "é",\n"resource": {"x_y": {"b": {"v": 3}}}}')
    (tmp_path / ".hidden.tf").write_text("{")
    assert [(str(block.place), block.span.text) for block in module.blocks(tmp_path, "resource")] == [
        ("main.tf:2", first),
        ("more.tf.json:2", '{"v": 3}'),
        ("a_override.tf:1", second),
    ]


@pytest.mark.parametrize(("engine", "file"), [("Terraform", "main.tf"), ("OpenTofu", "main.tofu")])
def test_each_engine_has_its_own_files(tmp_path, engine, file):
    for name in ("main.tf", "main.tofu"):
        (tmp_path / name).write_text("locals {}")
    assert [block.place.file for block in module.blocks(tmp_path, as_read_by=engine)] == [file]
