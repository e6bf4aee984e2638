"""Works out what a rollback takes in each root, before anything is changed.

Giving up on one resource changes what the others need, so it goes over the roots until nothing changes. A plan that
has been made once is not made again.
"""

import contextlib

from tfstages.model import address as addresses
from tfstages.model import needs as graphs
from tfstages.model.errors import Refused
from tfstages.model.needs import Needs
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import differing_attributes
from tfstages.model.text import listing
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.rollback import creations, differences, followers, outputs, restore_plans, verdicts
from tfstages.runner.rollback.limits import Limits, give_up_on_dangling, note_broken_outputs
from tfstages.runner.rollback.restore_plans import RestorePlan
from tfstages.runner.rollback.scope import NEEDS_PERSON, Scope, Undo, by_baseline, needs
from tfstages.runner.snapshots import in_place
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError

_MOST_NARROWING_TRIALS = 6
_PASSES_PER_RESOURCE = 6


def work_out(job: Job, scopes: dict[str, Scope], order: Needs[str], limits: Limits) -> None:
    """Fills in the scope of each root in `order`. Raises Refused if that does not settle."""
    own = [scopes[label] for label in order]
    unplanned = set(order)

    def forwards(label: str) -> None:
        scope = scopes[label]
        if label in unplanned and scope.goal.is_return:
            followers.look_for_drift(scope)
        unplanned.discard(label)
        followers.follow(scope, limits)
        _bring_in_what_is_missing(scope, limits)
        if unplanned.isdisjoint(other.label for other in scope.upstream):  # Two roots can need each other's stages.
            give_up_on_dangling(scope)
        _plan_restores(scope, limits)

    for scope in own:
        scope.verdicts = {}
        creations.keep_what_old_files_ask_for(scope)
        _start_over(scope)
    resources = sum(len(scope.goal.changes) + len(scope.goal.state.managed) for scope in own)
    for _ in range(_PASSES_PER_RESOURCE * (resources + 1)):
        before, given_up = list(map(_summary, own)), _given_up(own)
        scheduler.in_order(job, order, str, forwards)
        scheduler.in_order(job, graphs.backwards(order), str, lambda label: creations.plan(scopes[label], limits))
        if before == list(map(_summary, own)):
            for scope in own:  # This comes last, since giving up on another resource can end a wait.
                _limit_what_waits(scope, limits)
            if _given_up(own) == given_up:
                return
        if _given_up(own) != given_up:  # What came in for their sake may no longer be needed.
            for scope in own:
                _start_over(scope)
    raise Refused("No stable plan was found for this rollback. Roll back fewer resources at a time.")


def _start_over(scope: Scope) -> None:
    scope.undos = {}
    for address, out_of_scope in scope.asked.items():
        followers.admit(scope, address, out_of_scope)


def _given_up(scopes: list[Scope]) -> int:
    return sum(verdict.outcome == "not restored" for scope in scopes for verdict in scope.verdicts.values())


def _summary(scope: Scope) -> object:
    undos = [(one.change.address, one.action, one.waits_for, len(one.goes_with)) for one in scope.undos.values()]
    return undos, len(scope.verdicts), scope.ahead, set(scope.broken_outputs)


def _plan_restores(scope: Scope, limits: Limits) -> None:
    scope.extra, scope.unasked, scope.plans, scope.concerns = [], set(), [], []
    creations.tie_to_implied_moves(scope)
    for baseline, undos in by_baseline(scope.restores).items():
        _note_waits(scope, baseline, undos)
        if found := _plan(scope, undos):
            _take_in(scope, undos, found, limits)
        _note_what_vanishes(scope, baseline, undos)
    outputs.look_ahead(scope)
    note_broken_outputs(scope)


def _bring_in(scope: Scope, cause: Undo, address: str, reason: str, limits: Limits) -> None:
    if limits.unattended:
        scope.give_up([cause], f"that would reach {address} too, so {NEEDS_PERSON}")
    else:
        followers.admit(scope, address, reason)


def _bring_in_what_is_missing(scope: Scope, limits: Limits) -> None:
    for undo in scope.restores:
        for needed in needs(scope, undo, (one for one in scope.missing() if one.address not in scope.undos)):
            _bring_in(scope, undo, needed.address, f"{undo.change.address} needs it", limits)


def _note_waits(scope: Scope, baseline: str | None, undos: list[Undo]) -> None:
    """Notes what waits for another root, or for another baseline's plan. A plan can only hint at its change."""
    fed = scope.fed_by(baseline, lambda other: other.ahead.unknown)[0]
    fed |= scope.fed_by(baseline, lambda other: other.changing_outputs, by_inputs=False)[0]  # A state is read as it is.
    elsewhere = [one.change for one in scope.restores if one.change.baseline != baseline and one.action != "none"]
    for undo in undos:
        change = undo.change
        undo.waits_for = fed.get(change.block) or listing(one.address for one in needs(scope, undo, elsewhere))
        if scope.place_of(change) != change.old_address and scope.is_in_state(change.old_address):
            undo.waits_for = "its old address to be free"


def _plan(scope: Scope, undos: list[Undo]) -> RestorePlan | None:
    """Returns a plan of as many of one baseline's restores as can be planned before anything is back."""
    tied = [undo for undo in scope.removals if not set(undo.goes_with).isdisjoint(undos)]
    ready = [undo for undo in undos if not undo.waits_for]
    for undo in undos:
        undo.previews = []
    for chosen in filter(None, (undos, ready if ready != undos else [])):
        try:
            return restore_plans.plan(scope, [*chosen, *tied])
        except Refused as error:
            scope.give_up(undos, str(error))
            return None
        except EngineError as error:
            is_cluttered = diagnostics.has_cycle(error.errors) or diagnostics.is_about_what_is_left(error.errors)
            if scope.removals and is_cluttered:
                for undo in ready:
                    undo.waits_for = "the creations to be removed"
                return None
            if chosen == ready:
                restore_plans.blame(scope, chosen, error)
    return None


def _take_in(scope: Scope, undos: list[Undo], found: RestorePlan, limits: Limits) -> None:
    """Takes each resource's preview from a plan, and deals with whatever else is in it."""
    planned, plan = found.by_address, found.plan
    tied = [undo for undo in scope.removals if not set(undo.goes_with).isdisjoint(undos)]
    lacking = found.lacking(undos)
    scope.plans.append(plan)
    for undo in undos:
        undo.previews = planned.get(undo.change.old_address, [])
        undo.waits_for = undo.waits_for or found.waiting.get(undo.change.block, "")
        undo.has_new_key = undo in lacking or bool(undo.waits_for and addresses.parse(undo.change.address).is_keyed)
        if any(change.reason == "replace_by_triggers" for change in undo.previews):
            if undo.is_optional:  # It never saw the run's change, so it need not be replaced for undoing that.
                scope.decide(undo, "restored")
                continue
            causes = needs(scope, undo, (other.change for other in undos))
            undo.triggers = [scope.undos[cause.address] for cause in causes]
        if scope.goal.is_unproven and (names := verdicts.set_to_other_values(scope, undo)):
            scope.give_up([undo], f"that commit does not give its old values for {listing(names)}")
        _note_provisioners(scope, undo, found)
        _note_outside_changes(scope, undo, plan.drift.get(undo.change.old_address), limits)
    for undo in tied:
        is_asked_for = any(change.after for change in planned.get(undo.change.address, ()))
        if is_asked_for and not any(one.waits_for for one in undo.goes_with):
            if source := differences.source_not_back(scope, undo.goes_with[0]):
                scope.give_up([undo], f"the old files ask for it too, for as long as {source} is not rolled back")
            else:
                scope.decide(undo, "kept", "the old files ask for it too")
    beyond = found.beyond([*undos, *tied])
    others = {one.old_address: one for one in scope.goal.changes.values() if not one.is_undone}
    if more := {others[change.address].address for change in beyond if change.address in others} - scope.undos.keys():
        for address in sorted(more):
            _bring_in(scope, undos[0], address, "the engine cannot leave it out", limits)
        return
    limits.enforce(scope, [*undos, *tied], found)
    wanted = {undo.change.old_address for undo in (*undos, *tied)}
    scope.extra += [change for change in (*plan.changes, *plan.invocations) if change.address not in wanted]
    scope.unasked |= {change.address for change in (*beyond, *plan.invocations)}
    if not (limits.unattended or scope.is_whole):
        _bring_in_sources_of_old_values(scope, undos, found)


def _note_provisioners(scope: Scope, undo: Undo, found: RestorePlan) -> None:
    """Warns of provisioners that would run in a copy. One that has to be stopped again leaves something running."""
    expected = [ResourceChange(undo.change.old_address, undo.action)]
    if in_place.runs_provisioners(found.plan, expected) and (cause := in_place.obstacle(scope.task, found.checkout)):
        undo.warning = f"its provisioners would run in a copy of the old files, since {cause}"
        if found.checkout.wiring.has_destroy_provisioner(undo.change.block):
            undo.put_out_of_scope(undo.warning)


def _note_what_vanishes(scope: Scope, baseline: str | None, undos: list[Undo]) -> None:
    """Notes what the run lost with its container, and will be lost again with the one that is there now."""
    if vanished := [undo for undo in undos if undo.change.has_vanished]:
        replaced = {undo.change.block for undo in scope.restores if undo.action == "replace" and undo not in vanished}
        inside = followers.dependents(scope, baseline, replaced)
        inside |= scope.fed_by(baseline, lambda other: other.ahead.orphaning)[0].keys()
        for undo in vanished:
            undo.will_vanish = undo.change.block in inside


def _note_outside_changes(scope: Scope, undo: Undo, drift: ResourceChange | None, limits: Limits) -> None:
    """Puts a restore out of scope if it would overwrite what someone else has done."""
    change, note = undo.change, scope.goal.outside_note
    written = {name for one in undo.previews for name in differing_attributes(one.before, one.after, one.unknown)}
    drifted = differing_attributes(drift.before, drift.after) if drift and drift.action == "update" else set()
    # A change that failed can have left more at the provider than the state shows.
    outside = change.changed_outside if change.has_failed else change.changed_outside | drifted
    is_outside = change.is_changed_outside or bool(written & outside)
    replaced = (one for one in scope.goal.changes.values() if one.kind in ("replaced", "deleted"))
    if is_outside and not change.is_foreign and needs(scope, undo, replaced):
        is_outside = False  # It has lost what went with that object, as a grant does with its database.
    if is_outside and undo.action != "none":
        undo.put_out_of_scope(note)
    if undo.out_of_scope and limits.unattended:
        scope.give_up([undo], f"{undo.out_of_scope}, so {NEEDS_PERSON}")


def _bring_in_sources_of_old_values(scope: Scope, undos: list[Undo], found: RestorePlan) -> None:
    """Brings in the changed dependencies without which the old files do not give a resource its old values."""
    not_undone = [one for one in scope.goal.changes.values() if not one.is_undone and one.address not in scope.undos]
    not_undone = [one for one in not_undone if one.kind in ("updated", "created") and not one.obstacle]
    ready = [undo for undo in undos if not (undo.waits_for or undo.is_follower)]

    def not_back(one: RestorePlan) -> set[tuple[Undo, object]]:
        planned = one.by_address
        changes = ((undo, change) for undo in ready for change in planned.get(undo.change.old_address, ()))
        return {(undo, path) for undo, change in changes for path in verdicts.left_unchanged(scope, undo, change)}

    def with_more(more: list[Undo]) -> set[tuple[Undo, object]]:
        with contextlib.suppress(EngineError, Refused):
            return not_back(restore_plans.plan(scope, [*undos, *more]))
        return without

    without = not_back(found)
    sources = {source.address: source for undo, _ in without for source in needs(scope, undo, not_undone)}
    more = [Undo(scope.label, source) for source in sources.values()]
    if not more or (best := with_more(more)) == without:
        return
    for spare in list(more) if 1 < len(more) <= _MOST_NARROWING_TRIALS else ():
        if with_more(fewer := [undo for undo in more if undo is not spare]) == best:
            more = fewer
    users = listing(sorted({undo.change.address for undo, _ in without - best}), 2)
    for undo in more:
        followers.admit(scope, undo.change.address, f"the old values of {users} come from it")


def _limit_what_waits(scope: Scope, limits: Limits) -> None:
    for undo in (undo for undo in scope.restores if undo.waits_for):
        address = scope.place_of(undo.change)
        expected = ResourceChange(address, undo.action, scope.task.root.attributes.get(address))
        if cause := limits.forbid(scope, undo, expected):
            scope.give_up([undo], cause)
