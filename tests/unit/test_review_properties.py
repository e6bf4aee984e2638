"""What must hold for the review of any values: it hides no change, and shows no secret."""

import itertools
import json
import re

import msgspec
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change
from tfstages.model.secrets import Secrets
from tfstages.render import present
from tfstages.runner.approval.review import describe
from tfstages.terraform.plan import Plan

checked = settings(derandomize=True, database=None, deadline=None, max_examples=150, suppress_health_check=HealthCheck)
KEYS = ["a", "b", "id", "name", "Sid", "k8s.io/x"]
PLAIN = [None, True, False, 0, 1, "", "x", "y", [], {}]
WRITERS = [json.dumps, yaml.safe_dump, lambda value: "\n".join(re.findall(r"\w+", json.dumps(value))) + "\n\nend"]
randoms = st.randoms(use_true_random=True)


class Written:
    """A value that the plan holds as JSON, YAML or lines in a string."""

    def __init__(self, write, value):
        self.write, self.value = write, value


def grow(rng, leaf, depth=3, strings=True):
    shape = rng.choice(["leaf", "leaf", "list", "map", "string"]) if depth else "leaf"
    if shape == "list":
        return [grow(rng, leaf, depth - 1, strings) for _ in range(rng.randrange(5))]
    if shape == "map":
        return {key: grow(rng, leaf, depth - 1, strings) for key in rng.sample(KEYS, rng.randrange(5))}
    if shape == "string" and strings:
        return Written(rng.choice(WRITERS), {key: grow(rng, leaf, depth - 1, False) for key in KEYS[:2]})
    return leaf()


def edit(rng, value, leaf, strings=True):
    """Inserts, removes, reorders and replaces parts at random."""
    if rng.random() < 0.12:
        return grow(rng, leaf, 2, strings)
    if isinstance(value, Written):
        return Written(value.write, {key: edit(rng, item, leaf, False) for key, item in value.value.items()})
    if isinstance(value, dict):
        return {key: edit(rng, item, leaf, strings) for key, item in value.items() if rng.random() < 0.9}
    if isinstance(value, list):
        items = [edit(rng, item, leaf, strings) for item in value if rng.random() < 0.85]
        if rng.random() < 0.3:
            items.insert(rng.randrange(len(items) + 1), grow(rng, leaf, 2, strings))
        return rng.sample(items, len(items)) if rng.random() < 0.2 else items
    return value


def written(value):
    return json.loads(json.dumps(value, default=lambda string: string.write(string.value)))


def resource(rng, leaf, strings=True):
    before = {key: grow(rng, leaf, strings=strings) for key in KEYS}
    return written(before), written({key: edit(rng, item, leaf, strings) for key, item in before.items()})


def tokens(rng):
    """Makes leaves that occur once, among a few that recur."""
    numbers = itertools.count(10)  # Long enough to be masked inside text.
    return lambda: f"v{next(numbers)}v" if rng.random() < 0.7 else rng.choice(PLAIN)


def tokens_in(value):
    return set(re.findall(r"v\d+v", json.dumps(value)))


def texts(change):
    """Returns the short form and the unfolded one, after a trip through the journal."""
    heading, *rest = present.change_parts(msgspec.json.decode(msgspec.json.encode(change), type=Change))
    return ["\n".join("".join(part.text for part in parts) for parts in form) for form in (rest, heading.unfolded())]


def without_nulls(value):
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


@checked
@given(randoms)
def test_every_value_that_comes_or_goes_is_shown_and_unfolding_shows_all(rng):
    before, after = resource(rng, tokens(rng))
    change = describe(ResourceChange("a.b", "update", before, after), "", None, Secrets())
    short, unfolded = texts(change)
    assert tokens_in(before) ^ tokens_in(after) <= tokens_in(short)
    assert tokens_in(before) ^ tokens_in(after) <= tokens_in(msgspec.to_builtins(change.attributes))
    assert tokens_in([before, after]) == tokens_in(unfolded)


@checked
@given(randoms)
def test_an_attribute_has_a_signed_line_exactly_if_it_differs(rng):
    """With few distinct leaves, most differences are of order, repetition, type or emptiness."""
    before, after = resource(rng, lambda: rng.choice(PLAIN), strings=False)
    for key in KEYS:
        old, new = {key: before[key]}, {key: after[key]}
        change = describe(ResourceChange("a.b", "update", old, new), "", None, Secrets())
        differs = json.dumps(without_nulls(old), sort_keys=True) != json.dumps(without_nulls(new), sort_keys=True)
        assert bool(re.search(r"^ +[-+~] ", texts(change)[0], re.M)) == bool(change.attributes) == differs, (old, new)


@checked
@given(randoms)
def test_each_attribute_of_a_creation_is_shown_or_counted(rng):
    after = {f"key{number}_": f"v{number}v" for number in range(rng.randrange(1, 30))}
    unknown = {key: True for key in list(after) if rng.random() < 0.5 and after.pop(key)}
    configured = {key: {} for key in (*after, *unknown) if rng.random() < 0.3}
    plan = Plan({"configuration": {"root_module": {"resources": [{"address": "a.b", "expressions": configured}]}}})
    short, unfolded = texts(describe(ResourceChange("a.b", "create", None, after, unknown), "", None, Secrets(), plan))
    counted = sum(map(int, re.findall(r"(\d+) (?:more|default)", short)))
    assert len(re.findall(r"key\d+_", short)) + counted == len(after) + len(unknown) == unfolded.count("key")
    assert all(f"{key} = " in short for key in configured)


def mark(rng, value, marked):
    """Returns marks for a value, and collects what they cover."""
    if rng.random() < 0.15:
        marked |= tokens_in(value)
        return True
    if isinstance(value, dict):
        return {key: mark(rng, item, marked) for key, item in value.items()}
    return [mark(rng, item, marked) for item in value] if isinstance(value, list) else False


@checked
@given(randoms, st.sampled_from(["update", "replace", "create", "delete"]))
def test_no_secret_appears_anywhere(rng, action):
    before, after = resource(rng, tokens(rng))
    known = {token for token in sorted(tokens_in([before, after])) if rng.random() < 0.2}
    after["keyed"] = dict.fromkeys(known, 1) | {"inside": json.dumps(dict.fromkeys(known, 1))}
    before, after = None if action == "create" else before, None if action == "delete" else after
    old, new = set(), set()
    raw = ResourceChange("a.b", action, before, after, None, mark(rng, before, old), mark(rng, after, new))
    secrets = Secrets()
    secrets.learn(sorted(known))
    change = describe(raw, "", None, secrets)
    # A value that the other side holds without a mark is not this change's to hide.
    hidden = known | (old & new) | (old - tokens_in(after)) | (new - tokens_in(before))
    assert not hidden & tokens_in([msgspec.to_builtins(change), texts(change)])
