"""What a look at the state found. Everything here is already masked."""

from typing import Literal

from msgspec import Struct

from tfstages.model.events import Event
from tfstages.model.review import Attribute
from tfstages.model.text import Identifier


class Query(Struct, frozen=True):
    about: Literal["inventory", "outputs", "resource"]
    root: str = ""
    address: str = ""


class Findings(Struct):
    events: list[Event] = []  # connections, inventories and problems, as a job would journal them
    values: list[Attribute] = []  # a resource's attributes, or the outputs
    dependencies: list[Identifier] | None = None  # None where they could not be found out
    dependents: list[Identifier] | None = None
