"""Puts the rounds of an automatic stage among a file's stages."""

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model.events import Round
from tfstages.model.stages import Stage, StagesFile, Target

WHOLE = "all"  # the one stage of a root that has no stages file
UNPLANNED = "rest"  # its last round, until it is known what that holds


def with_rounds(stages: StagesFile, auto: str, rounds: list[Round]) -> StagesFile:
    """Returns the stages with these rounds in place of the automatic stage's present ones.

    The stage's commands and gates stay with the last round.
    """
    *earlier, last = stages.rounds_of(auto)
    new = [
        Stage(
            one.name,
            tuple(Target(text, last.line) for text in one.targets),
            last.root,
            last.line,
            rollback_on_failure=last.rollback_on_failure,
            retry=last.retry,
            auto=auto,
            needs=last.needs,
            inputs=last.inputs,
            environment=last.environment,
        )
        for one in rounds[:-1]
    ]
    new.append(structs.replace(last, name=rounds[-1].name if rounds else auto))
    kept = (stage for stage in stages.stages if stage not in earlier)
    return structs.replace(stages, stages=tuple(one for stage in kept for one in (new if stage == last else [stage])))


def round_of(address: str, rounds: list[Round]) -> str:
    """Returns the name of the first round whose targets cover an address, or else of the last."""
    around = {form for outer in addresses.enclosing(address) for form in (outer, addresses.resource_of(outer))}
    return next((one for one in rounds if not around.isdisjoint(one.targets)), rounds[-1]).name
