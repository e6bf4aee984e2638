"""The random test of `rollback --to-run`, on the fake engine."""

from support.random_histories import run_case

CASES = 6


def test_after_a_return_everything_is_as_it_was_or_reported(seed, fake, record_property):
    record_property("return to a run, on the fake", dict(run_case(seed, fake)))
