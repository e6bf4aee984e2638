"""Searches the expressions of a snapshot's configuration."""

from collections.abc import Callable, Iterator

from tfstages.hcl import parse, syntax
from tfstages.hcl.module import SUFFIXES
from tfstages.hcl.syntax import Call, Expression, Unreadable
from tfstages.records.snapshots import Snapshot, Snapshots
from tfstages.runner.capture.named_paths import is_own_folder


def expressions(snapshots: Snapshots, snapshot: Snapshot) -> Iterator[Expression]:
    """Returns every expression in a snapshot's configuration files, at any depth. Raises Unreadable."""
    for name, file in snapshot.files.items():
        if name.endswith(SUFFIXES):
            for attribute in parse.configuration(snapshots.content(file), name).all_attributes():
                yield from syntax.walk(attribute.expression)


def may_hold(snapshots: Snapshots, snapshot: Snapshot, is_wanted: Callable[[Expression], bool]) -> bool:
    """Whether a snapshot has such an expression, or has a file that cannot be read."""
    try:
        return any(map(is_wanted, expressions(snapshots, snapshot)))
    except Unreadable:
        return True


def is_absolute_path(expression: Expression) -> bool:
    """Whether this is a call of `abspath`."""
    return _function(expression) == "abspath"


def reads_files(expression: Expression) -> bool:
    """Whether this reads a file, or starts a path that something else may read."""
    return _function(expression).startswith(("file", "templatefile")) or is_own_folder(expression)


def lists_files(expression: Expression) -> bool:
    """Whether this gives another value once a file has been added."""
    return _function(expression) in ("fileset", "fileexists")


def _function(expression: Expression) -> str:
    return expression.function.removeprefix("core::") if isinstance(expression, Call) else ""
