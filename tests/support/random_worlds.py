"""The objects that a random graph has made, as the states and the disk have them, and what other people do to them."""

import contextlib
import itertools
import json
import shlex
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from support.estates import Estate, hashed
from support.random_graph_files import name_of

BY_HAND = "by hand"
_NUMBERS = (1, 17, 170, 10, 171, 2, 11, 21, 7, 100, 12, 0)
ID_STYLES = {"short": "{}", "address": "10.0.1.{}", "prefixed": "i-{}", "uuid": None}


@dataclass(frozen=True)
class Object:
    address: str
    id: str
    constants: tuple  # its value, text and trigger
    reads: dict  # what it holds of each block or input
    tainted: bool
    stamp: str | None  # differs in every plan
    file: str | None

    @property
    def pointers(self):
        """The IDs, and hashes of IDs, that it holds."""
        return pointers_in(self.reads)

    @property
    def names(self):
        """All that can point at it."""
        return {self.id, hashed(self.id)}


def pointers_in(value):
    """In what is read, every text is an ID or its hash, or has one between slashes. All else is a number."""
    if isinstance(value, dict | list):
        return {found for item in (value.values() if isinstance(value, dict) else value) for found in pointers_in(item)}
    return {value.split("/")[1] if "/" in value else value} if isinstance(value, str) else set()


def _object(address, instance):
    found, tainted = instance["attributes"], "status" in instance
    if "filename" in found:
        value, *held = found["content"].split("/")
        return Object(
            address, found["id"], (int(value), None, None), {"box": held[:1]}, tainted, None, found["filename"]
        )
    given, triggers = ((found[name] or {}).get("value", {}) for name in ("input", "triggers_replace"))
    constants = given.get("own"), given.get("text"), triggers.get("own")
    reads = given.get("reads", {}) | triggers.get("reads", {})
    return Object(address, found["id"], constants, reads, tainted, given.get("stamp"), None)


def _instances(state):
    for resource in state.get("resources") or ():
        for instance in resource["instances"] if resource["mode"] == "managed" else ():
            address = ".".join(filter(None, (resource.get("module"), resource["type"], resource["name"])))
            yield address + (f"[{json.dumps(instance['index_key'])}]" if "index_key" in instance else ""), instance


def _objects(states):
    return {
        name_of(root, address) + (f"#{instance['deposed']}" if "deposed" in instance else ""): _object(
            address, instance
        )
        for root, state in states.items()
        for address, instance in _instances(state)
    }


def _with_text_by_hand(given):
    return given | {"text": BY_HAND}


class World(Estate):
    """An object goes by its `name_of`. That of a deposed one is followed by `#` and its key."""

    def __init__(self, stack, id_style="uuid"):
        super().__init__(stack)
        self.foreign = set()  # the IDs of objects that someone else has made again
        self._seen = []
        form = ID_STYLES[id_style]
        self.lookalikes = [(form or "{}").format(number) for number in _NUMBERS]
        if self.is_fake and form:
            numbers = itertools.chain(_NUMBERS, (number for number in itertools.count() if number not in _NUMBERS))
            stack.engines.new_id = lambda: form.format(next(numbers))

    def _state(self, root):
        return json.loads(self.raw(root) or "{}")

    def addresses(self, root):
        return [address for address, _ in _instances(self._state(root))]

    def stored_outputs(self):
        outputs = {root: self._state(root).get("outputs", {}) for root in self.roots}
        return {f"{root}.{name}": one["value"] for root in outputs for name, one in outputs[root].items()}

    def stored(self):
        """Returns the objects as the states have them."""
        return _objects({root: self._state(root) for root in self.roots})

    def objects(self):
        """Returns the objects as a refresh would find them."""
        found = {}
        for name, one in self.stored().items():
            if self.is_fake and one.id in self.stack.engines.altered:
                found[name] = replace(one, constants=(one.constants[0], BY_HAND, one.constants[2]))
            elif not one.file or (Path(one.file).exists() and hashed(Path(one.file).read_text()) == one.id):
                found[name] = one
        return found

    def put_state(self, root, raw):
        if root in self.servers:
            self.stack.engines.remote_states[self.address_of(root)] = raw
        else:
            (self.folder(root) / "terraform.tfstate").write_bytes(raw)

    def change_outside(self, rng, kinds=("alter", "alter", "apply")):
        """Has someone else change an object. Returns what they did, and its name.

        They `alter` it at the provider, `apply` other files to it, or `make again` or `delete` what nothing reads.
        """
        objects, kind = self.objects(), rng.choice(kinds)
        names = [name for name, one in objects.items() if "#" not in name and one.constants[0] is not None]
        if kind in ("make again", "delete"):
            held = pointers_in([[one.reads for one in objects.values()], self.stored_outputs()])
            names = [name for name in names if not objects[name].names & held and not objects[name].file]
        if not names:
            return "nothing", ""
        one = objects[name := rng.choice(sorted(names))]
        if one.file:
            Path(one.file).unlink() if kind == "alter" else Path(one.file).write_text(BY_HAND)
        elif kind == "alter" and self.is_fake:
            self.stack.engines.altered[one.id] = _with_text_by_hand
        else:
            self._edit_state(name.partition(".")[0], one, kind)
        return kind, name

    def _edit_state(self, root, one, kind):
        state = self._state(root)
        instance = next(found for _, found in _instances(state) if found["attributes"]["id"] == one.id)
        if kind == "make again":
            instance["attributes"]["id"] = identity = f"made-outside-{uuid.uuid4()}"
            self.foreign.add(identity)
        elif kind == "delete":
            for resource in state["resources"]:
                resource["instances"] = [other for other in resource["instances"] if other is not instance]
            state["resources"] = [resource for resource in state["resources"] if resource["instances"]]
        else:
            for argument in ("input", "output"):
                instance["attributes"][argument]["value"]["text"] = BY_HAND
        self.put_state(root, json.dumps(state | {"serial": state["serial"] + 1}).encode())

    def watch_applies(self):
        """From now on, every state is copied whenever an apply starts."""
        stack = self.stack
        if self.is_fake:
            stack.engines.before_apply = lambda: self._seen.append({root: self.raw(root) for root in self.roots})
            return
        (wrapper := stack.folder / "bin" / Path(stack.engine_path).name).parent.mkdir()
        states = {root: shlex.quote(str(self.folder(root) / "terraform.tfstate")) for root in self.roots}
        copies = "".join(f'cp {state} "$to/state-{root}"; ' for root, state in states.items())
        copy = f'to=$SIGNALS/seen-$(date +%s%N); mkdir "$to"; {copies}'
        wrapper.write_text(
            f'#!/bin/sh\ncase " $* " in *" apply "*) {{ {copy} }} 2>/dev/null;; esac\nexec {stack.engine_path} "$@"\n'
        )
        wrapper.chmod(0o755)
        stack.env["PATH"] = f"{wrapper.parent}:{stack.env['PATH']}"

    def moments(self):
        """Returns the stored objects at the start of each apply since the last call, and now."""
        for folder in sorted(self.stack.signals.glob("seen-*")):
            self._seen.append({file.name.removeprefix("state-"): file.read_bytes() for file in folder.iterdir()})
            folder.rename(folder.with_name(f"read-{folder.name}"))
        found, states = [], {}
        for copies in self._seen:
            for root, raw in copies.items():
                with contextlib.suppress(ValueError):  # Another apply was writing it.
                    states[root] = json.loads(raw)
            found.append(_objects(states))
        self._seen.clear()
        return [*found, self.stored()]
