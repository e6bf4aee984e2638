"""`apply --changed` ends where a full apply would, on random graphs and edits with no drift."""

from support import random_reverts as plain
from support.fake_stack import ANY
from support.random_graph_files import write
from support.random_rollbacks import Case
from tfstages.model import events

CASES = 10


def test_changed_leaves_nothing_for_a_plain_plan(seed, fake, record_property):
    with Case(seed, fake, most_roots=6) as case:
        rng, world = case.rng, case.world
        case.deploy(by_tfstages=rng.random() < 0.8)

        def run(name, **fields):
            end = world.run(name, ANY, allow_wider=True, reapply=True, **fields)
            case.log.append(f"{name} {fields}: {end.message} {world.steps()}")
            return end

        for _ in range(3):
            case.graph = case.generator.edited(case.graph, failing=0.3)
            write(world, case.graph, **case.top)
            detour = rng.choice(["none", "none", "failure", "one stage", "rollback"])
            if detour == "failure":
                fake.signal("broken")
                run("apply", changed=True)
                fake.clear("broken")
            elif detour == "one stage":
                run("apply", stage=rng.choice(list(case.graph)))
            elif detour == "rollback" and run("apply", changed=True).code == 0:
                run("rollback", whole_run=True)
            if run("apply", changed=True).code:
                assert run("apply").code, "a full apply gets through, and --changed does not"
                case.counts["case: fails, as a full apply does"] += 1
                break
            passed_over = fake.events(events.PassedOver)[0].roots
            left = plain.pending(world, case.graph)
            assert not [name for name in left if name.partition(".")[0] in passed_over], left
            if left:
                run("apply")
                case.counts["case: a root that it took needs a second apply"] += 1
                continue
            case.counts.update(
                {"case: nothing left": 1, "roots passed over": len(passed_over), "roots": len(case.graph)}
            )
    record_property("only what changed", dict(case.counts))
