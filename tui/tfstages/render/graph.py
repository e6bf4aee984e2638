"""What each stage needs and which root it is in, with an automatic stage's rounds in its place."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from tfstages.model import needs as graphs
from tfstages.model.events import Round, StageInfo

MANY = 8  # With more stages or roots than this, a view sums up what it would otherwise list.


def is_graph(stages: Iterable[StageInfo]) -> bool:
    """Returns whether the stages come from a file that uses `needs` or `inputs`."""
    return any(stage.needs is not None for stage in stages)


class StageGraph:
    """The stages that a job lists, each after all that it needs."""

    def __init__(self, listed: Sequence[StageInfo], rounds: Mapping[str, list[Round]] | None = None) -> None:
        self.needs: dict[str, tuple[str, ...]] = {}
        self.infos: dict[str, StageInfo] = {}  # a round has that of its automatic stage
        self.stages_in: dict[str, list[str]] = {}  # by root
        self._names: dict[str, str] = {}
        last_round: dict[str, str] = {}
        before: tuple[str, ...] = ()
        for info in listed:
            if info.needs is not None:
                before = tuple(last_round[name] for name in info.needs if name in last_round)
            for name in [one.name for one in (rounds or {}).get(info.name, ())] or [info.name]:
                self.needs[name], self.infos[name], last_round[info.name] = before, info, name
                self.stages_in.setdefault(info.root, []).append(name)
                before = (name,)
            self._names[info.root] = info.root or "." if info.root in self._names else info.name

    @cached_property
    def order(self) -> dict[str, tuple[str, ...]]:
        """What each stage waits for in an apply: its needs or, if it has none, the wave before."""
        return {
            name: needed or tuple(one for one in self.infos[name].waits_for if one in self.needs)
            for name, needed in self.needs.items()
        }

    @cached_property
    def by_environment(self) -> dict[str, list[str]]:
        """The stages of each environment, if there are any."""
        found: dict[str, list[str]] = {}
        for name, info in self.infos.items():
            if info.environment:
                found.setdefault(info.environment, []).append(name)
        return found

    @cached_property
    def needed_by(self) -> dict[str, list[str]]:
        """The stages that directly need each stage, last stage first."""
        return graphs.backwards(self.needs)

    @cached_property
    def levels(self) -> list[list[str]]:
        """The stages by depth. The first level needs nothing, and each other stage needs one in the level before."""
        depth: dict[str, int] = {}
        levels: dict[int, list[str]] = {}
        for name, needed in self.needs.items():
            depth[name] = max((depth[one] + 1 for one in needed), default=0)
            levels.setdefault(depth[name], []).append(name)
        return list(levels.values())

    def root_of(self, stage: str | None) -> str | None:
        """Returns a stage's root, or None if there is no such stage."""
        return self.infos[stage].root if stage and stage in self.infos else None

    def name_of(self, root: str | None, stage: str | None = None) -> str:
        """Returns whose some work is: its stage's, or else its root's only stage's, or else its root's."""
        return stage or ("" if root is None else self._names.get(root, root))
