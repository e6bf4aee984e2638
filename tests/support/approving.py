"""`plan --out` and `apply --approved` on a FakeStack."""

import json

from tfstages.model import approved, commands


def review(fake, code=0, **fields):
    message = fake.do(commands.Plan(out=str(fake.folder / "approved.json"), **fields), code)
    return message if code else json.loads((fake.folder / "approved.json").read_text())


def apply(fake, code=0, **fields):
    file = approved.decode((fake.folder / "approved.json").read_bytes(), "approved.json")
    return fake.apply(code, approved=file, approved_name="approved.json", **fields)


def refused(fake, **fields):
    before = fake.raw_state()
    message = apply(fake, 3, **fields)
    assert fake.raw_state() == before
    return message


def secret(value):
    return f'variable "word" {{\n  default = "{value}"\n  sensitive = true\n}}\n'


def output(name, value, more=""):
    return f'output "{name}" {{\n  value = {value}\n  {more}\n}}\n'
