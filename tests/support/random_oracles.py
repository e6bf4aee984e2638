"""What must hold after any rollback of a random graph, judged by the states and the engine's own output."""

import itertools
import re
from typing import NamedTuple

from support.random_graph_files import constants, name_of
from support.random_worlds import BY_HAND, pointers_in
from tfstages.model import events


class Point(NamedTuple):
    """A moment that a rollback can go back to."""

    stored: dict
    objects: dict  # as a refresh would have found them
    files: dict | None  # the graph that had been applied in full, if there was one


def _current(name):
    return name.partition("#")[0]


def _block(name):
    return re.split(r"[#\[]", name)[0]


def _names(*moments):
    return {name for objects in moments for one in objects.values() for name in one.names}


def differing(one, other):
    return {_current(name) for name in one | other if one.get(name) != other.get(name)}


class Watch:
    """One rollback. Make it just before the command, and call `check` after it."""

    def __init__(self, world, goal, versions):
        self._world, self._goal = world, goal
        self._given = {pair for graph in versions for pair in constants(graph)}
        self._stored, self._before = world.moments()[-1], world.objects()

    def check(self, end):
        """Checks all that must hold whatever the scope and the outcome. Returns the verdicts, by name."""
        world = self._world
        self._final, self._reviews = world.objects(), world.asked()
        results = [result for undone in world.stack.events(events.Undone) for result in undone.results]
        verdicts = {name_of(result.root, result.address): result.outcome for result in results}
        for before, after in itertools.pairwise([self._stored, *world.moments()]):
            self._check_step(before, after)
        self._check_approval()
        self._check_survivors(end)
        for name, outcome in verdicts.items():
            self._check_verdict(name, outcome)
        if end and end.code == 0:
            assert "not restored" not in verdicts.values(), "it exits 0, and something is not restored"
        if end and end.code == 3:
            assert not differing(self._before, self._final), "it exits 3, and has changed something"
        return verdicts

    def _check_step(self, before, after):
        alive = _names(before, after)
        for name, one in after.items():
            old = before.get(name)
            if "#" in name or one == old:
                continue
            if BY_HAND not in one.constants:
                assert (_block(name), one.constants) in self._given, f"no files give {name} the values {one.constants}"
            assert one.pointers - (old.pointers if old else set()) <= alive, f"{name} was given a dead ID"
        for name in before.keys() - after.keys():
            if _current(name) not in self._goal.stored:
                root = name.partition(".")[0]
                users = [user for user, one in after.items() if one.pointers & before[name].names]
                users = [user for user in users if user.partition(".")[0] != root]
                assert not users, f"{name} was removed while {users} used it"

    def _check_approval(self):
        shown, doomed = set(), set()
        for number, review in enumerate(self._reviews):
            destroys = {name_of(one.root, one.address) for one in review.changes if one.destroys}
            assert number == 0 or destroys - doomed, "it asked again, with nothing more to destroy"
            shown |= {name_of(one.root, one.address) for one in review.changes}
            doomed |= destroys
        may_vanish = any("made again if it vanishes" in note for review in self._reviews for note in review.notes)
        for name in differing(self._before, self._final) - shown:
            file = (self._before.get(name) or self._final.get(name) or self._stored[name]).file
            box = file and file.split("/")[-2].replace("_", ".", 1)
            is_foretold = box in doomed and (may_vanish or name not in self._final)
            assert is_foretold, f"{name} changed unapproved"
        kept = {one.id for one in self._world.stored().values()}
        gone = {_current(name) for name, one in self._before.items() if one.id not in kept and not one.file}
        assert not (lost := gone - doomed - self._imports()), f"{lost} were destroyed unapproved"

    def _imports(self):
        return {name for name, one in self._before.items() if one.constants[0] is None}

    def _check_survivors(self, end):
        started = (line for line in self._world.stack.events(events.Log) if "Destroying..." in line.text)
        destroyed = {name_of("", line.address) for line in started}  # An import's label is in no other root.
        imports = {name_of("", self._before[name].address) for name in self._imports()}
        assert not destroyed & imports, "an imported object was destroyed"
        lost = {one.id for one in self._before.values()} - {one.id for one in self._final.values()}
        theirs = self._world.foreign - {one.id for one in self._goal.stored.values()}
        goes = {name for name, one in self._before.items() if one.id in lost & theirs}
        assert not goes, f"{goes}, which someone else made, were destroyed"
        if end and end.code == 0:
            missing = self._goal.objects.keys() & self._before.keys() - self._world.stored().keys()
            assert not (missing := {name for name in missing if "#" not in name}), f"{missing} existed, and are gone"

    def _check_verdict(self, name, outcome):
        was, now, about = self._goal.stored.get(name), self._final.get(name), f"{name} is {outcome}, but"
        if outcome == "kept" and now:  # A plan of the old files will tell whether they ask for it.
            assert was is None, f"{about} it was there before"
        elif outcome in ("removed", "kept"):
            assert was is None, f"{about} it was there before"
            assert name not in map(_current, self._final), f"{about} it is in the state"
            assert outcome == "kept" or name not in self._imports(), f"{about} it was imported"
        elif outcome != "not restored":
            assert outcome in ("restored", "recreated") and was and now, f"{about} it is not there"
            assert now.address == was.address, f"{about} it is at {now.address}"
            if BY_HAND not in was.constants:
                assert (now.constants, now.reads.keys()) == (was.constants, was.reads.keys()), f"{about} it differs"
            assert was.tainted or not now.tainted, f"{about} it is tainted"
            assert now.file or (now.id == was.id) == (outcome == "restored"), f"{about} its ID says otherwise"


def check_all_is_back(world, goal):
    """Checks the states after a whole rollback that exited 0. A plain plan is the caller's to make."""
    final = world.objects()
    alive, dead_then = _names(world.stored()), pointers_in([one.reads for one in goal.stored.values()])
    dead_then -= _names(goal.stored)
    for name, one in final.items():
        assert "#" in name or one.pointers - dead_then <= alive, f"{name} is left pointing at a destroyed object"
    if goal.files is None:
        kept = {name_of(one.root, one.address) for one in world.verdicts().values() if one.outcome == "kept"}
        assert not (extra := final.keys() - goal.stored.keys() - kept), f"{extra} were not there before"
    else:
        assert pointers_in(world.stored_outputs()) <= alive, "an output is left pointing at a destroyed object"
