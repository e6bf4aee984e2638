"""Says whether a configuration is too large for a snapshot, and which paths make it so."""

from collections import Counter
from collections.abc import Mapping

MAX_FILES = 50_000
_PATHS_NAMED = 3


def excess(sizes: Mapping[str, int], limit: int, *, is_cut_short: bool) -> str | None:
    """Returns a warning if files of these sizes are over the limit, or were too many to be listed in full."""
    if is_cut_short:
        over = f"{MAX_FILES:,} files"
        largest = [f"{path} ({number:,} files)" for path, number in _largest(dict.fromkeys(sizes, 1))]
    elif sum(sizes.values()) > limit:
        over, largest = _in_units(limit), [f"{path} ({_in_units(size)})" for path, size in _largest(sizes)]
    else:
        return None
    return (
        f"The configuration is over the checkpoint limit of {over}, so no snapshot is kept, and a later run's updates "
        f"cannot be rolled back. Largest: {', '.join(largest)}. Set checkpoint_exclude or checkpoint_limit."
    )


def _largest(weights: Mapping[str, int]) -> list[tuple[str, int]]:
    """Returns the heaviest files and folders. A folder that is nearly all one thing gives way to that."""
    found = []
    for path, weight in _inside("", weights).most_common(_PATHS_NAMED):
        while (inner := _inside(f"{path}/", weights).most_common(1)) and inner[0][1] >= 0.9 * weight:
            path, weight = inner[0]
        found.append((path, weight))
    return found


def _inside(prefix: str, weights: Mapping[str, int]) -> Counter[str]:
    totals: Counter[str] = Counter()
    for name, weight in weights.items():
        if name.startswith(prefix):
            below = name.removeprefix(prefix)
            upward = len(below) - len(below.lstrip("./")) if below.startswith("../") else 0
            totals[prefix + below[:upward] + below[upward:].partition("/")[0]] += weight
    return totals


def _in_units(size: int) -> str:
    unit, scale = next((pair for pair in (("GB", 2**30), ("MB", 2**20)) if size >= pair[1]), ("KB", 2**10))
    return f"{round(size / scale, 1):g} {unit}"
