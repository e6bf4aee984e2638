"""Where a root's providers make their changes: a cluster, a cloud account or a server."""

import re
from collections.abc import Iterator

from msgspec import Struct

_PORT = re.compile(r":\d+$")


class Destination(Struct, frozen=True, omit_defaults=True):
    """What one provider is connected to. A field is empty if it is unknown or secret."""

    provider: str  # `kubernetes` also stands for helm and kubectl
    context: str = ""  # of a kubeconfig
    host: str = ""  # with its port, and nothing else of the URL
    account: str = ""  # on Azure, the subscription
    profile: str = ""
    project: str = ""
    region: str = ""

    @property
    def facts(self) -> list[tuple[str, str]]:
        """What is known, each with its label. A host and a region need none."""
        named = [("context", self.context), ("account", self.account), ("profile", self.profile)]
        found = [*named, ("project", self.project), ("", self.host), ("", self.region)]
        return [(label, value) for label, value in found if value]

    def __str__(self) -> str:
        return " ".join([self.provider, *(f"{label} {value}".strip() for label, value in self.facts)])


def differences(reviewed: dict[str, Destination], now: dict[str, Destination]) -> Iterator[str]:
    """Yields a line for each provider configuration that has another account, project, region or host.

    One that is only added or dropped is a setting that was not known both times. A context, a profile and a tunnel's
    port are left out, since each machine has its own.
    """
    for address in sorted(reviewed.keys() & now.keys()):
        for what in ("account", "project", "region", "host"):
            old, new = (_PORT.sub("", getattr(side[address], what)) for side in (reviewed, now))
            if old and new and old != new:
                yield f"the {what} of {address} was {old} at review, and is now {new}"
