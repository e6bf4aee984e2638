"""Variants of a test on real engines, of which some run every time and the others with `-m long`."""

import pytest

from support.engines import ENGINES


def long_but(values, usual):
    """Returns parameters for these values. All but the usual ones are marked `long`."""
    assert set(usual) <= set(values)
    return [pytest.param(value, marks=() if value in usual else pytest.mark.long) for value in values]


def every_engine(*, usually):
    """Gives a test's `engine` both engines and the oldest Terraform."""
    return pytest.mark.parametrize("engine", long_but([*ENGINES, "terraform-1.5"], [usually]))
