"""`--exclude`, and holding a change back from a review, on the real engines."""

import json

import pytest

from support.approving import output
from support.stack import data, short
from support.terminal import Terminal

SITES = 'module "site" {{\n  source = "./site"\n  for_each = toset({keys})\n  size = {version}\n}}\n'


def plain_plan(stack):
    """Returns what the engine alone would still change."""
    stream = map(json.loads, stack.engine("plan", "-json").stdout.splitlines())
    return {short(line["change"]["resource"]["addr"]) for line in stream if line["type"] == "planned_change"}


def held(stack):
    names = {short(change["address"]) for change in stack.json("status")["held_back"]}
    return {name for name in names if not name.startswith("output.")}


def sites(stack, version, keys, *more):
    stack.write(
        "site/main.tf", 'variable "size" {}', data("a", input="var.size"), data("b", input="terraform_data.a.output")
    )
    stack.configure(SITES.format(keys=json.dumps(keys), version=version), data("other", input=version), *more)


@pytest.mark.both_engines
def test_the_engine_leaves_out_what_is_held_and_nothing_else(stack):
    stack.stages(all="rest")
    user = data("app", input="terraform_data.db.id")
    sites(stack, 1, ["eu", "us"], data("db"), user, data("old"), data("web", count=2))
    stack.engine("init")
    stack.engine("apply", "-auto-approve")
    before = stack.state()
    outputs = output("other", "terraform_data.other.output"), output("new", "terraform_data.new.id")
    sites(
        stack,
        2,
        ["eu", "us"],
        data("db", triggers_replace=2),
        user,
        data("new"),
        data("web", count=1, input=2),
        *outputs,
    )
    names = ['module.site["us"].terraform_data.a', "terraform_data.app", "*.old", "*.new", "terraform_data.web[1]"]
    stack.apply(*(f"--exclude={name}" for name in names))
    waiting = {'module.site["us"].a', 'module.site["us"].b', "app", "db", "old", "new", "web[1]"}
    assert plain_plan(stack) == held(stack) == waiting
    after = stack.state()
    assert all(after.get(name) == before.get(name) for name in waiting)
    assert {name: one["value"] for name, one in stack.raw_state()["outputs"].items()} == {"other": 2}


@pytest.mark.long
@pytest.mark.both_engines
@pytest.mark.parametrize("layout", [{"all": "auto"}, {"sites": "module.site", "rest": "rest"}], ids=["auto", "named"])
def test_instances_that_the_engine_cannot_plan_apart_wait_together(stack, layout):
    stack.stages(**layout)
    sites(stack, 1, ["eu", "us"], data("web", count=1))
    stack.apply()
    sites(stack, 2, ["eu"], data("web", count=2, input=2), output("second", "terraform_data.web[1].id"))
    stack.apply('--exclude=module.site["us"]', "--exclude=terraform_data.web[1]")
    sites_left = {f'module.site["{key}"].{name}' for key in ("eu", "us") for name in "ab"}
    assert plain_plan(stack) == held(stack) == {*sites_left, "web[0]", "web[1]"}
    stack.apply()
    stack.assert_converged()


@pytest.mark.long
@pytest.mark.both_engines
def test_a_providers_users_and_a_files_readers_wait_for_their_source(stack, providers):
    stack.env |= providers
    stack.stages(all="auto")
    proxy = 'provider "tls" {\n  proxy {\n    url = "http://127.0.0.1:1/${terraform_data.proxy.id}"\n  }\n}\n'
    key = 'resource "tls_private_key" "key" {\n  algorithm = "ED25519"\n}\n'
    stack.write("note.txt", "old")
    note = 'resource "local_file" "note" {\n  filename = "note.txt"\n  content = "a"\n}\n'
    stack.configure(data("proxy"), proxy, key, note, data("reader", input='file("note.txt")'), data("other"))
    stack.apply("--exclude", "terraform_data.proxy", "--exclude", "local_file.*")
    assert list(stack.state()) == ["other"]
    assert held(stack) == {"proxy", "tls_private_key.key", "local_file.note", "reader"}
    stack.apply()
    stack.assert_converged()


def test_the_plain_prompt_holds_a_change_back(one_stack):
    one_stack.stages(all="rest")
    one_stack.configure(data("db"), data("app", input="terraform_data.db.id"), data("other"))
    with Terminal.of(one_stack, "apply", lines=60) as terminal:
        terminal.wait_for("answer: hold ADDRESS", "[y/N]")
        terminal.type("hold terraform_data.db\r")
        terminal.wait_for("terraform_data.app (to create): it depends on terraform_data.db")
        one_stack.answer()
        assert terminal.wait_for_exit() == 0
    assert list(one_stack.state()) == ["other"]


@pytest.mark.fake_engine
@pytest.mark.parametrize("typed", ["", "terraform_data", "terraform_data.a[x]"])
def test_what_is_no_address_is_bad_usage(one_stack, typed):
    assert "is not an address or a pattern" in one_stack.run("apply", "--exclude", typed, code=2).text
