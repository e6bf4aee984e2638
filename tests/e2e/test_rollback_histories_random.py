from support.random_histories import run_case

CASES = 1


def test_after_a_return_everything_is_as_it_was_or_reported(seed, make_stack, record_property):
    stack = make_stack(("terraform", "tofu")[seed % 2])
    record_property("return to a run", dict(run_case(seed, stack, events_before=(2, 3), returns=2)))
