"""What the tour says, which key each step wants, and what the engine should then do."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tfstages.demo.example import Example
from tfstages.model.outline import Item

Outcome = Literal["review", "done", "failed", "gate"]


class Step(NamedTuple):
    chapter: str
    says: str
    key: str  # `space` only goes on
    to: str  # follows "Press KEY"
    meanwhile: str = ""
    then: Outcome | None = None
    select: Item | None = None
    prepare: Callable[[Example], None] = lambda _: None  # when the step comes up
    release: Callable[[Example], None] = lambda _: None  # when its key is pressed


CHAPTERS = ("One shot", "Stages", "Taint and retry", "Roll back", "Leave and return", "Tear down")
_ONE_SHOT, _STAGES, _TAINT, _ROLL_BACK, _LEAVE, _TEAR_DOWN = CHAPTERS

ONE_SHOT = (
    Step(
        _ONE_SHOT,
        "One root module: a cluster, its add-ons, and a shop on top. The engine is real; the resources are stand-ins.",
        "a",
        "to try it all in one apply",
        "The engine plans everything at once, as a plain apply would.",
        "failed",
    ),
    Step(
        _ONE_SHOT,
        "It cannot even plan: for_each needs the cluster's list of add-ons, which is unknown until the cluster exists.",
        "space",
        "to split it into stages",
    ),
)
STAGED = (
    Step(
        _STAGES,
        "The same code, with a stages file. Each stage is planned only once the one before it is up.",
        "a",
        "to apply the stages",
        "Planning the first stage.",
        "review",
        prepare=lambda example: example.set(registry_is_down=True),
    ),
    Step(
        _STAGES,
        "Nothing changes without a review, and exactly this plan is applied.",
        "y",
        "to approve it",
        "The cluster goes up. The engine's log is live.",
        "review",
    ),
    Step(
        _STAGES,
        "The cluster exists, so its add-ons can be planned now.",
        "y",
        "to approve them",
        "The add-ons go up side by side.",
        "review",
    ),
    Step(
        _STAGES,
        "The ingress add-on has said how many web servers there are.",
        "y",
        "to approve the last stage",
        "The shop goes up, but the image registry is having a bad day.",
        "failed",
    ),
    Step(
        _TAINT,
        "The worker failed half made. The cursor is on it, with its error. The registry is back now.",
        "t",
        "to taint and retry it",
        "Planning its replacement.",
        "review",
        Item("resource", "workloads", "", "module.shop.terraform_data.worker"),
        prepare=lambda example: example.set(registry_is_down=False),
    ),
    Step(
        _TAINT,
        "The worker is replaced, and the smoke test that it held up follows. The rest is left alone.",
        "y",
        "to approve",
        "Making the worker again.",
        "done",
    ),
    Step(
        _ROLL_BACK,
        "Mended: all three stages are up. Now release 2.0 is put in the variables, and it has a bug.",
        "a",
        "to send it out",
        "Stages with no changes are passed over.",
        "review",
        prepare=lambda example: example.set(release="2.0"),
    ),
    Step(
        _ROLL_BACK,
        "The review puts replacements first, with what forces each, and says what can be put back.",
        "y",
        "to approve",
        "Release 2.0 goes out.",
        "failed",
    ),
    Step(
        _ROLL_BACK,
        "The servers run 2.0, and its smoke test failed. The cursor is on the stage.",
        "z",
        "to roll the stage back",
        "Working out the way back, from the checkpoint taken before the apply.",
        "review",
        Item("stage", "workloads"),
    ),
    Step(
        _ROLL_BACK,
        "A rollback is reviewed too. It touches only what this run changed.",
        "y",
        "to go back to 1.0",
        "Putting 1.0 back, then comparing each resource with the checkpoint.",
        "done",
    ),
    Step(
        _LEAVE,
        "Back on 1.0, and verified. Release 2.1 has the fix, and a gate that waits for its slow rollout.",
        "a",
        "to send it out",
        "Planning release 2.1.",
        "review",
        prepare=lambda example: example.start_slow_rollout("2.1"),
    ),
    Step(_LEAVE, "The same servers, with the fix.", "y", "to approve", "Release 2.1 goes out.", "gate"),
    Step(
        _LEAVE,
        "The gate is waiting. A run does not need its terminal: it outlives a dropped connection too.",
        "q",
        "to leave it running",
    ),
)
AWAY = "You have left, and the run goes on. Any terminal can ask about it:"
RETURNED = (
    Step(
        _LEAVE,
        "You are back in the same run, with its whole log. The gate is still waiting.",
        "space",
        "to let the rollout finish",
        "The gate passes at its next try.",
        "done",
        release=Example.finish_rollout,
    ),
    Step(
        _TEAR_DOWN,
        "Release 2.1 is out. Look around if you like: T is the timeline, o the outputs, h the history.",
        "D",
        "to destroy the cluster and all on it",
        "Listing what would go.",
        "review",
        Item("stage", "cluster"),
    ),
    Step(
        _TEAR_DOWN,
        "A destroy wants the stage's name: type cluster, then Enter.",
        "y",
        "after that",
        "The last stage goes first.",
        "done",
    ),
    Step(
        _TEAR_DOWN,
        "All gone. For a root module of your own, run tfstages in its folder: it suggests the stages.",
        "q",
        "to finish",
    ),
)
