"""Writes values for the approved file without the secrets in them, and tells whether a later plan has the same.

A pinned value is the JSON itself, with a marker in place of each part that is unknown or secret. Only the file says
what is hidden, since a later job may know other secrets.
"""

import json
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from tfstages.model import values
from tfstages.model.approved import digest
from tfstages.model.compare import UNKNOWN
from tfstages.model.display import Masker
from tfstages.model.documents import fingerprint
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.values import ValuePath, at, child

_KEYED = f"{MASK} hmac:"
_KEPT = f"{MASK} unchanged"  # without a key: a new value that is the old one
_OPEN = "(sensitive, partly known after apply)"
_OPEN_KEYED = f"{_OPEN} hmac:"  # leads the digest of what is known, and then one of each place that is not
_LITERAL = "(text) "  # leads a real string that could be taken for a marker
_HASH = re.compile(
    r"[0-9a-fA-F]{32}(?:[0-9a-fA-F]{8}|[0-9a-fA-F]{32}|[0-9a-fA-F]{96})?"  # MD5, SHA-1, SHA-256 and SHA-512 in hex
    r"|[\w+/-]{22}==|[\w+/-]{27}=|[\w+/-]{43}=|[\w+/-]{86}=="  # and in base64
    r"|\$\w{1,8}\$\S{20,}"  # bcrypt and its kind
)


def hashes_in(value: Any) -> Iterator[str]:
    """Returns the strings in a value that look like hashes. Beside a secret, one may be a hash of it."""
    return (leaf for leaf in values.leaves(value) if isinstance(leaf, str) and _HASH.fullmatch(leaf))


def is_same(one: Any, other: Any) -> bool:
    """Whether two values are equal, where `true` is not `1`."""
    return bool(one == other) and fingerprint(one) == fingerprint(other)


def _hidden(value: Any, key: bytes | None, subject: str) -> str:
    return _KEYED + digest(key, "value", subject, value)[:32] if key else MASK


def _place(path: ValuePath, key: bytes | None, subject: str) -> str:
    return digest(key, "place", subject, path)[:32]


def _outline(value: Any, unknown: Any, is_open: Callable[[ValuePath], bool], path: ValuePath = ()) -> Any:
    """Returns a value with a blank in each place that is open, whatever it has there."""
    if is_open(path):
        return "open"
    if unknown is True:
        return "unknown"
    if isinstance(value, list):
        return [_outline(item, child(unknown, i), is_open, (*path, i)) for i, item in enumerate(value)]
    if isinstance(value, dict):
        keys = _keys(value, unknown)
        return {key: _outline(value.get(key), child(unknown, key), is_open, (*path, key)) for key in keys}
    return json.dumps(value)


def _partly_hidden(value: Any, unknown: Any, key: bytes | None, subject: str) -> str:
    if not key:
        return _OPEN
    paths = set(_places_of(unknown, lambda mark: mark is True))
    known = digest(key, "outline", subject, _outline(value, unknown, paths.__contains__))[:32]
    return _OPEN_KEYED + " ".join([known, *sorted(_place(path, key, subject) for path in paths)])


def _places_of(tree: Any, is_wanted: Callable[[Any], bool], path: ValuePath = ()) -> Iterator[ValuePath]:
    if isinstance(tree, dict | list):
        for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _places_of(part, is_wanted, (*path, key))
    elif is_wanted(tree):
        yield path


class Pinner:
    """Pins the values of one subject, such as a resource. Equal secrets of two subjects get different digests."""

    def __init__(
        self, secrets: Secrets, hashes: Iterable[str], key: bytes | None, subject: str, names: Container[str] = ()
    ) -> None:
        """`hashes` may be those of secrets. `names` are keys that a schema gives, and so are no secret."""
        self._secrets, self._hashes, self._key, self._subject, self._names = secrets, hashes, key, subject, names
        self._masker, self._plain = Masker(secrets), Masker(Secrets())

    def _is_secret(self, leaf: Any) -> bool:
        if isinstance(leaf, str) and any(found in leaf for found in self._hashes):
            return True
        return self._secrets.is_secret(leaf) or self._masker.show(leaf) != self._plain.show(leaf)

    def _hides(self, value: Any, marks: tuple[Any, ...]) -> bool:
        if any(mark is True for mark in marks):
            return True
        if isinstance(value, dict):
            return any(self._is_secret(key) for key in value if key not in self._names)
        return not isinstance(value, list) and (values.any_marked(list(marks)) or self._is_secret(value))

    def whole(self, value: Any, unknown: Any = None, marks: tuple[Any, ...] = ()) -> Any:
        """Returns a value as the file holds it. `unknown` and each of `marks` are the engine's trees of booleans."""
        if unknown is True or value is None:
            return UNKNOWN if values.any_marked(unknown) else None
        if self._hides(value, marks):
            if values.any_marked(unknown):
                return _partly_hidden(value, unknown, self._key, self._subject)
            return _hidden(value, self._key, self._subject)
        if isinstance(value, list):
            return [self.whole(item, child(unknown, i), _inner(marks, i)) for i, item in enumerate(value)]
        if isinstance(value, dict):
            keys = _keys(value, unknown)
            parts = {key: self.whole(value.get(key), child(unknown, key), _inner(marks, key)) for key in keys}
            return {key: part for key, part in parts.items() if part is not None}
        looks_like_one = isinstance(value, str) and value.startswith((UNKNOWN, MASK, _OPEN, _LITERAL))
        return _LITERAL + value if looks_like_one else value

    def update(self, before: Any, after: Any, unknown: Any, marks: tuple[Any, ...]) -> tuple[Any, Any]:
        """Returns the old and the new value of an update, less the fields that it leaves alone."""
        if unknown is True or not _has_fields(before, after) or self._hides(before, marks) or self._hides(after, marks):
            return self.whole(before, None, marks), self.whole(after, unknown, marks)
        if isinstance(before, list):
            old, new = self.update(before[0], after[0], child(unknown, 0), _inner(marks, 0))
            return [old], [new]
        pairs = {
            key: self.update(before.get(key), after.get(key), child(unknown, key), _inner(marks, key))
            for key in _keys(before, after, unknown)
            if _changes(before.get(key), after.get(key), child(unknown, key))
        }
        old, new = ({key: pair[side] for key, pair in pairs.items() if pair[side] is not None} for side in (0, 1))
        return old, new


def _inner(marks: tuple[Any, ...], key: str | int) -> tuple[Any, ...]:
    return tuple(child(mark, key) for mark in marks)


def _keys(*trees: Any) -> list[str]:
    return sorted({key for tree in trees if isinstance(tree, dict) for key in tree})


def _changes(before: Any, after: Any, unknown: Any) -> bool:
    return values.any_marked(unknown) or not is_same(before, after)


def _has_fields(*sides: Any) -> bool:
    """Whether these are all maps, or all a nested block that occurs once. A longer list may be a set, and shift."""
    is_block = all(isinstance(side, list) and len(side) == 1 for side in sides)
    return is_block or all(isinstance(side, dict) for side in sides)


def _is_nothing(value: Any) -> bool:
    return value is None or value in ([], {})


def _has_become_known(pinned: Any, unknown: Any) -> bool:
    return sum(leaf == UNKNOWN for leaf in values.leaves(pinned)) > sum(leaf is True for leaf in values.leaves(unknown))


def has_unknown(pinned: Any) -> bool:
    """Whether some of a pinned value was not known yet."""
    return any(leaf == UNKNOWN or str(leaf).startswith(_OPEN) for leaf in values.leaves(pinned))


def is_marker(pinned: Any) -> bool:
    """Whether a pinned value stands for one that is unknown or secret."""
    return isinstance(pinned, str) and pinned.startswith((UNKNOWN, MASK, _OPEN))


def unpinned(pinned: Any) -> Iterator[ValuePath]:
    """Returns the places where a pinned value has a secret that may be anything."""
    return _places_of(pinned, lambda leaf: leaf in (MASK, _OPEN))


def with_kept(pinned: Any, before: Any, after: Any) -> Any:
    """Returns a pinned new value that says which of its secrets stay as they are, which takes no key to check."""
    if isinstance(pinned, dict):
        return {key: with_kept(part, child(before, key), child(after, key)) for key, part in pinned.items()}
    if isinstance(pinned, list):
        return [with_kept(part, child(before, i), child(after, i)) for i, part in enumerate(pinned)]
    return _KEPT if pinned == MASK and is_same(before, after) else pinned


class Matcher:
    """Finds where the values of a new plan depart from the pinned ones of one subject."""

    def __init__(self, key: bytes | None, subject: str, before: Any = None) -> None:
        """`before` is the subject's old value in the new plan, which a secret that was to stay has to equal."""
        self._key, self._subject, self._before = key, subject, before

    def new(self, pinned: Any, value: Any, unknown: Any = None, path: ValuePath = ()) -> Iterator[ValuePath]:
        """Returns where a value is not the pinned one. What was unknown may be anything, but not the reverse."""
        if pinned in (UNKNOWN, _OPEN):
            return
        if isinstance(pinned, str) and pinned.startswith(_OPEN_KEYED):
            if not self._has_known_part(pinned, value, unknown):
                yield path
        elif unknown is not True and isinstance(pinned, dict) and isinstance(value, dict):
            for key in _keys(pinned, value, unknown):
                yield from self.new(pinned.get(key), value.get(key), child(unknown, key), (*path, key))
        elif unknown is not True and isinstance(pinned, list) and isinstance(value, list) and len(pinned) == len(value):
            found = [p for i, v in enumerate(value) for p in self.new(pinned[i], v, child(unknown, i), (*path, i))]
            # The engine sorts a set, so an element that has become known can take any place.
            if found and not (_has_become_known(pinned, unknown) and self._pair_up(pinned, value, unknown, path)):
                yield from found
        elif values.any_marked(unknown) or not self._is(pinned, value, path):
            yield path

    def old(self, pinned: Any, value: Any, path: ValuePath = ()) -> Iterator[ValuePath]:
        """Returns where an old value is not the pinned one. A refresh may turn a null into an empty collection."""
        for found in self.new(pinned, value):
            if not (_is_nothing(at(pinned, found)) and _is_nothing(at(value, found))):
                yield (*path, *found)

    def update(
        self, pinned: tuple[Any, Any], planned: tuple[Any, Any], unknown: Any, path: ValuePath = ()
    ) -> Iterator[tuple[str, ValuePath]]:
        """Returns where an update, as (old, new), overwrites or writes another value than the pinned one, and which."""
        if unknown is not True and _has_fields(*pinned, *planned):
            keys: Iterable[str | int] = [0] if isinstance(pinned[0], list) else _keys(*pinned, *planned, unknown)
            for key in keys:
                was, now = ((child(old, key), child(new, key)) for old, new in (pinned, planned))
                yield from self.update(was, now, child(unknown, key), (*path, key))
        elif pinned == (None, None):
            if _changes(*planned, unknown):
                yield "after", path
        else:
            yield from (("after", found) for found in self.new(pinned[1], planned[1], unknown, path))
            if _changes(*planned, unknown):  # If not, an earlier attempt has written it, or nothing is to be written.
                yield from (("before", found) for found in self.old(pinned[0], planned[0], path))

    def _has_known_part(self, pinned: str, value: Any, unknown: Any) -> bool:
        """Whether a secret that was partly unknown is the same wherever it was known."""
        known, *places = pinned.removeprefix(_OPEN_KEYED).split()
        outline = _outline(value, unknown, lambda path: _place(path, self._key, self._subject) in places)
        return known == digest(self._key, "outline", self._subject, outline)[:32]

    def _is(self, pinned: Any, value: Any, path: ValuePath) -> bool:
        if not isinstance(pinned, str):
            return is_same(pinned, value)
        if pinned == _KEPT:
            return value is not None and is_same(at(self._before, path), value)
        if pinned.startswith(MASK):
            return value is not None and pinned == _hidden(value, self._key, self._subject)
        return bool(pinned.removeprefix(_LITERAL) == value)

    def _pair_up(self, pinned: list[Any], value: list[Any], unknown: Any, path: ValuePath) -> bool:
        """Whether each pinned element can be given an element of its own that matches it."""
        bound = [(index, one) for index, one in enumerate(pinned) if one != UNKNOWN]
        fits = [
            [i for i, item in enumerate(value) if not any(self.new(one, item, child(unknown, i), (*path, index)))]
            for index, one in bound
        ]
        taken: dict[int, int] = {}

        def place(one: int, tried: set[int]) -> bool:
            for i in sorted(fits[one], key=taken.__contains__):
                if i not in tried:
                    tried.add(i)
                    if i not in taken or place(taken[i], tried):
                        taken[i] = one
                        return True
            return False

        return all(place(one, set()) for one in range(len(bound)))


def visible(pinned: Any, path: ValuePath) -> ValuePath:
    """Returns a path as far as the first marker on its way, since the keys inside a secret are secret too."""
    return next((path[:length] for length in range(len(path)) if isinstance(at(pinned, path[:length]), str)), path)


def shown(pinned: Any) -> Any:
    """Returns a pinned value without its digests."""
    if isinstance(pinned, dict):
        return {key: shown(part) for key, part in pinned.items()}
    if isinstance(pinned, list):
        return list(map(shown, pinned))
    if isinstance(pinned, str):
        return next((marker for marker in (MASK, _OPEN) if pinned.startswith(marker)), pinned)
    return pinned
