"""What an exclusion names."""

import pytest

from tfstages.model import exclusions


@pytest.mark.parametrize(
    ("typed", "address", "is_named"),
    [
        ("a.b", 'a.b["x"]', True),
        ("a.b", "a.bc", False),
        ("a.b", "module.m.a.b", False),
        ("a.b[ 01 ]", "a.b[1]", True),
        ("a.b[1]", "a.b[10]", False),
        ("module.m", 'module.m["x"].module.n.a.b', True),
        ("module.m.a.b", 'module.m["x"].a.b[0]', True),
        ('module.m["x"]', 'module.m["y"].a.b', False),
        ("a.*", "a.b[0]", True),
        ("*.b", 'module.m["x"].a.b', True),
        ("*prod*", 'a.b["prod"]', False),
        ('*["prod"]', 'a.b["prod"]', True),
        ('*["prod"]', 'module.m["prod"].a.b', True),
        ('*["prod"]', 'a.b["p"]', False),
        ("module.m[*].a.b", 'module.m["x"].a.b[0]', True),
        ('module.m["x"].a.*', 'module.m["y"].a.b', False),
        ('a.b["*.example.com"]', 'a.b["www.example.com"]', False),
        ('a.b["x:y"]', 'a.b["x:y"]', True),
        ("net: a.b", "a.b", True),
        ("net:a.*", "a.b", True),
        ("db:a.b", "a.b", False),
        (".:a.b", "a.b", False),
    ],
)
def test_what_it_names_in_the_root_net(typed, address, is_named):
    assert exclusions.names(exclusions.normalised(typed), "net", address) == is_named


@pytest.mark.parametrize("typed", ["", "a", "a.b[x]", "net:", "a.* b", "a.*[", "a.b,c.d", 'a.b["\udc80"]'])
def test_what_is_no_exclusion(typed):
    with pytest.raises(ValueError):
        exclusions.normalised(typed)
