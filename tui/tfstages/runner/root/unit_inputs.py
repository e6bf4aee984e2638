"""Which outputs of other units a unit has read. Terragrunt does not say which input each became."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from tfstages.model.stages import Root, StagesFile
from tfstages.model.values import leaves
from tfstages.records.deployments import OutputValue
from tfstages.records.snapshots import OutputRead, value_digest
from tfstages.runner.job.evaluation import Evaluated
from tfstages.runner.root.workdir import Workdir

_encode = msgspec.json.Encoder(decimal_format="number").encode


def _read(evaluated: Evaluated) -> Iterator[tuple[str | None, str, dict[str, Any]]]:
    """Yields the folder, the name and the description of each output that the unit's files may use."""
    for folder, outputs in evaluated.outputs_read:
        yield from ((folder, name, output) for name, output in outputs.items() if evaluated.settings.may_read(name))


def secrets_read(workdir: Workdir) -> dict[str, OutputValue]:
    """Returns the sensitive ones, by a name that is the same in every clone."""
    assert workdir.evaluated
    return {
        f"{os.path.relpath(folder or workdir.root.folder, workdir.root.folder)}.{name}": OutputValue(
            _encode(output["value"]).decode(), True
        )
        for folder, name, output in _read(workdir.evaluated)
        if output.get("sensitive")
    }


def outputs_read(
    stages: StagesFile, root: Root, evaluated: Evaluated, variables: Mapping[str, Any]
) -> dict[str, OutputRead]:
    """Returns them as a snapshot has them. One whose unit cannot be told counts for each dependency that it may be."""
    needed = {stages.roots[label].folder: label for label in stages.root_needs[root.label]}
    told = {folder for folder, _ in evaluated.outputs_read}
    texts = {name: [str(leaf) for leaf in leaves(value)] for name, value in variables.items()}
    found: dict[str, OutputRead] = {}
    for folder, name, output in _read(evaluated):
        parts = [text for leaf in leaves(output["value"]) if (text := str(leaf))]
        holding = sorted(
            variable for variable, own in texts.items() if any(part in text for part in parts for text in own)
        )
        for source in [folder] if folder else needed.keys() - told:
            if source in needed:  # A dependency outside the folder is no part of any rollback.
                found[f"{needed[source]}.{name}"] = OutputRead(value_digest(output["value"]), holding)
    return found
