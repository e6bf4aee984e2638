"""A process that has imported tfstages once, and runs each command, and its runner, in a fork of itself.

A fork has its own arguments, environment, folder, streams and exit code, and begins at the product's own `main`.
It saves only Python's start. The server is a process apart, since a test's has threads and is not safe to fork.
"""

import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import SimpleNamespace

COMMAND, RUNNER = "tfstages.cli.main", "tfstages.runner.__main__"
_SCREEN = ("tfstages.__main__", "tfstages.ui", "tfstages.demo", "tfstages.cli.screen", "tfstages.cli.demo_tour")
_CLOUDS = ("tfstages.terraform.bucket_access", "tfstages.records.blobs.bucket")
_MOST_DESCRIPTORS = 16


@contextmanager
def fork_server(*, with_clouds=False):
    """Yields the address of a new server, which is in this process's network namespace."""
    with tempfile.TemporaryDirectory(prefix="forks-") as folder:  # A socket's path must be short.
        address = os.path.join(folder, "socket")
        command = [sys.executable, "-m", __name__, address, *_SCREEN, *(() if with_clouds else _CLOUDS)]
        env = {"LANG": "C.UTF-8", "PYTHONPATH": str(Path(__file__).parents[1])}
        with subprocess.Popen(command, cwd=folder, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
            assert server.stdout.readline() == b"\n"
            yield address


def run_in_fork(address, module, descriptors, *, arguments=(), cwd, env, is_fake, timeout=None):
    """Runs a module's `main`, and returns its exit code. The first three descriptors become its streams."""
    request = {"module": module, "arguments": list(map(str, arguments)), "cwd": str(cwd), "is_fake": is_fake}
    request["env"] = {name: str(value) for name, value in env.items()}
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        socket.send_fds(connection, [b"\n"], descriptors)
        connection.sendall(json.dumps(request).encode() + b"\n")
        connection.settimeout(timeout)
        with connection.makefile() as answer:
            return int(answer.readline())


def _start_runner(address, is_fake, argv, *, input, stdout, stderr, pass_fds, start_new_session):
    """Stands for `subprocess.run` in tfstages.client."""
    assert argv[-1] == "tfstages.runner" and start_new_session
    with tempfile.TemporaryFile() as order:
        order.write(input)
        order.seek(0)
        descriptors = [order.fileno(), stdout.fileno(), stderr.fileno(), *pass_fds]
        code = run_in_fork(address, RUNNER, descriptors, cwd=os.getcwd(), env=os.environ, is_fake=is_fake)
    return subprocess.CompletedProcess(argv, code)


def _become(address, descriptors, module, arguments, cwd, env, is_fake):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for number, descriptor in enumerate(descriptors[:3]):
        os.dup2(descriptor, number)
        os.close(descriptor)
    sys.stdin, sys.stdout, sys.stderr = (os.fdopen(number, mode, closefd=False) for number, mode in enumerate("rww"))
    sys.argv = ["tfstages", *arguments]
    sys.modules["tfstages.client"].subprocess = SimpleNamespace(run=partial(_start_runner, address, is_fake))
    if is_fake:
        sys.modules["tfstages.terraform.cli_engine"].CliEngines = sys.modules["support.fake_engine"].FakeEngines
        os.fsync = lambda descriptor: None  # Syncing would be most of a command's time.
    sys.modules[module].main()


@contextmanager
def _never_returning():
    """Ends a fork as the interpreter would."""
    code = 1
    try:
        yield
        code = 0
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        try:
            sys.stdout.flush()
            sys.stderr.flush()
        finally:
            os._exit(code)


def _answer(address, connection):
    _, descriptors, _, _ = socket.recv_fds(connection, 1, _MOST_DESCRIPTORS)
    with connection.makefile() as lines:
        request = json.loads(lines.readline())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (child := os.fork()):
        with _never_returning():
            connection.close()
            _become(address, descriptors, **request)
    for descriptor in descriptors:  # Some are a runner's locks.
        os.close(descriptor)
    connection.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _import_all(name, left_out):
    for found in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", []), f"{name}."):
        if found.name not in left_out:
            _import_all(found.name, left_out)


def _serve(address, *left_out):
    """Serves until standard input closes."""
    _import_all("tfstages", left_out)
    importlib.import_module("support.fake_engine")
    gc.freeze()  # A collection in a fork would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print(flush=True)
        while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
            with listener.accept()[0] as connection:
                if not os.fork():
                    with _never_returning():
                        listener.close()
                        _answer(address, connection)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
