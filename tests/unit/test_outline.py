"""Which edits leave the dependency graph as it is."""

import pytest

from tfstages.hcl import literals, parse


@pytest.mark.parametrize(
    ("before", "after", "is_same"),
    [
        ('input = "a"', 'input = "b" # why', True),
        ("ports = [80]", "ports = [80, 443]", True),
        ("rule {\n on = true\n}", "rule {\n on = false\n}", True),
        ("text = <<-T\n one\n T", "text = <<-T\n two\n T", True),
        ("text = <<-T\n one\n T", "text = <<-T\n ${x.a.id}\n T", False),
        ("text = (<<T\nT\n== x.a.id ? 1 : <<T\nT\n)", "text = (<<T\nT\n== x.b.id ? 1 : <<T\nT\n)", False),
        ('input = "a"', 'input = "%{if x.a.on}a%{endif}"', False),
        ('input = "a" == x.a.id ? "b" : "c"', 'input = "a" == x.b.id ? "b" : "c"', False),
        ('provider = "aws.a"', 'provider = "aws.b"', False),
        ('depends_on = ["x.a"]', 'depends_on = ["x.b"]', False),
        ("input = 1", "input = 1\ncount = 2", False),
    ],
)
def test_only_a_plain_value_can_change(before, after, is_same):
    texts = (f'resource "x" "y" {{\n{body}\n}}' for body in (before, after))
    old, new = (literals.outline(parse.configuration(text.encode(), "main.tf")) for text in texts)
    assert (old == new) == is_same
