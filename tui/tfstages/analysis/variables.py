"""Reads the root module's input variables, and converts values to their declared types."""

import os
from pathlib import Path

from tfstages.analysis.expressions import Evaluator
from tfstages.analysis.modules import Module
from tfstages.analysis.values import KNOWN, Opaque, Value, text_of, to_set
from tfstages.hcl import module as files
from tfstages.hcl import parse
from tfstages.hcl.syntax import Call, Expression, Name, Unreadable, pairs
from tfstages.model.stages import Root


class _NoNames:
    """An empty scope, for variable files and defaults, which may contain only constants."""

    directory = Path()

    def named(self, name: str) -> Value:
        return KNOWN

    def note_file(self, reader: str, path: str) -> None:
        """Do nothing: constants cannot read files."""


def constant(expression: Expression | None) -> Value:
    """Evaluate an expression that may not refer to anything, such as a variable's default."""
    return Evaluator(_NoNames(), "").value(expression)


def root_values(module: Module, settings: Root) -> dict[str, Value]:
    """Return the values given for the root module's variables, not including their defaults.

    Later sources override earlier ones, as in the engine: `TF_VAR_*`, terraform.tfvars, *.auto.tfvars, and then the
    stages file's `var_files` and `vars`.
    """
    directory = module.source.folder
    environment = {**os.environ, **settings.env}
    values: dict[str, Value] = {}
    for name, block in module.source.named("var").items():
        if (text := environment.get(f"TF_VAR_{name}")) is not None:
            is_collection = isinstance(block.expression("type"), Call)
            values[name] = _typed(text) if is_collection else text
    automatic = [directory / "terraform.tfvars", directory / "terraform.tfvars.json"]
    automatic += sorted([*directory.glob("*.auto.tfvars"), *directory.glob("*.auto.tfvars.json")])
    for path in [*filter(Path.is_file, automatic), *map(Path, settings.var_files)]:
        values |= read_values(path, os.path.relpath(path, directory))
    return values | settings.vars


def read_values(path: Path, shown_as: str) -> dict[str, Value]:
    """Return the values in a variable file or a backend file. Raises `Unreadable`."""
    return {name: constant(given.expression) for name, given in files.read_values(path, shown_as).attributes.items()}


def _typed(text: str) -> Value:
    """Return the value of an expression that someone typed. If it is not one, its value is left undetermined."""
    try:
        return constant(parse.expression(text))
    except Unreadable:
        return KNOWN


def convert(value: Value, declared: Expression | None) -> Value:
    """Return `value` converted to a variable's declared type, with the defaults of `optional()` filled in."""
    match declared, value:
        case _, None:
            return None
        case Name("string"), bool() | int() | float():
            return text_of(value)
        case Name("bool"), "true" | "false":
            return value == "true"
        case Name("number"), str():
            return number if isinstance(number := _typed(value), int | float) else KNOWN
        case Call("set", (item_type,)), _:
            return to_set(convert(value, Call("list", (item_type,))))
        case Call("list", (item_type,)), list():
            return [convert(item, item_type) for item in value]
        case Call("map", (item_type,)), dict():
            return {key: convert(item, item_type) for key, item in value.items()}
        case Call("list" | "map", (item_type,)), Opaque() if value.item is not None:
            return Opaque(value.waits, convert(value.item, item_type))
        case Call("object", (fields,)), dict():
            types = {text_of(constant(name)): field_type for name, field_type in pairs(fields)}
            return {name: _field(value.get(name), field_type) for name, field_type in types.items()}
    return value


def _field(value: Value, declared: Expression) -> Value:
    match declared:
        case Call("optional", (field_type, *default)):
            return convert(constant(default[0]) if value is None and default else value, field_type)
    return convert(value, declared)
