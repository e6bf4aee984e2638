"""A root module in a temporary folder, driven through the real `tfstages` command on a real engine."""

import json
import os
import subprocess
import sysconfig
import textwrap
import time
from pathlib import Path

import psutil
import yaml

from support.tools import engine_path
from tfstages.model import events
from tfstages.render.board import Board
from tfstages.store.layout import Store, events_of

TFSTAGES = str(Path(sysconfig.get_path("scripts")) / "tfstages")
PATIENCE = 120
ENCRYPTION = """
terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase    = "correct horse battery staple"
      iterations    = 200000
      hash_function = "sha256"
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
    plan { method = method.aes_gcm.method }
  }
}
"""


def wait_until(condition, what="the condition", patience=PATIENCE):
    deadline = time.monotonic() + patience
    while True:
        spent = time.thread_time()
        if value := condition():
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(min(0.2, 0.01 + 10 * (time.thread_time() - spent)))  # Asking must not starve what it waits for.


def command_line(process):
    try:
        return process.cmdline()
    except psutil.Error:  # It has ended since it was listed.
        return []


def data(name, *lines, **arguments):
    """A terraform_data block. Arguments are HCL expressions; lines are nested blocks."""
    body = [f"{key} = {value}" for key, value in arguments.items()] + list(lines)
    return f'resource "terraform_data" "{name}" {{\n' + "".join(f"  {line}\n" for line in body) + "}\n"


def run_on_create(command):
    return f'provisioner "local-exec" {{\n    command = "{command}"\n  }}'


def run_on_destroy(command):
    return f'provisioner "local-exec" {{\n    when = destroy\n    command = "{command}"\n  }}'


def lifecycle(setting):
    return f"lifecycle {{\n    {setting}\n  }}"


def fails_while(flag):
    """Its creation fails for as long as Stack.signal(flag) stands."""
    return run_on_create(f"test ! -e $SIGNALS/{flag}")


def held_until(flag):
    """Its creation signals `<flag>-reached`, and goes on only after Stack.signal(flag)."""
    wait = f"until test -e $SIGNALS/{flag} || test ! -d $SIGNALS; do sleep 0.02; done"
    return run_on_create(f"touch $SIGNALS/{flag}-reached; {wait}")


def traced(word):
    """Writes +word and -word to Stack.trace() on creation and destruction."""
    return f"{run_on_create(f'echo +{word} >> $SIGNALS/trace')}\n  {run_on_destroy(f'echo -{word} >> $SIGNALS/trace')}"


def full(name):
    """`a[0]` and `module.m.a` stand for terraform_data resources; anything with a type is left alone."""
    if name in ("rest", "auto") or name.startswith(("module.", "data.")) or "." in name.partition("[")[0]:
        return name
    return f"terraform_data.{name}"


class Stack:
    def __init__(self, folder, engine):
        self.folder = folder
        self.root = folder / "repo" / "infra"
        self.signals = folder / "signals"
        self.engine_name = engine
        self.engine_path = "/fake/terraform" if engine == "fake" else str(engine_path(engine))
        self.workspace = None
        self.settings = {}  # top-level keys of every stages file written
        self.file = "stages.yaml"
        self.flags = ()  # global flags of every command
        for path in (self.root, self.signals, folder / "home"):
            path.mkdir(parents=True)
        self.env = {
            "PATH": os.pathsep.join([str(Path(self.engine_path).parent), os.defpath]),
            "HOME": str(folder / "home"),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "CHECKPOINT_DISABLE": "1",
            # An engine lives for a moment here, and would spend a fifth of it on collecting and on threads.
            "GOGC": "off",
            "GOMAXPROCS": "1",
            "SIGNALS": str(self.signals),
        }

    def write(self, name, *parts):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n".join(map(textwrap.dedent, parts)))
        return path

    def configure(self, *blocks):
        self.write("main.tf", *blocks)

    def stages(self, top=None, file="stages.yaml", **stages):
        """Each keyword is a stage: its targets, space-separated, or a dict of its keys."""
        listed = []
        for name, keys in stages.items():
            keys = dict(keys) if isinstance(keys, dict) else {"targets": keys}
            listed.append({"name": name} | keys | {"targets": [full(name) for name in keys["targets"].split()]})
        self.write(file, yaml.safe_dump(self.settings | (top or {}) | {"stages": listed}, sort_keys=False))

    def start(self, *arguments, env=None, **options):
        arguments = (*self.flags, *arguments)
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([TFSTAGES, *arguments], cwd=self.root, env=self.env | (env or {}), **defaults | options)

    def finish(self, process, code=0):
        stdout, stderr = process.communicate(timeout=PATIENCE)
        return checked(subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr), code)

    def run(self, *arguments, code=0, **options):
        return self.finish(self.start(*arguments, **options), code)

    def apply(self, *arguments, **options):
        return self.run("apply", "--yes", *arguments, **options)

    def roll_back(self, *arguments, **options):
        """Returns the outcome by short address; `.details`, `.reviews` and `.code` have the rest."""
        result = self.run("rollback", "--yes", "--json", *arguments, **options)
        return Outcomes(result)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def engine(self, *arguments, code=0, env=None):
        extra = {"TF_WORKSPACE": self.workspace} if self.workspace and arguments[0] not in ("init", "workspace") else {}
        result = subprocess.run(
            [self.engine_path, *arguments],
            cwd=self.root,
            env=self.env | extra | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert code is None or result.returncode == code, result.stdout + result.stderr
        return result

    def raw_state(self, **options):
        return json.loads(self.engine("state", "pull", **options).stdout or "{}")

    def state(self, **options):
        """By the engine alone: attributes by short address, with `tainted` added. Deposed objects end in `#`."""
        found = {}
        for resource in self.raw_state(**options).get("resources") or ():
            for instance in resource["instances"] if resource["mode"] == "managed" else ():
                name = ".".join(filter(None, (resource.get("module"), resource["type"], resource["name"])))
                name += f"[{json.dumps(instance['index_key'], ensure_ascii=False)}]" if "index_key" in instance else ""
                attributes = {
                    key: value["value"] if isinstance(value, dict) and "type" in value else value
                    for key, value in instance["attributes"].items()
                }
                found[short(name) + "#" * ("deposed" in instance)] = attributes | {"tainted": "status" in instance}
        return found

    def inputs(self, **options):
        return {name: attributes.get("input") for name, attributes in self.state(**options).items()}

    def assert_converged(self, *arguments):
        self.engine("plan", "-detailed-exitcode", "-no-color", *arguments)

    def signal(self, flag):
        (self.signals / flag).touch()

    def clear(self, flag):
        (self.signals / flag).unlink()

    def wait_for_signal(self, flag):
        wait_until((self.signals / flag).exists, lambda: f"the signal {flag}\n{self.run('logs').stdout}")

    def trace(self):
        """What has been traced since the last call."""
        file = self.signals / "trace"
        words = file.read_text().split() if file.exists() else []
        file.unlink(missing_ok=True)
        return words

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, *arguments]
        return subprocess.run(
            command, cwd=self.root.parent, env=self.env, check=True, capture_output=True, text=True
        ).stdout

    def commit(self):
        if not (self.root.parent / ".git").exists():
            self.git("init", "-q")
            (self.root.parent / ".gitignore").write_text(".terraform*\n*.tfstate*\n")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "change")
        return self.git("rev-parse", "HEAD").strip()

    @property
    def store(self):
        return Store(self.root / self.file)

    def board(self):
        return Board(events_of(self.store.current_jobs()))

    def events(self, kind):
        """Of the latest job."""
        return [event for event in self.store.latest_job().events(logs=True) if isinstance(event, kind)]

    def reviewed(self):
        """Every change that the latest job showed, by short address."""
        reviews = [event.review for event in self.events(events.ReviewOpened | events.Previewed)]
        return {short(change.address): change for review in reversed(reviews) for change in review.changes}

    def next_review(self):
        """Waits for a review that nobody has answered."""

        def waiting():
            job = self.store.latest_job()
            board = Board(events_of([job])) if job else None
            assert not (board and board.end), f"no review came: {board.end}"
            return board and board.review and not job.control.answer_to(board.review.id) and board.review

        return wait_until(waiting, "a review")

    def answer(self, approve=True):
        review = self.next_review()
        assert self.store.latest_job().control.answer(review.id, approve)
        return review

    def wait_for_end(self):
        wait_until(lambda: not self.store.live_job(), "the run to end")
        return self.board().end

    def processes(self):
        """Everything still running that this stack's commands started."""
        found = []
        for process in psutil.process_iter():
            try:
                if process.status() != psutil.STATUS_ZOMBIE and process.environ().get("SIGNALS") == str(self.signals):
                    found.append(process)
            except psutil.Error:
                continue
        return found

    def process(self, *words):
        return next((found for found in self.processes() if set(words) <= set(command_line(found))), None)

    def runner(self):
        return self.process("tfstages.runner")

    def close(self):
        for process in self.processes():
            try:
                process.kill()
            except psutil.Error:
                continue


def checked(result, code):
    """Returns a command's result, with both streams as `.text`. It must end with `code`, unless that is None."""
    result.text = (result.stdout or "") + (result.stderr or "")
    assert "Traceback" not in result.text, result.text
    wrong = f"{result.args[1:]} exited {result.returncode}\n{readable(result.text)}"
    assert code is None or result.returncode == code, wrong
    return result


def readable(text):
    """A JSON stream cut down to what explains a failure."""
    noise = tuple(
        f'{{"type":"{kind}' for kind in ("log", "progress", "inventory", "review", "connected", "job_started")
    )
    lines = (line for line in text.splitlines() if not line.startswith(noise))
    return "\n".join(line.replace('{"address"', '\n  {"address"') for line in lines)


def short(address):
    return address.replace("terraform_data.", "")


class Outcomes(dict):
    def __init__(self, result):
        stream = [json.loads(line) for line in result.stdout.splitlines()]
        results = [found for event in stream if event["type"] == "undone" for found in event["results"]]
        super().__init__({short(found["address"]): found["outcome"] for found in results})
        self.details = {short(found["address"]): found["detail"] for found in results}
        self.reviews = [event["review"] for event in stream if event["type"] == "review_opened"]
        self.approvals_needed = sum(event["type"] == "review_opened" and not event["covered"] for event in stream)
        self.message = stream[-1]["message"]
        self.code = result.returncode
