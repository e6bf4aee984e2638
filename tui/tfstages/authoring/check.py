"""Checks a stages file against the configuration that it applies."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct, structs

from tfstages.analysis.hazards import Hazard, Hazards
from tfstages.analysis.scope import World
from tfstages.analysis.survey import survey
from tfstages.analysis.values import Opaque
from tfstages.authoring import states
from tfstages.authoring.check_graph import Surface, check_inputs, check_reads
from tfstages.authoring.states import backend_of
from tfstages.authoring.targets import Matcher
from tfstages.hcl.syntax import Place
from tfstages.model import address
from tfstages.model.first_plan import FirstPlan
from tfstages.model.stages import Root, StagesFile
from tfstages.model.suggestion import one_line
from tfstages.model.text import did_you_mean, listing


class Finding(Struct, frozen=True):
    """One error or warning from `tfstages check`, with the file and line that it is about."""

    severity: Literal["error", "warning"]
    kind: str
    message: str
    file: str  # relative to the working directory, or absolute if the stages file was named that way
    line: int


def check(stages: StagesFile, first_plans: dict[str, FirstPlan] | None = None) -> list[Finding]:
    """Return the problems found by comparing a stages file with each of its root modules, errors first."""
    findings: list[Finding] = []
    matchers: list[Matcher] = []
    surfaces: dict[str, Surface] = {}
    for root in stages.roots.values():
        folder = os.path.relpath(root.dir, os.path.dirname(stages.path))
        folder = os.path.join(os.path.dirname(stages.shown_as), folder)
        fed = {one.variable: Opaque(text=f"${{var.{one.variable}}}") for one in stages.inputs_of(root.label)}
        with survey(Path(root.dir), structs.replace(root, vars=root.vars | fed), shown_as=folder) as world:
            one_root = _RootCheck(stages, root, world, folder)
            findings += one_root.findings((first_plans or {}).get(root.label))
            matchers.append(one_root.matcher)
            if root.backend_config and not backend_of(world):
                message = f"backend_config is given for {folder or '.'}, which has no backend block."
                findings.append(_finding(True, "no-backend", message, stages.shown_as, 1))
            if stages.is_graph:
                surfaces[root.label] = one_root.surface(root)
    findings += (_finding(*problem) for problem in (*check_inputs(stages, surfaces), *check_reads(stages, surfaces)))
    findings += _idle_protection(stages, matchers)
    return sorted(dict.fromkeys(findings), key=lambda finding: finding.severity)


def _finding(is_error: bool, kind: str, message: str, file: str, line: int) -> Finding:
    return Finding("error" if is_error else "warning", kind, one_line(message), one_line(file), line)


def _idle_protection(stages: StagesFile, matchers: list[Matcher]) -> Iterator[Finding]:
    """Yield a warning for each `protect` or `holds_data` entry that matches nothing in any root module.

    It is not an error, because the entry may protect a resource that is still in the state after being removed from
    the configuration.
    """
    known = [block for matcher in matchers for block in matcher.blocks]
    entries = [*(("protect", one) for one in stages.protect), *(("holds_data", one) for one in stages.holds_data)]
    for key, entry in entries:
        text = entry.text if address.is_pattern(entry.text) else address.block_of(entry.text)
        matches = [matcher.match(text) for matcher in matchers]
        if text not in known and all(match.problem and match.is_error for match in matches):
            message = f"{key}: {entry.text} matches nothing in the configuration.{did_you_mean(text, known)}"
            yield _finding(False, "no-match", message, stages.shown_as, entry.line)


class _RootCheck:
    """Checks the stages that belong to one root module."""

    def __init__(self, file: StagesFile, root: Root, world: World, folder: str) -> None:
        self.file, self.world, self.graph, self.folder = file, world, world.graph, folder
        self.stages = file.stages_of(root.label)
        self.matcher = Matcher(world)
        self.named_in: dict[str, int] = {}  # address -> index of the first stage whose targets cover it
        self.applied_in: dict[str, int] = {}  # the same, counting the dependencies that targets pull in

    def findings(self, first_plan: FirstPlan | None) -> Iterator[Finding]:
        """Yield this root's findings: bad targets, stage order, hazards, and resources that are in no stage."""
        yield from self._assign()
        yield from self._order()
        hazards = Hazards(self.world, first_plan)
        yield from self._hazards(hazards.found)
        yield from (self._at(doubt.place, False, doubt.kind, doubt.message) for doubt in hazards.doubts)
        for unstaged in sorted(self.world.existing(self.graph.keys() - self.applied_in.keys())):
            message = f"{unstaged} is in no stage, so it is never applied. Add it to one, or end with `targets: rest`."
            yield self._at(self.graph[unstaged].place, False, "no-stage", message)

    def surface(self, root: Root) -> Surface:
        """Return what the checks between roots need. Call it after `findings`, which assigns the stages."""
        reads = [
            (self.stages[self.applied_in[one.address]].name, one._replace(place=self._shown(one.place)))
            for one in states.references(self.world, root)
            if one.address in self.applied_in
        ]
        return Surface(self.graph.root.source, states.own_states(self.world, root), reads)

    def _shown(self, place: Place) -> Place:
        return Place(os.path.normpath(os.path.join(self.folder, place.file)), place.line)

    def _at(self, place: Place, is_error: bool, kind: str, message: str) -> Finding:
        return _finding(is_error, kind, message, *self._shown(place))

    def _assign(self) -> Iterator[Finding]:
        """Fill in `named_in` and `applied_in`, and yield a finding for each target that matches nothing."""
        for position, stage in enumerate(self.stages):
            named: set[str] = set()
            for target in stage.targets:
                match = self.matcher.match(target.text)
                named |= match.blocks
                if match.problem:
                    yield _finding(match.is_error, "no-match", match.problem, self.file.shown_as, target.line)
            self.named_in = dict.fromkeys(named, position) | self.named_in
            applied = self.graph.keys() if stage.is_rest else self.graph.reach(named)
            self.applied_in = dict.fromkeys(applied, position) | self.applied_in

    def _order(self) -> Iterator[Finding]:
        """Yield an error wherever a stage depends on a resource that a later stage targets."""
        early: dict[tuple[int, int], list[str]] = {}
        for block in sorted(self.world.existing(set(self.named_in))):
            if self.applied_in[block] < self.named_in[block]:
                early.setdefault((self.applied_in[block], self.named_in[block]), []).append(block)
        for (position, later), blocks in sorted(early.items()):
            own = sorted(block for block, at in self.named_in.items() if at == position)
            own.sort(key=lambda block: not self.graph[block].is_applied)
            dependent = next((block for block in own if blocks[0] in self.graph.reach([block])), "a target")
            stage, owner = self.stages[position], self.stages[later]
            message = (
                f"stage {stage.name} needs {listing(blocks, most=3)} from the later stage {owner.name}: "
                f"{dependent} depends on {blocks[0]}. Swap the stages or move the target."
            )
            yield _finding(True, "order", message, self.file.shown_as, stage.line)

    def _hazards(self, hazards: list[Hazard]) -> Iterator[Finding]:
        """Yield a finding for each hazard whose prerequisite is not applied by an earlier stage."""
        never = len(self.stages)
        broken: dict[tuple[Place, str, int, int], list[Hazard]] = {}
        for hazard in hazards:
            position, source = self.applied_in.get(hazard.address, never), self.applied_in.get(hazard.needs, never)
            if never > position <= source and not self.stages[position].auto:
                # One guess about a line is enough, however often its module is called.
                key = hazard.place, hazard.cause if hazard.is_certain else "", position, source
                broken.setdefault(key, []).append(hazard)
        for (place, _, position, source), group in broken.items():
            kind, cause, is_certain = group[0].kind, group[0].cause, group[0].is_certain
            needs = listing((hazard.needs for hazard in group), most=3)
            users = listing((hazard.address for hazard in group), most=3)
            where = "no stage" if source == never else f"the later stage {self.stages[source].name}"
            message = (
                f"{cause} {needs}. Stage {self.stages[position].name} has {users}, and "
                f"{'the same stage' if source == position else where} has {needs}, which must be applied earlier."
            )
            guess = f"{cause} {group[0].needs}. The files alone cannot tell, and `targets: auto` works either way."
            yield self._at(place, is_certain, kind, message if is_certain else guess)
