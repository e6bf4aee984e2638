"""Answers the screen's questions about what is deployed. It takes no lock and is not journalled.

It is a process of its own, so that the state never enters the screen unmasked, and leaving never waits for a backend.
"""

import json
import sys
import tempfile
from pathlib import Path

import msgspec

from tfstages.model import address as addresses
from tfstages.model import events, values
from tfstages.model.errors import Stop
from tfstages.model.findings import Findings, Query
from tfstages.model.resources import ResourceChange
from tfstages.model.stages import StagesFile
from tfstages.runner.context import Context
from tfstages.runner.deployment import Deployment
from tfstages.runner.pipeline.review import attributes
from tfstages.store.layout import Store
from tfstages.terraform.engine import EngineError


def survey(stages: StagesFile, query: Query) -> Findings:
    found = Findings()
    store = Store(stages.path)
    store.create()
    with tempfile.TemporaryDirectory(prefix="survey-", dir=store.home) as scratch:
        context = Context(stages, Path(scratch), found.events.append)
        roots = [root for root in stages.roots.values() if query.about != "resource" or root.label == query.root]
        read = []
        for root in roots:
            try:
                deployment = Deployment(context, root)
                deployment.connect()
                if deployment.unreadable:
                    raise deployment.unreadable
                read.append(deployment)
                if query.about == "resource":
                    _inspect(context, deployment, query.address, found)
            except EngineError as error:
                # A later root's backend may be something that an earlier stage has yet to make.
                if root is roots[0] or query.about != "inventory":
                    context.report(error.errors[:1], root.label)
            except Stop as error:
                found.events.append(events.Problem(context.secrets.scrub(str(error)), root=root.label))
        if query.about == "outputs":  # Only now: one root's secret can be another's plain output.
            for deployment in read:
                _list_outputs(context, deployment, found)
    kept = (events.Connected, events.Inventory, events.Problem) if query.about == "inventory" else events.Problem
    found.events = [event for event in found.events if isinstance(event, kept)]
    return found


def _list_outputs(context: Context, deployment: Deployment, found: Findings) -> None:
    if not deployment.state.outputs:
        return
    _learn_marks(context, deployment)
    for name, output in sorted(json.loads(deployment.state.raw)["outputs"].items()):
        change = ResourceChange(name, "create", after=output["value"], after_sensitive=output.get("sensitive"))
        prefix = (deployment.label, name) if deployment.label else (name,)
        found.values += attributes(change, context.secrets, prefix)


def _inspect(context: Context, deployment: Deployment, address: str, found: Findings) -> None:
    if address in deployment.state.managed and (resource := _learn_marks(context, deployment).get(address)):
        found.values = attributes(resource, context.secrets)
    block = [addresses.block_of(address)]
    found.dependencies = sorted(deployment.graph.dependencies(block))
    found.dependents = sorted(deployment.graph.dependents(block))


def _learn_marks(context: Context, deployment: Deployment) -> dict[str, ResourceChange]:
    """Through `show`: the state itself may lack the marks that come from a provider's schema."""
    resources = {
        name: ResourceChange(name, "create", after=shown.get("values"), after_sensitive=shown.get("sensitive_values"))
        for name, shown in deployment.engine.show_state().items()
    }
    for resource in resources.values():
        context.secrets.learn(list(values.marked(resource.after, resource.after_sensitive)))
    return resources


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[StagesFile, Query])
    sys.stdout.buffer.write(msgspec.json.encode(survey(*asked)))
