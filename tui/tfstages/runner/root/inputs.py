"""A root's inputs: other roots' outputs, which the engine reads from one private variable file."""

import json
from collections.abc import Container, Iterable, Mapping
from typing import Any

import msgspec

from tfstages.local.files import write_private
from tfstages.model.resources import ResourceChange, State
from tfstages.model.secrets import Secrets
from tfstages.model.stages import Input, StagesFile
from tfstages.model.text import clean
from tfstages.model.values import leaves
from tfstages.records.deployments import AppliedInputs, DeploymentRecords, OutputValue
from tfstages.runner.job.context import Context
from tfstages.runner.root.cli_variables import CliVariables
from tfstages.terraform.outputs import outputs_in

_encode = msgspec.json.Encoder(decimal_format="number").encode


def publish(context: Context, label: str, state: State) -> None:
    """Makes a root's outputs, as this state has them, the values of the inputs that name them."""
    context.outputs_at_start.setdefault(label, state.outputs)
    if taken := context.stages.outputs_taken_from(label):
        context.outputs[label] = {
            name: OutputValue(_encode(output.value).decode(), output.sensitive)
            for name, output in outputs_in(state.raw).items()
            if name in taken
        }


def current(context: Context, one: Input) -> OutputValue | None:
    """Returns the output that an input names, if its root's state has it now."""
    return context.outputs.get(context.stages.stage(one.stage).root, {}).get(one.output)


def opening_order(stages: StagesFile) -> dict[str, set[str]]:
    """Returns, for each root, the earlier ones that it takes inputs from. OpenTofu can need those for `init`."""
    order: dict[str, set[str]] = {}
    for label in stages.roots:
        order[label] = {stages.stage(one.stage).root for one in stages.inputs_of(label)} & order.keys()
    return order


def plain(values: Mapping[str, OutputValue]) -> dict[str, Any]:
    """Returns these values as a plan shows them."""
    return {name: json.loads(value.json) for name, value in values.items()}


class Inputs:
    """The values of one root's inputs. They change only when `refresh` or `foresee` is called."""

    def __init__(self, context: Context, label: str, cli_variables: CliVariables) -> None:
        self._context = context
        self._cli_variables = cli_variables
        self._listed = context.stages.inputs_of(label)
        self._file = context.scratch_path("inputs", ".tfvars.json")
        self._records: DeploymentRecords | None = None
        self._applied = AppliedInputs()
        self._ephemeral: Container[str] = ()
        self._fallback: dict[str, OutputValue] = {}
        self._from_terragrunt: dict[str, OutputValue] = {}
        self.foreseen: dict[str, OutputValue] = {}  # planned outputs, which stand in for those in the states
        self.values: dict[str, OutputValue] = {}
        self.files = (str(self._file),) if self._listed else ()
        if self._listed:
            self._write()
            self.refresh()
        self.at_start = self.values  # before the job changed anything

    @property
    def in_effect(self) -> list[Input]:
        """The root's inputs, less those that the operator has given a value for."""
        given = self._cli_variables.names if self._listed else ()
        return [one for one in self._listed if one.variable not in given]

    @property
    def overridden(self) -> list[Input]:
        """The inputs that the operator has given a value for."""
        return [one for one in self._listed if one not in self.in_effect]

    def recall(self, records: DeploymentRecords, ephemeral: Container[str]) -> None:
        """Reads what the deployment was last applied with, and learns its secrets. An ephemeral one is never stored."""
        self._ephemeral = ephemeral
        self._records, self._applied = records, records.inputs.load() or AppliedInputs()
        self._learn(*self._applied.values.values(), *self._applied.old_secrets)

    def fall_back_on_applied(self) -> None:
        """Lets the last applied value stand in for an output that is gone, so that what was made can be unmade."""
        self._fallback = self._applied.values
        self.refresh()

    @property
    def has_changed(self) -> bool:
        """Whether some input has another value than when the root was last applied."""
        return any(self.values.get(name, value) != value for name, value in self._applied.values.items())

    def take_from_terragrunt(self, secrets: dict[str, OutputValue]) -> None:
        """Takes the sensitive outputs that a unit has read, so that they stay masked once they have changed."""
        self._from_terragrunt = self.values = self.at_start = secrets

    def foresee(self, values: dict[str, OutputValue]) -> None:
        """Gives some variables values that are only planned so far. Only users that go first are applied with them."""
        self.foreseen = values
        self._learn(*values.values())
        self.refresh()

    def refresh(self) -> None:
        """Takes the outputs as they are now, or as they are foreseen."""
        found = {one.variable: current(self._context, one) or self._fallback.get(one.variable) for one in self._listed}
        values = {name: value for name, value in found.items() if value} | self.foreseen | self._from_terragrunt
        if values != self.values:
            self.values = values
            self._write()

    def _write(self) -> None:
        content = _encode({name: msgspec.Raw(value.json) for name, value in self.values.items()})
        write_private(self._file, content, durable=False)

    def _learn(self, *values: OutputValue) -> None:
        self._context.secrets.learn([json.loads(value.json) for value in values if value.sensitive])

    def is_sensitive(self, variable: str) -> bool:
        """Whether an input's output is sensitive, or was when it was last applied."""
        return any(known[variable].sensitive for known in (self.values, self._applied.values) if variable in known)

    def has_secret_in(self, value: Any) -> bool:
        """Whether a value holds a sensitive input that the root was applied with."""
        return _holds(_secrets_of((*self._applied.values.values(), *self._applied.old_secrets)), value)

    def is_held_by(self, variable: str, value: Any) -> bool:
        """Whether a value holds a part of this input, if that is sensitive."""
        return variable in self.values and _holds(_secrets_of([self.values[variable]]), value)

    def learn_overwritten(self, changes: Iterable[ResourceChange]) -> None:
        """Takes what a sensitive input overwrites for its old value, if the records do not have that."""
        unrecorded = (value for name, value in self.values.items() if name not in self._applied.values)
        if not (sensitive := [value for value in unrecorded if value.sensitive]):
            return
        secrets = _secrets_of(sensitive)
        for found in (found for change in changes if change.before for found in change.differences()):
            if isinstance(found.before, str) and _holds(secrets, found.after):
                self._context.secrets.learn(found.before)

    def with_values(self, variables: Mapping[str, Any]) -> dict[str, OutputValue]:
        """Returns the inputs as they are with some earlier values of variables, and learns the secret ones."""
        earlier = {
            one.variable: OutputValue(_encode(variables[one.variable]).decode(), self.is_sensitive(one.variable))
            for one in self._listed
            if one.variable in variables
        }
        self._learn(*earlier.values())
        return self.values | earlier

    def remember(self, state: State, values: dict[str, OutputValue] | None = None) -> None:
        """Records that the root is applied with these values, by default its present ones."""
        values, old = self.values if values is None else values, self._applied
        values = {name: value for name, value in values.items() if name not in self._ephemeral}
        held = (
            value
            for value in dict.fromkeys((*old.old_secrets, *old.values.values()))
            if value.sensitive and value not in values.values() and _is_in(state, value)
        )
        if self._records and (new := AppliedInputs(values, list(held))) != old:
            self._records.inputs.save(new)
            self._applied = new

    def outdated(self) -> list[Input]:
        """Returns the inputs whose output is no longer what the root was last applied with."""
        applied = plain(self._applied.values)
        return [
            one
            for one in self.in_effect
            if one.variable in applied
            and self._context.stages.stage(one.stage).root in self._context.outputs
            and not ((now := current(self._context, one)) and json.loads(now.json) == applied[one.variable])
        ]


def _secrets_of(inputs: Iterable[OutputValue]) -> Secrets:
    secrets = Secrets()
    secrets.learn([json.loads(one.json) for one in inputs if one.sensitive])
    return secrets


def _holds(secrets: Secrets, value: Any) -> bool:
    return secrets.is_secret(value) or any(secrets.scrub(str(leaf)) != clean(str(leaf)) for leaf in leaves(value))


def _is_in(state: State, value: OutputValue) -> bool:
    texts = [str(leaf) for leaf in leaves(json.loads(state.raw or b"{}"))]
    return any(str(part) in text for part in leaves(json.loads(value.json)) for text in texts)
