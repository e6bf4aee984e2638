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

    def __str__(self) -> str:
        labelled = {"context": self.context, "account": self.account, "profile": self.profile, "project": self.project}
        words = [f"{label} {value}" for label, value in labelled.items() if value]
        return " ".join(filter(None, (self.provider, *words, self.host, self.region)))
