"""A look at what is deployed, for a screen that has just opened. It takes no lock and is not journalled."""

import tempfile
from pathlib import Path

from tfstages.model import events
from tfstages.model.errors import Stop
from tfstages.model.stages import StagesFile
from tfstages.runner.context import Context
from tfstages.runner.deployment import Deployment
from tfstages.store.layout import Store
from tfstages.terraform.engine import EngineError


def survey(stages: StagesFile) -> list[events.Event]:
    found: list[events.Event] = []
    store = Store(stages.path)
    store.create()
    with tempfile.TemporaryDirectory(prefix="survey-", dir=store.home) as scratch:
        context = Context(stages, Path(scratch), found.append)
        for position, root in enumerate(stages.roots.values()):
            try:
                deployment = Deployment(context, root)
                deployment.connect()
                if deployment.unreadable:
                    raise deployment.unreadable
            except EngineError as error:
                if position == 0:
                    context.report(error.errors[:1], root.label)
            except Stop as error:
                found.append(events.Problem(context.secrets.scrub(str(error)), root=root.label))
    return found
