"""A few cases of each random test of rollback on the real engines. Together they are enough for the success floor."""

import pytest

from support import random_histories, random_rollbacks

CASES = 2
COUNTED_AS = "rollback, on real engines"


@pytest.fixture
def stack(seed, make_stack, providers):
    made = make_stack(("terraform", "tofu")[seed % 2])
    made.env |= providers
    return made


def test_a_rollback_of_one_root_keeps_the_promise(seed, stack, record_property):
    record_property(COUNTED_AS, random_rollbacks.run_case(seed, stack, times=2))


def test_a_rollback_of_a_graph_keeps_the_promise(seed, stack, record_property):
    record_property(COUNTED_AS, random_rollbacks.run_case(seed, stack, most_roots=3))


def test_a_return_to_a_run_keeps_the_promise(seed, stack, record_property):
    record_property(COUNTED_AS, random_histories.run_case(seed, stack, events_before=(2, 2), returns=2))
