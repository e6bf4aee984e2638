"""Plain plans and applies of a random graph, root by root and without tfstages, on a copy of the world."""

import contextlib
import copy
import itertools
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import msgspec

from support.fake_engine import FakeEngines
from support.random_graph_files import name_of, write_roots
from support.random_worlds import World
from tfstages.terraform.cli_engine import CliEngines
from tfstages.terraform.engine import EVERYTHING, EngineSettings, quiet


class Revert(NamedTuple):
    """What came of reverting the files, with renames reversed by `moved` blocks, and one plain apply of each root."""

    trouble: list  # its errors, or else what a plan would still change
    destroyed: set  # IDs


class _Copy:
    """A graph's files in a folder of their own, with copies of the world's states."""

    def __init__(self, world, graph, *, reversing_moves=False):
        stack = copy.copy(world.stack)
        stack.root = Path(tempfile.mkdtemp(prefix="plain-", dir=stack.folder))
        self._engines = FakeEngines() if world.is_fake else CliEngines()
        if world.is_fake:
            self._engines.altered, stack.engines = dict(stack.engines.altered), self._engines
        self.world, self._graph, self._plans = World(stack), graph, itertools.count()
        for root in graph:
            self.world.folder(root).mkdir(exist_ok=True)
            if raw := world.raw(root):
                self.world.put_state(root, raw)
        write_roots(self.world, graph, reversing_moves=reversing_moves)
        self._ready = {}

    def wants_stop(self):
        return False

    def _engine(self, name):
        if name not in self._ready:
            stack, folder = self.world.stack, self.world.folder(name)
            binary = self._engines.find(stack.engine_path, stack.env, str(folder))
            (scratch := folder / "scratch").mkdir()
            data, given = folder / ".terraform", (str(scratch / "given.tfvars.json"),)
            (scratch / "given.tfvars.json").write_text("{}")
            settings = EngineSettings(binary, str(folder), data, "default", stack.env, given, scratch, self)
            engine = self._ready[name] = self._engines.create(settings)
            kinds = {block.kind for block in self._graph[name].blocks.values()}
            assert "module" not in kinds or engine.get(quiet, data).ok
            assert not ("file" in kinds or b"local_file" in self.world.raw(name)) or engine.init(quiet).ok
        return self._ready[name]

    def _plan(self, name):
        """Plans a root with its sources' real outputs. Returns the engine, the plan's file and its errors."""
        engine, root, outputs = self._engine(name), self._graph[name], self.world.stored_outputs()
        taken = {} if root.by_state else root.takes
        given = {key: outputs.get(".".join(source)) for key, source in taken.items()}
        Path(engine.settings.var_files[0]).write_bytes(msgspec.json.encode(given))
        file = engine.settings.scratch / f"{next(self._plans)}.tfplan"
        return engine, file, engine.plan(EVERYTHING, file, quiet).failures()

    def apply(self):
        """Applies each root, upstream first, and returns the first errors."""
        for name in self._graph:
            engine, file, errors = self._plan(name)
            if errors := errors or engine.apply(file, quiet, file.with_suffix(".out"), has_ephemeral=False).failures():
                return [f"{name}: {error.summary}" for error in errors]
        return []

    def pending(self):
        found = {}
        for name in self._graph:
            engine, file, errors = self._plan(name)
            found |= {f"{name}: {error.summary}": "error" for error in errors}
            if not errors:
                plan = engine.show(file)
                found |= {name_of(name, one.address): one.action for one in plan.changes if not _is_only_a_stamp(one)}
                found |= {f"{name}.output.{one.address}": one.action for one in plan.outputs}
        return found


def _is_only_a_stamp(change):
    """Whether a change is to nothing but the value that differs in every plan, and the `output` that repeats it."""
    paths = {found.path for found in change.differences() if found.path[0] != "output"}
    return change.action == "update" and not change.previous and paths == {("input", "stamp")}


@contextlib.contextmanager
def _files_put_back(world):
    files, kept = world.stack.signals / "world", world.stack.folder / "kept-world"
    files.mkdir(exist_ok=True)
    shutil.copytree(files, kept)
    yield
    shutil.rmtree(files)
    kept.rename(files)


def pending(world, graph):
    """Returns the action that plain plans of a graph would take on each resource and output."""
    return _Copy(world, graph).pending()


def revert(world, graph):
    """Tries the rival of a rollback, and leaves the world as it was."""
    with _files_put_back(world):
        plain = _Copy(world, graph, reversing_moves=True)
        trouble = plain.apply() or sorted(plain.pending().items())
        were, are = ({one.id for one in each.stored().values() if not one.file} for each in (world, plain.world))
    return Revert(trouble, were - are)


def deploy(world, graph):
    """Makes the world's first objects, as someone who has not heard of tfstages would."""
    plain = _Copy(world, graph)
    if world.is_fake:
        plain.world.stack.engines.new_id = world.stack.engines.new_id
    assert plain.apply() == []
    for root in graph:
        world.put_state(root, plain.world.raw(root))
