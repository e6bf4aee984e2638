"""Values as the approved file holds them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfstages.model.pinning import Matcher, Pinner, is_same, shown, unpinned, with_kept
from tfstages.model.secrets import Secrets

KEY = b"k" * 32
MARKERS = ["(known after apply)", "(sensitive)", "(text) x", "(sensitive, partly known after apply)"]
VALUES = st.recursive(
    st.sampled_from([0, 1, True, False, "", "x", "hunter2", "a hunter2 b", *MARKERS]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["a", "b", "hunter2"]), inner),
    max_leaves=4,
)


def pinner(key=KEY, hashes=(), names=()):
    secrets = Secrets()
    secrets.learn("hunter2")
    return Pinner(secrets, hashes, key, "x_y.z", names)


def departs(pinned, value, unknown=None, key=KEY):
    return list(Matcher(key, "x_y.z").new(pinned, value, unknown))


@given(VALUES, VALUES)
def test_with_a_key_a_value_matches_itself_alone_and_shows_no_secret(one, other):
    pinned = pinner().whole(one)
    assert "hunter2" not in json.dumps(pinned)
    assert not departs(pinned, one)
    assert bool(departs(pinned, other)) != is_same(one, other)


@given(VALUES, VALUES, VALUES)
def test_an_update_approves_no_other_new_value(before, after, other):
    old, new = {"v": before}, {"v": after}
    pinned, matcher = pinner().update(old, new, None, ()), Matcher(KEY, "x_y.z")
    assert "hunter2" not in json.dumps(pinned)
    assert not list(matcher.update(pinned, (old, new), None))
    assert is_same(after, other) or list(matcher.update(pinned, (old, {"v": other}), None))


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({"a": 1, "b": 1, "seen": "tuesday"}, {"a": 2, "b": 2, "seen": "tuesday"}, []),
        ({"a": 2, "b": 1}, {"a": 2, "b": 2}, []),
        ({"a": 1, "b": 1}, {"a": 2, "b": 1}, [("after", (0, "b"))]),
        ({"a": 9, "b": 1}, {"a": 2, "b": 2}, [("before", (0, "a"))]),
        ({"a": 1, "b": 1, "seen": "monday"}, {"a": 2, "b": 2, "seen": "friday"}, [("after", (0, "seen"))]),
    ],
)
def test_an_update_is_pinned_by_what_it_changes(old, new, found):
    pinned = pinner().update([{"a": 1, "b": 1, "seen": "monday"}], [{"a": 2, "b": 2, "seen": "monday"}], None, ())
    assert list(Matcher(KEY, "x_y.z").update(pinned, ([old], [new]), None)) == found


@pytest.mark.parametrize(
    ("value", "unknown", "matches"),
    [
        (["sg-0", "sg-1"], None, True),
        (["sg-0", "sg-2"], None, False),
        (["sg-1", "sg-2", "sg-3"], None, False),
        ([None, "sg-1"], [True, False], False),
    ],
)
def test_an_element_that_has_become_known_may_take_any_place(value, unknown, matches):
    assert bool(departs(pinner().whole(["sg-1", None], [False, True]), value, unknown)) != matches


def test_a_secret_that_is_also_an_attributes_name_does_not_hide_the_resource():
    pinned = pinner(None, names={"hunter2"}).whole({"hunter2": "hunter2", "size": 1}, {"id": True})
    assert pinned == {"hunter2": "(sensitive)", "size": 1, "id": "(known after apply)"}


def test_without_a_key_a_partly_unknown_secret_is_listed_as_not_pinned():
    pinned = pinner(None).whole({"data": {"user": "x"}}, {"data": {"host": True}}, ({"data": True},))
    assert list(unpinned(pinned)) == [("data",)] and "user" not in json.dumps(pinned)


@pytest.mark.parametrize(
    ("value", "unknown", "matches"),
    [
        ({"user": "x"}, {"host": True}, True),
        ({"user": "x", "host": {"any": "thing"}}, None, True),
        ({"user": "y"}, {"host": True}, False),
        ({"user": "y", "host": "h"}, None, False),
        ({"user": "x", "host": "h", "more": 1}, None, False),
        ({"host": "h"}, {"user": True}, False),
        ({"host": "h"}, None, False),
        (None, True, False),
    ],
)
def test_with_a_key_what_is_known_of_a_partly_unknown_secret_is_pinned(value, unknown, matches):
    pinned = pinner().whole({"user": "x"}, {"host": True}, (True,))
    assert not list(unpinned(pinned)) and "user" not in pinned and "host" not in pinned
    assert shown(pinned) == "(sensitive, partly known after apply)"
    assert bool(departs(pinned, value, unknown)) != matches


@given(VALUES, VALUES, VALUES)
def test_without_a_key_a_value_is_listed_as_not_pinned_or_matches_itself_alone(before, after, other):
    pinned, matcher = with_kept(pinner(None).whole(after), before, after), Matcher(None, "x_y.z", before)
    assert "hunter2" not in json.dumps(pinned) and not list(matcher.new(pinned, after))
    assert list(unpinned(pinned)) or bool(list(matcher.new(pinned, other))) != is_same(after, other)
