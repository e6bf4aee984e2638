"""Names the objects in a state, and matches them against targets."""

from typing import NamedTuple

from support.fake_engine.errors import unsupported
from tfstages.hcl import parse
from tfstages.hcl.syntax import Call, Literal, Name
from tfstages.terraform.state import quoted


class Key(NamedTuple):
    """One object. As a target or in a `moved` block, a key with no index stands for a whole resource or module."""

    block: str
    index: int | str | None = None
    deposed: str | None = None

    @property
    def address(self):
        if self.index is None:
            return self.block
        return f"{self.block}[{quoted(self.index) if isinstance(self.index, str) else self.index}]"

    @property
    def name(self):
        return self.block.split(".")[-1]

    @property
    def type(self):
        return self.block.split(".")[-2]

    @property
    def module(self):
        """The address of the module that it is in, which is empty for the root."""
        return ".".join(self.block.split(".")[:-2])

    def covers(self, other):
        return self.has_block(other.block) and self.index in (None, other.index)

    def has_block(self, block):
        return f"{block}.".startswith(f"{self.block}.")

    def order(self):
        return self.block, type(self.index).__name__, self.index, self.deposed or ""


def from_expression(expression):
    match expression:
        case Call(".", (Name(kind), Literal(name))) if kind != "data":
            return Key(f"{kind}.{name}")
        case Call(".", (Call(".", (Name("data"), Literal(kind))), Literal(name))):
            return Key(f"data.{kind}.{name}")
        case Call(".", (Call(".", (outer, Literal(kind))), Literal(name))) if from_expression(outer).type == "module":
            return Key(f"{from_expression(outer).block}.{kind}.{name}")
        case Call(".[]", (Call(".", _) as subject, Literal(index))) if from_expression(subject).type != "module":
            return from_expression(subject)._replace(index=index)
    raise unsupported(f"the address {expression}")


def prefix_of(block):
    """Returns what the names in a block's module begin with, such as `module.m.`."""
    return Key(block).module + "." * bool(Key(block).module)


def from_text(address):
    return from_expression(parse.expression(address))


def is_targeted(key, targets):
    """Whether a target names this object. `targets` is None for everything."""
    return targets is None or any(target.covers(key) for target in targets)
