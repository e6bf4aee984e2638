"""A random graph, edit, failure and rollback scope, and what must hold afterwards."""

import copy
import random
from collections import Counter
from dataclasses import dataclass, field

from support.backends import use_backend
from support.stack import data, fails_while, full, lifecycle, short
from tfstages.model import events

STAGES = ("one", "two", "three")


@dataclass
class Block:
    name: str
    stage: int
    value: int = 0
    trigger: int = 0
    keys: list | None = None
    create_first: bool = False
    fails: bool = False
    reads: dict = field(default_factory=dict)  # block name to "id", "value" or "order"

    def text(self, blocks):
        expressions = [str(self.value)]
        for name, how in self.reads.items():
            attribute = "id" if how == "id" else "output[0]"
            if how != "order":
                whole = f"[for one in terraform_data.{name} : one.{attribute}]"
                expressions.append(f"terraform_data.{name}.{attribute}" if blocks[name].keys is None else whole)
        arguments = {"input": f"[{', '.join(expressions)}]", "triggers_replace": self.trigger}
        arguments["depends_on"] = f"[{', '.join(full(name) for name in self.reads if self.reads[name] == 'order')}]"
        if self.keys is not None:
            arguments["for_each"] = f"toset([{', '.join(f'{chr(34)}{key}{chr(34)}' for key in self.keys)}])"
        nested = [lifecycle("create_before_destroy = true")] * self.create_first + [fails_while("broken")] * self.fails
        return data(self.name, *nested, **arguments)


def new_block(rng, name, stage, blocks):
    earlier = [other for other in blocks if blocks[other].stage <= stage]
    reads = {
        other: rng.choice(["id", "id", "value", "order"])
        for other in rng.sample(earlier, min(len(earlier), rng.randint(0, 2)))
    }
    return Block(
        name, stage, keys=["a", "b"] if rng.random() < 0.25 else None, create_first=rng.random() < 0.1, reads=reads
    )


def reaches(blocks, name, other):
    return name == other or any(reaches(blocks, read, other) for read in blocks[name].reads)


def edited(rng, old, suffix="", failing=0.7):
    blocks = copy.deepcopy(old)
    for number in range(rng.randint(1, 4)):
        kind = rng.choice(["update", "update", "replace", "delete", "create", "create", "key"])
        block = rng.choice(list(blocks.values()))
        if kind == "update" or (kind == "key" and block.keys is None):
            block.value += 1
        elif kind == "replace":
            block.trigger += 1
        elif kind == "key":
            block.keys = rng.choice([["a"], ["a", "b", "c"], ["b", "c"]])
        elif kind == "delete" and len(blocks) > 1:
            del blocks[block.name]
            for other in blocks.values():
                other.reads.pop(block.name, None)
        elif kind == "create":
            made = blocks[f"new{number}{suffix}"] = new_block(rng, f"new{number}{suffix}", rng.randrange(3), blocks)
            if block.stage >= made.stage and not reaches(blocks, made.name, block.name) and rng.random() < 0.6:
                block.reads[made.name] = rng.choice(["id", "value", "order"])
    if rng.random() < failing:
        bad = blocks[f"bad{suffix}"] = new_block(rng, f"bad{suffix}", rng.randrange(3), blocks)
        bad.fails = True
    return blocks


def write(stack, blocks, also):
    stack.configure(*(block.text(blocks) for block in blocks.values()))
    known = (also | blocks).values()
    stack.stages(
        **{
            name: " ".join(b.name for b in known if b.stage == n)
            for n, name in enumerate(STAGES)
            if any(b.stage == n for b in known)
        }
    )


def with_new_identities(value, identities):
    if isinstance(value, list):
        return [with_new_identities(item, identities) for item in value]
    return identities.get(value, value) if isinstance(value, str) else value


def run_case(seed, make_stack, postgres):
    """Returns counts by outcome."""
    rng = random.Random(seed)
    stack = make_stack(("terraform", "tofu")[seed % 2], f"case-{seed}")
    if seed % 8 >= 6:
        use_backend(stack, postgres.block(postgres.new_database()), "prod")
    old = {}
    for number, stage in enumerate(sorted(rng.randrange(3) for _ in range(rng.randint(3, 6)))):
        old[f"r{number}"] = new_block(rng, f"r{number}", stage, old)
    write(stack, old, {})
    if rng.random() < 0.5:
        stack.apply()
    else:
        stack.engine("apply", "-auto-approve")
        stack.commit()
    checkpoint = stack.state()

    write(stack, edited(rng, old), old)
    stack.signal("broken")
    stack.apply("--allow-wider", code=None)
    stack.clear("broken")
    after_run = stack.state()
    changed = sorted(
        {name.rstrip("#") for name in checkpoint | after_run if checkpoint.get(name) != after_run.get(name)}
    )
    if not changed:
        return Counter({"case: the run changed nothing": 1})

    stages = sorted({touch.stage for touch in stack.board().run.changes.values()})
    named = rng.choice(changed)
    scope = rng.choice([[], ["--run"], ["--run"], ["--stage", rng.choice(stages)], [full(named)]])
    wider = rng.random() < 0.7
    outcomes = stack.roll_back(*scope, *["--allow-wider"] * wider, code=None)
    final = stack.state()
    context = f"seed {seed}, scope {scope}, wider {wider}: {outcomes.message} {outcomes.details}"

    approved = {short(change["address"]) for review in outcomes.reviews[:1] for change in review["changes"]}
    for name in after_run | final:
        assert final.get(name) == after_run.get(name) or name.rstrip("#") in approved, (
            f"{name} changed unapproved; {context}"
        )
    assert len([event for event in stack.events(events.ReviewOpened) if not event.covered]) <= 1, context
    if outcomes.code == 3:
        assert final == after_run, context
        assert outcomes or (not wider and "--allow-wider" in outcomes.message), context
        return Counter(
            {"case: refused as out of scope" if not outcomes else "case: nothing could be undone": 1}
        ) + Counter(outcomes.values())

    in_scope = changed if scope == ["--run"] else [named] if scope == [full(named)] else []
    assert set(in_scope) <= set(outcomes), context
    identities = {checkpoint[name]["id"]: final[name]["id"] for name in checkpoint if name in final}
    for name, outcome in outcomes.items():
        if outcome == "removed":
            assert name not in final and f"{name}#" not in final and name not in checkpoint, f"{name}; {context}"
        elif outcome != "not restored":
            wanted = checkpoint[name]
            assert final[name]["input"] == with_new_identities(wanted["input"], identities), f"{name}; {context}"
            assert final[name]["triggers_replace"] == wanted["triggers_replace"], f"{name}; {context}"
            assert not final[name]["tainted"] and f"{name}#" not in final, f"{name}; {context}"
            assert (final[name]["id"] == wanted["id"]) == (outcome == "restored"), f"{name}; {context}"
    assert outcomes.code == int("not restored" in outcomes.values()), context
    if scope == ["--run"] and outcomes.code == 0 and "still points at the old one" not in str(outcomes.details):
        write(stack, old, {})
        stack.assert_converged()
    return Counter({"case: partly undone" if outcomes.code else "case: all back": 1}) + Counter(outcomes.values())
