"""The screen without a terminal or an engine: journals in, requests out."""

import asyncio
import contextlib
import time
from concurrent.futures import Future

from textual import events as terminal
from textual.keys import _character_to_key

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.findings import Findings
from tfstages.ui.app import StagesApp

STAGES = {"cluster": "Network and control plane", "apps": "What runs on it"}


class Desk:
    """An operator that notes what the screen asks for, and starts nothing."""

    def __init__(self, store):
        self.store = store
        self.requests = []
        self.answers = ()  # that came with the latest request
        self.jobs = []  # functions that each stand in for starting one job, and return it
        self.findings = Findings()

    def stages(self):
        return [events.StageInfo(*stage) for stage in STAGES.items()]

    def start(self, request, answers=()):
        self.requests.append(request)
        self.answers = answers
        if self.jobs:
            return self.jobs.pop(0)()
        raise Refused(f"noted {len(self.requests)}")

    def follow_team(self, warn):
        self.warn_of_team = warn

    def query(self, query):
        answer = Future()
        answer.set_result(self.findings)
        return answer


class Watcher:
    def __init__(self, app, pilot):
        self.app, self.pilot = app, pilot

    def strips(self):
        return self.app.screen._compositor.render_strips()

    def text(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips())

    def line(self, phrase):
        return next(line for line in self.text().split("\n") if phrase in line)

    def hints(self):
        return self.text().split("\n")[-1]

    def selected(self):
        bars = (s.text for strip in self.strips() for s in strip if s.style and s.style.reverse and len(s.text) > 30)
        return next(bars, "")

    async def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.text()
            await asyncio.sleep(0.02)

    async def shows(self, *phrases, without=()):
        def is_shown():
            text = self.text()
            return all(phrase in text for phrase in phrases) and not any(gone in text for gone in without)

        await self.until(is_shown)
        return self.text()

    async def press(self, *keys):
        """All at once, as from a quick typist on a slow link."""
        for key in keys:
            character = key if len(key) == 1 else None
            self.app.post_message(terminal.Key(_character_to_key(key) if character else key, character))
        await self.pilot.pause(0)


@contextlib.asynccontextmanager
async def watching(main, size=(80, 24), **options):
    app = StagesApp(main, **options)
    async with app.run_test(size=size) as pilot:
        yield Watcher(app, pilot)
