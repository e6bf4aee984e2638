"""Random edits with random exclusions: what is excluded stays, nothing dangles, and all that is left is named."""

import random

from support.stack import data, full, lifecycle, short
from tfstages.model import commands, exclusions, values

CASES = 12
NAMES = "abcdefg"


def blocks_of(rng, earlier=None):
    """Returns each block's count, dependencies, version and generation: new ones, or an edit of `earlier`."""
    blocks = {}
    for name in NAMES:
        if rng.random() < 0.15:
            continue
        old = (earlier or {}).get(name)
        count, needs, version, generation = old or (rng.choice([None, None, 2]), None, 1, 1)
        if needs is None or rng.random() < 0.2:
            needs = rng.sample(sorted(blocks), min(len(blocks), rng.randint(0, 2)))
        if old:
            count = count and rng.choice([1, 2, 3])
            version, generation = rng.choice([1, 2]), rng.choice([1, 1, 2])
        blocks[name] = count, [need for need in needs if need in blocks], version, generation
    return blocks


def configure(stack, blocks, creates_first):
    texts = []
    for name, (count, needs, version, generation) in blocks.items():
        ids = ", ".join(f"terraform_data.{need}{'[0]' if blocks[need][0] else ''}.id" for need in needs)
        settings = [lifecycle("create_before_destroy = true")] if name == creates_first else []
        arguments = {"input": f"[{version}, [{ids}]]", "triggers_replace": generation}
        texts.append(data(name, *settings, **arguments, **({"count": count} if count else {})))
    stack.configure(*texts)


def check_one_case(stack, seed, apply, still_pending):
    rng = random.Random(seed)
    first, creates_first = blocks_of(rng), rng.choice(NAMES * 2 + "-" * 20)
    second = blocks_of(rng, first)
    stack.stages(all="rest")
    configure(stack, first, creates_first)
    apply(())
    before = stack.state()
    configure(stack, second, creates_first)
    names = sorted(second)
    split = {"one": " ".join(names[:2]), "two": " ".join(names[2:4]), "three": "rest"}
    stack.stages(**rng.choice([{"all": "rest"}, {"all": "auto"}, split if len(names) > 3 else {"all": "rest"}]))
    excluded = tuple(map(full, rng.sample(sorted({*before, *second}), rng.randint(1, 2))))
    apply(excluded)

    after, held = stack.state(), {short(change.address) for change in stack.board().left_pending}
    for name in before.keys() | after.keys():
        if name in held or exclusions.excludes(excluded, "", full(name)):
            assert after.get(name) == before.get(name), name
    ids = {one["id"] for one in after.values()}
    assert all(ids.issuperset(values.leaves(one["input"][1])) for one in after.values())
    assert still_pending() == held
    apply(())
    assert still_pending() == set()


def test_random_exclusions(fake, seed):
    def still_pending():
        fake.stages(all="rest")
        fake.do(commands.Plan())
        return set(fake.reviewed())

    check_one_case(fake, seed, lambda excluded: fake.apply(exclude=excluded), still_pending)
