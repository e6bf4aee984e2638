import pytest

from tfstages.model.values import Difference, differences, marked, overlaps, path_text


def test_only_the_leaves_that_differ_are_listed():
    before = {"same": [1], "tags": {"a": "x", "gone": "y"}, "ports": [80]}
    after = {"same": [1], "tags": {"a": "z"}, "ports": [80, 443], "new": {"deep": False}}
    assert [found[:3] for found in differences(before, after)] == [
        (("new", "deep"), None, False),
        (("ports", 1), None, 443),
        (("tags", "a"), "x", "z"),
        (("tags", "gone"), "y", None),
    ]


@pytest.mark.parametrize(("before", "after"), [(1, True), (0, False), ("1", 1), ("", None), ([1], {"a": 1})])
def test_a_change_of_type_is_a_difference(before, after):
    assert list(differences({"a": before}, {"a": after})) == [Difference(("a",), before, after, False, False)]


def test_an_unknown_value_differs_although_the_plan_leaves_it_out():
    found = differences({"id": "1", "ips": ["a"]}, {"ips": [None]}, {"arn": True, "id": True, "ips": [True], "x": {}})
    assert [(one.path, one.unknown) for one in found] == [(("arn",), True), (("id",), True), (("ips", 0), True)]


@pytest.mark.parametrize("marks", [({"data": True}, {}), ({}, {"data": True})])
def test_a_collection_that_is_sensitive_on_either_side_keeps_its_keys_to_itself(marks):
    (found,) = differences({"data": {"key": 1}}, {"data": {"other": 2}}, sensitive=marks)
    assert (found.path, found.sensitive) == (("data",), True)


def test_a_value_that_changes_type_is_sensitive_if_any_part_was():
    (found,) = differences({"key": "secret"}, "gone", sensitive=({"key": True}, False))
    assert found.sensitive


def test_the_marked_parts_of_a_value():
    value = {"a": ["x", "y"], "b": {"c": "z"}, "d": "w"}
    assert list(marked(value, {"a": [False, True], "b": True, "d": False})) == ["y", {"c": "z"}]


def test_paths():
    assert overlaps(("a",), ("a", 0)) and overlaps(("a", 0), ())
    assert not overlaps(("a", 0), ("a", 1))
    assert path_text(("tags", "k8s.io/role", 0, "0", "a-b")) == 'tags["k8s.io/role"][0]["0"].a-b'
