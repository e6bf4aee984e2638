"""Which files a configuration snapshot holds."""

import pytest

from support.stack import data
from tfstages.config.load import load
from tfstages.records.snapshots import Snapshots
from tfstages.runner.capture import config_files
from tfstages.runner.capture.config_files import ConfigFiles, TooLarge


@pytest.fixture
def files_of(fake):
    def make(configuration, *names, ignore=None, commit=True, **settings):
        fake.configure(configuration)
        fake.stages(settings, one="rest")
        for name in names:
            fake.write(name, f"# {name}")
        if ignore is not None:
            fake.git("init", "-q")
            (fake.root.parent / ".gitignore").write_text("\n".join([".terraform*", *ignore.split()]))
            if commit:
                fake.commit()
        stages, snapshots = load(str(fake.root / "stages.yaml")), Snapshots(fake.store.blobs, "d")
        return ConfigFiles(stages, fake.root, fake.root / ".terraform/modules", snapshots, fake.folder / "written.json")

    return make


def held(config):
    return set(config.capture().files) - {"main.tf", "stages.yaml"}


@pytest.mark.parametrize("commit", [True, False])
def test_of_what_git_ignores_only_what_the_run_uses_is_held(files_of, commit):
    used = {"override.tf", "a.auto.tfvars", "env/prod.tfvars", ".terraform.lock.hcl", ".terraform/modules/m/x.sh"}
    unused = {".env", "build/big.bin", "env/dev.tfvars", "sub/.env"}
    ignore = ".env build override.tf *.tfvars"
    config = files_of("", *used, *unused, "sub/a", ignore=ignore, commit=commit, var_files=["env/prod.tfvars"])
    assert held(config) == used | {"sub/a"}
    assert set(config.capture().borrowed) == {".env", "build", "env/dev.tfvars", "sub/.env"}


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ('a = file("${path.module}/build/app.zip")', "build/app.zip"),
        ('a = "x-${filemd5("build/app.zip")}"', "build/app.zip"),
        ('a = "${path.module}/build/${each.key}.zip"', "build/app.zip"),
        ('a = fileset(path.module, "**/*.zip")', "build/app.zip"),
        ('source_dir = "build"', "build/app.zip build/other.bin"),
        ('source_dir = "${path.module}/fn"', "fn/node_modules/p/index.js"),
        ('a = file("node_modules/q/schema.json")', "node_modules/q/schema.json"),
        ('a = file("../shared/.env")', "../shared/.env"),
        ('name = "build"\n# file(".env")\nexcludes = [\n".env"]\na = file("${path.module}/${var.name}")', ""),
    ],
)
def test_a_path_that_the_configuration_names_is_held(files_of, text, wanted):
    names = (".env", "build/app.zip", "build/other.bin", "fn/node_modules/p/index.js", "node_modules/q/schema.json")
    config = files_of(text, *names, "node_modules/r/x", "../shared/.env", ignore=".env build node_modules")
    assert held(config) == set(wanted.split())


def test_a_variable_can_name_a_path(files_of):
    assert held(files_of("", "keys/a.pub", "keys/a", ignore="keys", vars={"key": "keys/a.pub"})) == {"keys/a.pub"}


def test_a_modules_source_does_not_name_what_git_ignores_in_it(files_of, fake):
    fake.write(".terraform/modules/modules.json", '{"Modules":[{"Key":"","Dir":"."},{"Key":"m","Dir":"../m"}]}')
    config = files_of('module "m" { source = "../m" }', "../m/main.tf", "../m/.env", ignore=".env")
    assert held(config) == {"../m/main.tf", ".terraform/modules/modules.json"}


def test_a_module_in_an_ignored_folder_is_held_without_its_neighbours(files_of, fake):
    fake.write(".terraform/modules/modules.json", '{"Modules":[{"Key":"","Dir":"."},{"Key":"m","Dir":"vendor/m"}]}')
    config = files_of('module "m" { source = "./vendor/m" }', "vendor/m/a.tftpl", "vendor/big", ignore="vendor")
    assert held(config) == {"vendor/m/a.tftpl", ".terraform/modules/modules.json"}


@pytest.mark.parametrize("ignore", [None, "infra"])
def test_outside_git_or_in_an_ignored_folder_all_but_tools_folders_is_held(files_of, ignore):
    assert held(files_of("", ".env", "data/a", "node_modules/x", ignore=ignore)) == {".env", "data/a"}


def test_an_ignored_file_that_an_apply_writes_is_noticed_and_never_stored(files_of, fake):
    config = files_of('filename = "kubeconfig"', "big.bin", ignore="kubeconfig out big.bin")
    before = config.scan_if_small()
    for name in ("kubeconfig", "out/token"):
        fake.write(name, "a secret")
    config.note_written(config.scan_if_small().changed_since(before))
    assert set(config.generated) == {"kubeconfig", "out/token"}
    assert held(config) == set()
    assert b"a secret" not in {
        fake.store.blobs.get(f"d/contents/{name}") for name in fake.store.blobs.list("d/contents")
    }


def test_over_the_limit_the_largest_paths_are_named_and_what_is_left_out_does_not_count(files_of, fake, monkeypatch):
    for name, size in {"assets/video/a": 5, "assets/video/b": 4, "dump.sql": 3, "build/big": 99}.items():
        fake.write(name, "x" * size * 1024)
    with pytest.raises(TooLarge, match=r"limit of 10 KB.*Largest: assets/video \(9 KB\), dump.sql \(3 KB\)"):
        files_of("", ignore="build", checkpoint_limit="10KB").capture()
    config = files_of("", *(f"build/{number}" for number in range(9)), ignore="build", checkpoint_limit="13KB")
    monkeypatch.setattr(config_files, "MAX_FILES", 6)
    assert len(held(config)) == 3
    assert "dump.sql" in config.scan_if_small().files


def test_a_verdict_names_an_excluded_file_that_the_old_values_came_from(fake):
    fake.stages({"checkpoint_exclude": ["extra.tf"]}, one="rest")
    fake.configure(data("a"))
    for version in (1, 2):
        fake.write("extra.tf", data("b", input=version))
        fake.apply()
    assert fake.roll_back(code=3) == {"b": "not restored"}
    assert "its snapshot left out extra.tf." in fake.details["b"]
