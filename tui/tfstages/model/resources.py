"""Resources as a plan or a state describes them. These hold unmasked values and never enter the journal."""

from collections.abc import Iterator
from typing import Any, Literal

from msgspec import Struct

from tfstages.model import values
from tfstages.model.address import resource_of
from tfstages.model.lazy import cached_property

Action = Literal["create", "update", "replace", "delete", "forget", "import", "move", "untaint", "invoke", "none"]
DESTRUCTIVE = ("delete", "replace")


class ResourceChange(Struct, frozen=True):
    """What a plan does to one object, output or action, with its values before and after."""

    address: str
    action: Action
    before: Any = None
    after: Any = None
    unknown: Any = None
    before_sensitive: Any = None
    after_sensitive: Any = None
    previous: str | None = None  # its address before a move
    deposed: str | None = None
    importing: bool = False
    create_first: bool = False
    reason: str | None = None
    forced_by: tuple[values.ValuePath, ...] = ()
    forgets_old: bool = False  # a replacement that leaves the old object standing, outside the state
    triggered_by: tuple[tuple[str, str], ...] = ()  # for an action: each event and resource that invokes it

    @property
    def destroys(self) -> bool:
        """Whether a real object is destroyed."""
        return self.action in DESTRUCTIVE and not self.forgets_old

    @property
    def key(self) -> tuple[str, str | None]:
        """What tells it from every other change in its plan."""
        return self.address, self.deposed

    @property
    def has_secret_id(self) -> bool:
        """Whether its `id` is sensitive."""
        return values.child(self.after_sensitive, "id") is True

    @property
    def makes_secret(self) -> bool:
        """Whether it produces a sensitive value that is not known until apply."""
        return any(found.unknown and found.sensitive for found in self.differences())

    def secrets(self) -> Iterator[Any]:
        """Returns its sensitive values, old and new."""
        yield from values.marked(self.before, self.before_sensitive)
        yield from values.marked(self.after, self.after_sensitive)

    def differences(self) -> Iterator[values.Difference]:
        """Returns each value that changes or becomes unknown."""
        return values.differences(self.before, self.after, self.unknown, (self.before_sensitive, self.after_sensitive))


class StateObject(Struct, frozen=True):
    """One object in the state. A resource instance has one current object, and may have deposed ones."""

    address: str
    digest: str  # of its attributes
    id: str | None = None
    tainted: bool = False
    deposed: str | None = None
    is_data: bool = False
    depends_on: tuple[str, ...] = ()  # blocks, including indirect ones
    metadata: dict[str, Any] = {}  # what the engine records beside the attributes, such as the provider's address


class State(Struct, frozen=True, dict=True):
    """A state as the engine wrote it (`raw`), and what tfstages reads from it."""

    lineage: str = ""
    serial: int = 0
    objects: tuple[StateObject, ...] = ()
    managed: dict[str, StateObject] = {}  # current objects by address: no data sources, nothing deposed
    outputs: dict[str, Any] = {}
    secrets: tuple[Any, ...] = ()
    raw: bytes = b""

    @cached_property
    def addresses(self) -> frozenset[str]:
        """The address of every object, even of one that is only deposed."""
        return frozenset(item.address for item in self.objects)

    def metadata_differences(self, new: "State", *, is_targeted: bool = False) -> dict[str, str]:
        """Returns, by address, how each object's metadata differs in the state that a plan would write."""
        before, after = ({(item.address, item.deposed): item for item in state.objects} for state in (self, new))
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

    def dependents_by_block(self) -> dict[str, list[StateObject]]:
        """Returns the managed objects, by each block that the state records them as depending on."""
        found: dict[str, list[StateObject]] = {}
        for item in (item for item in self.objects if not item.is_data):
            for block in item.depends_on:
                found.setdefault(block, []).append(item)
        return found

    def targets_for(self, instances: set[str]) -> tuple[str, ...]:
        """Returns targets for these instances: whole resources where possible, since instances are slow."""
        others = {resource_of(item.address) for item in self.objects if item.address not in instances}
        return tuple(sorted({name if resource_of(name) in others else resource_of(name) for name in instances}))
