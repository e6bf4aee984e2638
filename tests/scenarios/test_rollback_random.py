"""The random tests of rollback, on the fake engine."""

from support import random_histories, random_rollbacks

CASES = 12


def test_a_rollback_of_one_root_keeps_the_promise(seed, fake, record_property):
    record_property("rollback of one root", random_rollbacks.run_case(seed, fake, times=2))


def test_a_rollback_of_a_graph_keeps_the_promise(seed, fake, record_property):
    record_property("rollback of a graph", random_rollbacks.run_case(seed, fake, most_roots=5))


def test_a_return_to_a_run_keeps_the_promise(seed, fake, record_property):
    record_property("return to a run", random_histories.run_case(seed, fake, most_roots=(1, 1, 3)[seed % 3]))
