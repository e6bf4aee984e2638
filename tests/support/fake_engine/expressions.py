"""Evaluates expressions, against the variables and the resources' current values."""

import hashlib
import json
import operator
import time
import uuid
from pathlib import Path

from support.fake_engine import errors, values
from support.fake_engine.addresses import Key, prefix_of
from support.fake_engine.configuration import parse
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.providers import TYPES
from support.fake_engine.values import UNKNOWN, Secret, StringSet, mark, peel
from tfstages.hcl.syntax import Call, For, Literal, Name
from tfstages.terraform.variables import automatic_files

_MODULE = "the module's prefix"  # among the names that an expression sees
_UNSTEADY = {"timestamp": lambda: time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()), "uuid": lambda: str(uuid.uuid4())}


def constant(expression):
    """Returns the value of an expression that refers to nothing."""
    return Scope(None, {}, {}).evaluate(expression)


def assignments(file):
    """Returns the values in a variable file or a backend file."""
    if file.name.endswith(".json"):
        return json.loads(file.read_text())
    return {name: constant(found.expression) for name, found in parse(file.read_text(), file.name).attributes.items()}


def read_variables(configuration, settings):
    """Returns the value of each declared variable, by its bare name."""
    given = {name[7:]: value for name, value in settings.environment.items() if name.startswith("TF_VAR_")}
    for file in (*automatic_files(Path(settings.directory)), *map(Path, settings.var_files)):
        given |= assignments(file)
    found = {}
    for block in configuration.variables.values():
        (name,) = block.labels
        if name not in given and "default" not in block.attributes:
            detail = f'The root module input variable "{name}" is not set, and has no default value.'
            raise Problem("No value for required variable", detail, place=block.place)
        value = given[name] if name in given else constant(block.expression("default"))
        if block.expression("type") not in (None, Name("any"), Name(str(values.type_of(value)))) and value is not None:
            raise unsupported(f"converting var.{name} to its type")
        found[name] = value
    return found


class Scope:
    """What expressions can see during one plan or apply. `variables` has the data sources too, by address."""

    def __init__(self, configuration, variables, instances, *, applying=False):
        self._configuration = configuration
        self._variables = variables
        self.instances = instances  # attributes by Key, which the caller keeps up to date
        self._applying = applying
        self._locals = {}

    def expand(self, block):
        """Returns a resource's instance keys, each with the names that its arguments see."""
        resource, names = self._configuration.resources[block], {_MODULE: prefix_of(block)}
        argument = next((name for name in ("count", "for_each") if name in resource.attributes), None)
        if argument is None:
            return {Key(block): names}
        expression, place, _ = resource.attributes[argument]
        value = self.evaluate(expression, names)
        if peel(value) is UNKNOWN:
            raise errors.unknown_instances(argument, place)
        if argument == "count":
            if type(peel(value)) is not int or peel(value) < 0:
                raise unsupported(f"the count {value!r} at {place}")
            return {Key(block, index): names | {"count": {"index": index}} for index in range(peel(value))}
        if not isinstance(value, dict | StringSet):
            detail = 'The "for_each" argument must be a map, or set of strings, and not sensitive.'
            raise Problem("Invalid for_each argument", detail, place=place)
        return {Key(block, key): names | {"each": {"key": key, "value": item}} for key, item in _items(value)}

    def output(self, name):
        block = self._configuration.outputs[name]
        value = self.evaluate(block.expression("value"))
        if values.secret_paths(value) and not block.literal("sensitive"):
            raise Problem("Output refers to sensitive values", place=block.place)
        return mark(values.unmarked(value), bool(block.literal("sensitive")))

    def evaluate(self, expression, names=None):
        """Returns an expression's value, or None for no expression. `names` has `count`, `each` and loop variables."""
        names = names or {}
        match expression:
            case None:
                return None
            case Literal(value):
                return value
            case Name(name) if name in names:
                return names[name]
            case Call(".", (Call(".", (Name("data"), Literal(kind))), Literal(name))):
                if (found := self._variables[f"data.{kind}.{name}"]) is None:
                    raise Problem("Unable to find remote state", "No stored state was found for the given workspace.")
                return found
            case Call(".", (Call(".", (Name("module"), Literal(call))), Literal(name))):
                inner = f"{names.get(_MODULE, '')}module.{call}."
                return self._value_of(f"{inner}output.{name}", inner)
            case Call(".", (Name(root), Literal(name))) if root not in names:
                return self._reference(names.get(_MODULE, ""), root, name)
            case Call(function, arguments):
                return self._call(function, [self.evaluate(argument, names) for argument in arguments])
            case For(loop_names, collection, body, None, None):
                items = self.evaluate(collection, names)
                if peel(items) is UNKNOWN:
                    return items
                bindings = (dict(zip(loop_names[::-1], pair[::-1], strict=False)) for pair in _items(peel(items)))
                return mark([self.evaluate(body, names | bound) for bound in bindings], isinstance(items, Secret))
        raise unsupported(f"the expression {expression}")

    def _value_of(self, name, prefix):
        return self.evaluate(self._configuration.blocks[name].expression("value"), {_MODULE: prefix})

    def _reference(self, prefix, root, name):
        full = f"{prefix}{root}.{name}"
        if root == "var" and prefix:
            return self._value_of(full, prefix_of(prefix.removesuffix(".")))
        if root == "var":
            return mark(self._variables[name], bool(self._configuration.variables[full].literal("sensitive")))
        if root == "local":
            if full not in self._locals:  # so that every reader of a local gets the same uuid()
                self._locals[full] = self._value_of(full, prefix)
            return self._locals[full]
        if root not in TYPES:
            raise unsupported(f"{full} here")
        found = {key.index: self.instances.get(key, UNKNOWN) for key in self.expand(full)}
        arguments = self._configuration.resources[full].attributes
        return list(found.values()) if "count" in arguments else found if "for_each" in arguments else found[None]

    def _call(self, function, arguments):
        match function, arguments:
            case "[]", _:
                return arguments
            case "{}", _:
                return dict(zip(map(_text, arguments[::2]), arguments[1::2], strict=True))
            case (("timestamp" | "uuid"), []):
                return _UNSTEADY[function]() if self._applying else UNKNOWN
        if function not in _FUNCTIONS:
            raise unsupported(f"the function or operator `{function}`")
        bare = list(map(peel, arguments))
        result = UNKNOWN if UNKNOWN in bare else _FUNCTIONS[function](*bare)
        return mark(result, any(isinstance(argument, Secret) for argument in arguments))


def _items(collection):
    if isinstance(collection, StringSet):
        return [(item, item) for item in collection]
    if isinstance(collection, dict | list):
        return sorted(collection.items()) if isinstance(collection, dict) else list(enumerate(collection))
    raise unsupported(f"a loop over {collection!r}")


def _text(value):
    if not isinstance(value, str | int | float):
        raise unsupported(f"{value!r} as a string")
    return value if isinstance(value, str) else json.dumps(value)


def _attribute(subject, name):
    if not isinstance(subject, dict) or name not in subject:
        raise Problem("Unsupported attribute", f'This object does not have an attribute named "{name}".')
    return subject[name]


def _index(subject, key):
    found = dict(_items(subject))
    if key not in found:
        raise Problem("Invalid index", "The given key does not identify an element in this collection value.")
    return found[key]


def _toset(items):
    if not values.is_known(items):
        return UNKNOWN
    return mark(StringSet(sorted(set(map(_text, values.unmarked(items))))), bool(values.secret_paths(items)))


_FUNCTIONS = {
    ".": _attribute,
    ".[]": _index,
    '""': lambda *parts: "".join(map(_text, parts)),
    "[*]": lambda value: value if isinstance(value, list) else [] if value is None else [value],
    "?:": lambda condition, yes, no: yes if condition else no,
    ">": operator.gt,
    "toset": _toset,
    "length": len,
    "sensitive": mark,
    "sha1": lambda text: hashlib.sha1(text.encode()).hexdigest(),
}
