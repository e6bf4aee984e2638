"""How a review draws the shapes that real providers plan."""

import json
import time

import msgspec
import pytest

from tfstages.model.resources import ResourceChange
from tfstages.model.review import Attribute, Change, Review
from tfstages.model.secrets import Secrets
from tfstages.render import present
from tfstages.runner.approval.review import describe, describe_outputs
from tfstages.terraform.plan import Plan


def rule(port, **more):
    return {"port": port, "protocol": "tcp", "cidrs": ["0.0.0.0/0"], "groups": [], "description": ""} | more


def described(before, after, action="update", secret=None, plan=None, **more):
    secrets = Secrets()
    secrets.learn(secret)
    return describe(ResourceChange("a.b", action, before, after, **more), "", None, secrets, plan)


def body(change):
    return [line.text[2:] for line in present.review_lines(Review("", changes=[change]))][1:]


def drawn(*arguments, **options):
    return body(described(*arguments, **options))


def test_an_inserted_rule_is_one_added_rule():
    change = described(
        {"id": "sg-1", "ingress": [rule(22), rule(443)]}, {"id": "sg-1", "ingress": [rule(22), rule(80), rule(443)]}
    )
    assert body(change) == [
        "+ ingress[1]:",
        '    cidrs = ["0.0.0.0/0"]',
        "    port = 80",
        '    protocol = "tcp"',
        '  id = "sg-1" … 3 unchanged, 2 empty',
    ]
    assert {(found.path[:10], found.before) for found in change.attributes} == {("ingress[1]", None)}


def test_an_edited_element_says_which_one_it_is():
    before, after = [rule(22), rule(443)], [rule(22), rule(443, cidrs=["0.0.0.0/0", "::/0"])]
    assert drawn({"r": before}, {"r": after})[:2] == [
        '~ r[1] (port = 443, protocol = "tcp"):',
        '    + cidrs[1] = "::/0"',
    ]


def test_a_new_order_is_a_change():
    assert drawn({"a": ["x", "y", "z"]}, {"a": ["y", "z", "x"]})[0] == '~ a[2] = "x"  # moved from [0]'


def test_a_policy_is_compared_by_structure_and_stays_one_attribute():
    def policy(*actions):
        return json.dumps({"Statement": [{"Sid": "A", "Action": "x"}, {"Sid": "B", "Action": actions}]})

    change = described({"policy": policy("get")}, {"policy": policy("get", "put")})
    assert body(change)[:3] == ["~ policy (JSON):", '    ~ Statement[1] (Sid = "B"):', '        + Action[1] = "put"']
    assert change.attributes == [Attribute("policy", json.dumps(policy("get")), json.dumps(policy("get", "put")))]


@pytest.mark.parametrize(
    ("before", "after", "shown"),
    [
        (None, [], "v: null → []"),
        ({}, None, "v: {} → null"),
        ('{"a": 1}', '{"a":1}', "only its formatting changes"),
        ('{"a": 1}', '{"a": 1, "b": null}', "+ b = null"),
        ('{"a": 1.10}', '{"a": 1.1}', "a: 1.10 → 1.1"),
        ('{"a": 1, "a": 2}', '{"a": 3, "a": 2}', "3"),
        ("a: 1\nb: [x]\n", "b: [x, z]\na: 1\n", '+ b[1] = "z"'),
        ("a: 1\nb: yes\n", "a: 1\nb: 'yes'\n", 'b: yes → "yes"'),
        ("#cloud-config\na: 1\n", "# other\na: 2\n", "- #cloud-config"),
        ("a: &x 1\nb: *x\n", "a: &x 2\nb: *x\n", "+ a: &x 2"),
        ("a: 1\n---\nb: 1\n", "a: 1\n---\nb: 2\n", "+ b: 2"),
        ("one\ntwo\n", "one\r\ntwo\n", "+ one\\r"),
        ("one\ntwo", "one\ntwo\n", "+ \n"),
        ("[" * 5000, "[" * 5001, "unchanged characters"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_a_slight_change_is_still_shown(before, after, shown):
    assert shown in "\n".join([*drawn({"v": before}, {"v": after}), ""])


def test_what_forces_a_replacement_comes_first_and_unknown_values_are_one_line():
    before, after = {"arn": "old", "id": "i-1", "size": 1, "zone": "a"}, {"size": 2, "zone": "b"}
    assert drawn(before, after, "replace", unknown={"arn": True, "id": True}, forced_by=(("zone",),)) == [
        '~ zone: "a" → "b"  # forces replacement',
        "~ size: 1 → 2",
        "  known after apply: id, arn",
    ]


def test_a_list_is_blamed_when_the_element_that_the_engine_names_has_only_shifted():
    change = described({"d": [rule(2)]}, {"d": [rule(1), rule(2)]}, "replace", forced_by=(("d", 1, "port"),))
    assert "forces replacement" in body(change)[0] and change.attributes[0].forces_replacement


def test_a_creation_shows_what_the_user_set_and_what_a_dynamic_block_may_have():
    expressions = {"name": {"constant_value": "n"}, "vpc": {"references": ["aws_vpc.a.id", "aws_vpc.a"]}}
    plan = Plan({"configuration": {"root_module": {"resources": [{"address": "a.b", "expressions": expressions}]}}})
    after = {"name": "n", "region": "eu", "rule": [{"port": 1}]}
    assert drawn(None, after, "create", plan=plan, unknown={"id": True, "vpc": True}) == [
        '  name = "n"',
        "  rule.port = 1",
        "  vpc = (known after apply)  # from aws_vpc.a.id",
        "  known after apply: id",
        "  … 1 default",
    ]


def test_drift_is_named_once_and_an_empty_collection_is_not_drift():
    def plan(before, after):
        change = {"actions": ["update"], "before": before, "after": after}
        return Plan({"resource_drift": [{"address": "a.b", "mode": "managed", "change": change}]})

    assert drawn({"days": 1}, {"days": 9}, plan=plan({"days": 9}, {"days": 1}))[1:] == [
        "  changed outside the engine, and this puts it back: days"
    ]
    assert described({"days": 1}, {"days": 9}, plan=plan({"tags": None}, {"tags": {}})).drift == []


@pytest.mark.parametrize(
    ("value", "secret", "gone"),
    [
        ('{"pin": "q7z", "n": %d}', "q7z", "q7z"),
        ('{"q7z": 1, "n": %d}', "q7z", "q7z"),
        ("pin: q7z\nn: %d\n", "q7z", "q7z"),
        ('{"pin": 731, "n": %d}', 731, "731"),
        ('{"pin": "\\u0068unter2", "n": %d}', "hunter2", "unter2"),
        ('{"db": {"password": "hunter2"}, "n": %d}', '{"password": "hunter2"}', "hunter2"),
        ('{"db": "{\\"pin\\": \\"q7z\\"}", "n": %d}', "q7z", "q7z"),
    ],
)
def test_a_secret_inside_a_document_is_masked(value, secret, gone):
    for before, action in (({"v": value % 1}, "update"), (None, "create")):
        change = described(before, {"v": value % 2}, action, secret=secret)
        assert gone not in msgspec.json.encode(change).decode()
        assert "(sensitive)" in change.attributes[0].after


def test_a_value_that_only_becomes_sensitive_says_so():
    shown = drawn({"v": "x"}, {"v": "x"}, before_sensitive={}, after_sensitive={"v": True})
    assert shown == ["~ v = (sensitive)  # becomes sensitive"]


def test_an_output_is_drawn_like_an_attribute_and_counted_once():
    outputs = describe_outputs([ResourceChange("ids", "update", ["b"], ["a", "b", "c"])], Secrets())
    review = Review("Outputs", outputs=outputs)
    assert [line.text for line in present.review_lines(review)][1:3] == ['  + ids[0] = "a"', '  + ids[2] = "c"']
    assert present.headline(review) == "Outputs: 1 output to update"


def test_a_change_from_an_older_journal_is_drawn():
    recorded = [Attribute("id", '"1"', "(known after apply)"), Attribute("text", "a\nb", "a\nc")]
    assert body(Change("a.b", "update", attributes=recorded)) == [
        "~ text:",
        "      a",
        "    - b",
        "    + c",
        "  known after apply: id",
    ]


def test_a_value_cannot_close_its_block_in_a_report():
    first, *lines, last = present.change_markdown(described(None, {"v": "a\n````\nb"}, "create"))
    assert (first, last) == ("`````text", "`````") and lines[0] == "+ create a.b"


@pytest.mark.parametrize(
    "make",
    [
        lambda size, shift: [rule(number + shift * size) for number in range(size // 4)],
        lambda size, shift: [(number * (1 + shift)) % 7 for number in range(size)],
        lambda size, shift: list(range(size))[:: 1 - 2 * shift],
        lambda size, shift: "\n".join(f"{number + shift * (number % 2)}\n}}" for number in range(size)),
    ],
    ids=["all different", "repetitive", "reversed", "text"],
)
def test_large_values_take_about_linear_time(make):
    def seconds(size):
        before, after, start = {"v": make(size, 0)}, {"v": make(size, 1)}, time.process_time()
        drawn(before, after)
        return time.process_time() - start

    assert seconds(4000) < 24 * max(seconds(500), 0.02)


def test_a_deletion_names_a_manifest_and_counts_its_body():
    body = {"kind": "Widget", "metadata": {"name": "a", "namespace": "shop", "labels": {}}, "spec": {"size": 3}}
    assert drawn({"manifest": body, "object": body}, None, "delete") == [
        '  manifest.kind = "Widget"',
        '  manifest.metadata.name = "a"',
        '  manifest.metadata.namespace = "shop"',
        "  … 7 more",
    ]
    nameless = drawn({"zone": "a", "rules": [rule(port) for port in range(9)]}, None, "delete")
    assert nameless == ['  zone = "a"', "  … 45 more"]


def test_null_for_empty_is_only_counted_beside_a_real_change():
    before, after = {"size": 1, "tags": {}, "metadata": [{"labels": None}]}, {"size": 2, "metadata": [{"labels": {}}]}
    assert drawn(before, after) == ["~ size: 1 → 2", "  … 2 empty"]
    assert "~ tags: {} → null  # forces replacement" in drawn(before, after, "replace", forced_by=(("tags",),))
    assert "Condition" in "".join(drawn({"size": 1, "policy": '{"a": 1, "Condition": {}}'}, {"policy": '{"a": 1}'}))
