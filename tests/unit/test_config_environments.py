"""How `environments` expands, and its mistakes."""

import pytest

from tfstages.config.load import load
from tfstages.model import commands, selection
from tfstages.model.errors import BadInput

TWO_ROOTS = """
environments: [dev, [eu, us]]
workspace: "${environment}"
var_files: ["${environment}.tfvars"]
vars: {tags: {stage: "${environment}", as_text: "$${environment}"}}
env: {PROFILE: "shop-${environment}"}
stages:
  - {name: net, targets: rest}
  - {name: app, dir: app, backend_config: {key: "${environment}/app"}, targets: auto, inputs: {vpc: net.id}}
"""


@pytest.fixture
def loaded(tmp_path):
    for name in ("main.tf", "app/main.tf", "dev.tfvars", "eu.tfvars", "us.tfvars", "envs/dev/db/main.tf"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()

    def read(text=TWO_ROOTS, *environments):
        (tmp_path / "stages.yaml").write_text(text)
        return load(str(tmp_path / "stages.yaml"), environments)

    return read


def test_each_environment_gets_every_stage_with_its_name_filled_in(loaded, tmp_path):
    stages = loaded()
    assert list(stages.roots) == ["dev", "dev/app", "eu", "eu/app", "us", "us/app"]
    top, app = stages.roots["eu"], stages.roots["eu/app"]
    assert (top.workspace, top.var_files) == ("eu", (str(tmp_path / "eu.tfvars"),))
    assert top.vars == {"tags": {"stage": "eu", "as_text": "${environment}"}}
    assert (app.backend_config, app.env) == (("key=eu/app",), {"PROFILE": "shop-eu"})
    assert [one.source for one in stages.stage("us/app").inputs] == ["us/net.id"]


def test_a_wave_waits_for_the_one_before_and_does_not_need_it(loaded):
    stages = loaded()
    assert (stages.needs["eu/net"], stages.order["eu/net"], stages.order["us/net"]) == ((), ("dev/app",), ("dev/app",))
    assert [stage.name for stage in stages.downstream("dev/net")] == ["dev/app"]


def test_a_wave_that_is_left_out_is_stepped_over(loaded):
    stages = loaded(TWO_ROOTS.replace("[dev, [eu, us]]", "[dev, eu, us]"), "us", "dev")
    assert (stages.environments, stages.order["us/net"]) == (("dev", "us"), ("dev/app",))


def test_only_the_selected_environments_need_their_files(loaded):
    text = "environments: [dev, prod]\nstages: [{name: db, dir: 'envs/${environment}/db', targets: rest}]"
    assert list(loaded(text, "dev").roots) == ["dev/envs/db"]
    with pytest.raises(BadInput, match="the folder envs/prod/db does not exist"):
        loaded(text)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[dev, [eu, us]]", "[dev, [eu, dev]]", "dev is listed twice"),
        ("[dev, [eu, us]]", "[dev, []]", "an empty list"),
        ("[dev, [eu, us]]", "dev, eu", r"as a list: \[dev, prod\]"),
        ("[dev, [eu, us]]", "[a/b]", "cannot name an environment"),
        ("[dev, [eu, us]]", "[[[dev]]]", "must be one value"),
        ("[dev, [eu, us]]", str([f"e{number}" for number in range(5001)]), "limit of 10,000 stages"),
        ("environments: [dev, [eu, us]]", "", "This file has no `environments`"),
        ('"${environment}/app"', '"${env}/app"', r"is not filled in. Write \$\{environment\}"),
        ('["${environment}.tfvars"]', "[${environment}.tfvars]", "in quotes"),
        ("targets: auto", "targets: auto, watch: ./healthy.sh", "needs a command and a time"),
        ("targets: auto", "targets: auto, watch: {command: x, for: 0}", "use `wait`"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_named(loaded, old, new, message):
    with pytest.raises(BadInput, match=message):
        loaded(TWO_ROOTS.replace(old, new))


def test_an_unknown_environment_is_refused(loaded):
    with pytest.raises(BadInput, match=r"the environments are dev, eu, us\.$"):
        loaded(TWO_ROOTS, "dve")
    with pytest.raises(BadInput, match="has no `environments`"):
        loaded("stages: [{name: a, targets: rest}]", "dev")


@pytest.mark.parametrize(
    ("fields", "asked"),
    [
        ({"stage": "app"}, "dev/app eu/app us/app"),
        ({"stage": ("us/net", "dev/*")}, "dev/net dev/app us/net"),
        ({"stage": "n*"}, "dev/net eu/net us/net"),
        ({"stage": "eu/app", "with_needs": True}, "eu/net eu/app"),
        ({"until": "net"}, "dev/net eu/net us/net"),
        ({"start": "eu/app"}, "eu/app us/net us/app"),
    ],
)
def test_stages_are_named_with_or_without_their_environment(loaded, fields, asked):
    assert [stage.name for stage in selection.stages_asked(loaded(), commands.Apply(**fields))] == asked.split()


def test_a_pattern_that_matches_nothing_is_refused(loaded):
    with pytest.raises(BadInput, match="no stage named x"):
        loaded().matching(["app", "x*"])
    with pytest.raises(BadInput, match="is in eu, which --env leaves out"):
        loaded(TWO_ROOTS, "dev").matching(["eu/app"])


def test_a_command_selects_the_environments_that_it_names(loaded):
    assert selection.narrowed(loaded(), commands.Rollback(stage="eu/app"))[0].environments == ("eu",)
    _, command = selection.narrowed(loaded(TWO_ROOTS, "us"), commands.Retry(addresses=("a.b",), root="app"))
    assert command.root == "us/app"
    with pytest.raises(BadInput, match="needs one --env"):
        selection.narrowed(loaded(), commands.Retry(addresses=("a.b",)))
