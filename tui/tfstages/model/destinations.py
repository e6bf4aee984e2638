"""Where a root's providers make their changes: a cluster, a cloud account or a server."""

from msgspec import Struct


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
