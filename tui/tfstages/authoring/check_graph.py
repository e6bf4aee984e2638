"""Checks what passes between the roots of a stages file: `inputs`, and states that one reads of another."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfstages.analysis.modules import Source
from tfstages.authoring.owners import owners
from tfstages.authoring.states import Reference, State
from tfstages.hcl.syntax import Block
from tfstages.model.stages import StagesFile
from tfstages.model.text import did_you_mean


class Surface(NamedTuple):
    """What the other roots can see of a root, and what it takes from them."""

    source: Source
    own: list[State]
    reads: list[tuple[str, Reference]]  # each with the first stage that reads it, and a place that can be shown


Problem = tuple[bool, str, str, str, int]  # whether it is an error, its kind, message, file and line


def check_inputs(stages: StagesFile, roots: Mapping[str, Surface]) -> Iterator[Problem]:
    """Yields each input that names no variable or no output, or that would lose its sensitivity."""
    for stage in stages.stages:
        for one in stage.inputs:
            giver = stages.stage(one.stage).root
            variables, outputs = roots[stage.root].source.named("var"), roots[giver].source.named("output")
            subject, at = f"the input {one.variable}", (stages.shown_as, one.line)
            if one.variable not in variables:
                hint = did_you_mean(one.variable, variables)
                yield True, "input", f"{subject} is not a variable of {stage.root or 'the root'}.{hint}", *at
            if one.output not in outputs:
                hint = did_you_mean(one.output, outputs)
                yield (
                    True,
                    "input",
                    f"{subject} is {one.source}, but {giver or 'the root'} has no such output.{hint}",
                    *at,
                )
            elif one.variable in variables and _is_secret(outputs[one.output]) > _is_secret(variables[one.variable]):
                cause = f"{one.source} is sensitive, and var.{one.variable} is not. Give it `sensitive = true`."
                yield False, "sensitive", cause, *at


def _is_secret(block: Block) -> bool:
    return any(block.literal(name) in (True, "true") for name in ("sensitive", "ephemeral"))


def check_reads(stages: StagesFile, roots: Mapping[str, Surface]) -> Iterator[Problem]:
    """Yields each `terraform_remote_state` that reads the state of a root which its stage does not need."""
    states = {label: root.own for label, root in roots.items()}
    for label, root in roots.items():
        for stage, reference in root.reads:
            found = owners(reference.state, states)
            ready = {label, *(needed.root for needed in stages.upstream(stage))}
            if found and not any(owner.root in ready for owner in found):
                names = " or ".join(stages.stages_of(owner.root)[-1].name for owner in found[:5])
                verb = "may read" if found[0].assumed else "reads"
                cause = f"{reference.address} {verb} the state of {names}, which stage {stage} does not wait for."
                yield False, "needs", f"{cause} Add it to `needs`.", *reference.place
