"""The steps of the guided tour: each one's caption, the key to press, and the expected outcome."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from tfstages.demo.example import Example
from tfstages.render.outline import Item

Outcome = Literal["review", "done", "failed", "gate", "question", "saved"]


class Step(NamedTuple):
    """One caption of the tour, and the key press that moves on from it."""

    chapter: str
    says: str  # the caption
    key: str  # `space` advances the tour without running a command
    to: str  # completes the sentence "Press KEY ..."
    meanwhile: str = ""  # the caption from the key press until the outcome
    then: Outcome | None = None  # the outcome to wait for; None advances at once
    select: Item | None = None  # the row to put the cursor on
    prepare: Callable[[Example], None] = lambda _: None  # called when the step is shown
    release: Callable[[Example], None] = lambda _: None  # called when its key is pressed


CHAPTERS = ("One shot", "Automatic stages", "Taint and retry", "Roll back", "Leave and return", "Tear down", "Rollout")
_ONE_SHOT, _STAGES, _TAINT, _ROLL_BACK, _LEAVE, _TEAR_DOWN, _ROLLOUT = CHAPTERS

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
        "to let tfstages find the stages",
    ),
)
STAGED = (
    Step(
        _STAGES,
        "The same code, and no stages file. tfstages applies what can be planned now, then plans again.",
        "a",
        "to deploy it",
        "Asking the engine what can be planned now.",
        "review",
        prepare=lambda example: example.set(registry_is_down=True),
    ),
    Step(
        _STAGES,
        "Each round has a review, which says what waits and for what. Exactly this plan is applied.",
        "y",
        "to approve it",
        "Creating the cluster. The engine's log is shown live.",
        "review",
    ),
    Step(
        _STAGES,
        "The cluster exists, so its add-ons can be planned now.",
        "y",
        "to approve them",
        "Creating the add-ons in parallel.",
        "review",
    ),
    Step(
        _STAGES,
        "The number of web servers comes from the ingress add-on, so it is known now.",
        "y",
        "to approve the last round",
        "Creating the shop, but the image registry is down.",
        "failed",
    ),
    Step(
        _TAINT,
        "The worker failed partway through creation. The cursor is on it, with its error. The registry is back now.",
        "t",
        "to taint and retry it",
        "Planning its replacement.",
        "review",
        Item("resource", "shop", "", "module.shop.terraform_data.worker"),
        prepare=lambda example: example.set(registry_is_down=False),
    ),
    Step(
        _TAINT,
        "The worker is replaced, then the smoke test that depends on it is created. Nothing else changes.",
        "y",
        "to approve",
        "Recreating the worker.",
        "done",
    ),
    Step(
        _TAINT,
        "Mended: all three rounds are applied. As a stages file, they can take commands and gates.",
        "S",
        "to save them",
        then="question",
    ),
    Step(_TAINT, "This is the file. Nothing is written until you agree.", "y", "to save it", then="saved"),
    Step(
        _ROLL_BACK,
        "The variables now select release 2.0, which has a bug.",
        "a",
        "to deploy it",
        "Stages with no changes are skipped.",
        "review",
        prepare=lambda example: example.set(release="2.0"),
    ),
    Step(
        _ROLL_BACK,
        "The review lists replacements first, with what forces each, and shows which changes can be rolled back.",
        "y",
        "to approve",
        "Deploying release 2.0.",
        "failed",
    ),
    Step(
        _ROLL_BACK,
        "The servers run 2.0, and its smoke test failed. The cursor is on the stage.",
        "z",
        "to roll the stage back",
        "Planning the rollback from the checkpoint saved before the apply.",
        "review",
        Item("stage", "shop"),
    ),
    Step(
        _ROLL_BACK,
        "A rollback is reviewed too. It touches only what this run changed.",
        "y",
        "to go back to 1.0",
        "Restoring 1.0, then comparing each resource with the checkpoint.",
        "done",
    ),
    Step(
        _LEAVE,
        "Back on 1.0, and verified. Release 2.1 has the fix, and a gate that waits for its slow rollout.",
        "a",
        "to deploy it",
        "Planning release 2.1.",
        "review",
        prepare=lambda example: example.start_slow_rollout("2.1"),
    ),
    Step(_LEAVE, "The same servers, with the fix.", "y", "to approve", "Deploying release 2.1.", "gate"),
    Step(
        _LEAVE,
        "The gate is waiting. A run continues without its terminal, even if your connection drops.",
        "q",
        "to leave it running",
    ),
)
AWAY = "You have left, and the run continues. You can check on it from any terminal:"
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
        "to destroy the cluster and everything on it",
        "Listing what would be destroyed.",
        "review",
        Item("stage", "cluster"),
    ),
    Step(
        _TEAR_DOWN,
        "A destroy is confirmed with the stage's name: type cluster, then Enter.",
        "y",
        "after that",
        "Destroying the stages in reverse order.",
        "done",
    ),
    Step(
        _TEAR_DOWN,
        "All gone. One thing is left to show: the same change in several environments.",
        "q",
        "to go on",
    ),
)
ROLLOUT = (
    Step(
        _ROLLOUT,
        "One stages file, and three environments on release 2.1. Each wave is watched before the next starts.",
        "a",
        "to roll out 3.0",
        "Staging is the first wave.",
        "review",
    ),
    Step(
        _ROLLOUT,
        "After this change, a health check has to keep passing for some time.",
        "y",
        "to approve it",
        "Deploying to staging, and then watching it. The countdown is below.",
        "review",
    ),
    Step(
        _ROLLOUT,
        "Staging stayed healthy. This review starts with how its plan differs from staging's.",
        "y",
        "to approve it",
        "Deploying to prod-eu, and then watching it.",
        "failed",
    ),
    Step(
        _ROLLOUT,
        "The watch failed, so prod-eu went back to 2.1 by itself, and prod-us was never touched.",
        "E",
        "to see the whole estate",
    ),
    Step(
        _ROLLOUT,
        "That is the tour. For a root module of your own, just run tfstages in its folder.",
        "q",
        "to finish",
    ),
)
