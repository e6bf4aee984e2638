"""A validated stages file."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from typing import Any

from msgspec import Struct, structs

from tfstages.model import address as addresses
from tfstages.model import needs as graphs
from tfstages.model.environments import bare, qualified
from tfstages.model.errors import BadInput
from tfstages.model.inputs import Sources
from tfstages.model.text import did_you_mean, labelled


class Target(Struct, frozen=True):
    """An entry of `targets`, `protect` or `holds_data`, and the line that it is on."""

    text: str  # an address or a `*` pattern
    line: int = 0


class ShellCommand(Struct, frozen=True):
    """A command from the stages file: `before`, `after`, a gate, `policy` or `backup`."""

    command: str
    timeout: float
    interval: float = 2.0


class Watch(Struct, frozen=True):
    """A command that has to keep passing for some time after a stage has changed something."""

    check: ShellCommand
    seconds: float
    failures: int = 1  # in a row, which fail the stage


class Retry(Struct, frozen=True):
    """How often to try a stage, how long to wait between attempts, and on which errors."""

    attempts: int = 3
    delay: float = 10.0
    when: tuple[str, ...] = ()


class Input(Struct, frozen=True):
    """An entry of `inputs`: a variable that takes its value from an output of another stage's root."""

    variable: str
    stage: str
    output: str
    line: int = 0

    @property
    def source(self) -> str:
        """The output, as the stages file names it."""
        return f"{self.stage}.{self.output}"


class Unit(Struct, frozen=True):
    """What `terragrunt find` says of a root that is a Terragrunt unit."""

    files: tuple[str, ...]  # its own configuration, what that includes and reads, and a local source; absolute
    excluded_from: tuple[str, ...] = ()  # of `plan`, `apply` and `destroy`


class Root(Struct, frozen=True):
    """A root module with the settings that pick one of its states."""

    label: str  # empty for the file's top-level root
    dir: str  # absolute
    workspace: str | None = None
    var_files: tuple[str, ...] = ()  # absolute
    vars: dict[str, Any] = {}
    env: dict[str, str] = {}
    backend_config: tuple[str, ...] | None = None  # absolute paths, or key=value
    environment: str = ""
    home: str | None = None  # the folder that the operator knows it by, if the engine works in another
    deployment: str | None = None  # its key, if that comes from the records and not from its backend
    concerns: tuple[str, ...] = ()  # for one that has left the file: what its destroy would do to those that are in it
    unit: Unit | None = None  # Until Terragrunt has prepared it, `dir` is the unit's own folder.

    @property
    def folder(self) -> str:
        """The folder that the operator knows it by."""
        return self.home or self.dir


class Stage(Struct, frozen=True):
    """One stage of the file, or one round of an automatic stage."""

    name: str
    targets: tuple[Target, ...]  # empty only for `rest` and `auto`
    root: str = ""  # a Root's label
    line: int = 0
    description: str = ""
    rollback_on_failure: bool = False
    before: tuple[ShellCommand, ...] = ()
    after: tuple[ShellCommand, ...] = ()
    wait: tuple[ShellCommand, ...] = ()
    retry: Retry = Retry(attempts=1)
    auto: str | None = None  # for `targets: auto` and each of its rounds: the name that the file gives that stage
    needs: tuple[str, ...] | None = None  # written or implied. None in a file that is one line of stages
    inputs: tuple[Input, ...] = ()
    watch: Watch | None = None
    environment: str = ""

    @property
    def bare_name(self) -> str:
        """Its `written_name` without the environment, which its counterparts in the others share."""
        return bare(self.environment, self.written_name)

    @property
    def has_checks(self) -> bool:
        """Whether what needs it has to wait for a gate or a watch."""
        return bool(self.wait or self.watch)

    @property
    def runs_commands(self) -> bool:
        """Whether it does more than apply plans."""
        return bool(self.before or self.after or self.has_checks)

    @property
    def id(self) -> str:
        """What names it for a whole run. The last round's `name` is only a label, which follows what it holds."""
        return self.name if self.is_round else self.written_name

    @property
    def written_name(self) -> str:
        """The name of the file's stage that it is, or is a round of."""
        return self.auto or self.name

    @property
    def is_rest(self) -> bool:
        """Whether it takes everything that no earlier stage targets."""
        return not self.targets

    @property
    def is_round(self) -> bool:
        """Whether it is a round that was split off an automatic stage. That stage itself is the last round."""
        return self.auto is not None and not self.is_rest


class StagesFile(Struct, frozen=True, dict=True):
    """A stages file's settings, roots and stages. Each stage comes after all that it needs."""

    path: str  # absolute
    shown_as: str  # as the operator typed it
    roots: dict[str, Root]  # those that a stage uses, by label
    stages: tuple[Stage, ...]
    binary: str | None = None
    parallelism: int | None = None
    max_parallel: int = 4
    protect: tuple[Target, ...] = ()
    holds_data: tuple[Target, ...] = ()
    backup: tuple[ShellCommand, ...] = ()
    review_timeout: float = 3600.0
    lock_timeout: float = 30.0
    plan_max_age: float = 300.0
    checkpoint_exclude: tuple[str, ...] = ()
    checkpoint_limit: int = 200 * 1024 * 1024
    records: str | None = None  # a bucket's URL or an absolute folder, where the team's records are
    keep_runs: int | None = None
    lease_timeout: float = 30.0
    policy: tuple[ShellCommand, ...] = ()
    cli_variables: Sources = ()  # what the operator gave for variables, which wins over the file
    is_implied: bool = False  # there is no such file, and its one stage is automatic
    terragrunt: str | None = None  # the folder whose units are its roots, absolute
    waves: tuple[tuple[str, ...], ...] = ()  # all of the file's environments, in order
    left_out: "StagesFile | None" = None  # once environments have been selected: the stages and roots of the others

    @cached_property
    def environments(self) -> tuple[str, ...]:
        """The environments that it has stages in."""
        return tuple(dict.fromkeys(stage.environment for stage in self.stages if stage.environment))

    def only(self, environments: Collection[str]) -> "StagesFile":
        """Returns the file with the stages and roots of these environments alone."""

        def part(*, is_selected: bool) -> StagesFile:
            roots = {
                label: one
                for label, one in self.whole.roots.items()
                if (one.environment in environments) == is_selected
            }
            stages = tuple(stage for stage in self.whole.stages if stage.root in roots)
            return structs.replace(self, roots=roots, stages=stages, left_out=None)

        return structs.replace(part(is_selected=True), left_out=part(is_selected=False))

    @cached_property
    def whole(self) -> "StagesFile":
        """The file with the environments that were left out, too."""
        if self.left_out is None:
            return self
        rank = {name: position for position, name in enumerate(name for wave in self.waves for name in wave)}
        stages = sorted((*self.stages, *self.left_out.stages), key=lambda stage: rank.get(stage.environment, 0))
        roots = self.roots | self.left_out.roots
        return structs.replace(
            self, roots={one.root: roots[one.root] for one in stages}, stages=tuple(stages), left_out=None
        )

    def earlier_environments(self, environment: str) -> list[str]:
        """Returns the environments of the waves before this one's, in order, selected or not."""
        position = next((position for position, wave in enumerate(self.waves) if environment in wave), 0)
        return [name for wave in self.waves[:position] for name in wave]

    @cached_property
    def order(self) -> dict[str, tuple[str, ...]]:
        """What each stage waits for in an apply: its needs or, if it has none, the wave before."""
        found, last_wave = dict(self.needs), tuple[str, ...]()
        for wave in self.waves:
            own = [stage.name for stage in self.stages if stage.environment in wave]
            found |= {name: last_wave for name in own if not self.needs[name]}
            last_wave = tuple(name for name in own if not self._needed_by[name]) or last_wave
        return found

    def matching(self, typed: Iterable[str]) -> list[Stage]:
        """Returns the stages that these names or `*` patterns mean, in order. Raises BadInput if one means none.

        A name without an environment means that stage in each.
        """
        found: set[int] = set()
        for text in typed:
            names = [qualified(environment, text) for environment in self.environments]
            exact = [text] if text in self._positions else [name for name in names if name in self._positions]
            if not exact and "*" in text:
                patterns = [name.replace("[", "[[]").replace("?", "[?]") for name in (text, *names)]
                written = dict.fromkeys(stage.written_name for stage in self.stages)
                exact = [name for name in written if any(fnmatchcase(name, pattern) for pattern in patterns)]
            found.update(map(self.position, exact or [text]))
        return [self.stages[position] for position in sorted(found)]

    def stage(self, name: str) -> Stage:
        """Returns the stage with this name or ID. Raises BadInput if there is none."""
        return self.stages[self.position(name)]

    def position(self, name: str) -> int:
        """Returns a stage's index in the file. Raises BadInput if there is no such stage."""
        if name in self._positions:
            return self._positions[name]
        if self.left_out and name in self.left_out.needs:
            raise BadInput(f"Stage {name} is in {self.left_out.stage(name).environment}, which --env leaves out.")
        where = "There is" if self.is_implied or self.terragrunt else f"{self.shown_as} has"
        known = {*self._positions, *(stage.bare_name for stage in self.stages)}
        raise BadInput(f"{where} no stage named {name}.{did_you_mean(name, known)}")

    @cached_property
    def _positions(self) -> dict[str, int]:
        by_id = {stage.id: position for position, stage in enumerate(self.stages)}
        return by_id | {stage.name: position for position, stage in enumerate(self.stages)}

    @cached_property
    def is_graph(self) -> bool:
        """Whether the file uses `needs` or `inputs`. That decides how it is shown, and whether `max_parallel` holds."""
        return any(stage.needs is not None for stage in self.stages)

    @property
    def roots_at_once(self) -> int:
        """How many roots may be worked on at the same time."""
        return self.max_parallel if self.is_graph else 1

    @cached_property
    def has_branches(self) -> bool:
        """Whether some stage does not need the one before it, and so can go on when that one fails."""
        return any(before.name not in self.needs[stage.name] for before, stage in pairwise(self.stages))

    def labelled(self, root: str, text: str) -> str:
        """Returns a message about a root, led by its label if there are several."""
        return labelled(root, text) if len(self.roots) > 1 else text

    @cached_property
    def needs(self) -> dict[str, tuple[str, ...]]:
        """The stages that each stage directly needs. A round needs the round before it."""
        found: dict[str, tuple[str, ...]] = {}
        for before, stage in zip((None, *self.stages), self.stages, strict=False):
            if stage.needs is None or (before and stage.auto and before.auto == stage.auto):
                found[stage.name] = (before.name,) if before else ()
            else:
                found[stage.name] = tuple(self.stage(name).name for name in stage.needs)
        return found

    def upstream(self, *names: str) -> list[Stage]:
        """Returns the stages that these need, directly or not, in order."""
        found = graphs.upstream(self.needs, (self.stage(name).name for name in names))
        return [stage for stage in self.stages if stage.name in found]

    def downstream(self, *names: str) -> list[Stage]:
        """Returns the stages that need any of these, directly or not, in order."""
        found = graphs.upstream(self._needed_by, (self.stage(name).name for name in names))
        return [stage for stage in self.stages if stage.name in found]

    @cached_property
    def _needed_by(self) -> dict[str, list[str]]:
        return graphs.backwards(self.needs)

    @cached_property
    def root_needs(self) -> dict[str, set[str]]:
        """The roots that each root needs, among those that begin before it. Two can need each other's stages."""
        found: dict[str, set[str]] = {}
        first = {label: position for position, label in enumerate(self.roots)}
        for stage in self.stages:
            needed = (self.stage(name).root for name in self.needs[stage.name])
            found.setdefault(stage.root, set()).update(root for root in needed if first[root] < first[stage.root])
        return found

    def inputs_of(self, root: str) -> list[Input]:
        """Returns the inputs of all of a root's stages. Variables are the root's, so each of its stages gets them."""
        return list({one.variable: one for stage in self.stages_of(root) for one in stage.inputs}.values())

    def outputs_taken_from(self, root: str) -> set[str]:
        """Returns the names of a root's outputs that are inputs of other roots."""
        return self._outputs_taken.get(root, set())

    @cached_property
    def _outputs_taken(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for one in (one for stage in self.stages for one in stage.inputs):
            found.setdefault(self.stage(one.stage).root, set()).add(one.output)
        return found

    def rounds_of(self, auto: str | None) -> list[Stage]:
        """Returns the rounds of the automatic stage with this name, the last one included. Any other has none."""
        return [stage for stage in self.stages if auto is not None and stage.auto == auto]

    def meant_by(self, name: str) -> list[Stage]:
        """Returns the stage with this name or, for an automatic one, all its rounds."""
        return self.rounds_of(name) or [self.stage(name)]

    @property
    def has_auto(self) -> bool:
        """Whether any stage is automatic."""
        return any(stage.auto for stage in self.stages)

    def stages_of(self, root: str) -> list[Stage]:
        """Returns the stages of one root, in order."""
        return list(self._by_root.get(root, ()))

    @cached_property
    def _by_root(self) -> dict[str, list[Stage]]:
        found: dict[str, list[Stage]] = {}
        for stage in self.stages:
            found.setdefault(stage.root, []).append(stage)
        return found

    def roots_before(self, root: str) -> list[str]:
        """Returns the other roots that a root needs, directly or not, in order."""
        earlier = self.upstream(*(stage.name for stage in self.stages_of(root)))
        return list(dict.fromkeys(stage.root for stage in earlier if stage.root != root))

    def roots_after(self, *roots: str) -> list[str]:
        """Returns the other roots that need any of these, directly or not, in order."""
        later = self.downstream(*(stage.name for root in roots for stage in self.stages_of(root)))
        return list(dict.fromkeys(stage.root for stage in later if stage.root not in roots))

    def with_sources(self, roots: Iterable[str]) -> list[str]:
        """Returns these roots and those that their inputs come from, in order."""
        wanted = set(roots)
        wanted |= {self.stage(one.stage).root for root in wanted for one in self.inputs_of(root)}
        return [label for label in self.roots if label in wanted]

    def protects(self, *names: str | None) -> bool:
        """Whether `protect` covers any of these addresses."""
        return any(addresses.names(entry.text, name) for entry in self.protect for name in names if name)

    def at(self, line: int) -> str:
        """Returns `file:line`, to begin a message with."""
        return f"{self.shown_as}:{line}"
