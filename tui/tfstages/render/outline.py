"""The board's resources as an outline: stages, their modules, their resources."""

from collections.abc import Callable, Container
from functools import cache
from typing import Literal, NamedTuple

from tfstages.model import address as addresses
from tfstages.render.board import Board, Row


class Item(NamedTuple):
    """One line of the resource list."""

    kind: Literal["stage", "module", "resource"]
    stage: str | None  # None for what is in no stage
    root: str = ""
    address: str = ""

    @property
    def parents(self) -> list["Item"]:
        """The headings above it, outermost first."""
        if self.kind == "stage":
            return []
        module = module_of(self.address) if self.kind == "resource" else ""
        return [Item("stage", self.stage), *([Item("module", self.stage, self.root, module)] if module else [])]


def module_of(address: str) -> str:
    """Returns the module instance that a resource is in, or an empty string for the root module."""
    return ".".join(map(str, addresses.parse(address).parts[:-1])) if address.startswith("module.") else ""


@cache
def _place(address: str) -> tuple[str, str, str]:
    """Sorts a module's resources together, the root module's first, and `[2]` before `[10]`."""
    *modules, own = (f"{name} {number + 1:010}{key}" for name, number, key in addresses.sort_key(address))
    return " ".join(modules), own, module_of(address)


def _summary_of(row: Row) -> str:
    marks = f"{'tainted' if row.tainted else ''} {'drifted' if row.drifted else ''}"
    return f"{row.address} {row.status} {row.action or ''} {marks} {row.stage or ''}".lower()


class Outline:
    """A board's resources, grouped by stage and module."""

    def __init__(self, board: Board) -> None:
        self.groups: dict[Item, list[tuple[Item, Row]]] = {}  # each heading's own resources
        by_stage: dict[str | None, list[Row]] = {name: [] for name in board.stages}
        for row in board.rows.values():
            by_stage.setdefault(row.stage if row.stage in by_stage else None, []).append(row)
        for stage, rows in by_stage.items():
            members = self.groups[Item("stage", stage)] = []
            module = ""
            for row in sorted(rows, key=lambda row: _place(row.address)):
                if (own := _place(row.address)[2]) != module:
                    members = self.groups.setdefault(Item("module", stage, row.root, module := own), [])
                members.append((Item("resource", stage, row.root, row.address), row))

    def under(self, heading: Item) -> list[Row]:
        """Returns the resources under a heading."""
        whole_stage = heading.kind == "stage"
        groups = [group for group in self.groups if group.stage == heading.stage] if whole_stage else [heading]
        return [row for group in groups for _, row in self.groups.get(group, ())]

    def items(
        self,
        words: str = "",
        folded: Container[Item] = (),
        stages: Container[str | None] = (),
        text_of: Callable[[Row], str] = _summary_of,
    ) -> list[Item]:
        """Returns the lines to show. Given words, those are the resources whose text has them all, and these stages."""
        wanted = words.lower().split()
        shown: list[Item] = []
        for heading, members in self.groups.items():
            stage = Item("stage", heading.stage)
            if wanted:
                if found := [item for item, row in members if all(map(text_of(row).__contains__, wanted))]:
                    is_first = heading != stage and not (shown and shown[-1].stage == heading.stage)
                    shown += [*([stage] if is_first else []), heading, *found]
                elif heading == stage and stage.stage in stages:
                    shown.append(stage)
            elif heading == stage or stage not in folded:
                shown.append(heading)
                shown += () if heading in folded else (item for item, _ in members)
        return shown
