from support.random_faults import under_plain_apply, under_tfstages

CASES = 12  # each fault meets each engine and each backend; 36 would cover every pairing of the two
USUAL_SEEDS = (0, 2, 4, 7, 9, 11)  # each fault once, on both engines. The others are `long`


def test_whatever_was_created_ends_up_in_the_state_or_the_recovery_report(
    seed, make_stack, postgres, record_property, request
):
    record_property("tfstages", under_tfstages(seed, make_stack, postgres))
    if request.config.getoption("beside_plain"):
        record_property("plain apply", under_plain_apply(seed, make_stack, postgres))
