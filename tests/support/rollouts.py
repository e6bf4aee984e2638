"""One root in several environments, each with a state of its own."""

import json
from contextlib import contextmanager

from support.estates import output
from support.stack import data, run_on_create
from tfstages.model import commands, events

WAVES = ["dev", "staging", ["eu", "us"]]
HEALTHY = "test ! -e $SIGNALS/sick-$TFSTAGES_ENVIRONMENT"


class Rollout:
    """Its stages are `base`, and `apps` for the rest. The creation of `job` fails while `broken-ENVIRONMENT` stands."""

    def __init__(self, stack, waves=WAVES, top=None, **apps):
        self.stack, self.waves, self.top, self.apps = stack, waves, top or {}, apps
        self.names = [name for wave in waves for name in ([wave] if isinstance(wave, str) else wave)]
        self.states = stack.signals.parent / "states"
        self.states.mkdir(exist_ok=True)
        for name in self.names:
            stack.write(f"{name}.tfvars", f'environment = "{name}"\n')
        self.release(1)
        self.write_stages()

    def write_stages(self):
        settings = {"backend_config": {"path": f"{self.states}/${{environment}}"}, "var_files": "${environment}.tfvars"}
        self.stack.stages(
            {"environments": self.waves} | settings | self.top, base="base", apps={"targets": "rest"} | self.apps
        )

    def release(self, number, *more, base=1, runs_job=True):
        self.stack.configure(
            'terraform {\n  backend "local" {}\n}',
            'variable "environment" {}',
            'variable "size" { default = 1 }',
            data("base", input=base),
            data("web", input=f"[{number}, var.size, terraform_data.base.id]"),
            data(
                "job",
                run_on_create("test ! -e $SIGNALS/broken-${var.environment}"),
                input="terraform_data.web.input[0]",
                triggers_replace=number if runs_job else 1,
            ),
            output("release", number),
            *more,
        )

    def raw(self, name):
        file = self.states / name
        return file.read_bytes() if file.exists() else b""

    def inputs(self, name):
        resources = json.loads(self.raw(name) or "{}").get("resources", ())
        return {
            one["name"]: one["instances"][0]["attributes"]["input"]["value"] for one in resources if one["instances"]
        }

    def releases(self):
        """The release that each environment runs, by its own state."""
        return {name: self.inputs(name).get("web", [None])[0] for name in self.names}

    @contextmanager
    def only(self, *names):
        """Commands get --env for each of these, and must leave the other environments' states as they are."""
        before = {name: self.raw(name) for name in self.names if names and name not in names}
        self.stack.environments = names
        try:
            yield self.stack
        finally:
            self.stack.environments = ()
        assert {name: self.raw(name) for name in before} == before

    def run(self, kind, *names, code=0, **fields):
        with self.only(*names) as stack:
            return stack.do(getattr(commands, kind.title())(approval="yes", **fields), code)

    def cells(self):
        return {cell.stage: cell for cell in self.stack.estate().cells}

    def said(self):
        """What each review of the latest job said of the rollout, by stage."""
        reviews = (event.review for event in self.stack.events(events.ReviewOpened | events.Previewed))
        return {review.stage: review.rollout for review in reviews if review.changes}


def opened(stack):
    return sorted(event.root for event in stack.events(events.Connected))
