"""Values that the operator gives for variables. They are not masked, and never enter the journal."""

from collections.abc import Iterable

from msgspec import Struct, structs


class Source(Struct, frozen=True):
    """Values from one place: the `--var` flags, a `--var-file`, or the answer to a question."""

    values: dict[str, str]  # as typed or, from a file, as HCL expressions
    file: str | None = None  # its name, as it was typed
    path: str | None = None  # where the file can be read again, unless it was a pipe
    root: str | None = None  # the only root that gets these, for an answer
    withheld: tuple[str, ...] = ()  # names whose values were not stored, since a unit yet to be read may forbid that

    def without(self, names: Iterable[str]) -> "Source":
        """Returns this source less its values for some variables."""
        gone = set(names)
        return structs.replace(self, values={name: text for name, text in self.values.items() if name not in gone})


Sources = tuple[Source, ...]  # a later one wins


def overlaid(old: Sources, new: Sources) -> Sources:
    """Returns old sources and then new ones. A file that is given again, and what is overridden, is dropped."""
    paths = {source.path for source in new if source.path}
    kept = (
        source.without(name for later in new if later.root in (None, source.root) for name in later.values)
        for source in old
        if source.path not in paths
    )
    return (*(source for source in kept if source.values or source.path or source.withheld), *new)
