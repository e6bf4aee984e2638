"""What a unit's configuration says besides its inputs: its engine, its mocks, its arguments and `prevent_destroy`.

These come from `terragrunt render`, which takes as long as a plan. A setting must be named in a file to be set, so
most units are never rendered. No input is taken from there, since `render` falls back on mocks without a word.
"""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.hcl.module import text_of
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Unit

_OUTPUT = r"""\.\s*outputs\b\s*(?:\.\s*([\w-]+)|\[\s*"([\w-]+)"\s*\])?"""
_REFERENCE = re.compile(rf"""(?:\bdependency\s*\.\s*([\w-]+)\s*)?{_OUTPUT}""")
_WHOLE_DEPENDENCY = re.compile(r"""(?<![\w"/.-])dependency\b(?!\s*(?:"|\.\s*[\w-]+\s*\.))""")
_BLOCK = re.compile(r'^\s*dependency\s+"([^"]+)"', re.MULTILINE)
_COMMENT = re.compile(r"^\s*(?:#|//).*$|\s#[^\"\n]*$", re.MULTILINE)
_ENGINE = re.compile(r"terraform_binary\b.*")
_LITERAL_ENGINE = re.compile(r'terraform_binary\s*=\s*"[^"$%]*"\s*')


class Dependency(NamedTuple):
    """One `dependency` block."""

    name: str
    folder: str
    mocks: dict[str, Any]
    is_never_read: bool  # by `skip_outputs` or `enabled = false`, so its mocks are meant
    merging: str  # how mocks fill in for the outputs that a state lacks, if they do


class Settings:
    """One unit's settings. `render` returns its rendered configuration, or that of a file which it reads."""

    def __init__(self, folder: str, unit: Unit, render: Callable[[str | None], bytes]) -> None:
        self._folder = folder
        self._render = render
        names = (name for name in reversed(unit.files) if name.endswith((".hcl", ".hcl.json")))
        self._texts = {name: _COMMENT.sub("", text_of(Path(name))) for name in names}
        self._text = "\n".join(self._texts.values())

    def mentions(self, *words: str) -> bool:
        """Whether the unit's files have any of these words."""
        return any(word in self._text for word in words)

    @cached_property
    def _rendered(self) -> dict[str, Any]:
        return dict(json.loads(self._render(None)))

    @property
    def engine_lines(self) -> tuple[str, ...] | None:
        """The lines that choose its engine, if all are literal. Units that have the same have the same engine."""
        lines = tuple(_ENGINE.findall(self._text))
        return lines if all(map(_LITERAL_ENGINE.fullmatch, lines)) else None

    @property
    def engine(self) -> str | None:
        """Its `terraform_binary`, if it has one."""
        return (self._rendered.get("terraform_binary") or None) if self.mentions("terraform_binary") else None

    @property
    def prevents_destroy(self) -> bool:
        """Whether it has `prevent_destroy`."""
        return self.mentions("prevent_destroy") and bool(self._rendered.get("prevent_destroy"))

    @cached_property
    def dependencies(self) -> list[Dependency]:
        """Its `dependency` blocks, and those of the files that it reads with `read_terragrunt_config`."""
        found = _dependencies(self._folder, self._rendered)
        for file, text in self._texts.items() if self.mentions("read_terragrunt_config") else ():
            if set(_BLOCK.findall(text)) - {one.name for one in found}:
                found += _dependencies(os.path.dirname(file), json.loads(self._render(file)))
        return found

    def may_read(self, output: str | None = None, dependency: str | None = None) -> bool:
        """Whether its files may read an output, or any, of a dependency, or of any. In doubt, they may."""
        for name, *keys in _REFERENCE.findall(self._text):
            if (not name or dependency in (None, name)) and (output is None or output in keys or not any(keys)):
                return True
        return bool(_WHOLE_DEPENDENCY.search(self._text))

    def mocks_filled_in(self, dependency: Dependency, outputs: Mapping[str, Any]) -> list[str]:
        """Returns the outputs that the unit may read, and that would get a mock's value in whole or in part."""
        if dependency.is_never_read or (outputs and dependency.merging in ("", "no_merge")):
            return []
        is_deep = dependency.merging.startswith("deep")
        lacking = (
            name
            for name, mock in dependency.mocks.items()
            if name not in outputs or (is_deep and _lacks(outputs[name], mock))
        )
        return [name for name in lacking if self.may_read(name, dependency.name)]

    def extra_arguments(self, command: str) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Yields the arguments and the environment variables of each `extra_arguments` block for a command."""
        blocks = (
            (self._rendered.get("terraform") or {}).get("extra_arguments") or {}
            if self.mentions("extra_arguments")
            else {}
        )
        for name in sorted(blocks, key=lambda name: self._text.rfind(f'"{name}"')):
            if command in ((block := blocks[name]).get("commands") or ()):
                optional = filter(os.path.exists, block.get("optional_var_files") or ())
                files = [f"-var-file={path}" for path in (*(block.get("required_var_files") or ()), *optional)]
                yield [*(block.get("arguments") or ()), *files], block.get("env_vars") or {}


def _lacks(real: Any, mock: Any) -> bool:
    if not (isinstance(real, dict) and isinstance(mock, dict)):
        return False
    return any(name not in real or _lacks(real[name], part) for name, part in mock.items())


def _dependencies(folder: str, rendered: dict[str, Any]) -> list[Dependency]:
    return [
        Dependency(
            name,
            os.path.realpath(os.path.join(folder, str(block.get("config_path")))),
            block.get("mock_outputs") or {},
            bool(block.get("skip") or block.get("skip_outputs")) or block.get("enabled") is False,
            block.get("mock_outputs_merge_strategy_with_state")
            or ("shallow" if block.get("mock_outputs_merge_with_state") else ""),
        )
        for name, block in (rendered.get("dependency") or {}).items()
    ]
