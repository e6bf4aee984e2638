"""A root on the PostgreSQL provider with its own server, in a network namespace, for the length of one test."""

import subprocess
from contextlib import closing, contextmanager

from support.namespace import network_namespace
from support.stack import TFSTAGES, Stack, wait_until
from support.tools import prefix, provider_mirror

PROVIDER = """
provider "postgresql" {
  host     = "127.0.0.1"
  username = "tester"
  sslmode  = "disable"
}
"""


class Lab(Stack):
    """A Stack whose commands run in the server's namespace."""

    def __init__(self, folder, engine, enter):
        super().__init__(folder, engine)
        self._enter = enter
        self._programs = prefix("postgresql") / "bin"
        self.env["TF_CLI_CONFIG_FILE"] = str(provider_mirror(folder / "mirror", "postgresql"))
        self.write("provider.tf", PROVIDER)
        # PostgreSQL refuses to run as root; in a user namespace, root can appear as someone else.
        ordinary, data = ("unshare", "--user", "--map-user=1000", "--map-group=1000"), folder / "data"
        setup = ("-D", data, "-U", "tester", "-A", "trust", "--no-sync", "--locale=C", "--encoding=UTF8")
        self.finish(self._spawn(*ordinary, self._programs / "initdb", *setup))
        settings = ("-D", data, "-k", "", "-c", "listen_addresses=127.0.0.1", "-c", "fsync=off")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        self._server = self._spawn(*ordinary, self._programs / "postgres", *settings, **quiet)
        wait_until(lambda: self.sql("select 1", code=None) == ["1"], "PostgreSQL to start")

    def argv(self, *command):
        """Returns a command line that runs this one in the namespace."""
        return [*self._enter, *map(str, command)]

    def _spawn(self, *command, env=None, **options):
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(self.argv(*command), cwd=self.root, env=self.env | (env or {}), **defaults | options)

    def start(self, *arguments, **options):
        """Starts `tfstages` in the namespace."""
        return self._spawn(TFSTAGES, *self.flags, *arguments, **options)

    def engine(self, *arguments, code=0, env=None):
        """Runs the engine itself in the namespace."""
        return self.finish(self._spawn(self.engine_path, *arguments, env=env), code)

    def sql(self, statement, database="postgres", code=0):
        """Returns the rows that the server answers with, their columns joined by `|`."""
        address = f"postgres://tester@127.0.0.1/{database}"
        return self.finish(self._spawn(self._programs / "psql", address, "-qAtc", statement), code).stdout.splitlines()

    def close(self):
        """Ends the server, which must be asked so that it frees its shared memory, and then all else."""
        self._server.send_signal(2)
        self._server.wait()
        super().close()


@contextmanager
def postgresql_lab(folder, engine):
    """Yields a Lab whose root has only the provider's block. `engine` is a key of tools.ENGINES."""
    with network_namespace() as enter, closing(Lab(folder, engine, enter)) as lab:
        yield lab
