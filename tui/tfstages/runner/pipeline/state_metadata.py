"""What a plan with no resource changes would still write to the state."""

from tfstages.model.resources import State
from tfstages.runner.roots.saved_plan import SavedPlan

UNREADABLE = "the plan is encrypted, so it is applied in case it records new dependencies or providers"


def changes(saved: SavedPlan) -> dict[str, str]:
    """Returns what would be written, by address. An encrypted plan cannot be read, and gives nothing."""
    new = saved.plan.state_to_write
    return compare(saved.state, new, is_targeted=saved.request.targets is not None) if new else {}


def describe(saved: SavedPlan) -> list[str]:
    """Returns the lines for a review, or none if applying the plan would write nothing."""
    if saved.plan.state_to_write is None:
        return [UNREADABLE] if saved.state.objects else []
    return [f"{address}: {what}" for address, what in sorted(changes(saved).items())]


def compare(old: State, new: State, *, is_targeted: bool) -> dict[str, str]:
    """Returns how each object's metadata differs, by address."""
    before, after = ({(item.address, item.deposed): item for item in state.objects} for state in (old, new))
    found = {address: "no longer exists" for address, _ in before.keys() - after.keys()}
    found |= {address: "is read for the first time" for address, _ in after.keys() - before.keys()}
    for key in before.keys() & after.keys():
        was, now = before[key].metadata, after[key].metadata
        names = {name for name in was.keys() | now.keys() if was.get(name) != now.get(name)}
        # A resource inherits create_before_destroy from its dependents, which a targeted plan does not see.
        if is_targeted and not now.get("create_before_destroy"):
            names.discard("create_before_destroy")
        if names:
            found[key[0]] = ", ".join(sorted(names))
    return found
