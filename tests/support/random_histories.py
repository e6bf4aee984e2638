"""A random history of runs, rollbacks and outside changes, returns to random runs, and what must hold after each."""

import json
import random
from collections import Counter
from unittest.mock import ANY

import pytest

from support.random_rollbacks import edited, new_block, with_new_identities, write
from support.stack import short
from tfstages.model import commands, events

FLAGS = {"allow_wider": "--allow-wider", "whole_run": "--run", "to_run": "--to-run"}


def command(stack, name, **fields):
    """Runs a command with --yes, on a fake or a real engine. Returns its last event."""
    if stack.engine_name == "fake":
        stack.do(getattr(commands, name.title())(approval="yes", **fields), code=ANY)
    else:
        flags = [FLAGS[field] + f"={value}" * (value is not True) for field, value in fields.items() if value]
        stack.run(name, "--yes", *flags, code=None)
    log = "\n".join(line.text for line in stack.events(events.Log))
    if name == "apply" and "The fake engine does not support" in log:
        pytest.skip("the fake engine cannot make this history")
    assert "tfstages has a bug" not in log and "Traceback" not in log, log
    return stack.events(events.JobEnded)[0]


class History:
    """Drives a stack, and keeps the state after each run as the engine has it."""

    def __init__(self, rng, stack):
        self.rng, self.stack = rng, stack
        self.after = {}  # by run number
        self.foreign = set()  # the IDs of objects that were made outside
        self.log = []
        self.known = {}  # every block so far: one that is only in the state still needs a stage
        self.blocks = {}
        for number, stage in enumerate(sorted(rng.randrange(3) for _ in range(rng.randint(3, 5)))):
            self.blocks[f"r{number}"] = new_block(rng, f"r{number}", stage, self.blocks)

    def note_run(self):
        if joined := self.stack.store.latest_job().joined():
            self.after[joined.run] = self.stack.state()

    def apply(self):
        present = {name.rstrip("#").partition("[")[0] for name in self.stack.state()}
        write(self.stack, self.blocks, {name: self.known[name] for name in sorted(present)})
        self.known |= self.blocks
        self.stack.signal("broken")
        command(self.stack, "apply", allow_wider=True)
        self.stack.clear("broken")
        self.note_run()

    def edit_and_apply(self):
        self.blocks = edited(self.rng, self.blocks, suffix=f"_{len(self.log)}", failing=0.25)
        self.apply()
        self.blocks = {name: block for name, block in self.blocks.items() if not block.fails}

    def roll_back(self):
        command(self.stack, "rollback", whole_run=self.rng.random() < 0.5, allow_wider=True)

    def change_outside(self):
        """Someone else changes, makes again or deletes an object that nothing depends on."""
        raw = self.stack.raw_state()
        needed = {name for r in raw["resources"] for i in r["instances"] for name in i.get("dependencies") or ()}
        free = [r for r in raw["resources"] if r["instances"] and f"terraform_data.{r['name']}" not in needed]
        if not free:
            return
        resource, kind = self.rng.choice(free), self.rng.choice(["change", "change", "make again", "delete"])
        attributes = resource["instances"][0]["attributes"]
        if kind == "change":
            attributes["input"] = attributes["output"] = {"value": f"outside {len(self.log)}", "type": "string"}
        elif kind == "make again":
            self.foreign.add(identity := f"made-outside-{len(self.log)}")
            attributes["id"] = identity
        elif len(raw["resources"]) > 1:
            del resource["instances"][0]
        raw["resources"] = [one for one in raw["resources"] if one["instances"]]
        (self.stack.root / "terraform.tfstate").write_text(json.dumps(raw | {"serial": raw["serial"] + 1}))

    def return_to_random_run(self):
        """Returns counts by outcome."""
        stack, number, wider = self.stack, self.rng.choice(sorted(self.after)), self.rng.random() < 0.85
        wanted, before = self.after[number], stack.state()
        end = command(stack, "rollback", to_run=number, allow_wider=wider)
        final = stack.state()
        results = [result for undone in stack.events(events.Undone) for result in undone.results]
        outcomes = {short(result.address): result.outcome for result in results}
        context = f"after {self.log}, to run {number}, wider {wider}: {end.message} {results}"
        self.note_run()

        asked = [event.review for event in stack.events(events.ReviewOpened) if not event.covered]
        assert len(asked) <= 1, context
        approved = {short(change.address) for review in asked for change in review.changes}
        for name in before | final:
            assert final.get(name) == before.get(name) or name.rstrip("#") in approved, f"{name} unapproved; {context}"
        destroyed = {one["id"] for one in before.values()} - {one["id"] for one in final.values()}
        assert not destroyed & (self.foreign - {one["id"] for one in wanted.values()}), context
        if end.code == 3:
            assert final == before, context
            if not outcomes:
                assert not wider and "--allow-wider" in end.message, context
                return Counter({"case: refused as out of scope": 1})
        assert (end.code != 0) == ("not restored" in outcomes.values()), context

        identities = {wanted[name]["id"]: final[name]["id"] for name in wanted if name in final}
        for name in wanted | final:
            outcome = outcomes.get(name.rstrip("#"))
            if outcome == "not restored" or name.endswith("#"):
                continue
            assert name in wanted and name in final, f"{name} is {outcome}; {context}"
            was, now = wanted[name], final[name]
            assert now["input"] in (was["input"], with_new_identities(was["input"], identities)), f"{name}; {context}"
            assert now["triggers_replace"] == was["triggers_replace"], f"{name}; {context}"
            assert (now["id"] != was["id"]) == (outcome == "recreated"), f"{name} is {outcome}; {context}"
        kind = "all back" if end.code == 0 else "partly back" + ", after outside changes" * ("outside" in self.log)
        return Counter({f"case: {kind}": 1}) + Counter(outcomes.values())


def run_case(seed, stack, *, events_before=(2, 5), returns=3):
    """Returns counts by outcome."""
    rng = random.Random(seed)
    history, counts = History(rng, stack), Counter()
    history.apply()
    happenings = {"apply": history.edit_and_apply, "rollback": history.roll_back, "outside": history.change_outside}

    def happen(times):
        for _ in range(times):
            (name,) = rng.choices(list(happenings), [7, 2, 1]) if history.log else ["apply"]
            history.log.append(name)
            happenings[name]()

    happen(rng.randint(*events_before))
    for number in range(returns):
        happen(rng.randint(0, 1) if number else 0)
        counts += history.return_to_random_run()
        history.log.append("return")
    return counts
