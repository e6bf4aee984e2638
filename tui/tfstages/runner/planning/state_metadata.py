"""What a plan with no resource changes would still write to the state."""

from tfstages.runner.root.saved_plan import SavedPlan

UNREADABLE = "the plan is encrypted, so it is applied in case it records new dependencies or providers"


def changes(saved: SavedPlan) -> dict[str, str]:
    """Returns what would be written, by address. An encrypted plan cannot be read, and gives nothing."""
    new = saved.plan.state_to_write
    return saved.state.metadata_differences(new, is_targeted=saved.request.targets is not None) if new else {}


def describe(saved: SavedPlan) -> list[str]:
    """Returns the lines for a review, or none if applying the plan would write nothing."""
    if saved.plan.state_to_write is None:
        return [UNREADABLE] if saved.state.objects else []
    return [f"{address}: {what}" for address, what in sorted(changes(saved).items())]
