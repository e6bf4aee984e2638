"""The keys that start and cancel jobs."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from msgspec import structs

from tfstages.client import Client
from tfstages.model import commands
from tfstages.model.errors import Stop
from tfstages.model.events import Variable
from tfstages.model.inputs import Source, Sources
from tfstages.model.text import labelled, listing
from tfstages.render.present import FORCE_WARNING, Line
from tfstages.store.layout import StoredJob
from tfstages.ui.feed import CurrentFeed, News
from tfstages.ui.screens.review import Question
from tfstages.ui.screens.run import RunScreen
from tfstages.ui.widgets.prompt import Prompt

T = TypeVar("T")
_BUSY = "A run is live. Wait for it, or cancel it with x."
_READ_ONLY = "That run was started elsewhere, and can only be watched from here."


class ActionScreen(RunScreen):
    """A run screen that can start jobs on the selection, and cancel them. `Console` adds their reviews."""

    def __init__(self, client: Client) -> None:
        super().__init__(CurrentFeed(client.store), str(client.store.folder))
        self._client = client
        self.starting = False
        self.refusal = ""  # why the last job could not be started
        self._cancel_once_started = False
        self._own_job: int | None = None
        self._own_request: tuple[commands.Command, Sources] | None = None  # until that job has ended

    @property
    def is_live(self) -> bool:
        """Whether a job is starting or running."""
        return self.starting or (self.feed.live and self.board.unfinished)

    @property
    def is_watching(self) -> bool:
        """Whether the live job was started elsewhere, and so cannot be steered from here."""
        return self.feed.live and self.board.unfinished and bool(self.feed.job and self.feed.job.control.is_elsewhere)

    def react(self, news: News) -> None:
        """Respond to new events, and note when the job started here has begun its journal."""
        super().react(news)
        board = self.board
        if board.job and self._own_job is not None and board.job.job >= self._own_job:
            self.starting = False

    def tick(self) -> None:
        """Poll the feed, and ask for the variables that the job started here lacked, once nothing else is open."""
        super().tick()
        job, end = self.board.job, self.board.end
        if self._own_request and job and end and job.job == self._own_job and self.is_active and not self.prompt:
            (command, answers), self._own_request = self._own_request, None
            answered = {(source.root, name) for source in answers for name in source.values}
            if wanted := [variable for variable in end.missing if (variable.root, variable.name) not in answered]:
                self._ask_for(wanted, command, answers)
                self.redraw()

    def _ask_for(self, wanted: list[Variable], command: commands.Command, answers: Sources) -> None:
        """Ask for each variable in turn, and then start the command again."""
        if not wanted:
            self.start(command, answers)
            return
        variable, *rest = wanted

        def entered(text: str) -> None:
            self._ask_for(rest, command, (*answers, Source({variable.name: text}, root=variable.root)))

        about = f"{labelled(variable.root, f'var.{variable.name}')} needs a value. {variable.description}".strip()
        label = [("Value (hidden): " if variable.sensitive else "Value: ", "")]
        self.prompt_line.open(Prompt(label, entered, verb="go on", about=about, hidden=variable.sensitive))

    def in_background(
        self, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[str], object] | None = None
    ) -> None:
        """Run `work` on a thread, then pass its result to `then`, or its error message to `failed`.

        The thread is a daemon, so that leaving never waits for a slow disk or backend.
        """
        app, host = self.app, self.host

        def finish(outcome: Future[T]) -> None:
            try:
                result = outcome.result()
            except (Stop, OSError) as error:
                (failed or partial(self.flash, tone="error"))(str(error))
            else:
                then(result)
            host.redraw()

        def run() -> None:
            outcome: Future[T] = Future()
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            if app.is_running:
                self.call_later(finish, outcome)

        threading.Thread(target=run, daemon=True).start()

    def start(self, command: commands.Command, answers: Sources = ()) -> None:
        """Start a job, unless one is running."""

        def started(job: StoredJob) -> None:
            self._own_job, self._own_request = job.number, (command, answers)
            if self._cancel_once_started:
                job.control.cancel()
            self.react(News())

        def failed(text: str) -> None:
            self.starting, self.refusal = False, text
            self.flash(text, "error")

        if self.is_live:
            self.flash(_READ_ONLY if self.is_watching else _BUSY)
            return
        self.starting, self._own_job, self._cancel_once_started, self.refusal = True, None, False, ""
        self.in_background(partial(self._client.start, command, answers), started, failed)

    def _on_resource(self, kind: Callable[..., commands.OnResources]) -> None:
        if (item := self.resources.selection) and item.address:
            self.start(kind(addresses=(item.address,), root=item.root))
        else:
            self.flash("Select a resource first.")

    def _on_stage(self, kind: type[commands.Apply | commands.Rollback | commands.Destroy]) -> None:
        if (item := self.resources.selection) and item.stage:
            command = kind(stage=item.stage)
            # An automatic stage's name is also that of its last round, which is what its line stands for.
            if not isinstance(command, commands.Apply) and item.stage in self.board.rounds:
                command = structs.replace(command, last_round=True)
            self.start(command)
        else:
            self.flash("Select a stage first.")

    @property
    def _is_on_resource(self) -> bool:
        return bool(self.resources.selection and self.resources.selection.address)

    def do_apply(self) -> None:
        """Apply the pending stages."""
        self.start(commands.Apply())

    def do_apply_stage(self) -> None:
        """Apply the selected stage."""
        self._on_stage(commands.Apply)

    def do_apply_with_needs(self) -> None:
        """Apply the selected stage of a graph, with all that it needs."""
        if (item := self.resources.selection) and item.stage and self.board.is_graph:
            self.start(commands.Apply(stage=item.stage, with_needs=True))
        elif self.board.is_graph:
            self.flash("Select a stage first.")

    def do_apply_changed(self) -> None:
        """Apply the roots that differ from their last completed apply."""
        self.start(commands.Apply(changed=True))

    def do_end_watch(self) -> None:
        """Ask whether to end a watch early: the only one, or else that of the selected stage."""
        job, watches, item = self.feed.job, self.board.watches if self.is_live else {}, self.resources.selection
        name = next(iter(watches)) if len(watches) == 1 else item.stage if item else None
        if not (job and watches) or self.is_watching:
            self.flash(_READ_ONLY if self.is_watching else "No watch is under way.")
        elif name is None or name not in watches:
            self.flash(f"Select the stage whose watch is to end: {listing(watches, 4)}.")
        else:
            number = watches[name].watch or 0
            lines = [[Line("The stage then counts as done, and what waits for it goes on.")]]

            def answer(wanted: bool) -> None:
                if wanted:
                    job.control.end_watch(number)

            self.app.push_screen(Question(f"End the watch of stage {name}?", lines, self.header, answer, verb="end it"))

    def do_plan(self) -> None:
        """Plan the stages without applying them."""
        self.start(commands.Plan())

    def do_retry(self) -> None:
        """Retry the selected resource, or else the failed stage."""
        if self._is_on_resource:
            self._on_resource(commands.Retry)
        else:
            self.start(commands.Retry())

    def do_taint(self) -> None:
        """Taint and retry the selected resource."""
        self._on_resource(partial(commands.Retry, taint=True))

    def do_untaint(self) -> None:
        """Untaint the selected resource."""
        self._on_resource(commands.Untaint)

    def do_import(self) -> None:
        """Ask for an object's ID, and import it as the selected resource."""
        row = self.resources.row(self.resources.selection)
        if row is None or row.in_state or self.is_live:
            self.flash(_BUSY if self.is_live else "Select a resource that is not in the state first.")
            return

        def entered(identity: str) -> None:
            if identity.strip():
                self.start(commands.Import(addresses=(row.address,), root=row.root, id=identity.strip()))
            else:
                self.flash("An import needs an ID. Nothing was started.")

        about = f"Import {labelled(row.root, row.address)}. Its provider's documentation gives the form of the ID."
        self.prompt_line.open(Prompt([("ID: ", "")], entered, verb="plan the import", about=about))

    def do_roll_back(self) -> None:
        """Roll back the selected resource or stage."""
        if self._is_on_resource:
            self._on_resource(commands.Rollback)
        else:
            self._on_stage(commands.Rollback)

    def do_roll_back_run(self) -> None:
        """Roll back the whole run."""
        self.start(commands.Rollback(whole_run=True))

    def do_destroy(self) -> None:
        """Destroy the selected stage and what depends on it."""
        self._on_stage(commands.Destroy)

    def do_recover(self) -> None:
        """Recover from an interrupted job or a state fault."""
        self.start(commands.Recover(reset=any(fault.kind == "state lost" for fault in self.board.faults)))

    def do_cancel(self) -> None:
        """Cancel the running job gracefully, or the starting job as soon as it exists."""
        self._cancel_once_started = self.starting
        if (job := self._client.store.live_job()) and job.control.is_elsewhere:
            self.flash(_READ_ONLY)
        elif job:
            job.control.cancel()
        elif not self.starting:
            self.flash("No run is live.")

    def do_force(self) -> None:
        """Ask whether to kill the engine. This is offered only after a graceful cancel."""
        job = self.feed.job
        if not (job and self.is_live and self.board.cancelling) or self.is_watching:
            self.flash("Forcing is for a cancel that does not finish. Cancel with x first.")
            return

        def answer(wanted: bool) -> None:
            if wanted:
                job.control.cancel(force=True)

        lines = [[Line(FORCE_WARNING, "warning")]]
        self.app.push_screen(Question("Force the engine to stop?", lines, self.header, answer, verb="force"))
