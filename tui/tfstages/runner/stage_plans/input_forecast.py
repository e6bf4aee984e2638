"""What the inputs will be once the stages that have been planned so far are applied, as far as their plans know."""

from tfstages.model import values
from tfstages.model.run import Key
from tfstages.model.stages import Input
from tfstages.records.deployments import OutputValue
from tfstages.runner.job.job import Job
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task


class Forecast:
    """The outputs that other roots take, as plans that have not been applied would leave them."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._new: dict[Key, OutputValue | None] = {}  # of each that changes; None if no plan knows the value
        self._settled: set[Key] = set()  # those of which some plan has seen every source
        self._unsure: set[str] = set()  # roots that were not planned in full, or not with the inputs they will get

    def note(self, task: Task, saved: SavedPlan) -> None:
        """Takes in what a plan does to its root's outputs."""
        label, plan = task.root.label, saved.plan
        changes = {output.address: output for output in plan.outputs}
        for name in self._job.stages.outputs_taken_from(label):
            key, change = (label, name), changes.get(name)
            if not (change or key in self._new):
                continue
            if not self._settles(task, saved, name):
                if key not in self._settled:
                    self._new[key] = None
                continue
            self._settled.add(key)
            if change is None:
                if saved.request.targets is None:  # A targeted plan can leave out an output that it reaches.
                    del self._new[key]
            elif change.after is None or values.any_marked(change.unknown):
                self._new[key] = None
            else:
                sensitive = name in plan.sensitive_outputs or values.any_marked(change.after_sensitive)
                self._new[key] = OutputValue(plan.json_of(change), sensitive)

    def _settles(self, task: Task, saved: SavedPlan, output: str) -> bool:
        """Whether a plan has all that an output comes from. If not, the engine may fill in old values or nulls."""
        root, node, targets = task.root, f"output.{output}", saved.request.targets
        stale = {one.variable for one in root.inputs.in_effect if self._doubt(task, one)}
        if saved.request.refresh_only or (stale and stale & root.graph.variables([node])):
            return False
        if targets is None:
            return True
        reach = root.graph.under(target for target in targets if "[" not in target)  # The graph has no instances.
        return root.graph.dependencies([node]) <= reach | root.graph.dependencies(reach)

    def distrust(self, root: str) -> None:
        """Notes that a root was not planned in full, or not with the inputs that it will get."""
        self._unsure.add(root)

    def _key(self, one: Input) -> Key:
        return self._job.stages.stage(one.stage).root, one.output

    def may_change(self, one: Input) -> bool:
        """Whether applying what has been planned can change an input, or give it its first value."""
        key = self._key(one)
        return key in self._new or key[0] in self._unsure

    def values_for(self, task: Task) -> dict[str, OutputValue]:
        """Returns the new values, by variable, that the task's stage will get and that are known already."""
        assert task.stage
        known = [(one, value) for one in task.root.inputs.in_effect if (value := self._new.get(self._key(one)))]
        earlier = {stage.written_name for stage in self._job.stages.upstream(task.stage.name)} if known else ()
        return {one.variable: value for one, value in known if one.stage in earlier}

    def _doubt(self, task: Task, one: Input) -> str:
        if one.variable in task.root.inputs.foreseen or not self.may_change(one):
            return ""
        return "is about to change" if self._key(one) in self._new else "may change"

    def rests_on(self, task: Task) -> list[str]:
        """Returns a line for each input that a root has with today's value, and that will or may get another."""
        doubts = ((one, self._doubt(task, one)) for one in task.root.inputs.in_effect)
        return [f"{one.variable}, from {one.source}, which {doubt}" for one, doubt in doubts if doubt]
