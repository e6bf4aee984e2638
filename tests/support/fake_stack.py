"""A root module whose commands run in this process, on the fake engine, in milliseconds."""

import json

import msgspec

from support.fake_engine import FakeEngines
from support.stack import Stack, full, short
from tfstages.client import prepared, read_estate
from tfstages.config.implied import implied
from tfstages.config.load import load
from tfstages.local.job_control import Answer
from tfstages.model import commands, events
from tfstages.model.commands import Order
from tfstages.model.errors import Stop
from tfstages.render.board import Board
from tfstages.render.summary import heading
from tfstages.runner.perform import job_for, perform
from tfstages.runner.team_records import TeamRecords
from tfstages.store.layout import Store, events_of
from tfstages.store.new_job import new_job

ANY = "any exit code"


class RunnerKilled(BaseException):
    """Raised from a hook of the fake engine, this ends the runner as a kill would."""


def kill():
    raise RunnerKilled


class FakeStack(Stack):
    def __init__(self, folder):
        super().__init__(folder, "fake")
        self.engines = FakeEngines()
        self.settings["env"] = {"SIGNALS": str(self.signals)}
        self.inputs_given = ()  # as by --var
        self.environments = ()  # as by --env
        self.state_file = self.root / "terraform.tfstate"

    def do(self, command, code=0, answers=()):
        """Runs a command, and returns its closing message. `code` is None for a runner that is killed.

        Each of `answers` is for one review: a bool, an address to hold back, or a function that is called first and
        returns either. With None, nobody answers.
        """
        file = self.root / self.file
        stages, script = (
            load(str(file), self.environments) if file.exists() else implied(str(file)),
            list(answers or ()),
        )

        def answer_to(review):
            if answers is None:
                return None
            answer = script.pop(0)
            answer = answer() if callable(answer) else answer
            return Answer(False, "operator", answer) if isinstance(answer, str) else Answer(answer, "operator")

        stages = msgspec.structs.replace(stages, cli_variables=self.inputs_given or stages.cli_variables)
        try:
            stages, command = prepared(stages, command, lambda: self.engines)
        except Stop as refusal:
            assert refusal.code == code or code == ANY, refusal
            return str(refusal)
        with new_job(self.store, stages, command) as (stored, _):
            job = job_for(Order(stages, stored.id, msgspec.to_builtins(command)), self.engines)
            job.stored.control.answer_to = answer_to
            try:
                perform(job)
            except RunnerKilled:
                assert code in (None, ANY)
                if job.sharing.team:  # A kill ends its threads too, and leaves its leases held.
                    job.sharing.team.stop_threads()
            finally:
                job.report.close()
        end, log = job.ledger.end, "\n".join(line.text for line in self.events(events.Log))
        assert code == ANY or (end and end.code) == code, f"{end}\n{log}"
        assert not script, "a review did not come"
        return end and end.message

    def apply(self, code=0, **fields):
        return self.do(commands.Apply(approval="yes", **fields), code)

    def roll_back(self, *names, code=0, **fields):
        """Returns each resource's outcome, by short address. `self.details` has the rest."""
        self.message = self.do(commands.Rollback(approval="yes", addresses=tuple(map(full, names)), **fields), code)
        results = [result for undone in self.events(events.Undone) for result in undone.results]
        self.details = {short(result.address): result.detail for result in results}
        return {short(result.address): result.outcome for result in results}

    def history(self):
        """Each run's number and outcome, newest first, with the team's."""
        stages = load(str(self.root / self.file), self.environments)
        store = Store(stages.path, self.environments)
        if stages.records:
            (records := TeamRecords(stages, self.engines)).refresh()
            store.hidden = set(records.team.unrelated)
            records.send_leftovers()
        facts = (heading(Board(events_of(jobs)), jobs[-1].control.is_alive()) for jobs in store.runs())
        return [(one["run"], one["outcome"]) for one in facts]

    def estate(self):
        stages = load(str(self.root / self.file), self.environments)
        return read_estate(stages, TeamRecords(stages, self.engines) if stages.records else None)

    def raw_state(self):
        file = self.state_file
        return json.loads(file.read_text()) if file.exists() else {}

    def edit_state(self, change):
        """Has someone else change the state: `change` gets each resource's first instance, by name."""
        state = self.raw_state()
        change({resource["name"]: resource["instances"][0] for resource in state["resources"]})
        self.state_file.write_text(json.dumps(state | {"serial": state["serial"] + 1}))

    def steps(self):
        """What each step of the latest job changed, as (stage, short address, …)."""
        return [(step.stage, *map(short, step.changes)) for step in self.events(events.StepStarted) if step.changes]
