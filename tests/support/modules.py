"""Small root modules for the tests of static analysis."""

from textwrap import dedent

from tfstages.authoring.check import check
from tfstages.authoring.suggest import suggest
from tfstages.config.load import load
from tfstages.model.stages import Root
from tfstages.runner.discovery.reading import Reading

CLUSTER = """\
resource "terraform_data" "cluster" {}
provider "kubernetes" {
  host = terraform_data.cluster.output
}
"""


def write(root, files):
    for name, text in ({"main.tf": files} if isinstance(files, str) else files).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(dedent(text))


def suggested(root, files):
    """Every suggestion must also load, and pass `check`."""
    write(root, files)
    suggestion = suggest(root)
    (root / "suggested.yaml").write_text(suggestion.text)
    assert [finding for finding in check(load(str(root / "suggested.yaml"))) if finding.severity == "error"] == []
    return suggestion


def targets(suggestion, last="rest"):
    assert suggestion.stages[-1].targets == (last,)
    return [list(stage.targets) for stage in suggestion.stages[:-1]]


def places(stage):
    return {(reason.kind, reason.file, reason.line) for reason in stage.reasons}


def provider_sources(root):
    """What a run would wait for before it plans anything through a provider."""
    reading = Reading(Root("", str(root)), "Terraform")
    return {source for need in reading.needs for source in reading.resources(need.sources)}
