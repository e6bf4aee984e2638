from pathlib import Path

import pytest

from support.modules import CLUSTER, write
from tfstages.authoring.check import check
from tfstages.config.load import load

FILES = {
    "main.tf": """\
        resource "x_y" "base" {}
        resource "x_y" "sized" { count = x_y.base.size }
        resource "x_y" "top" { input = x_y.sized[0].id }
        module "many" {
          source   = "./many"
          for_each = toset(["a", "b"])
        }
        moved {
          from = x_y.old
          to   = x_y.base
        }
        removed { from = module.gone }
        """,
    "many/main.tf": 'resource "x_y" "inner" {}',
}


@pytest.fixture
def checked(tmp_path, monkeypatch):
    """Stage sN is on line N + 1."""
    monkeypatch.chdir(tmp_path)

    def run(*stages, files=FILES, more=""):
        write(tmp_path, files)
        lines = [f"  - {{name: s{number}, targets: {stage}}}\n" for number, stage in enumerate(stages, 1)]
        Path("stages.yaml").write_text("stages:\n" + "".join(lines) + more)
        return check(load("stages.yaml"))

    return run


def brief(findings):
    return [(finding.severity, finding.kind, finding.file, finding.line) for finding in findings]


def test_the_example_is_clean():
    assert check(load(str(Path(__file__).parents[2] / "examples" / "kubernetes" / "stages.yaml"))) == []


@pytest.mark.parametrize("stages", [["rest"], ["[x_y.top]", "rest"], ["['x_y.*']", "rest"]])
def test_a_hazard_within_one_stage(checked, stages):
    findings = checked(*stages)
    assert brief(findings) == [("error", "count", "main.tf", 2)]
    assert "the same stage has x_y.base" in findings[0].message


def test_a_stage_that_depends_on_a_later_one(checked):
    (finding,) = checked("[x_y.base]", "[x_y.top]", "[x_y.sized]", "rest")
    assert brief([finding]) == [("error", "order", "stages.yaml", 3)]
    assert "x_y.top depends on x_y.sized" in finding.message


def test_the_first_stage_that_covers_an_address_owns_it(checked):
    assert checked("[x_y.base]", "['x_y.*', module.many]") == []


def test_a_file_writer_that_no_edge_pulls_in(checked):
    text = """\
        provider "helm" { kubernetes = { config_path = "config" } }
        resource "local_file" "config" { filename = "config" }
        resource "helm_release" "app" {}
        """
    (finding,) = checked("[helm_release.app]", "rest", files=text)
    assert brief([finding]) == [("error", "file", "main.tf", 1)]
    assert "the later stage s2 has local_file.config" in finding.message


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("x_y.bsae", "Did you mean x_y.base?"),
        ("x_y.inner", "Did you mean module.many.x_y.inner?"),
        ("module.mnay*", "Did you mean module.many?"),
        ("module.many.x_y.inner", "its key must be given"),
        ('module.many["c"]', 'It has module.many["a"], module.many["b"].'),
        ("module.many[0]", "has for_each"),
        ("x_y.top[0]", "neither count nor for_each"),
    ],
)
def test_a_target_that_matches_nothing(checked, target, hint):
    (finding,) = checked("[x_y.base]", f"['{target}']", "rest")
    assert brief([finding]) == [("error", "no-match", "stages.yaml", 3)]
    assert hint in finding.message


@pytest.mark.parametrize("target", ["x_y.old", "module.gone.x_y.z", 'module.many["a"].x_y.inner', "x_y.sized[7]"])
def test_targets_that_are_fine(checked, target):
    assert checked("[x_y.base]", f"['{target}']", "rest") == []


def test_resources_in_no_stage_are_warnings_unless_they_are_pulled_in(checked):
    assert brief(checked("[x_y.base]", "[x_y.top]")) == [("warning", "no-stage", "many/main.tf", 1)]


def test_protection_that_matches_nothing(checked):
    findings = checked("[x_y.base]", "rest", more="protect: [x_y.bsae, module.many.x_y.inner, 'x_y.*']\n")
    assert brief(findings) == [("warning", "no-match", "stages.yaml", 4)]


def test_each_root_is_checked_with_its_own_variables(checked):
    files = {
        "one/main.tf": CLUSTER + 'variable "n" {}\nresource "kubernetes_secret" "s" { count = var.n }\n',
        "two/main.tf": CLUSTER + 'variable "n" {}\nresource "kubernetes_secret" "s" { count = var.n }\n',
    }
    findings = checked("rest, dir: one, vars: {n: 0}", "rest, dir: two, vars: {n: 1}", files=files)
    assert brief(findings) == [("error", "provider", "two/main.tf", 3)]


def test_a_module_that_is_not_installed_gives_warnings_only(checked):
    text = 'module "far" { source = "org/far/aws" }\nresource "x_y" "a" { count = module.far.size }\n'
    findings = checked("[module.far.x_y.z, x_y.a]", files=text)
    assert brief(findings) == [("warning", "count", "main.tf", 2), ("warning", "not-analysed", "main.tf", 1)]
