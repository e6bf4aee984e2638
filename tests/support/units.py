"""A Terragrunt repository in a Stack, with Terragrunt itself as the oracle."""

import json
import shutil
import subprocess
from pathlib import Path

from support.stack import PATIENCE, checked, short
from support.tools import terragrunt_path

EXAMPLE = Path(__file__).parents[2] / "examples" / "terragrunt"
ROOT = """
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_env("SHOP_STATES")}/${path_relative_to_include()}/terraform.tfstate" }
}
"""
INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'


def dependency(name, *lines):
    return f'dependency "{name}" {{\n  config_path = "../{name}"\n' + "".join(f"  {line}\n" for line in lines) + "}\n"


def inputs(**expressions):
    return "inputs = {\n" + "".join(f"  {name} = {value}\n" for name, value in expressions.items()) + "}\n"


def hook(kind, word, commands=("plan", "apply", "destroy", "refresh")):
    """Writes a word to Stack.trace()."""
    execute = json.dumps(["sh", "-c", f"echo {word} >> $SIGNALS/trace"])
    return f'{kind}_hook "{word}" {{\n    commands = {json.dumps(commands)}\n    execute = {execute}\n  }}'


class Units:
    """The stack's root becomes the folder of units. The modules are beside it, and the states outside git."""

    def __init__(self, stack):
        self.stack = stack
        self.states = stack.folder / "states"
        (programs := stack.folder / "bin").mkdir()
        (programs / "terragrunt").symlink_to(terragrunt_path())  # Its own folder has a Terraform too.
        stack.env |= {"PATH": f"{programs}:{stack.env['PATH']}", "SHOP_STATES": str(self.states)}
        stack.flags = ("--auto-stages",)
        stack.write("root.hcl", ROOT)
        stack.write(".gitignore", ".terragrunt-cache\n.terragrunt-stack\n")

    @classmethod
    def example(cls, stack):
        units = cls(stack)
        shutil.copytree(EXAMPLE / "live", stack.root, dirs_exist_ok=True)
        shutil.copytree(EXAMPLE / "modules", stack.root.parent / "modules")
        return units

    def unit(self, name, *parts, terraform=()):
        """Writes a unit whose source is the module of the same name. `terraform` has more lines for that block."""
        lines = "".join(
            f"  {line}\n" for line in (f'source = "${{get_parent_terragrunt_dir()}}/../modules//{name}"', *terraform)
        )
        self.stack.write(f"{name}/terragrunt.hcl", INCLUDE, f"terraform {{\n{lines}}}\n", *parts)

    def module(self, name, *blocks):
        self.stack.write(f"../modules/{name}/main.tf", *blocks)

    def edit(self, name, old, new):
        text = (path := self.stack.root / name).read_text()
        assert old in text
        path.write_text(text.replace(old, new))

    def terragrunt(self, *arguments, code=0):
        command = getattr(self.stack, "argv", lambda *words: words)(
            "terragrunt", "--non-interactive", "--no-color", *arguments
        )
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": PATIENCE}
        return checked(subprocess.run(command, cwd=self.stack.root, env=self.stack.env, **options), code)

    def assert_converged(self):
        self.terragrunt("run", "--all", "--", "plan", "-detailed-exitcode")

    def delete_caches(self):
        for cache in list(self.stack.root.rglob(".terragrunt-cache")):
            shutil.rmtree(cache)

    def raw_state(self, name):
        file = self.states / name / "terraform.tfstate"
        return json.loads(file.read_text()) if file.exists() else {}

    def inputs(self, name):
        """The `input` of each resource in a unit's state file, by short address."""
        return {
            short(f"{resource['type']}.{resource['name']}"): (instance["attributes"]["input"] or {}).get("value")
            for resource in self.raw_state(name).get("resources", ())
            for instance in resource["instances"]
        }

    def output(self, name, output):
        return self.raw_state(name)["outputs"][output]["value"]
