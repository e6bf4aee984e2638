"""Random runs on a random graph, and their rollbacks, which must keep the promise wherever a revert would."""

import itertools
import random
from collections import Counter

from support import random_reverts as plain
from support.fake_stack import RunnerKilled
from support.random_graph_files import name_of, write
from support.random_graphs import Generator
from support.random_oracles import Point, Watch, check_all_is_back, differing
from support.random_worlds import ID_STYLES, World
from support.stack import short


class Case:
    """A graph that has been deployed, and all that is done to it. `log` tells the story when a check fails."""

    def __init__(self, seed, stack, most_roots):
        self.rng = rng = random.Random(seed)
        self.world = world = World(stack, rng.choice(list(ID_STYLES)))
        self.generator = Generator(rng, world.lookalikes)
        self.graph = self.generator.graph(most_roots) if most_roots > 1 else self.generator.single_root()
        world.servers = dict.fromkeys(name for name in self.graph if rng.random() < 0.3 and world.is_fake)
        self.top = {"max_parallel": rng.choice([1, 2, 4])}
        self.versions = [self.graph]
        self.outside, self.touched = set(), set()  # the names of what others, and the latest run, have changed
        self.counts, self.log = Counter(), []

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        if error:
            print("\n".join(self.log))

    def deploy(self, *, by_tfstages):
        write(self.world, self.graph, **self.top)
        if by_tfstages:
            self.world.run("apply", code=0)
        else:
            plain.deploy(self.world, self.graph)
            self.world.stack.commit()
        self.log.append(f"deployed by {'tfstages' if by_tfstages else 'the engine alone'}")
        self.world.watch_applies()

    def point(self, files):
        return Point(self.world.stored(), self.world.objects(), files)

    def edit_and_apply(self, failing):
        """Applies random edits, and more until the run has changed something. Returns whether the run completed."""
        world = self.world
        before = world.objects(), world.stored_outputs()
        while True:
            self.graph = self.generator.edited(self.graph, failing)
            self.versions.append(self.graph)
            write(world, self.graph, **self.top)
            world.stack.signal("broken")
            end = world.run("apply", allow_wider=True, reapply=True)
            world.stack.clear("broken")
            self.log.append(f"apply: {end.message} {world.steps()}")
            assert end.code in (0, 1), end.message
            self.touched = {name_of(*key) for key in world.stack.board().run.changes}
            if (world.objects(), world.stored_outputs()) != before:
                return end.code == 0

    def change_outside(self, *kinds):
        kind, name = self.world.change_outside(self.rng, *kinds)
        self.log.append(f"outside: {kind} {name}")
        self.outside.add(name)

    def roll_back(self, goal, **scope):
        """Rolls back, checks all that must hold whatever the outcome, and returns the last event."""
        world = self.world
        watch = Watch(world, goal, self.versions)
        end = world.run("rollback", **scope)
        details = {name: f"{one.outcome}: {one.detail}" for name, one in world.verdicts().items()}
        self.log.append(f"rollback {scope}: {end and (end.code, end.message)}\n  {world.steps()}\n  {details}")
        for review in world.asked():
            self.log.append(f"  asked: {[f'{one.action} {one.root}.{short(one.address)}' for one in review.changes]}")
        self.counts += Counter(f"verdict: {outcome}" for outcome in watch.check(end).values())
        return end

    def try_a_revert(self, goal):
        """Returns what would come of a revert now, or None if no one version of the files describes the goal."""
        if goal.files is None:
            return None
        found = plain.revert(self.world, goal.files)
        self.log.append(f"a revert would leave: {found.trouble}")
        imports = {one.id for one in self.world.stored().values() if one.constants[0] is None}
        if found.destroyed & self.world.foreign:
            found = found._replace(trouble=[*found.trouble, "it destroys what someone else made"])
        harm = ", but it destroyed an imported object" * bool(found.destroyed & imports)
        self.counts[f"revert: {'not back' if found.trouble else f'back{harm}'}"] += 1
        return found

    def roll_back_all(self, goal, revert, theirs=(), **scope):
        """Rolls back a whole run or more, and holds that to the promise. Returns whether all is back.

        `theirs` names what someone else has changed and the run has not, which is not the rollback's to undo.
        """
        end = self.roll_back(goal, **scope, allow_wider=True)
        if end.code:
            assert "not restored" in self.world.outcomes().values(), "it fails, and no verdict says why"
            assert revert is None or revert.trouble, "a revert gets back, and the rollback does not"
            self.counts[f"case: not back, {'nor is a revert' if revert else 'and no files to revert to'}"] += 1
            return False
        check_all_is_back(self.world, goal)
        if goal.files:
            left = {
                name: action for name, action in plain.pending(self.world, goal.files).items() if name not in theirs
            }
            assert not left, f"a plain plan of the old files has {left}"
        self.counts["case: all back" + ", with no files to revert to" * (not revert)] += 1
        return True

    def roll_back_part(self, goal):
        rng, run = self.rng, self.world.stack.board().run
        if not run.changes:
            return
        root, address = rng.choice(sorted(run.changes))
        stage = rng.choice(sorted({net.stage or "" for net in run.changes.values()})) or None
        scope = rng.choice([{}, {"stage": stage}, {"addresses": (address,), "root": root or None}])
        end = self.roll_back(goal, **scope, allow_wider=(wider := rng.random() < 0.7))
        is_refused = end.code == 3 and not self.world.verdicts()
        assert not is_refused or (not wider and "--allow-wider" in end.message), "it is refused without a cause"
        self.counts[f"part of a run: {'refused as out of scope' if is_refused else f'exit {end.code}'}"] += 1

    def roll_back_protected(self, goal):
        objects = self.world.stored()
        if changed := sorted(differing(goal.stored, objects) & objects.keys()):
            write(self.world, self.graph, **self.top, protect=[objects[self.rng.choice(changed)].address])
            end = self.roll_back(goal, whole_run=True, allow_wider=True)
            self.counts["rollback run again, after `protect` held it up"] += end.code != 0
            write(self.world, self.graph, **self.top)

    def roll_back_halfway(self, goal):
        """Rolls back while something cannot be made again or, on the fake, until an apply is cancelled or killed."""
        stack = self.world.stack
        fault = self.rng.choice(["failed", "cancelled", "killed"] if self.world.is_fake else ["failed"])
        self.log.append(f"the next rollback is to be {fault}")
        if fault == "failed":
            stack.signal(flag := f"no-r{self.rng.randrange(2)}")
            end = self.roll_back(goal, whole_run=True, allow_wider=True)
            stack.clear(flag)
        else:
            watch, applies, last = stack.engines.before_apply, itertools.count(), self.rng.randrange(3)

            def strike():
                watch()
                if (number := next(applies)) >= last and fault == "killed":
                    raise RunnerKilled
                if number == last:
                    stack.store.latest_job().control.cancel()

            stack.engines.before_apply = strike
            end = self.roll_back(goal, whole_run=True, allow_wider=True)
            stack.engines.before_apply = watch
        if end is None:
            self.world.run("recover", code=0)
        self.counts[f"rollback run again, after it was {fault}"] += not end or end.code != 0

    def go_and_return(self):
        """Applies some edits and undoes them, perhaps in several goes. Returns whether all is back."""
        rng, old = self.rng, self.graph
        if rng.random() < 0.15:
            self.change_outside()
        goal = self.point(old)
        self.edit_and_apply(failing=0.5)
        if rng.random() < 0.15:
            self.change_outside()
        revert, at_first = self.try_a_revert(goal), self.world.stored()
        detours = {self.roll_back_part: 0.4, self.roll_back_protected: 0.1, self.roll_back_halfway: 0.2}
        taken = [detour for detour, chance in detours.items() if rng.random() < chance]
        for detour in taken:
            detour(goal)
        if rng.random() < 0.15:
            self.log.append("the files are reverted first")
            write(self.world, old, **self.top)
        is_back, self.graph = self.roll_back_all(goal, revert, self.outside - self.touched, whole_run=True), old
        if is_back and not (taken or revert.trouble):
            kept = revert.destroyed | {one.id for one in self.world.stored().values()}
            lost = [name for name, one in at_first.items() if one.id not in kept and not one.file]
            assert not (lost := [name for name in lost if name in goal.stored]), f"a revert would have spared {lost}"
        return is_back


def run_case(seed, stack, *, most_roots=1, times=1):
    """Returns counts by outcome."""
    with Case(seed, stack, most_roots) as case:
        case.deploy(by_tfstages=case.rng.random() < 0.6)
        for _ in range(times):
            if not case.go_and_return():
                break
    return dict(+case.counts)
