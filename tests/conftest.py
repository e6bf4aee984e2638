import os
from collections import Counter

import hypothesis
import pytest

from support import backends
from support.engines import ENGINES, engine_for
from support.fake_stack import FakeStack
from support.fork_server import fork_server
from support.forked_stack import FakeEngineStack, ForkedStack
from support.stack import Stack
from support.tools import provider_mirror
from support.variants import long_but

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
for relay in ("SSH_CONNECTION", "TMUX", "STY", "ZELLIJ"):  # They would change the keys that approve.
    os.environ.pop(relay, None)

# A random test would also pass if every case were refused. So of its cases, this share must end well.
MUST_SUCCEED = {
    "rollback of one root": ("case: all back", 0.9),
    "rollback of a graph": ("case: all back", 0.8),  # A tenth meet the limit on baselines from git.
    "return to a run": ("case: all back", 0.9),
    "rollback, on real engines": ("case: all back", 0.9),
    "only what changed": ("case: nothing left", 0.9),
    "staged beside plain": ("case: the same", 0.9),
    "rounds beside plain": ("case: the same", 0.8),
}
_FEWEST_CASES_TO_JUDGE = 10


@pytest.fixture(scope="session")
def forks():
    with fork_server(with_clouds=bool(os.environ.get("TFSTAGES_TEST_BUCKETS"))) as address:
        yield address


@pytest.fixture
def make_stack(tmp_path, request):
    made, option, marker = [], request.config.getoption, request.node.get_closest_marker

    def make(engine, folder="stack"):
        if option("installed") or marker("installed"):
            made.append(Stack(tmp_path / folder, engine))
        elif marker("fake_engine") and not option("engine"):
            made.append(FakeEngineStack(tmp_path / folder, request.getfixturevalue("forks")))
        else:
            made.append(ForkedStack(tmp_path / folder, engine, request.getfixturevalue("forks")))
        return made[-1]

    yield make
    for stack in made:
        stack.close()


@pytest.fixture
def fake(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)  # Syncing would be most of a test's time.
    stack = FakeStack(tmp_path / "stack")
    monkeypatch.setenv("SIGNALS", str(stack.signals))
    return stack


@pytest.fixture
def engine_name(request):
    return engine_for(request.node)


@pytest.fixture
def stack(engine_name, make_stack):
    return make_stack(engine_name)


@pytest.fixture
def one_stack(make_stack):
    """For behaviour that does not depend on the engine."""
    return make_stack("tofu")


@pytest.fixture(scope="session")
def providers(tmp_path_factory):
    """Environment in which the local, random and tls providers install from disk."""
    return {"TF_CLI_CONFIG_FILE": str(provider_mirror(tmp_path_factory.mktemp("mirror"), "local", "random", "tls"))}


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with backends.postgres(tmp_path_factory.mktemp("postgres")) as server:
        yield server


@pytest.fixture
def http_backend():
    with backends.http_backend() as server:
        yield server


def pytest_addoption(parser):
    parser.addoption("--engine", choices=ENGINES, help="run the end-to-end tests on this engine, instead of in turns")
    parser.addoption("--installed", action="store_true", help="start the installed command each time, and no fork")
    parser.addoption("--beside-plain", action="store_true", help="also put a plain apply through each fault")
    parser.addoption("--cases", metavar="N or FIRST:END", help="seeds for the random tests")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_engines") and "engine_name" in metafunc.fixturenames:
        metafunc.parametrize("engine_name", long_but(ENGINES, [engine_for(metafunc.definition)]))
    if "seed" in metafunc.fixturenames:
        asked = metafunc.config.getoption("cases")
        first, _, end = (asked or str(metafunc.module.CASES)).rpartition(":")
        seeds = range(int(first or 0), int(end))
        metafunc.parametrize(
            "seed", seeds if asked else long_but(seeds, getattr(metafunc.module, "USUAL_SEEDS", seeds))
        )


def pytest_collection_modifyitems(config, items):
    items.sort(key=lambda item: "lab" not in item.fixturenames)  # The longest must not be the last to start.


def pytest_xdist_auto_num_workers():
    """One more than the cores, since a test often waits."""
    return os.cpu_count() + 1


def _totals(reporter):
    """Adds up what the random tests counted."""
    totals = Counter()
    for report in reporter.stats.get("passed", ()):
        for name, counts in report.user_properties:
            totals.update({f"{name}: {key}": number for key, number in counts.items()})
    return totals


def _shortfalls(totals):
    for name, (success, share) in MUST_SUCCEED.items():
        cases, good = (
            sum(n for key, n in totals.items() if key.startswith(f"{name}: {kind}")) for kind in ("case:", success)
        )
        if cases >= _FEWEST_CASES_TO_JUDGE and good < share * cases:
            yield f"FAILED {name}: only {good} of {cases} cases succeeded, and {share:.0%} must"


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if not hasattr(session.config, "workerinput") and any(_shortfalls(_totals(reporter))):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_terminal_summary(terminalreporter):
    totals = _totals(terminalreporter)
    for name, number in sorted(totals.items()):
        terminalreporter.write_line(f"{number:>6}  {name}")
    for line in _shortfalls(totals):
        terminalreporter.write_line(line, red=True)
