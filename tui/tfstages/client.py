"""What both front ends use to start a job or query the state. They follow, answer and cancel through `StoredJob`."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Lock, Thread
from typing import TYPE_CHECKING

import msgspec

from tfstages.config.implied import implied, may_share
from tfstages.local import detaching
from tfstages.local.files import open_private
from tfstages.model import events, selection
from tfstages.model.commands import Command, Destroy, Order, Recover, names_in
from tfstages.model.errors import BadInput, Failed, Refused, Stop
from tfstages.model.estate import EstateView
from tfstages.model.findings import Findings, Query
from tfstages.model.first_plan import FirstPlan
from tfstages.model.inputs import Sources, overlaid
from tfstages.model.stages import StagesFile
from tfstages.model.text import listing
from tfstages.store.layout import Store, StoredJob
from tfstages.store.new_job import new_job, stage_infos

if TYPE_CHECKING:
    from tfstages.runner.team_records import TeamRecords
    from tfstages.terraform.engine import Engines
    from tfstages.terraform.outputs import Output

_REFRESH_SECONDS = 1.5


def with_values(stages: StagesFile, cli_variables: Sources, *, checks: bool = True) -> StagesFile:
    """Returns the stages file with these values for variables on top. Raises BadInput for one that no root takes."""
    if not cli_variables:
        return stages
    from tfstages.terraform import inputs

    stages = msgspec.structs.replace(stages, cli_variables=overlaid(stages.cli_variables, cli_variables))
    if checks:
        inputs.check(stages)
    return stages


def read_outputs(stages: StagesFile, root: str | None) -> "tuple[dict[str, dict[str, Output]], list[str]]":
    """Returns the outputs of one root or of all, by label and not masked, and warnings."""
    from tfstages.runner import state_query
    from tfstages.terraform.cli_engine import CliEngines

    typed = (
        [os.path.normpath(os.path.join(one, root)) for one in ("", *stages.environments)] if root is not None else []
    )
    labels = [label for label in stages.roots if root is None or os.path.normpath(label) in typed]
    if not labels:
        known = listing(label or "." for label in stages.roots)
        raise BadInput(f"{stages.shown_as} has no root {root}. Choose from: {known}")
    return state_query.read_outputs(stages, labels, CliEngines())


def first_plans(stages: StagesFile) -> tuple[dict[str, FirstPlan], list[str]]:
    """Returns the engine's plan of each root that can be planned as it stands, by label, and warnings."""
    from concurrent.futures import ThreadPoolExecutor

    from tfstages.runner import first_plan
    from tfstages.terraform.cli_engine import CliEngines

    def ask(label: str) -> tuple[FirstPlan | None, str]:
        return first_plan.ask(stages, stages.roots[label], CliEngines())

    with ThreadPoolExecutor(stages.roots_at_once) as pool:
        # One at a time needs no thread, which Ctrl-C would have to wait for.
        answers = dict(
            zip(stages.roots, (pool.map if stages.roots_at_once > 1 else map)(ask, stages.roots), strict=True)
        )
    return {label: plan for label, (plan, _) in answers.items() if plan}, [
        f"The engine could not plan {label or 'the root'}, so only its files were read. {cause}"
        for label, (_, cause) in answers.items()
        if cause
    ]


def team_records(stages: StagesFile) -> "TeamRecords":
    """Connects to a stages file's shared records."""
    from tfstages.runner.team_records import TeamRecords
    from tfstages.terraform.cli_engine import CliEngines

    return TeamRecords(stages, CliEngines())


def _real_engines() -> "Engines":
    from tfstages.terraform.cli_engine import CliEngines

    return CliEngines()


def prepared(
    stages: StagesFile, command: Command, engines: "Callable[[], Engines]" = _real_engines
) -> tuple[StagesFile, Command]:
    """Returns the stages and the command as a runner is to get them, once the team's newest jobs are here."""
    stages, command = selection.narrowed(stages, command)
    estate = None
    if stages.records:
        from tfstages.runner.team_records import catch_up

        estate = catch_up(stages, command, engines())
    if isinstance(command, Destroy | Recover):
        from tfstages.estate import departed
        from tfstages.estate.records import Estate

        store = Store(stages.path)
        estate = estate or Estate(stages, store)
        if isinstance(command, Recover):
            return departed.beside(
                estate, stages, {key for job in store.interrupted_jobs() for key in job.deployments}
            ), command
        if command.stage and (gone := departed.named(estate, stages, names_in(command.stage))):
            return gone, msgspec.structs.replace(command, stage=tuple(stage.name for stage in gone.stages))
        if not stages.has_auto:
            stages.matching(names_in(command.stage))
        selection.require_environment(stages)
    return stages, command


def read_estate(stages: StagesFile, records: "TeamRecords | None" = None) -> EstateView:
    """Returns how each stage stands, by this machine's records and those of the team's that are given."""
    from tfstages.estate.records import Estate
    from tfstages.estate.view import view_of

    store = records.store if records else Store(stages.path)
    return view_of(records.estate if records else Estate(stages, store), stages, store)


def start(stages: StagesFile, command: Command) -> StoredJob:
    """Starts a detached runner for a command, and returns its job. Raises Refused if another is live."""
    stages, command = prepared(stages, command)
    store = Store(stages.path)
    try:
        with (
            new_job(store, stages, command) as (job, locks),
            open(open_private(job.control.crash_output), "wb") as crash,
        ):
            subprocess.run(
                [sys.executable, "-P", "-m", "tfstages.runner"],
                input=msgspec.json.encode(Order(stages, job.id, msgspec.to_builtins(command))),
                stdout=crash,
                stderr=crash,
                pass_fds=locks,
                **detaching.spawn_options(),
            )
    except OSError as error:
        raise Refused(f"Cannot keep records in {store.base}: {error.strerror}. Nothing was changed.") from None
    return job


def keep_refreshing(connect: "Callable[[], TeamRecords]", warn: Callable[[str], object], view: Store) -> None:
    """Downloads new journals every few seconds, for as long as the process lives. `warn` gets each new failure."""

    def run() -> None:
        records, last_failure = None, ""
        while True:
            try:
                records = records or connect()
                records.refresh()
                view.hidden = records.team.unrelated
                last_failure = ""
            except (Stop, OSError) as error:
                records = None  # The key, or a login, may have changed.
                if last_failure != (last_failure := str(error)):
                    warn(last_failure)
            time.sleep(_REFRESH_SECONDS if records else 5 * _REFRESH_SECONDS)

    Thread(target=run, daemon=True).start()


def write_new(file: str, text: str) -> None:
    """Writes a stages file. Raises Refused if there is one already."""
    try:
        with open(file, "x", encoding="utf-8") as stages_file:
            stages_file.write(text)
    except FileExistsError:
        raise Refused(f"{file} exists, and is never overwritten. Name another file with -f.") from None


class Client:
    """All that the screen does besides reading journals. It reads the stages file afresh for each action."""

    def __init__(
        self,
        stages_file: str,
        cli_variables: Sources = (),
        *,
        may_imply: bool = False,
        environments: tuple[str, ...] = (),
    ) -> None:
        """With `may_imply`, the stages are found automatically for as long as there is no file."""
        self._file = stages_file
        self._may_imply = may_imply
        self._cli_variables = cli_variables
        self._environments = environments
        self.store = Store(stages_file, environments)
        self._queries: list[Future[Findings]] = []
        self._starting = Lock()

    @property
    def has_no_file(self) -> bool:
        """Whether the stages are found automatically."""
        return self._may_imply and not os.path.lexists(self._file)

    def _load(self) -> StagesFile:
        from tfstages.config.load import load  # YAML is slow to import, and attaching to a live run needs none

        stages = implied(self._file) if self.has_no_file else load(self._file, self._environments)
        if not self._cli_variables:
            return stages
        from tfstages.terraform.inputs import read_again

        return with_values(stages, read_again(self._cli_variables))

    def stages(self) -> list[events.StageInfo]:
        """Returns the stages that the file now lists."""
        return stage_infos(self._load())

    def estate(self) -> tuple[EstateView, str]:
        """Returns how each stage stands, and a warning if that is without the team's records."""
        stages = self._load()
        try:
            return read_estate(stages, team_records(stages) if stages.records else None), ""
        except Stop as error:
            return read_estate(stages), f"{error} This is only what this machine has."

    def start(self, command: Command, answers: Sources = ()) -> StoredJob:
        """Starts a job, with the values that the operator was asked for."""
        with self._starting:
            return start(with_values(self._load(), answers), command)

    def follow_team(self, warn: Callable[[str], object]) -> None:
        """Keeps the team's journals up to date in the background, if the stages file shares its records."""
        with contextlib.suppress(Stop):  # The screen reports a wrong stages file.
            if may_share(self._file) and (stages := self._load()).records:
                keep_refreshing(lambda: team_records(stages), warn, self.store)

    def finish(self) -> None:
        """Waits for what was begun in the background, and starts no job after that."""
        self._starting.acquire()
        wait(self._queries)

    def query(self, query: Query) -> Future[Findings]:
        """Starts reading the state in another process, and returns the future answer."""
        order = msgspec.json.encode((self._load(), query))
        command = [sys.executable, "-P", "-m", "tfstages.runner.state_query"]
        # A trace could quote the state, and a hang-up must not cut an `init` short.
        return self._expect(
            lambda: (
                subprocess.run(
                    command, input=order, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
                ).stdout
            )
        )

    def inventory_at_once(self, stages: StagesFile) -> Future[Findings]:
        """Starts reading the inventory in a fork, which saves a start-up. It is safe only before there are threads."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os.setsid()
                os.close(reading)
                for descriptor in range(3):
                    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
                from tfstages.runner.state_query import answer
                from tfstages.terraform.cli_engine import CliEngines

                with open(writing, "wb") as pipe:
                    pipe.write(msgspec.json.encode(answer(stages, Query("inventory"), CliEngines())))
            finally:
                os._exit(0)
        os.close(writing)

        def read() -> bytes:
            with open(reading, "rb") as pipe:
                content = pipe.read()
            os.waitpid(child, 0)
            return content

        return self._expect(read)

    def _expect(self, read: Callable[[], bytes]) -> Future[Findings]:
        future: Future[Findings] = Future()
        self._queries = [*(other for other in self._queries if not other.done()), future]

        def collect() -> None:
            try:
                future.set_result(msgspec.json.decode(read(), type=Findings))
            except (msgspec.DecodeError, OSError):
                future.set_exception(Failed("The state could not be read. A plan, with p, may say why."))

        Thread(target=collect, daemon=True).start()
        return future

    def save_stages(self, text: str) -> None:
        """Saves this text as the stages file, unless there is one."""
        write_new(self._file, text)
