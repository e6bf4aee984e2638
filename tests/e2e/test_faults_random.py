from support.random_faults import under_plain_apply, under_tfstages

CASES = 36  # each fault, on each engine and backend


def test_whatever_was_created_ends_up_in_the_state_or_the_recovery_report(
    seed, make_stack, postgres, record_property, request
):
    record_property("tfstages", under_tfstages(seed, make_stack, postgres))
    if request.config.getoption("beside_plain"):
        record_property("plain apply", under_plain_apply(seed, make_stack, postgres))
