"""The single executable, on real engines, with no Python on PATH. TFSTAGES_TEST_EXECUTABLE names one that is built."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.namespace import network_namespace
from support.stack import Stack, command_line, data, fails_while, held_until, run_on_create, wait_until
from support.terminal import Terminal
from support.tools import azurite_command, engine_path

pytestmark = pytest.mark.long

REPOSITORY = Path(__file__).parents[2]
PROGRAMS = ("sh", "env", "git", "sleep", "touch")
HOSTS_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    if given := os.environ.get("TFSTAGES_TEST_EXECUTABLE"):
        return Path(given).resolve()
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, REPOSITORY / "release" / "executable.py", folder], check=True)
    (file,) = folder.iterdir()
    return file


@pytest.fixture
def executable(built, tmp_path, monkeypatch):
    """A copy, in the one folder that is on PATH beside the engine's. Every command of a stack starts it."""
    (folder := tmp_path / "bin").mkdir()
    for name in PROGRAMS:
        (folder / name).symlink_to(shutil.which(name))
    copy = Path(shutil.copy(built, folder / "tfstages"))
    for module in ("stack", "terminal"):
        monkeypatch.setattr(f"support.{module}.TFSTAGES", str(copy))
    return copy


@pytest.fixture
def unpacked(tmp_path):
    """Lists the folders that the executable has unpacked itself into."""
    (folder := tmp_path / "tmp").mkdir()
    return lambda: list(folder.glob("_MEI*"))


@pytest.fixture
def make_stack(executable, unpacked, tmp_path):
    made = []

    def make(engine, folder="stack"):
        made.append(stack := Stack(tmp_path / folder, engine))
        path = [executable.parent, Path(stack.engine_path).parent]
        assert not [file for one in path for file in one.glob("*py*")]
        stack.env |= {"PATH": os.pathsep.join(map(str, path)), "TMPDIR": str(tmp_path / "tmp")}
        return stack

    yield make
    try:
        wait_until(lambda: not any(stack.processes() for stack in made), "every process to end", patience=20)
        assert unpacked() == []
    finally:
        for stack in made:
            stack.close()


def slow_first_stage(stack):
    stack.configure(data("slow", run_on_create("echo early-line"), held_until("go")), data("later"))
    stack.stages(one="slow", two="later")


def test_it_has_the_version_the_demo_and_the_parser(one_stack):
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    assert one_stack.run("--version").stdout == f"tfstages, version {version}\n"
    assert "3 stages" in one_stack.run("demo", "--speed", "100").text
    one_stack.configure(data("a"))
    one_stack.stages(one="a")
    assert "0 errors" in one_stack.run("check").stdout


def test_it_applies_fails_and_rolls_back(stack):
    stack.configure(data("a", input='"café"'), data("b"))
    stack.stages(one="a", two="rest")
    del stack.env["LANG"]  # as under cron
    stack.commit()
    assert "café" in stack.apply().text
    stack.assert_converged()

    stack.configure(data("a", input=2), data("b"), data("bad", fails_while("broken")))
    stack.signal("broken")
    stack.apply(code=1)
    assert stack.roll_back("--run") == {"a": "restored", "bad": "removed"}
    stack.git("checkout", ".")
    stack.assert_converged()


def test_the_screen_applies_and_reads_the_state(one_stack):
    (stack := one_stack).configure(data("a", input='"shown"'))
    stack.stages(one="a")
    with Terminal.of(stack, columns=120, lines=40) as terminal:
        terminal.wait_for("Nothing has been changed")
        terminal.press("a", "create terraform_data.a")
        terminal.press("y", "1 stage done")
        terminal.press("j\r", "Attributes", 'output = "shown"')
        terminal.press("q", without=["Attributes"])
        terminal.type("q")
        assert terminal.wait_for_exit() == 0
    stack.assert_converged()


def test_a_detached_run_keeps_its_files_and_the_screen_attaches(one_stack, unpacked):
    slow_first_stage(stack := one_stack)
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    assert len(unpacked()) == 1
    with Terminal.of(stack) as terminal:
        terminal.wait_for("terraform_data.slow", "early-line")
        stack.signal("go")
        terminal.wait_for("2 stages done")
        terminal.hang_up()
        terminal.wait_for_exit()
    stack.assert_converged()


def test_a_run_survives_a_hangup_and_rolls_its_failure_back(stack, unpacked):
    slow_first_stage(stack)
    stack.stages(one="slow", two={"targets": "rest", "on_failure": "rollback", "after": "false"})
    with Terminal.of(stack, "apply", "--yes") as terminal:
        stack.wait_for_signal("go-reached")
        assert terminal.process.pid not in [parent.pid for parent in stack.runner().parents()]
        terminal.hang_up()
        terminal.wait_for_exit()
    assert len(unpacked()) == 1
    stack.signal("go")
    assert stack.wait_for_end().code == 1
    assert stack.store.latest_job().control.crash_output.read_text() == ""
    assert set(stack.state()) == {"slow"}
    assert [stage.status for stage in stack.board().stages.values()] == ["done", "rolled back"]


def test_a_run_survives_an_upgrade(one_stack, executable):
    (stack := one_stack).configure(data("a"))
    before = "touch $SIGNALS/go-reached; until test -e $SIGNALS/go; do sleep 0.02; done"
    # The runner imports its matcher of globs only when it needs it, which is after `before`.
    stack.stages({"checkpoint_exclude": ["*.png"]}, one={"targets": "a", "before": before})
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    executable.unlink()
    executable.write_text("another version")
    stack.signal("go")
    assert stack.wait_for_end().code == 0
    stack.assert_converged()


def test_ctrl_c_and_sigterm_cancel(one_stack):
    slow_first_stage(stack := one_stack)
    for interrupt in (lambda terminal: terminal.type("\x03"), lambda terminal: terminal.process.terminate()):
        with Terminal.of(stack, "apply", "--yes") as terminal:
            stack.wait_for_signal("go-reached")
            interrupt(terminal)
            assert terminal.wait_for_exit() == 130
        stack.clear("go-reached")
        assert stack.state()["slow"]["tainted"]


def test_a_killed_runner_frees_its_lock_and_is_recovered(one_stack):
    slow_first_stage(stack := one_stack)
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    both = [process for process in stack.processes() if "tfstages.runner" in command_line(process)]
    (runner,) = (process for process in both if process.parent() in both)  # The other is its launcher.
    runner.kill()
    stack.signal("go")
    assert stack.wait_for_end() is None
    stack.run("recover", "--yes")
    stack.apply()
    stack.assert_converged()


def test_a_colleague_rolls_back_from_encrypted_records_in_a_folder(make_stack, http_backend, tmp_path):
    ana, ben = clones = [make_stack("tofu", name) for name in ("ana", "ben")]
    (records := tmp_path / "records").mkdir()
    for stack in clones:
        stack.env["TFSTAGES_RECORDS_KEY"] = "the team's passphrase"
        stack.configure(http_backend.block(), data("a"))
        stack.stages({"records": str(records)}, one="a")
    ana.apply()
    blobs = [file.read_bytes() for file in records.rglob("*") if file.is_file()]
    assert blobs and not any(b"terraform_data" in blob for blob in blobs)
    ben.run("history", env={"TFSTAGES_RECORDS_KEY": "another"}, code=3)
    assert ben.roll_back() == {"a": "removed"}
    ana.engine("init")
    assert ana.state() == {}


@pytest.mark.parametrize("libraries", [{}, {"LD_LIBRARY_PATH": "/opt/one:/opt/two"}], ids=["unset", "set"])
def test_children_get_the_users_environment(one_stack, executable, libraries):
    def recorded(name):
        return f"env > $SIGNALS/{name}.env"

    stack = one_stack
    (git := executable.parent / "git").unlink()
    for name, file, real in (("git", git, shutil.which("git")), ("engine", stack.folder / "tofu", stack.engine_path)):
        file.write_text(f'#!/bin/sh\n{recorded(name)}\nexec {real} "$@"\n')
        file.chmod(0o755)
    stack.configure(data("a", run_on_create(recorded("provisioner"))))
    hooks = {name: recorded(name) for name in ("before", "after", "wait")}
    stack.stages({"binary": str(stack.folder / "tofu")}, one={"targets": "a"} | hooks)
    stack.commit()
    stack.clear("git.env")
    stack.apply(env=libraries)

    for name in ("engine", "provisioner", "git", *hooks):
        text = (stack.signals / f"{name}.env").read_text()
        found = dict(line.partition("=")[::2] for line in text.splitlines())
        assert "_MEI" not in text, name
        assert {key: found[key] for key in found if key.startswith(("LD_", "_PYI", "PY", "SSL_"))} == libraries, name
        assert found["PATH"] == stack.env["PATH"], name


def test_records_in_each_cloud_trusting_only_the_hosts_authorities(built, tmp_path):
    """Runs the whole runs of `tests/buckets`, with the stand-ins' certificate where the host keeps its own."""
    azurite_command()  # Nothing can be downloaded in there.
    for name in ("terraform", "tofu"):
        engine_path(name)
    as_the_hosts = f'mount --bind "$SSL_CERT_FILE" {HOSTS_AUTHORITIES} && unset SSL_CERT_FILE && exec "$@"'
    (command := tmp_path / "tfstages").write_text(
        f"#!/bin/sh\nexec unshare --mount sh -c '{as_the_hosts}' sh {built} \"$@\"\n"
    )
    command.chmod(0o755)
    inner = f"import sys, pytest, support.stack; support.stack.TFSTAGES = {str(command)!r}; sys.exit(pytest.main())"
    options = ["-q", "-n0", "-p", "no:cacheprovider", "--installed", f"--basetemp={tmp_path / 'in'}"]
    with network_namespace() as enter:
        done = subprocess.run(
            [
                *enter,
                "env",
                "TFSTAGES_TEST_BUCKETS=1",
                sys.executable,
                "-c",
                inner,
                *options,
                "buckets/test_whole_runs.py",
            ],
            cwd=REPOSITORY / "tests",
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
