"""Proposes a stages file for a folder of roots, from their `terraform_remote_state` references."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from tfstages.authoring.folders import Folder, roots_under
from tfstages.authoring.owners import owners, why_none
from tfstages.authoring.states import Reference
from tfstages.model import needs as graphs
from tfstages.model.errors import BadInput
from tfstages.model.stage_names import unique
from tfstages.model.suggestion import Reason, SuggestedRoot, Suggestion, one_line, proposed_graph
from tfstages.model.text import count, listing

_LONGEST = 60


def suggest_graph(top: Path, dir_key: str | None = None) -> Suggestion:
    """Returns a stage for each root under `top`. `dir_key` leads there from the stages file's folder."""
    roots, left_out = roots_under(top)
    skipped = one_line(listing(left_out, 5))
    if not roots:
        more = f" Left out as modules or examples: {skipped}." if left_out else ""
        raise BadInput(f"{top} has no .tf files, and no root module under it.{more} Name the folder of a root module.")
    if all(root.unreadable for root in roots.values()):
        raise BadInput(f"{top} has no .tf files, and no root under it can be read. {roots[min(roots)].unreadable}")
    names = _names(list(roots))
    graph = _Graph(top, {names[path]: path for path in roots}, {names[path]: one for path, one in roots.items()})
    stages = []
    for name in graph.in_order():
        root, directory = graph.roots[name], os.path.normpath(os.path.join(dir_key or "", graph.paths[name]))
        stages.append(
            SuggestedRoot(
                name,
                ("auto" if root.waits or root.unreadable else "rest",),
                (*graph.reasons[name], *graph.possible_inputs(name), *root.waits),
                f"./{directory}" if directory.startswith("~") else directory,
                tuple(graph.needs[name]),
            )
        )
    general = [f"{count(len(left_out), 'folder')} left out, as modules, examples or unreadable: {skipped}."]
    general = [*(general if left_out else []), *map(one_line, graph.general_warnings())]
    return proposed_graph(stages, general, graph.warnings)


def _names(paths: list[str]) -> dict[str, str]:
    """Returns a name for each root: its path, without the folders that are in every root's."""
    common = set.intersection(*(set(path.split(os.sep)) for path in paths))
    names: dict[str, str] = {}
    for path in paths:
        parts = [part for part in path.split(os.sep) if part not in common] or [os.path.basename(path)]
        while parts[1:] and len("-".join(parts)) > _LONGEST:
            del parts[0]
        name = re.sub(r"[^\w.-]+", "-", "-".join(parts))[:_LONGEST].strip("-.")
        names[path] = unique(name or "root", set(names.values()))
    return names


class _Graph:
    """What each root needs and why, by stage name."""

    def __init__(self, top: Path, paths: dict[str, str], roots: dict[str, Folder]) -> None:
        self.top, self.paths, self.roots = top, paths, roots
        self.states = {name: root.own for name, root in roots.items()}
        self.needs: dict[str, dict[str, Reference]] = {name: {} for name in roots}
        self.reasons: dict[str, dict[Reason, None]] = {name: {} for name in roots}
        self.warnings: list[str] = []
        self._assuming: list[str] = []
        for name, root in roots.items():
            for reference in root.reads:
                self._follow(name, reference)

    def _follow(self, name: str, reference: Reference) -> None:
        found = owners(reference.state, self.states)
        if not found:
            cause = why_none(reference.state, self.states, os.path.realpath(self.top))
            self._say(name, reference, "unresolved", f"{cause}. If a stage applies it, add that to `needs`.")
        elif len(found) > 1:
            choice = listing((owner.root for owner in found), 5)
            self._say(name, reference, "ambiguous", f"may read the state of any of {choice}. Add one to `needs`.")
        elif found[0].root == name:
            if found[0].assumed:
                self._say(name, reference, "unresolved", "fits only its own root, perhaps in another environment.")
        else:
            needed, assumed, workspace = found[0]
            self.needs[name].setdefault(needed, reference)
            if workspace:
                advice = "Give that stage this `workspace`, unless it is the selected one."
                self._say(name, reference, "workspace", f"reads the workspace {workspace} of {needed}. {advice}")
            else:
                self._assuming += [name] if assumed else []
                condition = f", if {', and '.join(assumed)}" if assumed else ""
                self._say(name, reference, "needs", f"reads the state of {needed}{condition}")

    def _say(self, name: str, reference: Reference, kind: str, words: str) -> None:
        file, line = reference.place
        reason = Reason(kind, one_line(f"{reference.address} {words}"), one_line(file), line)
        if kind != "needs" and reason not in self.reasons[name]:
            shown = one_line(os.path.normpath(self.top / self.paths[name] / file))
            self.warnings.append(f"{shown}:{line}: stage {name}: {reason.message}")
        self.reasons[name][reason] = None

    def in_order(self) -> list[str]:
        """Returns the names in dependency order. It drops one need of each cycle, so that the file loads."""
        while True:
            try:
                return graphs.in_order(self.needs)
            except graphs.Cycle as cycle:
                first, last = cycle.names[0], cycle.names[-1]
                words = f"closes the cycle {' -> '.join([*cycle.names, first])}, so {first} is left out of `needs`."
                self._say(last, self.needs[last].pop(first), "cycle", words)

    def possible_inputs(self, name: str) -> Iterator[Reason]:
        """Yields a hint for each unset variable that is named like one root's output, which proves nothing."""
        for variable, unset in self.roots[name].unset.items():
            having = [other for other, root in self.roots.items() if variable in root.outputs and other != name]
            having = [other for other in having if other in self.needs[name]] or having
            if len(having) == 1:
                hint = f"{unset.message}. Perhaps `inputs: {{{variable}: {having[0]}.{variable}}}`"
                yield Reason(unset.kind, hint, unset.file, unset.line)

    def general_warnings(self) -> Iterator[str]:
        """Yields the warnings that are about no single reference."""
        for name, root in self.roots.items():
            if root.unreadable:
                yield f"{root.unreadable} So it is not known what {name} needs, or what needs it."
        if self._assuming:
            stages = listing(self._assuming, 5)
            yield f"The `needs` of {stages} rest on settings that the files do not tell. Their comments say which."
        unread = [name for name, root in self.roots.items() if any(one.kind == "not-analysed" for one in root.waits)]
        if unread:
            yield f"Modules of {listing(unread, 5)} are not installed, so the states that they read are not known."
