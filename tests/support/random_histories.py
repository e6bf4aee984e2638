"""A random history of runs, rollbacks and outside changes, and returns to random runs in it."""

from support.random_rollbacks import Case

_OUTSIDE = ("alter", "apply", "make again", "delete")


class History(Case):
    """Keeps how the world stood before and after each run."""

    def __init__(self, seed, stack, most_roots):
        super().__init__(seed, stack, most_roots)
        self.before, self.after = {}, {}  # by run number
        self.files = self.graph  # what the world was last brought to in full, unless something has gone half way

    def note_run(self, start):
        if joined := self.world.stack.store.latest_job().joined():
            self.before.setdefault(joined.run, start)
            self.after[joined.run] = self.point(self.files)
            self.log.append(f"  that was run {joined.run}")

    def apply(self):
        start = self.point(self.files)
        has_completed = self.edit_and_apply(failing=0.2)
        self.files = self.graph if has_completed else None
        self.note_run(start)

    def go_back(self, goal, **scope):
        start = self.point(self.files)
        theirs = () if "to_run" in scope else self.outside - self.touched  # A return undoes their changes too.
        is_back = self.roll_back_all(goal, self.try_a_revert(goal), theirs, **scope)
        self.files = goal.files if is_back else None
        self.graph = self.files or self.graph
        if "to_run" in scope:  # Any other rollback is no run of its own.
            self.note_run(start)


def run_case(seed, stack, *, most_roots=1, events_before=(2, 4), returns=2):
    """Returns counts by outcome."""
    with History(seed, stack, most_roots) as history:
        rng = history.rng

        def happen(times):
            for _ in range(times):
                history.apply()
                if rng.random() < 0.2:
                    history.go_back(history.before[max(history.before)], whole_run=True)
                if rng.random() < 0.15:
                    history.change_outside(_OUTSIDE)

        history.deploy(by_tfstages=True)
        history.note_run(None)
        happen(rng.randint(*events_before))
        for number in range(returns):
            happen(rng.randint(0, 1) if number else 0)
            run = rng.choice(sorted(history.after))
            history.go_back(history.after[run], to_run=run)
    return dict(+history.counts)
