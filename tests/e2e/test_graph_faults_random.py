from support.random_graph_faults import run_case

CASES = 6  # one of each fault
USUAL_SEEDS = (2, 3, 5)  # the runner or everything is killed, or the backend fails. The others are `long`


def test_whatever_any_root_in_flight_created_ends_up_in_its_state_or_the_recovery_report(
    seed, make_stack, record_property
):
    record_property("graph of roots", run_case(seed, make_stack))
