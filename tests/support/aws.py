"""A copy of examples/aws with its own moto, in a network namespace of its own, for the length of one test."""

import fcntl
import fnmatch
import importlib.util
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import yaml

from support.stack import TFSTAGES, Stack, readable
from support.terminal import Terminal
from support.tools import prefix, provider_mirror, unavailable

EXAMPLE = Path(__file__).parents[2] / "examples" / "aws"
RUN = runpy.run_path(str(EXAMPLE / "run.py"))
STATE = {"Bucket": RUN["STATE_BUCKET"], "Key": "shop.tfstate"}
LOCK = STATE | {"Key": "shop.tfstate.tflock"}
PATIENCE = 900  # The provider waits for a queue or a key to settle, even in moto.
_ALWAYS_KEPT = ("versions", "providers", "variables")


class AwsError(Exception):
    """An error from the AWS API. Its text is the error's code."""


class Lab(Stack):
    """A Stack whose commands run in moto's namespace. Only there do they get an endpoint and credentials."""

    def __init__(self, folder, engine):
        super().__init__(folder, engine)
        shutil.copytree(EXAMPLE, self.root, ignore=shutil.ignore_patterns(".*", "*.py", "*.md"), dirs_exist_ok=True)
        self.env |= {
            "AWS_EC2_METADATA_DISABLED": "true",
            "TF_CLI_CONFIG_FILE": str(provider_mirror(folder / "mirror", "aws")),
            "TF_CLI_ARGS_init": "-lockfile=readonly",
            "GOMEMLIMIT": "1500MiB",
        }
        # With no hash to check, the engine does not read the whole provider again on every call.
        (version,) = (folder / "mirror" / "registry.terraform.io" / "hashicorp" / "aws").iterdir()
        host = "registry.opentofu.org" if engine == "tofu" else "registry.terraform.io"
        self.write(".terraform.lock.hcl", f'provider "{host}/hashicorp/aws" {{\n  version = "{version.name}"\n}}\n')
        self._moto = subprocess.Popen(
            ["unshare", "--map-root-user", "--net", sys.executable, "-m", "support.aws"],
            cwd=Path(__file__).parents[1],
            env=self.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        assert self._moto.stdout.readline() == "ready\n"
        assert os.readlink(f"/proc/{self._moto.pid}/ns/net") != os.readlink("/proc/self/ns/net")

    def argv(self, *command):
        """Returns a command line that runs this one in the namespace."""
        enter = ["nsenter", f"--target={self._moto.pid}", "--user", "--net", "--preserve-credentials"]
        return [*enter, "env", *(f"{name}={value}" for name, value in RUN["MOTO"].items()), *map(str, command)]

    def _spawn(self, *command, env=None, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(self.argv(*command), cwd=self.root, env=self.env | (env or {}), **defaults | options)

    def start(self, *arguments, **options):
        """Starts `tfstages` in the namespace."""
        return self._spawn(TFSTAGES, *self.flags, *arguments, **options)

    def finish(self, process, code=0):
        """Waits for a command and checks its exit code. What it printed is kept in `transcript.txt`."""
        stdout, stderr = process.communicate(timeout=PATIENCE)
        result = subprocess.CompletedProcess(process.args[len(self.argv()) :], process.returncode, stdout, stderr)
        result.text = (stdout or "") + (stderr or "")
        with (self.folder / "transcript.txt").open("a") as transcript:
            transcript.write(f"$ {' '.join(result.args)}\n{result.text}exit {result.returncode}\n")
        assert "Traceback" not in result.text, result.text
        assert code in (None, result.returncode), f"{result.args} exited {result.returncode}\n{readable(result.text)}"
        return result

    def engine(self, *arguments, code=0, env=None):
        """Runs the engine itself in the namespace."""
        return self.finish(self._spawn(self.engine_path, *arguments, env=env), code)

    def terminal(self, *arguments):
        """Returns `tfstages` running in the namespace, in a pseudo-terminal."""
        return Terminal(self.argv(TFSTAGES, *arguments), self.root, self.env)

    def stream(self, *arguments, **options):
        """Runs a command with `--yes --json`, and returns its events."""
        return [json.loads(line) for line in self.run(*arguments, "--yes", "--json", **options).stdout.splitlines()]

    def aws(self, service, operation, region="us-east-1", **parameters):
        """Calls a boto3 client's method in the namespace. Dates and bodies come back as text."""
        print(json.dumps([service, operation, region, parameters]), file=self._moto.stdin, flush=True)
        answer = json.loads(self._moto.stdout.readline())
        if "Error" in answer:
            raise AwsError(answer["Error"]["Code"])
        return answer

    def raw_state(self):
        """Returns the state straight from its bucket, which costs no engine call."""
        return json.loads(self.aws("s3", "get_object", **STATE)["Body"]) if self._has(STATE) else {}

    def is_locked(self):
        """Returns whether the state's lock file is in the bucket."""
        return self._has(LOCK)

    def _has(self, file):
        listed = self.aws("s3", "list_objects_v2", Bucket=file["Bucket"])
        return any(item["Key"] == file["Key"] for item in listed.get("Contents", ()))

    def keep(self, *names, **settings):
        """Cuts the example down to these `.tf` files and the stages they need. Keywords go in the stages file."""
        for file in self.root.glob("*.tf"):
            if file.stem not in (*names, *_ALWAYS_KEPT):
                file.unlink()
        text = "".join(file.read_text() for file in self.root.glob("*.tf"))
        blocks = re.findall(r'^(?:resource "(\w+)"|(module)) "(\w+)"', text, re.M)
        declared = ["rest", *(f"{kind or module}.{name}" for kind, module, name in blocks)]
        stages = []
        for stage in yaml.safe_load((EXAMPLE / "stages.yaml").read_text())["stages"]:
            if stage["targets"] != "rest":
                stage["targets"] = [target for target in stage["targets"] if fnmatch.filter(declared, target)]
            stages += [stage] * bool(stage["targets"])
        self.write("stages.yaml", yaml.safe_dump(settings | {"stages": stages}))

    def edit(self, name, old, new):
        """Replaces text that occurs exactly once in a file."""
        text = (self.root / name).read_text()
        assert text.count(old) == 1, f"{old!r} occurs {text.count(old)} times in {name}"
        (self.root / name).write_text(text.replace(old, new))

    def close(self):
        """Ends moto, and whatever the lab's commands left running."""
        super().close()
        self._moto.communicate()


@contextmanager
def aws_lab(folder, engine):
    """Yields a Lab on the whole example, not yet initialised. `engine` is a key of tools.ENGINES."""
    if not shutil.which("unshare") or subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        unavailable("network namespaces are not available")
    if not importlib.util.find_spec("moto"):
        unavailable("moto is not installed")
    # The provider is heavy, so the test workers take turns.
    with (prefix("terraform-provider-aws") / "lab.lock").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        lab = Lab(folder, engine)
        try:
            yield lab
        finally:
            lab.close()


def _answer_calls():
    """Runs inside the namespace: serves moto, and makes the API calls that arrive on stdin until it closes."""
    answers, sys.stdout = sys.stdout, sys.stderr
    RUN["serve"]()
    import boto3
    from botocore.exceptions import ClientError

    def as_text(value):
        return value.read().decode() if hasattr(value, "read") else str(value)

    client = cache(boto3.client)
    print("ready", file=answers, flush=True)
    for line in sys.stdin:
        service, operation, region, parameters = json.loads(line)
        try:
            answer = getattr(client(service, region), operation)(**parameters)
        except ClientError as error:
            answer = error.response
        print(json.dumps(answer, default=as_text), file=answers, flush=True)


if __name__ == "__main__":
    _answer_calls()
