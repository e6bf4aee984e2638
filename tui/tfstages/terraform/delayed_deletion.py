"""Resources that a cloud only schedules for deletion, although the engine reports them destroyed."""

from typing import Any, NamedTuple

from tfstages.model import address as addresses
from tfstages.model.values import child


class _Delay(NamedTuple):
    window: str  # the attribute that gives the days
    default_days: int
    next_step: str


_KMS = _Delay("deletion_window_in_days", 30, "`aws kms cancel-key-deletion --key-id {id}` brings it back until then")
_DELAYED = {
    "aws_kms_key": _KMS,
    "aws_kms_external_key": _KMS,
    "aws_kms_replica_key": _KMS,
    "aws_secretsmanager_secret": _Delay(
        "recovery_window_in_days",
        30,
        "its name is taken until then. `aws secretsmanager restore-secret --secret-id {id}` brings it back, and "
        "`delete-secret --force-delete-without-recovery` frees the name",
    ),
}


def note(address: str, values: Any) -> str:
    """Returns what became of a destroyed object with these values, or nothing if it is simply gone."""
    delay = _DELAYED.get(addresses.type_of(address))
    if delay is None or (days := child(values, delay.window)) == 0:
        return ""
    next_step = delay.next_step.format(id=child(values, "id") or "ID")
    return f"AWS deletes it only after {days or delay.default_days} days; {next_step}"
