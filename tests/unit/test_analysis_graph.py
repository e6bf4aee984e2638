"""`suggest` on a folder of roots, and what `check` finds between roots."""

import json
import os
from pathlib import Path

import pytest

from support.modules import CLUSTER, write
from tfstages.authoring.check import check
from tfstages.authoring.suggest_graph import suggest_graph
from tfstages.config.load import load
from tfstages.model.errors import BadInput
from tfstages.runner import first_plan

THING = 'resource "terraform_data" "a" {}\n'


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines(settings):
    return settings.replace("; ", "\n")


def backend(kind, settings=""):
    head = "cloud" if kind == "cloud" else f'backend "{kind}"'
    return f"terraform {{\n{head} {{\n{lines(settings)}\n}}\n}}\n"


def reads(kind, settings, more="", name="it"):
    body = f'backend = "{kind}"\n{more}\nconfig = {{\n{lines(settings)}\n}}'
    return f'data "terraform_remote_state" "{name}" {{\n{body}\n}}\n'


def beside(root):
    return reads("local", f'path = "../{root}/terraform.tfstate"', name=root)


def put(files):
    write(Path(), {name if "." in Path(name).name else f"{name}/main.tf": text for name, text in files.items()})


def suggested(files):
    """Every suggestion must also load, and mean what its data says."""
    put(files)
    suggestion = suggest_graph(Path())
    Path("stages.yaml").write_text(suggestion.text)
    assert list(load("stages.yaml").needs.items()) == list(needs(suggestion).items())
    return suggestion


def needs(suggestion):
    return {stage.name: stage.needs for stage in suggestion.stages}


def checked(files, *stages):
    put(files)
    Path("stages.yaml").write_text("stages:\n" + "".join(f"  - {{targets: rest, {stage}}}\n" for stage in stages))
    return check(load("stages.yaml"))


def test_roots_come_in_dependency_order_with_reasons_and_pass_check():
    cluster = CLUSTER + 'resource "kubernetes_secret" "s" {}\n'
    found = suggested({"app": beside("db") + beside("net") + cluster, "db": beside("net"), "net": THING, "z": THING})
    assert list(needs(found).items()) == [("net", ()), ("db", ("net",)), ("app", ("db", "net")), ("z", ())]
    assert [stage.targets[0] for stage in found.stages] == ["rest", "rest", "auto", "rest"]
    assert "# main.tf:1: data.terraform_remote_state.net reads the state of net\n  - name: db" in found.text
    assert "provider kubernetes is configured from" in found.text
    assert found.warnings == ()
    assert check(load("stages.yaml")) == []


@pytest.mark.parametrize(
    ("kind", "own", "read"),
    [
        ("local", 'path = "../states/NAME.tfstate"', 'path = "${path.module}/../states/NAME.tfstate"'),
        ("local", "", 'path = "${path.root}/../NAME/terraform.tfstate.d/${terraform.workspace}/terraform.tfstate"'),
        ("s3", 'bucket = "b"; key = "NAME"; region = "x"', 'bucket = "b"; key = "NAME"'),
        ("s3", 'bucket = "NAME"; key = "k"', 'bucket = "NAME"; key = "env:/${terraform.workspace}/k"'),
        ("gcs", 'bucket = "b"; prefix = "NAME/"', 'bucket = "b"; prefix = "NAME"'),
        ("azurerm", 'storage_account_name = "s"; container_name = "NAME"; key = "k"', None),
        ("pg", 'conn_str = "postgres://a:b@db/NAME?sslmode=disable"', 'conn_str = "postgres://reader@db/NAME"'),
        ("pg", 'schema_name = "NAME"', None),
        ("http", 'address = "https://states.invalid/?name=NAME"', None),
        ("consul", 'path = "NAME"', None),
        ("kubernetes", 'secret_suffix = "NAME"; namespace = "tf"', None),
        ("cloud", 'organization = "o"; workspaces { name = "NAME" }', 'organization = "o"; workspaces = {name="NAME"}'),
        (
            "remote",
            'organization = "o"; workspaces { prefix = "NAME-" }',
            'organization = "o"; workspaces = { name = "NAME-${terraform.workspace}" }',
        ),
    ],
)
def test_each_backend_is_matched_by_what_locates_its_state(kind, own, read):
    app = reads(kind.replace("cloud", "remote"), (read or own).replace("NAME", "net"))
    found = suggested({"app": app} | {name: backend(kind, own.replace("NAME", name)) for name in ("net", "other")})
    assert (needs(found)["app"], found.warnings) == (("net",), ())


def test_references_are_followed_through_modules_json_variables_and_instances():
    config = {"bucket": "b", "key": "${var.env}/${each.key}"}
    data = {"for_each": "${toset(local.all)}", "backend": "s3", "config": config}
    module = {"variable": {"env": {}}, "locals": {"all": ["a", "b"]}, "data": {"terraform_remote_state": {"it": data}}}
    found = suggested(
        {
            "a/main.tf.json": json.dumps({"terraform": {"backend": {"s3": {"bucket": "b", "key": "prod/a"}}}}),
            "b": backend("s3", 'bucket = "b"; key = "old"'),
            "b/override.tf": backend("s3", 'bucket = "b"; key = "prod/b"'),
            "app": 'variable "env" {}\nmodule "m" {\nsource = "../shared"\nenv = var.env\n}\n'
            + reads("local", 'path = "../off/terraform.tfstate"', "count = 0"),
            "app/terraform.tfvars": 'env = "prod"',
            "shared/main.tf.json": json.dumps(module),
            "off": THING,
        }
    )
    assert (needs(found), found.warnings) == ({"a": (), "b": (), "app": ("a", "b"), "off": ()}, ())


@pytest.mark.parametrize(
    ("net", "assumed"),
    [
        ({"net": backend("s3", 'key = "prod/net"')}, "if its bucket matches"),
        ({"net": backend("s3"), "net/prod.tfbackend": 'bucket = "b"\nkey = "prod/net"'}, "given prod.tfbackend"),
        (
            {
                "net": backend("s3"),
                "net/.terraform/terraform.tfstate": '{"backend": {"type": "s3", "config": {"key": "prod/net"}}}',
            },
            "if its bucket matches",
        ),
    ],
)
def test_a_partial_backend_is_matched_and_the_assumption_is_said(net, assumed):
    found = suggested(net | {"app": reads("s3", 'bucket = "b"; key = "prod/net"'), "blank": backend("s3")})
    assert needs(found)["app"] == ("net",)
    assert assumed in found.stages[1].reasons[0].message
    assert "The `needs` of app rest on settings" in found.warnings[0]


@pytest.mark.parametrize(
    ("reference", "kind", "words"),
    [
        (reads("s3", 'key = "${var.x}/net"'), "ambiguous", "any of dev, prod"),
        (reads("s3", 'key = "${var.x}/terraform.tfstate"'), "unresolved", "whose key the files do not tell"),
        (reads("s3", 'bucket = "theirs"; key = "dev/net"'), "unresolved", "dev/net in theirs, which no root here"),
        (reads("local", 'path = "../../far/terraform.tfstate"'), "unresolved", "../far/terraform.tfstate, which no"),
        (reads("http", 'address = "https://me:hunter2@x.invalid/a?t=hunter2"'), "unresolved", "https://x.invalid/a,"),
        (reads("manta", ""), "unresolved", "of the type manta"),
        (reads("${var.x}", ""), "unresolved", "that the files do not name"),
        ('data "terraform_remote_state" "it" {\nbackend = "local"\nconfig = var.x\n}\n', "unresolved", "whose path"),
    ],
)
def test_what_cannot_be_matched_is_said_and_not_guessed(reference, kind, words):
    homes = {name: backend("s3", f'bucket = "b"; key = "{name}/net"') for name in ("dev", "prod")}
    found = suggested(homes | {"app": reference + 'variable "x" {}'})
    assert needs(found)["app"] == ()
    assert [reason.kind for reason in found.stages[0].reasons] == [kind]
    assert found.warnings[0].startswith("app/main.tf:1: ")
    assert words in found.warnings[0]
    assert "# Warning: main.tf:1: " in found.text
    assert "hunter2" not in found.text


def test_a_named_workspace_is_needed_and_pointed_out():
    found = suggested(
        {"net": THING, "app": reads("local", 'workspace_dir = "../net/terraform.tfstate.d"', 'workspace = "prod"')}
    )
    assert needs(found)["app"] == ("net",)
    assert "reads the workspace prod of net" in found.warnings[0]


def test_a_cycle_is_named_and_the_file_still_loads():
    found = suggested({"a": beside("b"), "b": beside("c"), "c": beside("a") + beside("c")})
    assert needs(found) == {"c": (), "b": ("c",), "a": ("b",)}
    assert ["closes the cycle a -> b -> c -> a" in warning for warning in found.warnings] == [True]


def test_modules_examples_and_caches_are_not_roots():
    files = {"live/test/net": 'module "m" { source = "../../../lib" }', "modules/own": backend("local")}
    others = ("lib", "live/test/net/dns", "modules/spare", "examples/a", ".git/a", "lib/.terraform/a", "node_modules/a")
    found = suggested(files | dict.fromkeys(others, THING))
    assert [stage.dir for stage in found.stages] == ["live/test/net", "live/test/net/dns", "modules/own"]
    assert found.warnings == ("2 folders left out, as modules, examples or unreadable: examples/a, modules/spare.",)


def test_what_only_an_example_calls_is_a_root_only_with_a_backend():
    example = 'module "a" { source = "../../bucket" }\nmodule "b" { source = "../../net" }\n'
    assert needs(suggested({"bucket": THING, "net": backend("local"), "examples/both": example})) == {"net": ()}


def test_a_folder_with_no_root_is_bad_input():
    with pytest.raises(BadInput, match="Left out as modules or examples: modules/a"):
        suggested({"modules/a": THING})


def test_names_are_paths_without_what_all_share():
    found = suggested({f"envs/{name}/terraform": THING for name in ("dev/net", "prod/net", "prod-net")})
    assert list(needs(found)) == ["dev-net", "prod-net", "prod-net-2"]


def test_odd_folder_names_are_quoted():
    names = ("no", "007", "a, b: #c", "dépôt", "~", "it's ", "x\ny\x1b[2J", "[*]", "z" * 200)
    found = suggested(dict.fromkeys(names, THING) | {"app": beside("no") + beside("007").replace('"007"', '"n"')})
    assert needs(found)["app"] == ("no", "007")
    assert {os.path.basename(root.dir) for root in load("stages.yaml").roots.values()} == {*names, "app"}
    assert "\x1b" not in found.text


def test_an_unreadable_root_keeps_its_stage_and_spoils_no_other():
    found = suggested({"bad": "resource {{", "app": beside("net"), "net": THING})
    assert needs(found) == {"net": (), "app": ("net",), "bad": ()}
    assert found.warnings[0].startswith("bad/main.tf:1: ")


def test_a_variable_named_like_an_output_is_only_a_hint():
    found = suggested({"app": 'variable "id" {}', "net": 'output "id" { value = 1 }'})
    assert "# main.tf:1: var.id has no value. Perhaps `inputs: {id: net.id}`" in found.text
    assert load("stages.yaml").stage("app").inputs == ()


NET = 'output "vpc_id" { value = 1 }\noutput "key" {\nvalue = 1\nsensitive = true\n}\n'
APP = 'variable "vpc_id" {}\nvariable "secret" { sensitive = true }\n'


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ("vpc_id: net.vpc_id, secret: net.key", []),
        ("vpc: net.vpc_id", [("error", "the input vpc is not a variable of app. Did you mean vpc_id?")]),
        ("vpc_id: net.vpcid", [("error", "net has no such output. Did you mean vpc_id?")]),
        ("vpc_id: net.key", [("warning", "var.vpc_id is not. Give it `sensitive = true`.")]),
    ],
)
def test_check_compares_inputs_with_variables_and_outputs(inputs, expected):
    found = checked({"net": NET, "app": APP}, "name: net, dir: net", f"name: app, dir: app, inputs: {{{inputs}}}")
    assert [(one.severity, one.file, one.line) for one in found] == [(level, "stages.yaml", 3) for level, _ in expected]
    assert all(one.message.endswith(words) for one, (_, words) in zip(found, expected, strict=True))


def test_an_input_hides_its_variables_default_from_check_and_from_the_engine():
    app = THING + 'variable "n" { default = null }\n'
    app += 'resource "x_y" "b" { count = var.n == null ? length(terraform_data.a.id) : 1 }\n'
    files = {"net": NET, "app": app}
    assert [one.severity for one in checked(files, "name: net, dir: net", "name: app, dir: app")] == ["error"]
    found = checked(files, "name: net, dir: net", "name: app, dir: app, inputs: {n: net.vpc_id}")
    assert "error" not in [one.severity for one in found]
    stages = load("stages.yaml")
    assert first_plan.ask(stages, stages.roots["app"], engines=None) == (None, "")


@pytest.mark.parametrize(("needed", "is_warned"), [("net", False), ("db", False), ("[]", True)])
def test_check_warns_of_a_state_that_is_read_and_not_needed(needed, is_warned):
    files = {"net": THING, "db": THING, "app": beside("net")}
    found = checked(files, "name: net, dir: net", "name: db, dir: db", f"name: app, dir: app, needs: {needed}")
    assert [(one.severity, one.kind, one.file, one.line) for one in found] == [
        ("warning", "needs", "app/main.tf", 1)
    ] * is_warned


def test_check_tells_a_roots_states_apart_by_backend_config_and_workspace():
    found = checked(
        {"net": backend("s3", 'key = "k"'), "app": reads("s3", 'bucket = "b"; key = "k"', 'workspace = "prod"')},
        "name: dev, dir: net, workspace: dev, backend_config: {bucket: b}",
        "name: far, dir: net, workspace: prod, backend_config: {bucket: c}",
        "name: prod, dir: net, workspace: prod, backend_config: {bucket: b}",
        "name: app, dir: app, needs: far",
    )
    assert ["reads the state of prod, which stage app does not" in one.message for one in found] == [True]
