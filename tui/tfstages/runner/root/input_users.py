"""Finds the existing resources that may use a root's objects from another root."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import exclusions, values
from tfstages.model.graph import Graph
from tfstages.model.run import Key
from tfstages.model.text import labelled
from tfstages.runner.job.exclusions import InputUser
from tfstages.runner.job.job import Job
from tfstages.runner.root.session import RootSession
from tfstages.terraform.engine import EngineError


def texts_in(value: Any) -> frozenset[str]:
    """Returns the strings inside a value, among which are the IDs of the objects that it refers to."""
    return frozenset(leaf for leaf in values.leaves(value) if leaf and isinstance(leaf, str))


def downstream_of(job: Job, opened: Mapping[str, RootSession], label: str) -> list[InputUser]:
    """Returns the resources of the roots that need this one, if they are excluded or read an input."""
    stages, excluded, known = job.stages, job.excluded, job.exclusions.users
    later = {stage.root for stage in stages.downstream(*(stage.name for stage in stages.stages_of(label)))}
    roots = [opened[name] for name in sorted(later - {label}) if name in opened]
    for root in roots:
        if (root.label, excluded) not in known:
            known[root.label, excluded] = list(_users_in(job, root))
    return [user for root in roots for user in known[root.label, excluded]]


def _users_in(job: Job, root: RootSession) -> Iterator[InputUser]:
    if not root.state.managed:
        return
    graph = Graph((), ())
    with contextlib.suppress(EngineError):  # Its turn reports that. Until then, its values have to tell.
        graph = root.graph
    reads: dict[str, set[Key]] = {}
    for one in root.inputs.in_effect:
        for block in graph.dependents([f"var.{one.variable}"]):
            reads.setdefault(block, set()).add((job.stages.stage(one.stage).root, one.output))
    any_key = list(map(exclusions.without_keys, job.excluded))
    waiting = graph.dependents(block for block in graph.resources if exclusions.excludes(any_key, root.label, block))
    for address in root.state.managed:
        block = addresses.block_of(address)
        is_excluded = block in waiting or exclusions.excludes(job.excluded, root.label, address)
        if is_excluded or block in reads:
            texts = texts_in(root.attributes[address]) if is_excluded else frozenset()
            yield InputUser(labelled(root.label, address), frozenset(reads.get(block, ())), is_excluded, texts)
