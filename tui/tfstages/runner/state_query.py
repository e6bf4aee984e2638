"""Answers questions about what is deployed. It takes no lock and is not journalled.

For the screen it is a process of its own: the state never enters it unmasked, and leaving never waits for a backend.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import msgspec

from tfstages.model import address as addresses
from tfstages.model import events, values
from tfstages.model import needs as graphs
from tfstages.model.errors import Failed, Stop
from tfstages.model.findings import Findings, Query, Values
from tfstages.model.masking import masked
from tfstages.model.resources import ResourceChange
from tfstages.model.secrets import Secrets
from tfstages.model.stages import StagesFile
from tfstages.runner.approval.review import attributes
from tfstages.runner.job.context import Context
from tfstages.runner.job.evaluation import LacksOutputs
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.job.work_queue import work_through
from tfstages.runner.root import cli_variables, destinations
from tfstages.runner.root.inputs import opening_order
from tfstages.runner.root.session import RootSession, open_root
from tfstages.store.layout import Store
from tfstages.terraform.cli_engine import CliEngines
from tfstages.terraform.engine import EngineError, Engines
from tfstages.terraform.outputs import Output, outputs_in


def answer(stages: StagesFile, query: Query, engines: Engines) -> Findings:
    """Returns the answer to a query, masked."""
    found, secrets = Findings(), Secrets()
    store = Store(stages.path)
    store.create()
    with tempfile.TemporaryDirectory(prefix="query-", dir=store.local.home) as scratch:
        context = Context(stages, store, engines, Path(scratch), secrets, Reporter(secrets, found.events.append))
        wanted = {"resource": (query.root,), "values": query.roots}.get(query.about, stages.roots)
        labels = [label for label in stages.roots if label in wanted]
        read: dict[str, RootSession] = {}
        resources: dict[str, dict[str, ResourceChange]] = {}

        def look(label: str) -> None:
            try:
                read[label] = session = _open_readable(context, label)
                if query.about == "resource":
                    _inspect(context, session, query.address, found)
                elif query.about == "values":
                    resources[label] = _learn_marks(context, session) if session.state.managed else {}
                elif query.about == "inventory":
                    destinations.of_state(session, secrets)
                session.set_aside()
            except EngineError as error:
                # A later root's backend may be something that an earlier stage has yet to make.
                if not stages.needs[stages.stages_of(label)[0].name] or query.about != "inventory":
                    context.report.about(label).errors(error.errors[:1])
            except Stop as error:
                context.report.emit(events.Problem(str(error), root=label))

        _in_each(stages, labels, look)
        if query.about == "outputs":  # Only now: one root's secret can be another's plain output.
            for label in filter(read.__contains__, labels):
                _list_outputs(context, read[label], found)
    for label, own in resources.items():
        found.resources += [Values(label, name, attributes(resource, secrets)) for name, resource in own.items()]
    about_roots = (events.Connected, events.Inventory, events.DestinationsFound)
    kept = (*about_roots, events.Problem) if query.about == "inventory" else events.Problem
    found.events = [event for event in found.events if isinstance(event, kept)]
    return masked(found, secrets)


def read_outputs(
    stages: StagesFile, labels: list[str], engines: Engines
) -> tuple[dict[str, dict[str, Output]], list[str]]:
    """Returns these roots' outputs, not masked, and a warning for each root after the first that cannot be read."""
    found, warnings, secrets = {}, [], Secrets()
    store = Store(stages.path)
    store.create()
    with tempfile.TemporaryDirectory(prefix="query-", dir=store.local.home) as scratch:
        context = Context(stages, store, engines, Path(scratch), secrets, Reporter(secrets, lambda _: None))

        def read(label: str) -> None:
            try:
                session = _open_readable(context, label)
                found[label] = {
                    name: output._replace(sensitive=output.sensitive or session.inputs.has_secret_in(output.value))
                    for name, output in outputs_in(session.state.raw).items()
                }
            except LacksOutputs:  # It cannot have been applied, and so has none either.
                found[label] = {}
            except EngineError as error:
                cause = (
                    cli_variables.missing(stages, stages.roots[label], error.errors)
                    or f"{error}\n{error.errors[0].detail}".strip()
                )
                if label == labels[0]:
                    raise Failed(secrets.scrub(str(cause))) from None
                warnings.append(secrets.scrub(f"{label or '.'} cannot be read, so its outputs are left out. {cause}"))
            except Stop as error:
                raise type(error)(secrets.scrub(str(error))) from None

        _in_each(stages, labels, read)
    return {label: found[label] for label in labels if label in found}, warnings


def _in_each(stages: StagesFile, labels: list[str], work: Callable[[str], None]) -> None:
    order = graphs.among(opening_order(stages), labels)
    for error in work_through(order, work, stages.roots_at_once, lambda _: True).values():
        raise error


def _open_readable(context: Context, label: str) -> RootSession:
    session = open_root(context, context.stages.roots[label])
    if session.unreadable:
        raise session.unreadable
    return session


def _list_outputs(context: Context, session: RootSession, found: Findings) -> None:
    if not session.state.outputs:
        return
    _learn_marks(context, session)
    for name, output in sorted(json.loads(session.state.raw)["outputs"].items()):
        change = ResourceChange(name, "create", after=output["value"], after_sensitive=output.get("sensitive"))
        prefix = (session.label, name) if session.label else (name,)
        found.values += attributes(change, context.secrets, prefix)


def _inspect(context: Context, session: RootSession, address: str, found: Findings) -> None:
    if address in session.state.managed and (resource := _learn_marks(context, session).get(address)):
        found.values = attributes(resource, context.secrets)
    block = [addresses.block_of(address)]
    found.dependencies = sorted(session.graph.dependencies(block))
    found.dependents = sorted(session.graph.dependents(block))


def _learn_marks(context: Context, session: RootSession) -> dict[str, ResourceChange]:
    """Learns secrets through `show`, since the state itself may lack the marks that come from a provider's schema."""
    resources = {
        name: ResourceChange(name, "create", after=shown.get("values"), after_sensitive=shown.get("sensitive_values"))
        for name, shown in session.engine.show_state().items()
    }
    for resource in resources.values():
        context.secrets.learn(list(values.marked(resource.after, resource.after_sensitive)))
    return resources


if __name__ == "__main__":
    asked = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[StagesFile, Query])
    sys.stdout.buffer.write(msgspec.json.encode(answer(*asked, CliEngines())))
