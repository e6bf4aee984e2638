"""The variables and outputs that a root module declares, which must be known before the engine starts."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfstages.hcl import module
from tfstages.hcl.syntax import Block, Expression, Literal, Name, Unreadable

_PRIMITIVE_TYPES = (Name("string"), Name("number"), Name("bool"))
_OFF = (None, Literal(None), Literal(False), Literal("false"), Literal("0"))


class Variable(NamedTuple):
    """What a root module declares about one variable."""

    takes_text: bool  # it has no type or a primitive one, so `-var` takes its value literally
    is_secret: bool  # sensitive or ephemeral
    is_ephemeral: bool
    description: str
    defaults: tuple[Expression, ...] = ()  # with those that an override file replaces


_UNKNOWN = Variable(takes_text=True, is_secret=True, is_ephemeral=True, description="")


class Variables(NamedTuple):
    """A root module's variables. A file that cannot be read may declare any others, so those count as secret."""

    known: dict[str, Variable]
    unreadable: Unreadable | None

    def required(self) -> dict[str, Variable]:
        """Return all of the variables. Raises `Unreadable` if there may be more."""
        if self.unreadable:
            raise self.unreadable
        return self.known

    def assuming(self, names: Iterable[str]) -> dict[str, Variable]:
        """Return the variables. If a file cannot be read, it is taken to declare the rest of `names` as ephemeral."""
        return dict.fromkeys(names, _UNKNOWN) | self.known if self.unreadable else self.known


def variables(folder: Path, engine: str | None = None, *, shown_as: str = "") -> Variables:
    """Return a root module's variables, from all of its files or from those that the named engine reads.

    An unreadable file is named below `shown_as`, which tells one root from another.
    """
    blocks: dict[str, list[Block]] = {}
    unreadable, may_be_overridden = None, False
    for path in module.configuration_files(folder, as_read_by=engine) if folder.is_dir() else ():
        try:
            for block in module.read(path, os.path.normpath(os.path.join(shown_as, path.name))).nested("variable"):
                blocks.setdefault(".".join(block.labels), []).append(block)
        except Unreadable as error:
            unreadable = unreadable or error
            may_be_overridden |= module.is_override(path.name)
    known = {name: _variable(found) for name, found in blocks.items()}
    if may_be_overridden:
        known = {name: variable._replace(is_secret=True, is_ephemeral=True) for name, variable in known.items()}
    return Variables(known, unreadable)


def _variable(blocks: list[Block]) -> Variable:
    arguments = {name: attribute.expression for block in blocks for name, attribute in block.attributes.items()}
    description = arguments.get("description")
    return Variable(
        takes_text=arguments.get("type") in (None, *_PRIMITIVE_TYPES),
        # A mark in any file counts, since masking too much is the lesser harm.
        is_secret=any(block.expression(mark) not in _OFF for block in blocks for mark in ("sensitive", "ephemeral")),
        is_ephemeral=arguments.get("ephemeral") not in _OFF,
        description=" ".join(str(description.value or "").split()) if isinstance(description, Literal) else "",
        defaults=tuple(default for block in blocks if (default := block.expression("default"))),
    )


def ephemeral(variables: dict[str, Variable]) -> set[str]:
    """Return the names of the ephemeral ones among these variables."""
    return {name for name, variable in variables.items() if variable.is_ephemeral}


def outputs(folder: Path) -> set[str]:
    """Return the names of a module's outputs. Raises `Unreadable`."""
    return {".".join(block.labels) for block in module.blocks(folder, "output")}
