"""Names the objects in a state, and matches them against targets."""

from typing import NamedTuple

from support.fake_engine.errors import unsupported
from tfstages.hcl import parse
from tfstages.hcl.syntax import Call, Literal, Name
from tfstages.terraform.state import quoted


class Key(NamedTuple):
    """One object. As a target or in a `moved` block, a key with no index stands for the whole resource."""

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
        return self.block.partition(".")[2]

    def covers(self, other):
        return self.block == other.block and self.index in (None, other.index)

    def order(self):
        return self.block, type(self.index).__name__, self.index, self.deposed or ""


def from_expression(expression):
    match expression:
        case Call(".", (Name(kind), Literal(name))) if kind not in ("module", "data"):
            return Key(f"{kind}.{name}")
        case Call(".[]", (Call(".", _) as subject, Literal(index))):
            return from_expression(subject)._replace(index=index)
    raise unsupported(f"the address {expression}")


def from_text(address):
    return from_expression(parse.expression(address))


def is_targeted(key, targets):
    """Whether a target names this object. `targets` is None for everything."""
    return targets is None or any(target.covers(key) for target in targets)
