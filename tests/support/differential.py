"""One random change, applied in stages and by one plain apply, and what must be the same afterwards."""

import json
import random
import re
import shutil
import time
from collections import Counter

from support import random_configurations as configurations
from support.stack import wait_until
from tfstages.model import address as addresses
from tfstages.model import events

# Provisioners do not run for an update, or for a block that is gone, so the engine's own account is kept too.
RECORDING_ENGINE = """#!/bin/bash
if [[ " $1 $2 " != *" apply "* ]]; then exec "{engine}" "$@"; fi
set -o pipefail
"{engine}" "$@" | tee -a "$SIGNALS/stream"
"""
UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
TIME = r"\d{4}-\d\d-\d\dT[\d:]{8}Z"


def operations(stream):
    """What the engine completed, in order, as (action, address)."""
    hooks = [record["hook"] for record in map(json.loads, stream.splitlines()) if record["type"] == "apply_complete"]
    return [(hook["action"], hook["resource"]["addr"]) for hook in hooks if hook["action"] not in ("read", "noop")]


def planned_updates(stream):
    planned = [
        record["change"] for record in map(json.loads, stream.splitlines()) if record["type"] == "planned_change"
    ]
    return {change["resource"]["addr"] for change in planned if change["action"] == "update"}


def instances(state):
    for resource in state.get("resources") or ():
        parts = (resource.get("module"), "data" * (resource["mode"] == "data"), resource["type"], resource["name"])
        for instance in resource["instances"]:
            key = f"[{json.dumps(instance['index_key'])}]" if "index_key" in instance else ""
            yield ".".join(filter(None, parts)) + key, instance | {"provider": resource["provider"]}


def comparable(state, before, updated, idle):
    """The state's objects and outputs, with each random value replaced by what it stands for."""
    names = {}
    for age, known in (("new", state), ("old", before)):
        names |= {
            item["attributes"].get("id"): f"{age} {address}".replace('"', "") for address, item in instances(known)
        }
    found = {f"{address} {'deposed' * ('deposed' in item)}": item for address, item in instances(state)}
    # One plain apply can leave an updated resource's metadata for its next apply to correct: an inherited
    # create_before_destroy (so too for a new one) and, if the update changed nothing, its former dependencies.
    former = {block for _, item in instances(before) for block in item.get("dependencies", ())}
    for name, item in found.items():
        item["dependencies"] = sorted(set(item.get("dependencies", ())) - (former if name.strip() in idle else set()))
        if name.strip() in updated:
            item.pop("create_before_destroy", None)
    text = json.dumps(found | {"outputs": state.get("outputs")})
    return json.loads(re.sub(TIME, "a time", re.sub(UUID, lambda match: names.get(match[0], "random"), text)))


def ordered_pairs(plain, before):
    """The pairs of operations, one of them a deletion, whose order the engine guarantees."""
    used_to_need = {address: item.get("dependencies", ()) for address, item in instances(before)}
    for index, first in enumerate(plain):
        for second in plain[index + 1 :]:
            (action, address), (later_action, other) = first, second
            is_own = address == other and "delete" in (action, later_action)
            uses = later_action == "delete" and addresses.depends_on(address, used_to_need.get(address, ()), other)
            stood_until_then = ("delete", address) not in plain[:index] and ("create", other) in plain[:index]
            if is_own or (uses and (action == "delete" or stood_until_then)):
                yield first, second


class MovedAndUnknown(Exception):
    """No plan, targeted or not, gets past a pending move of something whose count is unknown."""


def apply_in_stages(stack, may_fail):
    """Returns the reviews, and whether the run failed and was resumed."""
    reviews = []
    stack.signal("broken")
    for attempt in range(2):
        result = stack.apply("--allow-wider", code=None)
        if "Apply the move by itself first" in result.text:
            raise MovedAndUnknown
        reviews += [event.review for event in stack.events(events.ReviewOpened)]
        if result.returncode == 0:
            assert "left alone" not in result.text, result.text
            return reviews, bool(attempt)
        assert may_fail and not attempt, result.text
        assert result.returncode == 1 and "provisioner error" in result.text, result.text
        stack.clear("broken")
    raise AssertionError("unreachable")


def run_case(seed, make_stack, automatic=False):
    """Returns counts by outcome. If `automatic`, sizes wait for an apply, and there is one stage, `auto`."""
    rng = random.Random(seed)
    engine = ("terraform", "tofu")[seed % 2]
    plain, staged = make_stack(engine, "plain"), make_stack(engine, "staged")
    old = configurations.generate(rng)
    new = configurations.changed(rng, old)
    while automatic and all(block.instances is None for block in new.blocks.values()):
        new = configurations.changed(rng, old := configurations.generate(rng))
    if automatic:
        configurations.size_late(rng, old, new)
    if rng.random() < (0.3 if automatic else 0.1):
        old, new = configurations.Configuration(), old
    else:
        configurations.write(plain, old)
        plain.engine("init")
        plain.engine("apply", "-auto-approve")
        plain.trace()
    before, second = plain.raw_state(), int(time.time())
    # Making a failed resource again fires its triggers, under plain Terraform too, so the oracle would differ.
    sources = {name for block in new.blocks.values() for name, use in block.uses.items() if use.startswith("triggered")}
    failing = (
        rng.choice([block for block in new.blocks.values() if block.name not in sources])
        if rng.random() < 0.4
        else None
    )
    if failing:
        failing.fails = True
    configurations.write(plain, new)
    shutil.copytree(plain.root, staged.root, dirs_exist_ok=True)
    plain.engine("get")
    if any(block.always_different == "plantimestamp" for block in old.blocks.values()):
        wait_until(lambda: int(time.time()) > second, "plantimestamp() to move on")

    oracle = plain.engine("apply", "-auto-approve", "-json", code=None)
    if oracle.returncode:
        return Counter({"case: one plain apply fails too": 1})
    wrapper = staged.folder / "engine"
    wrapper.write_text(RECORDING_ENGINE.format(engine=staged.engine_path))
    wrapper.chmod(0o755)
    (staged.signals / "stream").touch()
    configurations.write(staged, new, late_sizes=automatic)
    stages = {"all": "auto"} if automatic else configurations.cut_into_stages(rng, old, new)
    staged.stages({"binary": str(wrapper)}, **stages)
    try:
        reviews, resumed = apply_in_stages(staged, may_fail=failing is not None)
    except MovedAndUnknown:
        assert automatic and staged.raw_state() == before
        assert staged.engine("plan", code=1)
        return Counter({"case: a moved block's size is unknown, and nothing was changed": 1})
    reasons = [reason for review in reviews for reason in review.out_of_scope]
    stranded = [reason for reason in reasons if "what depends on it cannot be planned" in reason]
    reasons = [reason for reason in reasons if reason not in stranded]

    if any("a second time" in reason for reason in reasons):
        assert resumed, reasons
        return Counter({"case: a repeat could not be avoided, and the review said so": 1})
    assert all("skips the gate" in reason for reason in reasons), reasons
    # A stranded dependent cannot pass create_before_destroy on, and that decides whether a destroy provisioner runs.
    traces = [[word for word in stack.trace() if not (resumed and word == "-imported")] for stack in (staged, plain)]
    assert stranded or Counter(traces[0]) == Counter(traces[1])
    wanted, done = operations(oracle.stdout), operations((staged.signals / "stream").read_text())
    pairs = list(ordered_pairs(wanted, before))
    if resumed:  # What failed was left tainted, and had to be destroyed before it could be made again.
        wanted, done = ([op for op in ops if not _deletes(op, failing)] for ops in (wanted, done))
    assert Counter(done) == Counter(wanted)
    after = plain.raw_state()
    for first, later in pairs:
        if first in done and later in done and not any(reason.startswith(f"{later[1]} ") for reason in stranded):
            assert done.index(first) < done.index(later), f"{later} came before {first}"
    updated = planned_updates(oracle.stdout)
    unflagged = {name for name, item in instances(after) if not item.get("create_before_destroy")}
    known = (
        before,
        updated | (unflagged & {name for action, name in wanted if action == "create"}),
        updated - {address for _, address in wanted},
    )
    assert comparable(staged.raw_state(), *known) == comparable(after, *known)
    outcome = "case: the same, after a failure and a resume" if resumed else "case: the same"
    notes = ["several rounds"] * any(review.waiting for review in reviews) + ["a stranded dependent"] * bool(stranded)
    return Counter([outcome, *(f"cases with {note}" for note in notes), *(f"operations: {op}" for op, _ in done)])


def _deletes(operation, block):
    """Also true of an import's replacement: if a failure cuts that in half, any next apply imports it again."""
    return operation[0] == "delete" and (addresses.covers(block.address, operation[1]) or ".adopted" in operation[1])
