"""What a look at the state found. Everything here is already masked."""

from typing import Literal

from msgspec import Struct

from tfstages.model.events import Event
from tfstages.model.review import Attribute
from tfstages.model.text import Identifier


class Query(Struct, frozen=True):
    """What the screen asks about the state: the inventory, the outputs, one resource, or every resource's values."""

    about: Literal["inventory", "outputs", "resource", "values"]
    root: str = ""
    address: str = ""
    roots: tuple[str, ...] = ()  # whose `values` are wanted


class Values(Struct):
    """One resource's attributes."""

    root: Identifier
    address: Identifier
    attributes: list[Attribute]


class Findings(Struct):
    """The answer to a query."""

    events: list[Event] = []  # connections, inventories and problems, as a job would journal them
    values: list[Attribute] = []  # a resource's attributes, or the outputs
    dependencies: list[Identifier] | None = None  # None where they could not be found out
    dependents: list[Identifier] | None = None
    resources: list[Values] = []
