"""Which objects a refresh could find gone, and which could have others living in them."""

from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.runner.root.task import Task

# These exist only in the state, so no refresh finds one lost, and only a provisioner can give one contents.
_ONLY_IN_STATE = ("terraform_data", "null_resource", "random_", "time_", "tls_")
FILE_TYPES = ("local_file", "local_sensitive_file", "archive_file")


def can_vanish(address: str) -> bool:
    """Whether a refresh could find that a resource's object is gone."""
    return not addresses.type_of(address).startswith(_ONLY_IN_STATE)


def containers(task: Task, instances: Iterable[str]) -> list[str]:
    """Returns those of these instances that other objects could live in."""
    return [
        address
        for address in instances
        if not addresses.type_of(address).startswith((*_ONLY_IN_STATE, *FILE_TYPES))
        or addresses.parse(address).parts[-1].name in task.root.wiring.provisioned
    ]
