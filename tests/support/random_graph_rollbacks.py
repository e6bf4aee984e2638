"""A random graph of roots, edit, failure and rollback scope, and what must hold afterwards by the states alone."""

import itertools
import json
import random
import re
from collections import Counter, defaultdict

from support.estates import Estate, following, identities, pointers
from support.fake_stack import RunnerKilled
from support.random_graphs import edited, new_graph, pending, write
from support.stack import full


def _values(resource):
    return resource and [resource[name] for name in ("id", "input", "triggers_replace", "tainted")]


def _differing(one, other):
    return {name.rstrip("#") for name in one | other if _values(one.get(name)) != _values(other.get(name))}


def _root(name):
    return name.partition(".")[0]


def _is_told(name, said):
    """Whether a resource that points at an object that is gone has been named, or counted in a warning's list."""
    root, _, own = name.partition(".")
    in_its_root = any(f"{full(own)}" in text for text in said.get(root, ()))
    words = " ".join(text for texts in said.values() for text in texts)
    is_counted = re.search(r"until the next apply: (\S+ \S+,? )+and \d+ more", words)
    return in_its_root or f"{root}: {full(own)}" in words or bool(is_counted)


def check_steps(moments, checkpoint, context):
    """Checks that no step wrote a pointer to what was gone, or removed a creation that another root still used."""
    for before, after in itertools.pairwise(moments):
        alive = identities(before) | identities(after)
        for name, resource in after.items():
            held = pointers(before[name]) if name in before else set()
            assert name.endswith("#") or pointers(resource) - held <= alive, f"{name} was left dangling; {context}"
        removed = {name: before[name] for name in before.keys() - after.keys() if name.rstrip("#") not in checkpoint}
        for name, creation in removed.items():
            users = [
                user
                for user, resource in after.items()
                if _root(user) != _root(name) and pointers(resource) & identities({name: creation})
            ]
            assert not users, f"{name} was removed while {users} used it; {context}"


def check_verdicts(verdicts, checkpoint, final, context):
    for name, verdict in verdicts.items():
        about = f"{name} is {verdict.outcome}; {context}"
        if verdict.outcome == "removed":
            assert name not in final and f"{name}#" not in final and name not in checkpoint, about
        elif verdict.outcome != "not restored":
            was, now = checkpoint[name], final[name]
            for argument in ("input", "triggers_replace"):
                assert now[argument] == following(was[argument], checkpoint, final), about
            assert pointers(now) <= identities(final), about
            assert not now["tainted"] and f"{name}#" not in final, about
            assert (now["id"] == was["id"]) == (verdict.outcome == "restored"), about


class Case:
    """One graph, which is edited, applied and rolled back."""

    def __init__(self, seed, stack, most_roots):
        self.rng = rng = random.Random(seed)
        self.estate = estate = Estate(stack)
        self.old = new_graph(rng, most_roots)
        estate.servers = dict.fromkeys(name for name in self.old if rng.random() < 0.3 and estate.is_fake)
        self.top = {"max_parallel": rng.choice([1, 2, 4])}
        self.log = []
        self.counts = Counter()
        self.said = defaultdict(list)  # in verdicts by root, and in reviews and closing messages under None
        self.published = set()  # IDs and outputs. No warning names what holds only a hash that it made itself
        write(estate, self.old, **self.top)
        estate.run("apply", code=0)
        estate.watch_applies()
        self.checkpoint = self.after_first_run = estate.state()

    def apply(self, graph):
        ids = [resource["id"] for resource in self.estate.state().values()]
        outputs = [json.loads(self.estate.raw(root))["outputs"] for root in self.estate.roots]
        self.published |= pointers({"input": ids, "triggers_replace": outputs})
        write(self.estate, graph, **self.top)
        self.estate.stack.signal("broken")
        self.log.append(f"apply: {self.estate.run('apply', allow_wider=True).message}")
        self.estate.stack.clear("broken")

    def roll_back(self, **scope):
        """Rolls back, checks all that must hold whatever the outcome, and returns the last event."""
        estate = self.estate
        before = estate.moments()[-1]
        end = estate.run("rollback", **scope)
        moments, verdicts = [before, *estate.moments()], estate.verdicts()
        details = {name: f"{one.outcome}: {one.detail}" for name, one in verdicts.items()}
        self.log.append(f"rollback {scope}: {end and end.message} {estate.steps()} {details}")
        context, final = "\n".join(self.log), moments[-1]

        self.said[None] += [end.message if end else "", *(text for one in estate.asked() for text in one.concerns)]
        for verdict in verdicts.values():
            self.said[verdict.root].append(verdict.detail)

        assert all(any(one.destroys for one in review.changes) for review in estate.asked()[1:]), context
        assert _differing(before, final) <= estate.reviewed().keys(), f"something changed unapproved; {context}"
        check_steps(moments, self.checkpoint, context)
        check_verdicts(verdicts, self.checkpoint, final, context)
        if end and end.code == 3:
            assert not _differing(before, final), context
            assert verdicts or (not scope["allow_wider"] and "--allow-wider" in end.message), context
        if end and end.code == 0:
            assert "not restored" not in estate.outcomes().values(), context
            for name, resource in final.items():
                if self.published & pointers(resource) & (identities(before) - identities(final)):
                    assert _is_told(name, self.said), f"{name} dangles unreported; {context}"
        self.counts += Counter(estate.outcomes().values())
        return end

    def roll_back_part(self, changed):
        root, _, name = self.rng.choice(sorted(changed)).partition(".")
        stage = self.rng.choice(sorted({net.stage for net in self.estate.stack.board().run.changes.values()}))
        scope = self.rng.choice([{}, {"stage": stage}, {"addresses": (full(name),), "root": root}])
        end = self.roll_back(**scope, allow_wider=self.rng.random() < 0.7)
        outcome = "refused as out of scope" if end.code == 3 and not self.estate.verdicts() else f"exit {end.code}"
        self.counts[f"part of a run: {outcome}"] += 1

    def roll_back_halfway(self, scope):
        """Rolls back while nothing can be made again or, on the fake, until a random apply is cancelled or killed."""
        stack = self.estate.stack
        fault = self.rng.choice(["failed", "cancelled", "killed"] if self.estate.is_fake else ["failed"])
        if fault == "failed":
            stack.signal(flag := f"no-r{self.rng.randrange(2)}")
            end = self.roll_back(**scope)
            stack.clear(flag)
        else:
            watch, applies, last = stack.engines.before_apply, itertools.count(), self.rng.randrange(4)

            def strike():
                watch()
                if (number := next(applies)) >= last and fault == "killed":
                    raise RunnerKilled
                if number == last:
                    stack.store.latest_job().control.cancel()

            stack.engines.before_apply = strike
            end = self.roll_back(**scope)
            stack.engines.before_apply = watch
        if end is None:
            self.estate.run("recover", code=0)
        self.counts[f"rollback run again, after it was {fault}"] += not end or end.code != 0

    def go_and_return(self, suffix):
        """Applies some edits and undoes them, perhaps in several goes. Returns the outcome."""
        rng, estate = self.rng, self.estate
        scope, graph = {"whole_run": True, "allow_wider": True}, self.old
        if returns := rng.random() < 0.25:
            scope, self.checkpoint = {"to_run": 1, "allow_wider": True}, self.after_first_run
        self.said.clear()
        for number in range(rng.randint(1, 2) if returns else 1):
            self.apply(graph := edited(rng, graph, f"{suffix}{number}"))
        after_run = estate.state()
        if not (changed := _differing(self.checkpoint, after_run)):
            return None
        if not returns and rng.random() < 0.5:
            self.roll_back_part(changed)
        if rng.random() < 0.15:
            write(estate, graph, **self.top, protect=[full(rng.choice(sorted(changed)).partition(".")[2])])
            self.counts["rollback run again, after `protect` held it up"] += self.roll_back(**scope).code != 0
            write(estate, graph, **self.top)
        if rng.random() < 0.3:
            self.roll_back_halfway(scope)
        end, final = self.roll_back(**scope), estate.state()
        context = "\n".join(self.log)
        if end.code:
            assert "not restored" in estate.outcomes().values(), context
            return "partly undone"
        assert final.keys() == self.checkpoint.keys(), context
        if stale := {name for name, resource in final.items() if pointers(resource) - identities(final)}:
            seen = {name for name in stale if self.published & pointers(final[name]) - identities(final)}
            assert not stale & changed and all(_is_told(name, self.said) for name in seen), f"{stale}; {context}"
            return "all back, but what the run never reached points at an old object"
        assert not (left := pending(estate, self.old)), f"a plain plan changes {left}; {context}"
        assert "could not be put back" not in end.message, context
        self.checkpoint = final
        return "all back"


def run_case(seed, stack, *, most_roots=6, times=2):
    """Returns counts by outcome."""
    case = Case(seed, stack, most_roots)
    for suffix in "abc"[:times]:
        outcome = case.go_and_return(suffix)
        case.counts[f"case: {outcome}" if outcome else "the run changed no resource"] += 1
        if outcome != "all back":
            break
    return case.counts
