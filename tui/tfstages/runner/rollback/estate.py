"""The roots of one rollback, and what each has to know of the others. It plans them, and changes nothing."""

from collections.abc import Iterable

from tfstages.model import needs as graphs
from tfstages.runner.job.job import Job
from tfstages.runner.rollback import new_keys, users
from tfstages.runner.rollback.in_root import InRoot
from tfstages.runner.rollback.links import Fates
from tfstages.runner.rollback.planning import plan_rollback
from tfstages.runner.rollback.run_changes import RunChanges
from tfstages.runner.roots import together
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task


class Estate:
    """Every opened root, by label. `order` has what each needs, today or in a configuration that it goes back to."""

    def __init__(
        self, job: Job, roots: Roots, parts: Iterable[InRoot], *, unattended: bool = False, is_all: bool = False
    ) -> None:
        """With `is_all` the operator has named the whole run, so no root is out of scope."""
        self.job = job
        self.roots = roots
        self.unattended = unattended
        self.keeps_data = False  # nothing that holds data may be deleted or replaced
        self._is_all = is_all
        given = {part.label: part for part in parts}
        self.all = {
            label: given.get(label) or InRoot(RunChanges(Task(job, roots.opened[label])), {}, is_reached=False)
            for label in job.stages.roots
            if label in roots.opened
        }
        self._needs = {label: set[str]() for label in job.stages.roots}
        for stage in job.stages.stages:
            self._needs[stage.root] |= {job.stages.stage(name).root for name in job.stages.needs[stage.name]}
        order = {label: set(needed) for label, needed in job.stages.root_needs.items()}
        for label, part in self.all.items() if job.stages.is_graph else ():
            baselines = {part.outputs.baseline, *(undo.baseline for undo in part.changes.all)}
            for needed in sorted(set[str]().union(*map(part.reverts.feeds.roots_needed, baselines)) - {label}):
                self._needs[label].add(needed)
                if needed not in order[label] and label not in graphs.upstream(order, [needed]):
                    order[label].add(needed)
        self._needed_by = graphs.backwards(self._needs)
        self.order = graphs.among(order, (label for label in graphs.in_order(order) if label in self.all))

    @property
    def parts(self) -> dict[str, InRoot]:
        """The roots that the rollback reaches."""
        return {label: part for label, part in self.all.items() if part.is_reached}

    def upstream(self, label: str) -> list[InRoot]:
        """Returns the other roots that a root needs, directly or not."""
        found = graphs.upstream(self._needs, [label]) - {label}
        return [self.all[other] for other in self.order if other in found]

    def downstream(self, label: str) -> list[InRoot]:
        """Returns the other roots that need a root, directly or not."""
        found = graphs.upstream(self._needed_by, [label]) - {label}
        return [self.all[other] for other in self.order if other in found]

    def plan(self) -> None:
        """Plans every part. What it waits for depends on those upstream, and what it may remove on those downstream."""
        together.in_order(self.job, self.order, str, self._plan_after_upstream)
        order = graphs.backwards(graphs.among(self.order, self.parts))
        together.in_order(self.job, order, str, self._plan_after_downstream)

    def _plan_after_upstream(self, label: str) -> None:
        part = self.all[label]
        is_fed = not self.unattended and any(other.is_reached for other in self.upstream(label))
        if not (part.is_reached or is_fed or any(other.is_reached for other in self.downstream(label))):
            return
        self.look_upstream(part)
        new_keys.follow(part.changes, part.reverts, lambda made: part.asked.pop(made, None))
        may_follow = self.job.stages.is_graph and (is_fed or part.is_reached) and not self.unattended
        for undo in part.gone_astray() if may_follow else ():
            part.changes.standing[undo.address], part.is_reached = undo, True
            part.asked[undo] = "" if self._is_all else "it points at something that is made again"
        if part.is_reached:
            self._plan(part)
        self.survey(part)

    def _plan_after_downstream(self, label: str) -> None:
        part = self.all[label]
        if not self.job.stages.is_graph:
            return
        links = part.changes.links
        downstream = {other: {undo.address for undo in other.going_back} for other in self.downstream(label)}
        links.users = users.of_new_objects(part, downstream)
        links.stale_users = users.of_old_objects(part, downstream)
        if links.users or links.stale_users:
            self._plan(part)

    def _plan(self, part: InRoot) -> None:
        part.plan = plan_rollback(
            part.changes, part.reverts, part.asked, unattended=self.unattended, keeps_data=self.keeps_data
        )

    def look_upstream(self, part: InRoot) -> None:
        """Tells a root what has become, by now, of the objects and outputs that its old values came from."""
        links, upstream = part.changes.links, Fates()
        for other in self.upstream(part.label):
            upstream.add(other.fates or other.survey(may_plan=False))  # Two roots can need each other's stages.
        if upstream != links.upstream:
            links.upstream, links.identities = upstream, dict(upstream.identities)
            links.reads_todays_states |= bool(upstream.identities or upstream.arrived)
            part.reverts.renew()

    def survey(self, part: InRoot) -> None:
        """Notes what has become of a root's old objects and outputs, if anything depends on that."""
        if self.job.stages.is_graph or self.downstream(part.label):
            # During an apply, another stage of a root that is only looked at may be under way.
            part.survey(may_plan=part.is_reached or not self.unattended)

    def left_dangling(self) -> list[str]:
        """Returns, in a graph, the resources that the rollback has left pointing at something gone in another root."""
        if not self.job.stages.is_graph or self.unattended:
            return []
        reached = {label: [one for one in self.upstream(label) if one.is_reached] for label in self.all}
        return [name for label, part in self.all.items() for name in users.left_dangling(part, reached[label])]

    def find_users(self, part: InRoot) -> None:
        """Notes, in a graph, which of a root's new objects are still used downstream."""
        if self.job.stages.is_graph:
            downstream = {other: {undo.address for undo in other.reverted} for other in self.downstream(part.label)}
            part.changes.links.users = users.of_new_objects(part, downstream)
