"""Evaluates an expression as far as the configuration alone allows."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from tfstages.analysis import functions
from tfstages.analysis.values import (
    INVALID,
    KNOWN,
    UNNAMED,
    Lazy,
    Opaque,
    Value,
    all_waits,
    any_item,
    entries,
    get,
    guessed,
    is_vague,
    one_of,
    shape_waits,
    text_of,
)
from tfstages.hcl import parse, syntax
from tfstages.hcl.file_functions import FILE_FUNCTIONS
from tfstages.hcl.syntax import Block, Call, Expression, For, Literal, Name, Unreadable

_NOT_ARGUMENTS = ("count", "for_each", "depends_on", "provider", "lifecycle", "provisioner", "connection")


class Names(Protocol):
    """What an `Evaluator` needs from the module that an expression is written in."""

    @property
    def directory(self) -> Path:
        """The folder that relative file paths are resolved against."""

    def named(self, name: str) -> Value:
        """Return the value of the first name in a reference, such as `var`, `local` or a resource type."""

    def note_file(self, reader: str, path: str) -> None:
        """Record that an expression of the block at address `reader` reads the file at `path`."""


@dataclass(frozen=True)
class Evaluator:
    """Evaluates the expressions of one block, giving an `Opaque` or `OneOf` where the result cannot be determined."""

    names: Names
    owner: str  # the address that the expressions belong to
    bound: dict[str, Value] = field(default_factory=dict)  # local names, which take precedence over `names`

    def binding(self, bound: dict[str, Value]) -> "Evaluator":
        """Return a copy with more local names in scope, such as `each`, `count` or a loop variable."""
        return replace(self, bound=self.bound | bound)

    def value(self, expression: Expression | None) -> Value:
        """Return the value of an expression, or None if there is no expression."""
        match expression:
            case Literal(value):
                return value
            case Name(name):
                return self.bound[name] if name in self.bound else self.names.named(name)
            case For():
                return self._loop(expression)
            case Call():
                return self._call(expression)
        return None

    def arguments(self, block: Block) -> dict[str, Value]:
        """Return a block's evaluated arguments, without meta-arguments. Nested blocks become lists of dicts."""
        found = {
            name: self.value(attribute.expression)
            for name, attribute in block.attributes.items()
            if name not in _NOT_ARGUMENTS
        }
        for inner in block.blocks:
            if inner.type == "dynamic" and inner.labels:
                name, more = inner.labels[0], self._dynamic(inner)
            else:
                name, more = inner.type, [self.arguments(inner)]
            if name not in _NOT_ARGUMENTS:
                found[name] = functions.call("concat", [found.get(name, []), more])
        return found

    def _dynamic(self, block: Block) -> Value:
        collection = self.value(block.expression("for_each"))
        iterator = (syntax.traversal(block.expression("iterator")) or block.labels)[0]
        known = entries(collection)
        bodies = [
            self.binding({iterator: {"key": key, "value": item}}).arguments(content)
            for key, item in ([(KNOWN, any_item(collection))] if known is None else known)
            for content in block.blocks
        ]
        return Opaque(shape_waits(collection), one_of(bodies)) if known is None else bodies

    def _call(self, call: Call) -> Value:
        if call.function == syntax.CONDITIONAL:
            return self._choose(*call.arguments)
        arguments = [self.value(argument) for argument in call.arguments]
        match call.function, arguments:
            case syntax.ATTRIBUTE | syntax.INDEX, [subject, key]:
                return get(subject, key)
            case syntax.TUPLE, _:
                return arguments
            case syntax.OBJECT, _:
                return _object(arguments[::2], arguments[1::2])
            case syntax.TEMPLATE, _:
                return _join(arguments)
            case syntax.TEMPLATE_IF, [condition, if_true, if_false]:
                if is_vague(condition):  # The text of both is kept, as either may name a file or a kind.
                    return _join([Opaque(all_waits(condition)), if_true, if_false])
                return if_true if text_of(condition) == "true" else if_false
            case syntax.TEMPLATE_FOR, [items]:
                return _join(items if isinstance(items, list) else [Opaque(all_waits(items)), any_item(items)])
            case syntax.SPREAD, [items]:
                return items
            case syntax.SPLAT_SOURCE, [subject]:
                if isinstance(subject, Lazy) or not (isinstance(subject, list) or is_vague(subject)):
                    return [] if subject is None else [subject]
                return subject
            case "try", _:
                return functions.attempt(arguments)
            case "can", [subject]:
                return functions.can(subject)
            case "abspath", [str(path)]:
                return os.path.normpath(self.names.directory / path)
            case "fileset", [str(folder), str(pattern)]:
                return self._fileset(self.names.directory / folder, pattern)
            case "file" | "filebase64" | "templatefile", [path, *variables]:
                return self._read(call.function, path, variables)
            case function, [path] if function in FILE_FUNCTIONS:
                self.names.note_file(self.owner, text_of(path))
        if call.arguments and isinstance(last := call.arguments[-1], Call) and last.function == syntax.SPREAD:
            spread = arguments.pop()
            if not isinstance(spread, list):
                return functions.call_on_items(call.function, one_of([*arguments, any_item(spread)]))
            arguments += spread
        return functions.call(call.function, arguments)

    def _choose(self, condition: Expression, if_true: Expression, if_false: Expression) -> Value:
        decided = self.value(condition)
        if not is_vague(decided):
            return self.value(if_true if text_of(decided) == "true" else if_false)
        cases = [self.value(if_true), self.value(if_false)]
        return (
            Opaque(waits | shape_waits(one_of(cases))) if (waits := shape_waits(decided)) else one_of([*cases, KNOWN])
        )

    def _loop(self, loop: For) -> Value:
        collection = self.value(loop.collection)
        if collection is INVALID:
            return INVALID
        known = entries(collection)
        is_certain, waits = known is not None, shape_waits(collection)
        keys: list[Value] = []
        items: list[Value] = []
        for entry in [(KNOWN, any_item(collection))] if known is None else known:
            inner = self.binding(dict(zip(reversed(loop.names), reversed(entry), strict=False)))
            included = inner.value(loop.condition) if loop.condition else True
            if is_vague(included):
                is_certain, waits = False, waits | shape_waits(included)
            elif text_of(included) != "true":
                continue
            keys.append(inner.value(loop.key))
            items.append(inner.value(loop.value))
        if not is_certain or any(map(is_vague, keys)):
            item = one_of(items)
            waits |= all_waits(keys)
            waits = shape_waits(collection) | guessed(waits) if known is None else waits
            return Opaque(waits, Opaque(item=item) if loop.grouped else item)
        if loop.grouped:
            groups: dict[str, Value] = {}
            for key, item in zip(keys, items, strict=True):
                groups.setdefault(text_of(key), []).append(item)
            return groups
        return _object(keys, items) if loop.key else items

    def _fileset(self, folder: Path, pattern: str) -> Value:
        if not pattern or "{" in pattern:
            return KNOWN
        try:
            paths = [os.path.relpath(path, folder) for path in folder.glob(pattern) if path.is_file()]
        except (OSError, ValueError, NotImplementedError):
            return KNOWN
        return functions.call("toset", [paths]) if paths else KNOWN

    def _read(self, function: str, path: Value, variables: list[Value]) -> Value:
        self.names.note_file(self.owner, text_of(path))
        unread = Opaque(all_waits([path, variables]))
        if not isinstance(path, str) or function == "filebase64":
            return unread
        file = self.names.directory / os.path.expanduser(path)
        try:
            text = file.read_text(encoding="utf-8-sig") if file.is_file() else None
        except (OSError, ValueError):
            text = None
        if text is None:
            return unread
        if function == "file":
            return text
        if not (variables and isinstance(variables[0], dict)):
            return unread
        try:
            template = parse.template(text)
        except Unreadable:  # It matters only if the engine comes to render it, and then the engine reports it.
            return unread
        return replace(self, bound=variables[0]).value(template)


def _object(keys: list[Value], items: list[Value]) -> Value:
    if any(map(is_vague, keys)):
        return Opaque(all_waits(keys), one_of(items))
    return dict(zip(map(text_of, keys), items, strict=True))


def _join(parts: list[Value]) -> Value:
    text = "".join(map(text_of, parts))
    return Opaque(all_waits(parts), text=text) if any(map(is_vague, parts)) or UNNAMED in text else text
