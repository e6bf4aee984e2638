"""Tells an error that an apply can mend from a real one, and says what waits for what."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.graph import Graph
from tfstages.model.resources import ResourceChange
from tfstages.model.text import listing
from tfstages.runner.discovery.needs import Need, Site
from tfstages.runner.discovery.wiring import Wiring
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.plan import Plan


@dataclass(frozen=True)
class Wait:
    """Something that cannot be planned yet."""

    subject: str  # a block, a module call or a provider
    blocks: frozenset[str]  # what cannot be planned because of it
    causes: tuple[str, ...]  # the blocks whose pending changes it waits for, if any are known
    value: str  # where the files ask for what is missing
    error: Diagnostic | None = None  # None if no plan was tried

    def __str__(self) -> str:
        causes = f" for {listing(self.causes, 3)}" if self.causes else ""
        others = self.blocks - {self.subject}
        along = f". {listing(sorted(others), 2)} {'waits' if len(others) == 1 else 'wait'} with it" if others else ""
        return f"{self.subject} waits{causes} ({self.value}){along}"


def _writes(change: ResourceChange) -> bool:
    return change.action != "move"


def pending_blocks(plan: Plan) -> set[str]:
    """Returns the blocks in which a plan changes something."""
    return {addresses.block_of(change.address) for change in plan.changes if _writes(change)}


def _nearest(blocks: Iterable[str], graph: Graph) -> tuple[str, ...]:
    """Returns these blocks without those that the others depend on."""
    given = set(blocks)
    return tuple(sorted(given - graph.dependencies(given) or given))


def of_provider(need: Need, plan: Plan | None, unplanned: set[str], wiring: Wiring, graph: Graph) -> Wait | None:
    """Returns what a provider waits for, going by a plan of its sources. None if it is ready.

    An update whose values are all known leaves the provider's configuration known, and its server standing.
    """
    causes = set(need.sources & unplanned)
    for change in plan.changes if plan else ():
        block = addresses.block_of(change.address)
        if block in need.sources and _writes(change):
            is_known = change.action in ("update", "import") and not any(one.unknown for one in change.differences())
            causes |= set() if is_known and block not in need.relays else {block}
    if plan and not causes and (reads := need.sources & set(map(addresses.block_of, plan.deferred_reads))):
        causes = graph.dependencies(reads) & pending_blocks(plan) or set(reads)
    absent = [path for path in need.files if not (wiring.directory / os.path.expanduser(path)).exists()]
    if not (causes or absent):
        return None
    value = f"{need.where}: its file {absent[0]} is not written" if absent else f"{need.where}: its configuration"
    return Wait(need.subject, need.users, _nearest(causes, graph), value.removeprefix(": "))


def of_error(error: Diagnostic, partial: Plan, wiring: Wiring, graph: Graph) -> list[Wait]:
    """Returns what waits, if this error can go away once the rest of the plan is applied. Otherwise nothing."""
    pending = pending_blocks(partial)
    where = f"{error.file}:{error.line}: " if error.file else ""
    found = []
    for site in _sites(error, partial, wiring, graph):
        if diagnostics.is_not_known_yet(error):
            causes, value = site.behind & pending, error.source or error.summary
        elif (path := diagnostics.missing_file(error)) and (
            writers := _before_written(wiring.writers(path, site.behind), partial, graph)
        ):
            causes, value = frozenset(writers), f"the file {path} is not written"
        elif diagnostics.lacks_definition(error):
            installers = {block for need in wiring.definitions if site.subject in need.users for block in need.sources}
            causes, value = frozenset(installers & pending or site.behind & pending), "its kind is not installed"
        elif causes := _behind_providers_error(error, site, partial, wiring):
            value = error.summary
        else:
            continue
        found.append(Wait(site.subject, site.blocks, _nearest(causes, graph), where + value, error))
    return found


def _before_written(writers: Iterable[str], plan: Plan, graph: Graph) -> set[str]:
    """Returns the blocks that a plan has to apply for these to write their files. A data source needs only a read."""
    writing = {addresses.block_of(c.address) for c in plan.changes if c.action in ("create", "update", "replace")}
    deferred = set(map(addresses.block_of, plan.deferred_reads)).intersection(writers)
    return writing.intersection(writers) | (graph.dependencies(deferred) & pending_blocks(plan))


def of_rewritten_files(plan: Plan, wiring: Wiring, graph: Graph) -> list[Wait]:
    """Returns what has read, for this plan, a file that applying the plan writes anew."""
    found = []
    deferred = set(map(addresses.block_of, plan.deferred_reads))
    for read in wiring.file_reads:
        if read.reader not in deferred and (causes := _before_written(read.writers, plan, graph) - read.blocks):
            value = f"{read.where}: the file {read.path} is about to be written"
            found.append(Wait(read.reader, read.blocks, tuple(sorted(causes)), value))
    return found


def _behind_providers_error(error: Diagnostic, site: Site, partial: Plan, wiring: Wiring) -> frozenset[str]:
    """Returns the pending changes that can explain a provider's error, whose wording is the provider's own.

    Only such an error has an address. It counts if the provider's source is about to change, or if a data source
    looks for something that is yet to be made.
    """
    if not error.address:
        return frozenset()
    own = [
        need for need in wiring.needs if site.subject in need.users or site.subject == need.subject.replace(" ", ".")
    ]
    causes = frozenset(block for need in own for block in need.sources) & pending_blocks(partial)
    if addresses.is_address(error.address) and addresses.parse(error.address).is_data:
        made = {addresses.block_of(c.address) for c in partial.changes if c.action in ("create", "replace")}
        causes |= site.behind & made
    return causes


def _sites(error: Diagnostic, partial: Plan, wiring: Wiring, graph: Graph) -> list[Site]:
    if error.address and addresses.is_address(error.address):
        block = addresses.block_of(error.address)
        return [Site(block, frozenset({block, *graph.dependents([block])}), frozenset(graph.dependencies([block])))]
    planned = {addresses.block_of(change.address) for change in partial.considered}
    if sites := wiring.sites(error):
        # A module that is called twice has the same lines in both calls, and may fail in only one.
        failed = [site for site in sites if site.blocks.isdisjoint(planned)] or sites
        pending = pending_blocks(partial)
        return [site for site in failed if site.behind & pending] or failed
    rest = graph.resources - planned
    subject = f"the block at {error.file}:{error.line}" if error.file else "the rest of the configuration"
    return [Site(subject, frozenset(rest), frozenset(graph.dependencies(rest)))]
