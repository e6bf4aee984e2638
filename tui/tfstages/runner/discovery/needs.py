"""What the files say about providers and errors, as plain values."""

from typing import NamedTuple


class Need(NamedTuple):
    """Some blocks, and what has to be in place before the provider that they use can be trusted to connect."""

    subject: str  # such as "provider kubernetes"
    where: str  # file:line
    users: frozenset[str]
    sources: frozenset[str]  # the nearest resources, and the data sources on the way to them
    relays: frozenset[str] = frozenset()  # sources of which even an update with known values counts, such as files
    files: tuple[str, ...] = ()  # kubeconfigs, without which it would fall back to localhost
    type_prefix: str = ""  # of its resources, for those that are only in the state


class Site(NamedTuple):
    """The block that an error is in."""

    subject: str
    blocks: frozenset[str]  # the resources and data sources that cannot be planned because of it
    behind: frozenset[str]  # the resources that the failing expression depends on


class FileRead(NamedTuple):
    """A file that is read while planning, and that the configuration also writes."""

    reader: str  # a block, a local or an output
    where: str  # file:line
    path: str
    blocks: frozenset[str]  # the resources and data sources that get its content
    writers: frozenset[str]  # resources and data sources
