"""Roots whose state is in HCP Terraform, or a service like it: a `cloud` block, or the `remote` backend.

There the engine creates a workspace as soon as it reads one that is missing, and a plan can start a remote run.
"""

import dataclasses
import re
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from tfstages.model.errors import BadInput
from tfstages.terraform import diagnostics, syntax
from tfstages.terraform.backend import read_backend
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
    """Reads the root's `cloud` or `backend "remote"` block, if it has one."""
    texts = {file: syntax.text_of(file) for file in syntax.configuration_files(directory, as_read_by=engine)}
    if not any(re.search(r'\bcloud\s*\{|"cloud"\s*:|\bbackend\b[\s":\[{]+remote\b', text) for text in texts.values()):
        return None
    kind, body = "", None
    for file, text in texts.items():
        document = syntax.parse(text, file.suffix == ".json") if "cloud" in text or "backend" in text else {}
        for name, block in syntax.entries(document, "terraform"):
            if name == "cloud":
                kind, body = name, block
            elif name == "backend":
                kind, body = next(((k, b) for k, b in syntax.entries(block) if k != "//"), ("", None))
    if kind not in ("cloud", "remote"):
        return None
    bodies = [body, *(syntax.parse(syntax.text_of(file), file.suffix == ".json") for file in backend_files)]
    chosen = next((found for body in reversed(bodies) if (found := dict(syntax.entries(body, "workspaces")))), {})
    literal = re.fullmatch(r'"?([\w.-]+)"?', str(chosen.get("name") or ""))
    return Hosted(kind, literal[1] if literal else None, chosen.get("prefix") not in (None, "null", '""', ""))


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
