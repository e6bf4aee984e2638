"""Works out what a rollback takes in each root, before anything is changed.

Giving up on one resource changes what the others need, so it goes over the roots until nothing changes. A plan that
has been made once is not made again.
"""

from collections.abc import Collection

from tfstages.model import address as addresses
from tfstages.model import exclusions
from tfstages.model import needs as graphs
from tfstages.model.errors import BadInput, Refused
from tfstages.model.needs import Needs
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import differing_attributes
from tfstages.model.review import HeldChange
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.rollback import followers, limits, outputs, plans, remove, verdicts
from tfstages.runner.rollback.scope import HELD_BACK, NEEDS_PERSON, Scope, Terms, Undo, by_baseline, give_up
from tfstages.runner.snapshots import in_place
from tfstages.runner.snapshots.plans.selected import SelectedPlan
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError

_PASSES_PER_RESOURCE = 6


def work_out(job: Job, terms: Terms, order: Needs[str], excluded: Collection[str]) -> None:
    """Fills in the scope of each root in `order`. What is held back is what it would hold without the exclusions."""
    terms.excluded, own = (), [terms.scopes[label] for label in order]
    _settle(job, terms.scopes, order)
    if not excluded:
        return
    undos = [undo for scope in own for undo in scope.undos.values()]
    for entry in excluded:
        if not any(exclusions.names(entry, undo.scope.label, undo.address) for undo in undos):
            hint = did_you_mean(entry, [undo.address for undo in undos])
            raise BadInput(f"--exclude {entry} names nothing in this rollback.{hint}")
    due, terms.excluded = [undo for undo in undos if undo.is_active and undo.action != "none"], tuple(excluded)
    _settle(job, terms.scopes, order)
    for undo in (undo for undo in due if undo.scope.has_given_up_on(undo.address)):
        reason = "" if (detail := undo.scope.verdicts[undo.address].detail).endswith(HELD_BACK) else detail
        undo.scope.held_back.append(HeldChange(undo.address, undo.action, undo.scope.label, undo.change.stage, reason))


def _settle(job: Job, scopes: dict[str, Scope], order: Needs[str]) -> None:
    own = [scopes[label] for label in order]
    unplanned = set(order)

    def forwards(label: str) -> None:
        scope = scopes[label]
        if label in unplanned and scope.goal.is_return:
            followers.look_for_drift(scope)
        followers.follow(scope)
        if label in unplanned and not scope.goal.is_return:
            followers.look_for_what_vanished(scope)
        unplanned.discard(label)
        followers.bring_in_what_is_missing(scope)
        if unplanned.isdisjoint(other.label for other in scope.upstream):  # Two roots can need each other's stages.
            limits.give_up_on_dangling(scope)
        _plan_restores(scope)

    for scope in own:
        scope.verdicts, scope.held_back = {}, []
        remove.keep_what_old_files_ask_for(scope)
        _start_over(scope)
    resources = sum(len(scope.goal.changes) + len(scope.goal.state.managed) for scope in own)
    for _ in range(_PASSES_PER_RESOURCE * (resources + 1)):
        before, given_up = list(map(_summary, own)), _given_up(own)
        scheduler.in_order(job, order, str, forwards)
        scheduler.in_order(job, graphs.backwards(order), str, lambda label: remove.plan_removals(scopes[label]))
        if before == list(map(_summary, own)):
            for scope in own:  # This comes last, since giving up on another resource can end a wait.
                _limit_what_waits(scope)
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
    return sum(scope.has_given_up_on(address) for scope in scopes for address in scope.verdicts)


def _summary(scope: Scope) -> object:
    undos = [(one.address, one.action, one.waits_for, len(one.goes_with)) for one in scope.undos.values()]
    return undos, len(scope.verdicts), scope.ahead, set(scope.orphaning_outputs), set(scope.broken_outputs)


def _plan_restores(scope: Scope) -> None:
    scope.extra, scope.unasked, scope.plans, scope.concerns = [], set(), [], []
    remove.tie_to_implied_moves(scope)
    for baseline, undos in by_baseline(scope.restores).items():
        _note_waits(scope, baseline, undos)
        tied = [undo for undo in scope.removals if not set(undo.goes_with).isdisjoint(undos)]
        if found := _plan(scope, undos, tied):
            scope.plans.append(found.plan)
            _take_previews(scope, undos, found)
            remove.keep_those_asked_for(tied, found)
            _take_in_the_rest(scope, [*undos, *tied], found)
        _note_what_vanishes(scope, baseline, undos)
    outputs.look_ahead(scope)
    limits.note_broken_outputs(scope)


def _note_waits(scope: Scope, baseline: str | None, undos: list[Undo]) -> None:
    """Notes what waits for another root, or for another baseline's plan. A plan can only hint at its change."""
    fed = scope.fed_by(baseline, lambda other: other.ahead.unknown)[0]
    fed |= scope.fed_by(baseline, lambda other: other.changing_outputs, by_inputs=False)[0]  # A state is read as it is.
    for label, output, _ in scope.files.outputs_read(baseline):
        if (source := scope.terms.scopes.get(label)) and output in source.ahead.unknown:
            warning = f"If {label}.{output} gets a new value, {scope.label} is not restored until you revert and apply."
            scope.warnings += [warning] if warning not in scope.warnings else []
    elsewhere = [one.change for one in scope.restores if one.change.baseline != baseline and one.action != "none"]
    for undo in undos:
        undo.waits_for = fed.get(undo.block) or listing(one.address for one in undo.needs(elsewhere))
        if scope.is_displaced(undo.change):
            undo.waits_for = "its old address to be free"


def _plan(scope: Scope, undos: list[Undo], tied: list[Undo]) -> SelectedPlan | None:
    """Returns a plan of as many of one baseline's restores as can be planned before anything is back."""
    ready = [undo for undo in undos if not undo.waits_for]
    for undo in undos:
        undo.previews = []
    for chosen in filter(None, (undos, ready if ready != undos else [])):
        try:
            return plans.restore(scope, [*chosen, *tied])
        except Refused as error:
            give_up(undos, str(error))
            return None
        except EngineError as error:
            is_cluttered = diagnostics.has_cycle(error.errors) or diagnostics.is_about_what_is_left(error.errors)
            if scope.removals and is_cluttered:
                for undo in ready:
                    undo.waits_for = "the creations to be removed"
                return None
            if chosen == ready:
                plans.blame(scope, chosen, error)
    return None


def _take_previews(scope: Scope, undos: list[Undo], found: SelectedPlan) -> None:
    for undo in undos:
        undo.previews = found.by_address.get(undo.old_address, [])
        undo.waits_for = undo.waits_for or found.waiting.get(undo.block, "")
        is_key_unknown = bool(undo.waits_for) and addresses.parse(undo.address).is_keyed
        undo.has_new_key = undo.old_address in found.lacking or is_key_unknown
        if any(change.reason == "replace_by_triggers" for change in undo.previews):
            if undo.is_optional:  # It never saw the run's change, so it need not be replaced for undoing that.
                undo.decide("restored")
                continue
            undo.triggers = [scope.undos[cause.address] for cause in undo.needs(other.change for other in undos)]
        if scope.goal.is_unproven and (names := verdicts.set_to_other_values(undo)):
            undo.give_up(f"that commit does not give its old values for {listing(names)}")
        expected = [ResourceChange(undo.old_address, undo.action)]
        if in_place.runs_provisioners(found.plan, expected) and (why := in_place.obstacle(scope.task, found.checkout)):
            undo.warning = f"its provisioners would run in a copy of the old files, since {why}"
            if found.checkout.wiring.has_destroy_provisioner(undo.block):  # So it leaves something running there.
                undo.put_out_of_scope(undo.warning)
        _note_outside_changes(scope, undo, found.plan.drift.get(undo.old_address))


def _take_in_the_rest(scope: Scope, undos: list[Undo], found: SelectedPlan) -> None:
    """Deals with whatever else a plan holds, and with what it may not."""
    others = {one.old_address: one.address for one in scope.goal.changes.values() if not one.is_undone}
    if more := {others[change.address] for change in found.beyond if change.address in others} - scope.undos.keys():
        for address in sorted(more):
            followers.bring_in(undos[0], scope, address, "the engine cannot leave it out")
        return
    limits.enforce(scope, undos, found)
    wanted, invocations = {undo.old_address for undo in undos}, found.plan.invocations
    scope.extra += [change for change in (*found.plan.changes, *invocations) if change.address not in wanted]
    scope.unasked |= {change.address for change in (*found.beyond, *invocations)}
    if not (scope.terms.unattended or scope.is_whole):
        followers.bring_in_sources_of_old_values(scope, [undo for undo in undos if undo.change.is_restore], found)


def _note_what_vanishes(scope: Scope, baseline: str | None, undos: list[Undo]) -> None:
    """Notes what the run lost with its container, and will be lost again with the one that is there now."""
    if vanished := [undo for undo in undos if undo.change.has_vanished]:
        replaced = {undo.block for undo in scope.restores if undo.action == "replace" and undo not in vanished}
        inside = scope.files.dependents(baseline, replaced)
        inside |= scope.fed_by(baseline, lambda other: other.orphaning_outputs)[0].keys()
        for undo in vanished:
            undo.will_vanish = undo.block in inside


def _note_outside_changes(scope: Scope, undo: Undo, drift: ResourceChange | None) -> None:
    """Puts a restore out of scope if it would overwrite what someone else has done."""
    change, note = undo.change, scope.goal.outside_note
    written = {name for one in undo.previews for name in differing_attributes(one.before, one.after, one.unknown)}
    drifted = differing_attributes(drift.before, drift.after) if drift and drift.action == "update" else set()
    # A change that failed can have left more at the provider than the state shows.
    outside = change.changed_outside if change.has_failed else change.changed_outside | drifted
    is_outside = change.is_changed_outside or bool(written & outside)
    replaced = (one for one in scope.goal.changes.values() if one.kind in ("replaced", "deleted"))
    if is_outside and not change.is_foreign and undo.needs(replaced):
        is_outside = False  # It has lost what went with that object, as a grant does with its database.
    if is_outside and undo.action != "none":
        undo.put_out_of_scope(note)
    if undo.out_of_scope and scope.terms.unattended:
        undo.give_up(f"{undo.out_of_scope}, so {NEEDS_PERSON}")


def _limit_what_waits(scope: Scope) -> None:
    for undo in (undo for undo in scope.restores if undo.waits_for):
        address = scope.place_of(undo.change)
        limits.check(undo, ResourceChange(address, undo.action, scope.task.root.attributes.get(address)))
