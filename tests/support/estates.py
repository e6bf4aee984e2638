"""Several roots under one stages file, on a fake or a real engine, and what their own states say."""

import hashlib
import json
import subprocess

import yaml

from support.fake_engine import FakeEngines
from support.fake_stack import ANY
from support.stack import full, short
from tfstages.model import commands, events
from tfstages.terraform.engine import EVERYTHING, EngineSettings, quiet

_FLAGS = {"whole_run": "run"}


def variable(name, *, sensitive=False):
    return f'variable "{name}" {{\n  sensitive = {json.dumps(sensitive)}\n}}\n'


def output(name, value, *, sensitive=False):
    return f'output "{name}" {{\n  value = {value}\n  sensitive = {json.dumps(sensitive)}\n}}\n'


def hashed(identity):
    return hashlib.sha1(identity.encode()).hexdigest()


def _resources(root, state):
    found = {}
    for resource in state.get("resources") or ():
        for instance in resource["instances"] if resource["mode"] == "managed" else ():
            attributes = {name: instance["attributes"][name] for name in ("id", "input", "triggers_replace")}
            plain = {name: value["value"] if isinstance(value, dict) else value for name, value in attributes.items()}
            found[f"{root}.{resource['name']}{'#' * ('deposed' in instance)}"] = plain | {
                "tainted": "status" in instance,
                "depends_on": [f"{root}.{short(name)}" for name in instance.get("dependencies", ())],
            }
    return found


class Estate:
    """Each root is a folder. A resource is named `root.name`, and a deposed object `root.name#`."""

    def __init__(self, stack):
        self.stack = stack
        self.is_fake = stack.engine_name == "fake"
        self.roots = []
        self.servers = {}  # of the roots with an http backend. On the fake engine, each is None

    def folder(self, root):
        return self.stack.root / root

    def address_of(self, root):
        port = 1 if self.is_fake else self.servers[root].server_port
        return f"http://127.0.0.1:{port}/{root}"

    def configure(self, root, *blocks):
        self.roots += [root] * (root not in self.roots)
        if root in self.servers and self.is_fake:
            blocks += (f'terraform {{\n  backend "http" {{\n    address = "{self.address_of(root)}"\n  }}\n}}\n',)
        elif root in self.servers:
            blocks += (self.servers[root].block(),)
        self.stack.write(self.folder(root) / "main.tf", *blocks)

    def reader_of(self, root):
        """Returns a `terraform_remote_state` block that is named after the root that it reads."""
        backend, config = "local", f'path = "../{root}/terraform.tfstate"'
        if root in self.servers:
            backend, config = "http", f'address = "{self.address_of(root)}"'
        return f'data "terraform_remote_state" "{root}" {{\n  backend = "{backend}"\n  config = {{ {config} }}\n}}\n'

    def stages(self, top=None, **stages):
        """Each keyword is a stage, with its keys. By default it is all of the root of that name, and needs nothing."""
        listed = [{"name": name, "dir": name, "targets": "rest", "needs": []} | keys for name, keys in stages.items()]
        for stage in listed:
            stage["targets"] = [full(name) for name in stage["targets"].split()]
        document = self.stack.settings | (top or {}) | {"stages": listed}
        self.stack.write(self.stack.file, yaml.safe_dump(document, sort_keys=False))

    def run(self, name, code=ANY, **fields):
        """Runs a command with --yes, and returns its last event. A runner that is killed leaves none."""
        if self.is_fake:
            self.stack.do(getattr(commands, name.title())(approval="yes", **fields), code)
        else:
            words = list(fields.pop("addresses", ()))
            for field, value in fields.items():
                flag = _FLAGS.get(field, field).replace("_", "-")
                words += [f"--{flag}" + f"={value}" * (value is not True)] if value else []
            self.stack.run(name, "--yes", *words, code=None if code == ANY else code)
        log = "\n".join(line.text for line in self.stack.events(events.Log))
        assert "Traceback" not in log, log
        return next(iter(self.stack.events(events.JobEnded)), None)

    def verdicts(self):
        """Returns the results of the latest job's rollbacks."""
        results = (result for undone in self.stack.events(events.Undone) for result in undone.results)
        return {f"{result.root}.{short(result.address)}": result for result in results}

    def outcomes(self):
        return {name: result.outcome for name, result in self.verdicts().items()}

    def asked(self):
        """Returns the reviews of the latest job that no earlier one covered."""
        return [event.review for event in self.stack.events(events.ReviewOpened) if not event.covered]

    def reviewed(self):
        return {f"{one.root}.{short(one.address)}": one for review in self.asked() for one in review.changes}

    def steps(self):
        """Returns what the steps of the latest job did, in order, as `action root.name`."""
        started = self.stack.events(events.StepStarted)
        return [f"{action} {step.root}.{short(name)}" for step in started for name, action in step.changes.items()]

    def raw(self, root):
        if root not in self.servers:
            file = self.folder(root) / "terraform.tfstate"
            return file.read_bytes() if file.exists() else b""
        if self.is_fake:
            return self.stack.engines.remote_states.get(self.address_of(root), b"")
        return self.servers[root].state

    def state(self):
        """Returns every root's resources."""
        states = {root: json.loads(self.raw(root) or "{}") for root in self.roots}
        return {name: one for root, state in states.items() for name, one in _resources(root, state).items()}

    def outputs(self, root):
        """Returns a root's outputs, by the engine alone."""
        if self.is_fake or root in self.servers:
            found = json.loads(self.raw(root) or "{}").get("outputs", {})
        else:
            found = json.loads(self._engine(root, "output", "-json"))
        return {name: one["value"] for name, one in found.items()}

    def _engine(self, root, *arguments):
        command, stack = [self.stack.engine_path, *arguments], self.stack
        result = subprocess.run(command, cwd=stack.root / root, env=stack.env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def pending(self, root, variables):
        """Returns what a plain plan would change in a root: resources, and `output.NAME` unless that only goes."""
        scratch = self.stack.folder / "oracle" / root
        scratch.mkdir(parents=True, exist_ok=True)
        (given := scratch / "given.tfvars.json").write_text(json.dumps(variables))
        if self.is_fake:
            engines = FakeEngines()
            engines.remote_states, folder = self.stack.engines.remote_states, str(self.stack.root / root)
            binary = engines.find(None, {}, folder)
            engine = engines.create(EngineSettings(binary, folder, scratch, "default", {}, (given,), scratch, None))
            engine.init(quiet)
            (scratch / "plan").unlink(missing_ok=True)
            assert engine.plan(EVERYTHING, scratch / "plan", quiet).failures() == []
            plan = engine.show(scratch / "plan")
            outputs = [one.address for one in plan.outputs if one.action != "delete"]
            return [*(short(one.address) for one in plan.changes), *(f"output.{name}" for name in outputs)]
        if root in self.servers:
            self._engine(root, "init")
        stream = list(map(json.loads, self._engine(root, "plan", "-json", f"-var-file={given}").splitlines()))
        changes = [short(line["change"]["resource"]["addr"]) for line in stream if line["type"] == "planned_change"]
        outputs = {name: one["action"] for line in stream for name, one in line.get("outputs", {}).items()}
        return [*changes, *(f"output.{name}" for name, action in outputs.items() if action not in ("noop", "delete"))]
