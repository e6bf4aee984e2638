"""A stand-in for GitHub Actions that runs a pull-request workflow on one self-hosted runner."""

import json
import re
import shutil
import signal
import subprocess

from support.stack import PATIENCE, wait_until

# As the real one does, `run download` takes the newest artifact of any run if its ID is empty.
GH = """#!/bin/sh
for last; do :; done
case "$1 $2" in
  "pr comment") cp "$5" "$HUB/comment" ;;
  "run list") jq --arg commit "$6" 'map(select(.commit == $commit))' "$HUB/successes.json" | jq -r "$last" ;;
  "run download") found=$(ls -dt "$HUB"/runs/${3:-*}/"$5" | head -1); cp "${found:?}"/* . ;;
  "api repos/{owner}/{repo}/actions/runs/$GITHUB_RUN_ID/approvals") jq -r "$last" "$HUB/approvals.json" ;;
  *) exit 1 ;;
esac
"""
_EXPRESSION = re.compile(r"\$\{\{(.*?)\}\}")
_TOKEN = re.compile(r"'[^']*'|&&|\|\||!(?!=)|[a-z]+(?:\.\w+)+")


def evaluate(expression, context, *, cancelled=False):
    """Returns the value of an expression. `context` has each property by its dotted name."""

    def translated(token):
        operators = {"&&": " and ", "||": " or ", "!": " not "}
        return token[0] if token[0][0] == "'" else operators.get(token[0]) or repr(context[token[0]])

    functions = {"cancelled": lambda: cancelled, "format": str.format}
    return eval(_TOKEN.sub(translated, _EXPRESSION.sub(r"\1", expression)).strip(), functions)


def expanded(value, context):
    return _EXPRESSION.sub(lambda found: str(evaluate(found[1], context)), value) if isinstance(value, str) else value


class GitHub:
    """Runs a workflow's jobs in the order of the file, in one workspace that lasts from job to job."""

    def __init__(self, stack, workflow, env, key):
        self.stack, self.workflow, self.key = stack, workflow, key
        self.hub, self.workspace = stack.folder / "hub", stack.folder / "workspace" / stack.root.name
        (tools := self.hub / "bin").mkdir(parents=True)
        (tools / "gh").write_text(GH)
        (tools / "gh").chmod(0o755)
        self.env = env | {"HUB": str(self.hub), "PATH": f"{tools}:{env['PATH']}"}
        self.successes, self.runs, self.log = [], 0, ""
        self.cancel_when = None  # a signal of the stack, at which the run is cancelled
        self.cancelled = False

    @property
    def comment(self):
        return (self.hub / "comment").read_text()

    def context(self, action, *, merged, number=1):
        commit = self.stack.git("rev-parse", "HEAD").strip()
        request = {"merged": merged, "head.sha": commit, "merge_commit_sha": commit}
        return {f"github.event.pull_request.{name}": value for name, value in request.items()} | {
            "github.event.action": action,
            "github.event.number": number,
            "github.sha": commit,
            "github.token": "dummy",
            "secrets.TFSTAGES_RECORDS_KEY": self.key,
        }

    def push(self):
        return self.run(self.context("synchronize", merged=False))

    def merge(self, reviewer=None):
        return self.run(self.context("closed", merged=True), reviewer)

    def run(self, context, reviewer=None):
        """Returns the result of each job that ran. `reviewer` is called to approve an environment, if it has one."""
        self.runs, self.log, self.cancelled, results = self.runs + 1, "", False, {}
        (self.hub / "successes.json").write_text(json.dumps(self.successes))
        env = {name: expanded(value, context) for name, value in self.workflow["env"].items()}
        context = context | {f"env.{name}": value for name, value in env.items()}
        for name, job in self.workflow["jobs"].items():
            failed = any(result != "success" for result in results.values())
            if self._holds(job.get("if"), context, failed=failed):
                approvals = []
                if "environment" in job and reviewer:
                    reviewer()
                    approvals = [{"state": "approved", "user": {"login": "ana"}}]
                (self.hub / "approvals.json").write_text(json.dumps(approvals))
                results[name] = self._job(job, context, env)
            context[f"needs.{name}.result"] = results.get(name, "skipped")
        if set(results.values()) == {"success"}:
            self.successes.insert(0, {"databaseId": self.runs, "commit": context["github.sha"]})
        return results

    def _holds(self, condition, context, *, failed):
        """A condition that does not ask how the run stands also needs all to have gone well."""
        if "cancelled()" not in (condition or "") and (failed or self.cancelled):
            return False
        return condition is None or evaluate(condition, context, cancelled=self.cancelled)

    def _job(self, job, context, env):
        shutil.rmtree(temporary := self.hub / "temp", ignore_errors=True)
        temporary.mkdir()
        env, failed = self.env | env | {"RUNNER_TEMP": str(temporary), "GITHUB_RUN_ID": str(self.runs)}, False
        for step in job["steps"]:
            if not self._holds(step.get("if"), context, failed=failed):
                continue
            if "run" in step:
                failed |= self._shell(step["run"], env) != 0
            else:
                given = {name: expanded(value, context) for name, value in step["with"].items()}
                getattr(self, "_" + re.sub(r"actions/|@.*", "", step["uses"]).replace("-", "_"))(**given)
        return "cancelled" if self.cancelled else "failure" if failed else "success"

    def _shell(self, script, env):
        """Runs a step. A cancel signals its first process alone, and kills that once the engine has heard of it."""
        with open(self.hub / "log", "w+") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            # With a file, as on GitHub, and not -c, with which bash execs a lone command by itself.
            (self.hub / "step.sh").write_text(script)
            step = subprocess.Popen(["bash", "-e", self.hub / "step.sh"], cwd=self.workspace, env=env, **streams)
            try:
                if self.cancel_when and not self.cancelled:
                    wait_until(lambda: step.poll() is not None or (self.stack.signals / self.cancel_when).exists())
                    if step.poll() is None:
                        self.cancelled = True
                        step.send_signal(signal.SIGINT)
                        wait_until((self.stack.signals / "interrupted").exists, "the engine's interrupt")
                        step.kill()
                step.wait(PATIENCE)
            finally:
                step.kill()
            log.seek(0)
            self.log += log.read()
        return step.returncode

    def _checkout(self, ref, clean=True):
        folder = str(self.workspace.parent)
        if not self.workspace.exists():
            self.stack.git("clone", "-q", ".", folder)
        if clean:
            self.stack.git("-C", folder, "clean", "-ffdx")
        self.stack.git("-C", folder, "fetch", "-q")
        self.stack.git("-C", folder, "checkout", "-q", "--force", ref)

    def _upload_artifact(self, name, path, overwrite):
        (artifact := self.hub / "runs" / str(self.runs) / name).mkdir(parents=True, exist_ok=overwrite)
        shutil.copy(self.workspace / path, artifact)

    def _download_artifact(self, name):
        shutil.copytree(self.hub / "runs" / str(self.runs) / name, self.workspace, dirs_exist_ok=True)
