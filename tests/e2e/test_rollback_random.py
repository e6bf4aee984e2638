from support.random_rollbacks import run_case

CASES = 10


def test_what_is_in_scope_is_back_or_reported_and_nothing_else_changes(seed, make_stack, postgres, record_property):
    record_property("rollback", dict(run_case(seed, make_stack, postgres)))
