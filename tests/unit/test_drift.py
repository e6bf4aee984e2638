"""What counts as drift."""

import pytest

from tfstages.model.resources import ResourceChange
from tfstages.runner.stage_plans.drift import changed_attributes


@pytest.mark.parametrize(
    ("before", "after", "is_drift"),
    [
        (None, {}, False),
        ('{"a": 1, "b": 2}', '{"b":2,"a":1}', False),
        ('{"a": 1}', '{"a": 2}', True),
        ("1.10", "1.1", True),
        ("1", "true", True),
        (None, False, False),
        (True, False, True),
    ],
)
def test_only_another_meaning_is_drift(before, after, is_drift):
    change = ResourceChange("aws_thing.a", "update", {"value": before}, {"value": after})
    assert changed_attributes(change) == ({"value"} if is_drift else set())
