"""The two resource types that the fake knows: what each stores, and what it does outside the state."""

import hashlib
from pathlib import Path

from support.fake_engine import values
from support.fake_engine.errors import unsupported
from support.fake_engine.values import UNKNOWN


class TerraformData:
    """An object that exists only in the state, unless a test has altered it by `FakeEngines.altered`."""

    provider = "terraform.io/builtin/terraform"
    arguments = ("input", "triggers_replace")
    write_only = ("secret_wo",)
    replaced_by = ("triggers_replace",)
    computed = ("id", "output")
    is_dynamic = True  # so a state has each value's type beside it

    def planned(self, wanted):
        return wanted | {"id": UNKNOWN, "output": None if values.peel(wanted["input"]) is None else UNKNOWN}

    def imported(self, identity):
        return {"id": identity, "input": None, "output": None, "triggers_replace": None}

    def read(self, attributes, engines):
        if (altered := engines.altered.get(attributes["id"])) is None:
            return attributes
        return attributes | {"input": altered(attributes["input"]), "output": altered(attributes["output"])}

    def write(self, attributes, identity, engines):
        engines.altered.pop(identity, None)
        return attributes | {"id": identity or engines.new_id(), "output": values.unmarked(attributes["input"])}

    def delete(self, attributes):
        pass


class LocalFile:
    """A real file. It counts as gone once it is missing or has other content."""

    provider = "registry.terraform.io/hashicorp/local"
    arguments = replaced_by = ("content", "filename")
    write_only = ()
    computed = ("id",)
    is_dynamic = False

    def planned(self, wanted):
        return wanted | {"id": UNKNOWN}

    def imported(self, identity):
        raise unsupported("importing a local_file")

    def read(self, attributes, engines):
        path = _path(attributes)
        return attributes if path.exists() and _digest(path) == attributes["id"] else None

    def write(self, attributes, identity, engines):
        (path := _path(attributes)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(values.peel(attributes["content"]))
        return attributes | {"id": _digest(path)}

    def delete(self, attributes):
        _path(attributes).unlink(missing_ok=True)


def _path(attributes):
    if not (path := Path(attributes["filename"])).is_absolute():
        raise unsupported("a local_file with a relative path")
    return path


def _digest(path):
    return hashlib.sha1(path.read_bytes()).hexdigest()


TYPES = {"terraform_data": TerraformData(), "local_file": LocalFile()}
