from support.differential import run_case

CASES = 10


def test_a_staged_apply_ends_where_one_plain_apply_does(seed, make_stack, record_property):
    record_property("staged beside plain", dict(run_case(seed, make_stack)))


def test_automatic_rounds_end_where_one_apply_with_literal_sizes_does(seed, make_stack, record_property):
    record_property("rounds beside plain", dict(run_case(seed, make_stack, automatic=True)))
