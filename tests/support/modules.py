"""Small root modules for the tests of static analysis."""

from textwrap import dedent

from tfstages.analysis.check import check
from tfstages.analysis.suggest import suggest
from tfstages.config.load import load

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


def targets(suggestion):
    assert suggestion.stages[-1].targets == ("rest",)
    return [list(stage.targets) for stage in suggestion.stages[:-1]]


def places(stage):
    return {(reason.kind, reason.file, reason.line) for reason in stage.reasons}
