"""What `recover` reports about one fault."""

from typing import NamedTuple


class Finding(NamedTuple):
    """What to tell the operator about a fault, and whether it is gone."""

    text: str
    is_resolved: bool = True
