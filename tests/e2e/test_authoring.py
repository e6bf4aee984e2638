"""`suggest`, `check` and `schema` through the real command, with no engine on PATH."""

import json
import subprocess
import sys

import pytest
import yaml
from jsonschema import validate

from support.modules import CLUSTER, write
from support.stack import TFSTAGES, data

ROOT = CLUSTER + 'resource "kubernetes_secret" "s" {}\n'
STAGED = "stages:\n  - {name: a, targets: terraform_data.cluster}\n  - {name: b, targets: rest}\n"


@pytest.fixture
def tfstages(tmp_path):
    def run(*arguments, code=0, **env):
        result = subprocess.run(
            [TFSTAGES, *arguments],
            cwd=tmp_path,
            env={"PATH": "", "HOME": str(tmp_path), "LANG": "C.UTF-8"} | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in result.stderr
        assert result.returncode == code, result.stdout + result.stderr
        return result

    return run


def test_suggest_prints_a_file_that_fits_the_schema_and_writes_nothing(tfstages, tmp_path):
    write(tmp_path, ROOT + 'module "far" { source = "org/far/aws" }\n')
    result = tfstages("suggest")
    document = yaml.safe_load(result.stdout)
    assert [stage["targets"] for stage in document["stages"]] == [["module.far", "terraform_data.cluster"], "auto"]
    assert "main.tf:3: provider kubernetes is configured from terraform_data.cluster" in result.stdout
    assert "main.tf:6: module.far is not installed" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["main.tf"]
    validate(document, json.loads(tfstages("schema").stdout))


def test_a_saved_suggestion_points_at_its_root_and_passes_check(tfstages, tmp_path):
    write(tmp_path, {"mon dépôt/main.tf": ROOT, "envs/README": ""})
    suggestion = json.loads(tfstages("suggest", "mon dépôt", "--write", "--json", "-f", "envs/prod.yaml").stdout)
    assert (tmp_path / "envs" / "prod.yaml").read_text() == suggestion["text"]
    assert [(reason["kind"], reason["line"]) for reason in suggestion["stages"][0]["reasons"]] == [("provider", 3)]
    assert tfstages("-f", "envs/prod.yaml", "check").stdout == "2 stages: 0 errors, 0 warnings.\n"


def test_write_overwrites_no_file_and_follows_no_link(tfstages, tmp_path):
    write(tmp_path, {"main.tf": ROOT, "stages.yaml": "mine"})
    (tmp_path / "link.yaml").symlink_to("nowhere")
    assert "never overwritten" in tfstages("suggest", "--write", code=3).stderr
    tfstages("suggest", "--write", "-f", "link.yaml", code=3)
    assert (tmp_path / "stages.yaml").read_text() == "mine"
    assert not (tmp_path / "nowhere").exists()


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("gone", "does not exist"), (".", "has no .tf files"), ("bad", "bad/main.tf:2: not valid HCL")],
)
def test_suggest_saves_nothing_for_a_root_that_it_cannot_read(tfstages, tmp_path, folder, cause):
    write(tmp_path, {"bad/main.tf": 'locals {\n  a = = "b"\n}\n'})
    assert cause in tfstages("suggest", folder, "--write", code=2).stderr
    assert not (tmp_path / "stages.yaml").exists()


def test_check_passes_with_warnings_and_fails_with_errors(tfstages, tmp_path):
    write(tmp_path, {"main.tf": ROOT, "stages.yaml": "stages: [{name: a, targets: terraform_data.cluster}]"})
    assert tfstages("check").stdout.startswith("main.tf:5: warning: kubernetes_secret.s is in no stage")
    write(tmp_path, {"stages.yaml": STAGED.replace("cluster", "clutser")})
    lines = tfstages("check", code=2).stdout.splitlines()
    assert lines[0].startswith("stages.yaml:2: error: ")
    assert lines[0].endswith("Did you mean terraform_data.cluster?")
    assert lines[-1] == "2 stages: 2 errors, 0 warnings."
    assert sorted(path.name for path in tmp_path.iterdir()) == ["main.tf", "stages.yaml"]


def test_check_reports_on_each_root_as_json(tfstages, tmp_path):
    stages = "dir: one\n" + STAGED + "  - {name: c, dir: two, targets: rest}\n"
    write(tmp_path, {"one/main.tf": ROOT, "two/main.tf": ROOT, "stages.yaml": stages})
    report = json.loads(tfstages("check", "--json", code=2).stdout)
    assert (report["ok"], report["stages"]) == (False, ["a", "b", "c"])
    (finding,) = report["findings"]
    assert [finding[key] for key in ("severity", "kind", "file", "line")] == ["error", "provider", "two/main.tf", 3]


def test_a_wrong_file_is_an_error_in_json_too(tfstages, tmp_path):
    write(tmp_path, {"main.tf": ROOT, "stages.yaml": STAGED + '"\\e[2Jprotect": a.b\n'})
    result = tfstages("check", "--json", code=2)
    assert json.loads(result.stdout)["code"] == 2
    assert result.stderr.startswith("stages.yaml:4: unknown key protect")


def test_a_locale_without_accents_gets_a_message_or_works(tfstages, tmp_path):
    write(tmp_path, {"dépôt/main.tf": ROOT, "stages.yaml": "dir: dépôt\n" + STAGED})
    if sys.platform == "darwin":  # File names are UTF-8 there whatever the locale.
        assert "0 errors" in tfstages("check", LC_ALL="C", PYTHONUTF8="0").stdout
    else:
        assert "stages.yaml:1: dir has a character" in tfstages("check", code=2, LC_ALL="C", PYTHONUTF8="0").stderr


@pytest.mark.fake_engine
def test_the_shell_completes_commands_stages_and_addresses(one_stack):
    stack = one_stack
    stack.configure(data("web"), data("worker"))
    stack.stages(first="web", second="worker")
    stack.apply("--stage", "first")

    def completions(line):
        words = {"_TFSTAGES_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [found.partition(",")[2] for found in stack.run(env=words).stdout.splitlines()]

    assert completions("tfstages rol") == ["rollback"]
    assert completions("tfstages apply --stage s") == ["second"]
    assert completions("tfstages retry terraform_data.w") == ["terraform_data.web"]
