"""A Stack whose commands skip Python's start, on a real engine or on the fake one."""

import json
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from support.fork_server import COMMAND, run_in_fork
from support.stack import PATIENCE, Stack, checked, command_line


class ForkedStack(Stack):
    """`run` uses the fork server, unless it is given options for a process. `start` starts the installed command."""

    is_fake = False

    def __init__(self, folder, engine, server):
        super().__init__(folder, engine)
        self._server = server

    def run(self, *arguments, code=0, env=None, **options):
        if options:
            return super().run(*arguments, code=code, env=env, **options)
        words = ["tfstages", *self.flags, *arguments]
        with open("/dev/null") as stdin, tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            ended = run_in_fork(
                self._server,
                COMMAND,
                [stream.fileno() for stream in (stdin, out, err)],
                arguments=words[1:],
                cwd=self.root,
                env=self.env | (env or {}),
                is_fake=self.is_fake,
                timeout=PATIENCE,
            )
            out.seek(0)
            err.seek(0)
            return checked(subprocess.CompletedProcess(words, ended, out.read(), err.read()), code)

    def _forks(self):
        """A fork shows the server's command line and environment, so only its folder tells whose it is."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if self._server in command_line(process) and Path(process.cwd()).is_relative_to(self.folder.resolve()):
                    found.append(process)
        return found

    def processes(self):
        return self._forks() + super().processes()

    def runner(self):
        return super().runner() or min(self._forks(), key=psutil.Process.create_time, default=None)


class FakeEngineStack(ForkedStack):
    """tfstages runs on the fake engine. `engine` and `assert_converged` still ask a real Terraform, on that state."""

    is_fake = True

    def __init__(self, folder, server):
        super().__init__(folder, "terraform", server)

    def start(self, *arguments, **options):
        raise NotImplementedError("The installed command cannot run on the fake engine.")

    def run(self, *arguments, **options):
        result = super().run(*arguments, **options)
        assert "NotImplementedError" not in result.text, result.text  # It would pass for any failure that is expected.
        return result

    def raw_state(self, **options):
        file = self.root / "terraform.tfstate"
        is_plain = file.exists() and not options and not self.workspace
        return json.loads(file.read_text()) if is_plain else super().raw_state(**options)
