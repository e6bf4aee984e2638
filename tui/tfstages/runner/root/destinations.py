"""Journals which cluster, cloud account or server a root's changes go to."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from msgspec import structs

from tfstages.hcl.module import with_modules
from tfstages.model import events, values
from tfstages.model.commands import Rollback
from tfstages.model.destinations import Destination
from tfstages.model.errors import Stop
from tfstages.model.resources import State
from tfstages.model.secrets import Secrets
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import NOTHING, Engine
from tfstages.terraform.plan import Plan
from tfstages.terraform.state import attributes_in

_PROVIDERS = ("kubernetes", "kubectl", "helm", "aws", "google", "azurerm", "azapi", "vault", "postgresql")
_Objects = dict[str, tuple[Any, Any, Any]]  # by address: values, with the marks on the unknown and sensitive ones


def of_plan(task: Task, engine: Engine, saved: SavedPlan | None) -> None:
    """Journals the destinations of a plan that this engine has just made, or has failed to make."""
    root = task.root
    # Only a rollback applies what it plans from older files.
    if not (engine is root.engine or isinstance(task.job.command, Rollback)):
        return
    if saved is None and root.destinations is None:  # A failure says nothing of the account.
        _announce(root, engine, task.job.secrets, None, arns=())
    elif saved and saved.request != NOTHING:
        _announce(root, engine, task.job.secrets, saved, _arns_read_by(saved))


def of_state(root: RootSession, secrets: Secrets) -> None:
    """Reports the destinations by the files and the state alone."""
    _announce(root, root.engine, secrets, None, _stored_arns(root.state))


def _announce(
    root: RootSession, engine: Engine, secrets: Secrets, saved: SavedPlan | None, arns: Iterable[Any]
) -> None:
    try:
        if not _has_known_provider(root, engine):
            return
        found = _find(root, engine, secrets, saved, arns)
    except (Stop, OSError, RecursionError):  # The engine says what is wrong with the files.
        found = {}
    if found != root.destinations:
        root.destinations = found
        root.report.emit(events.DestinationsFound(root.label, list(dict.fromkeys(found.values()))))


def _has_known_provider(root: RootSession, engine: Engine) -> bool:
    folders = module_folders(root.workdir.shared / "modules").values()
    blocks = with_modules(Path(engine.settings.directory), folders, as_read_by=engine.settings.binary.name)
    return any(
        block.labels[0].startswith(_PROVIDERS)
        for block in blocks
        if block.type in ("provider", "resource") and block.labels
    )


def _find(
    root: RootSession, engine: Engine, secrets: Secrets, saved: SavedPlan | None, arns: Iterable[Any]
) -> dict[str, Destination]:
    from tfstages.runner.root import provider_settings  # slow to import

    if saved and _was_shown(saved.plan):
        variables, objects = saved.plan.variables, _planned_objects(saved.plan)
    else:
        variables, objects = None, _stored_objects((saved and saved.plan.state_to_write) or root.state)
    found = provider_settings.destinations(root.definition, engine.settings, variables, objects, secrets)
    on_aws = [one for one in found.values() if one.provider == "aws"]
    if len({one.profile for one in on_aws}) == 1 and not any(one.account for one in on_aws):
        accounts = set(map(provider_settings.account_in, arns)) - {""}
        # A plan may read nothing back, but a job's credentials stay the same.
        earlier = (root.destinations or {}).values()
        accounts = accounts or {one.account for one in earlier if one.provider == "aws"} - {""}
        if len(accounts) == 1:
            (account,) = accounts
            for address, one in found.items():
                found[address] = structs.replace(one, account=account, profile="") if one in on_aws else one
    return {address: one for address, one in found.items() if one != Destination(one.provider)}


def _was_shown(plan: Plan) -> bool:
    """Whether a plan was read with `show`. One with no changes may have only its refreshed state."""
    return "planned_values" in plan.document


def _stored_arns(state: State) -> Iterator[Any]:
    yield from (own.get("arn") for own, _ in attributes_in(state).values())


def _stored_objects(state: State) -> _Objects:
    return {address: (own, None, None) for address, (own, _) in attributes_in(state, data_too=True).items()}


def _planned_objects(plan: Plan) -> _Objects:
    """Returns each object's values as the providers get them in a plan."""
    found: _Objects = {
        address: (one.get("values"), None, one.get("sensitive_values"))
        for address, one in plan.prior.items()
        if address not in plan.deferred_reads
    }
    return found | {one.address: (one.after, one.unknown, one.after_sensitive) for one in plan.changes if one.after}


def _arns_read_by(saved: SavedPlan) -> Iterator[Any]:
    """Yields the ARNs that a plan has read with its own credentials. What is outside its targets may be older."""
    yield from (values.child(change.before, "arn") for change in saved.plan.considered)
    stored = {item.address: item.id for item in saved.state.objects}
    for address, item in saved.plan.prior.items():
        if item.get("type") == "aws_caller_identity":
            own = item.get("values")
            if saved.request.targets is None or stored.get(address) != values.child(own, "id"):
                yield values.child(own, "arn")
