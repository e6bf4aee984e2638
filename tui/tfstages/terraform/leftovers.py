"""Says what a failed change may have left at the provider, where no state has it."""

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange


def of_creation(attempt: ResourceChange | None) -> str:
    """Returns how to look for an object whose creation did not finish."""
    planned, marks = (attempt.after, attempt.after_sensitive) if attempt else (None, None)
    names = [
        f"{key} = {values.child(planned, key)}"
        for key in ("name", "identifier", "bucket", "filename")
        if isinstance(values.child(planned, key), str) and not values.any_marked(values.child(marks, key))
    ]
    which = f" ({names[0]})" if names else ""
    is_release = attempt is not None and addresses.type_of(attempt.address) == "helm_release"
    where = "with `helm list --all`" if is_release else "at the provider"
    remedy = "`helm uninstall` it" if is_release else "import or delete it"
    return (
        f"its creation did not finish, and left nothing in the state. Look for it{which} {where}. "
        f"If this run made it, {remedy}; if it was there before, it may be someone else's"
    )


def of_update(address: str) -> list[str]:
    """Returns remarks on a resource whose update failed, and that has its old values again."""
    if addresses.type_of(address) != "helm_release":
        return []
    return ["what only the failed upgrade added may remain in the cluster: see `helm get manifest` of that revision"]
