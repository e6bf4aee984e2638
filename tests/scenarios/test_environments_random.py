"""Random rollouts, faults and rollbacks, held to a model of the release that each environment should run."""

import itertools
import random

from support.fake_stack import ANY, RunnerKilled
from support.rollouts import HEALTHY, Rollout

CASES = 6
USUAL_SEEDS = (1, 2, 3)


def kill_at(number):
    applies = itertools.count()

    def strike():
        if next(applies) >= number:
            raise RunnerKilled

    return strike


def test_a_fault_stops_the_later_waves_and_a_rollback_stays_in_its_environments(seed, fake):
    rng = random.Random(seed)
    waves = [[f"e{wave}{n}" for n in range(rng.randint(1, 2))] for wave in range(rng.randint(2, 3))]
    shop = Rollout(fake, waves, watch={"command": HEALTHY, "for": "1ms"}, on_failure="rollback")
    fake.apply()
    for release in range(2, 5):
        before = shop.releases()
        selected = rng.sample(shop.names, rng.randint(1, len(shop.names))) if rng.random() < 0.5 else []
        reached, fault = selected or shop.names, rng.choice(["none", "sick", "killed"])
        bad = rng.choice(reached) if fault == "sick" else None
        shop.release(release)
        fake.signal(f"sick-{bad}")
        fake.engines.before_apply = kill_at(rng.randrange(len(reached))) if fault == "killed" else None
        shop.run("apply", *selected, code={"none": 0, "sick": 1, "killed": None}[fault], reapply=True)
        fake.engines.before_apply = None
        fake.clear(f"sick-{bad}")
        now = shop.releases()
        if fault == "killed":
            shop.run("recover", *selected)
            bad = next(name for name in shop.names if name in reached and now[name] != release)
        last = next((position for position, wave in enumerate(waves) if bad in wave), len(waves))
        for position, wave in enumerate(waves):
            for name in wave if fault != "killed" or position != last else ():
                assert now[name] == (release if name in reached and position <= last and name != bad else before[name])
        undone = rng.sample(reached, rng.randint(1, len(reached)))
        shop.run("rollback", *undone, whole_run=True, code=ANY)
        assert shop.releases() == {name: before[name] if name in undone else now[name] for name in shop.names}
        shop.run("rollback", *reached, whole_run=True, code=ANY)
        assert shop.releases() == before
        shop.release(release * 10)
        fake.apply()
