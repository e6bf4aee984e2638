"""Roots whose state is in HCP Terraform, or a service like it: a `cloud` block, or the `remote` backend.

There the engine creates a workspace as soon as it reads one that is missing, and a plan can start a remote run.
"""

import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from tfstages.hcl import module, syntax
from tfstages.hcl.syntax import Block, Expression, Literal
from tfstages.model.errors import BadInput
from tfstages.terraform import diagnostics
from tfstages.terraform.backend import Backend, read_backend
from tfstages.terraform.engine import NOTHING, Engine, quiet
from tfstages.terraform.stream import Transcript


class Hosted(NamedTuple):
    """What the configuration says of its workspaces."""

    type: str  # cloud or remote
    name: str | None  # only if it is a literal
    has_prefix: bool

    @property
    def unusable_workspace(self) -> str:
        """A selection with which the `remote` backend records its settings, and then stops short of any state."""
        return "default" if self.has_prefix else "tfstages~none"


def declared_in(directory: Path, engine: str, backend_files: list[Path]) -> Hosted | None:
    """Reads the root's `cloud` or `backend "remote"` block, if it has one. Raises Unreadable."""
    settings = module.blocks(directory, "terraform", as_read_by=engine)
    blocks = [inner for outer in settings for inner in outer.nested("backend", "cloud")]
    if not blocks or (kind := (*blocks[-1].labels, blocks[-1].type)[0]) not in ("cloud", "remote"):
        return None
    bodies = [blocks[-1], *(module.read_values(file, file.name) for file in backend_files)]
    chosen = next((found for body in reversed(bodies) if (found := _workspaces(body))), {})
    name = chosen.get("name")
    literal = str(name.value) if isinstance(name, Literal) and name.value else None
    return Hosted(kind, literal, chosen.get("prefix") not in (None, Literal(None), Literal("")))


def _workspaces(body: Block) -> dict[str, Expression]:
    """Returns the settings of `workspaces`, which a backend file can write as an argument."""
    found = {name: one.expression for block in body.nested("workspaces") for name, one in block.attributes.items()}
    for part in syntax.walk(body.expression("workspaces") or Literal(None)):
        found |= {str(key.value): value for key, value in syntax.pairs(part) if isinstance(key, Literal)}
    return found


def bound_to(backend: Backend | None) -> Hosted | None:
    """Returns what the configuration said when `init` bound this backend."""
    if backend is None or not backend.is_hosted:
        return None
    workspaces = backend.settings.get("workspaces") or {}
    return Hosted(backend.type, workspaces.get("name"), bool(workspaces.get("prefix")))


def require_workspace(transcript: Transcript) -> None:
    """Raises BadInput if the command failed because the workspace is missing."""
    if diagnostics.lacks_workspace(transcript.failures()):
        error = transcript.failures()[0]
        raise BadInput(
            "The workspace does not exist, or the token cannot see it, and tfstages does not create workspaces. "
            f"Create it with local execution.\n{error.summary}\n{error.detail}".strip()
        )


def check_workspace(engine: Engine) -> None:
    """Stops unless the workspace that the engine is bound to exists and executes locally. Changes nothing.

    The test is a plan of nothing but the backend block, so that no fault of the real configuration can hide the answer.
    """
    backend = read_backend(engine.settings.data_dir)
    if backend is None or not backend.is_hosted:
        return
    with tempfile.TemporaryDirectory(dir=engine.settings.scratch) as name:
        folder = Path(name)
        (folder / "backend.tf.json").write_text(backend.as_override())
        (data := folder / "data").mkdir()
        shutil.copyfile(engine.settings.data_dir / "terraform.tfstate", data / "terraform.tfstate")
        variables = {key: value for key, value in engine.settings.environment.items() if key != "TF_ENCRYPTION"}
        probe = engine.using(
            dataclasses.replace(engine.settings, directory=name, data_dir=data, environment=variables, var_files=())
        )
        require_workspace(probe.plan(NOTHING, folder / "probe.tfplan", quiet, lock=False))
