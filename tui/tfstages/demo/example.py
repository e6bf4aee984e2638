"""Copies the bundled example to a folder, and edits the copy as the tour goes on."""

import json
import shutil
from pathlib import Path

import yaml

_BUNDLED = Path(__file__).parent
_ONE_SHOT = [{"name": "everything", "description": "No targets: a plain apply", "targets": "rest"}]
_GATE = {"command": "test ! -e rolling-out", "interval": "1s", "timeout": "1h"}


class Example:
    """A working copy of the example, with no stages.yaml yet, and a stages file that applies everything at once."""

    def __init__(self, folder: Path, speed: float = 1) -> None:
        self.folder = folder
        self.stages_file = folder / "stages.yaml"
        self.one_shot_file = folder / "one-shot.yaml"
        self._variables: dict[str, object] = {"seconds_per_resource": round(1.5 / speed, 2)}
        for name in ("main.tf", "shop/main.tf"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(_BUNDLED / name, folder / name)
        self._write(self.one_shot_file, _ONE_SHOT)
        self.set()

    def _write(self, file: Path, stages: object) -> None:
        file.write_text(yaml.safe_dump({"stages": stages}, sort_keys=False))

    def add_stages_file(self) -> None:
        """Copy the example's own stages file, for a demo in which nobody saves the rounds."""
        shutil.copyfile(_BUNDLED / "stages.yaml", self.stages_file)

    def set(self, **variables: object) -> None:
        """Update Terraform variables in the copy's terraform.tfvars.json, keeping the others."""
        self._variables |= variables
        (self.folder / "terraform.tfvars.json").write_text(json.dumps(self._variables))

    def start_slow_rollout(self, release: str) -> None:
        """Set the release, and give the last stage a `wait` gate that fails until `finish_rollout`."""
        self.set(release=release)
        (self.folder / "rolling-out").touch()
        *earlier, last = yaml.safe_load(self.stages_file.read_text(encoding="utf-8"))["stages"]
        self._write(self.stages_file, [*earlier, last | {"wait": [_GATE]}])

    def finish_rollout(self) -> None:
        """Remove the marker file, so that the gate passes on its next try."""
        (self.folder / "rolling-out").unlink(missing_ok=True)


class Rollout:
    """A working copy of the example that has three environments, each a wave of its own."""

    def __init__(self, folder: Path, speed: float = 1) -> None:
        self.folder = folder
        self.stages_file = folder / "stages.yaml"
        self._speed = speed
        folder.mkdir()
        for name in ("main.tf", "healthy.sh"):
            shutil.copyfile(_BUNDLED / "rollout" / name, folder / name)
        self.set_release("2.1", is_watched=False)

    def set_release(self, release: str, *, is_watched: bool = True) -> None:
        """Write the stages file, with the release that every environment is to get."""
        times = {"for": round(6 / self._speed, 2), "interval": round(1 / self._speed, 2)}
        watch = {"watch": {"command": "sh healthy.sh", "failures": 3} | times, "on_failure": "rollback"}
        document = {
            "environments": ["staging", "prod-eu", "prod-us"],
            "backend_config": {"path": "${environment}.tfstate"},
            "vars": {"environment": "${environment}", "release": release},
            "stages": [
                {"name": "cluster", "targets": "terraform_data.cluster"},
                {"name": "apps", "targets": "rest"} | (watch if is_watched else {}),
            ],
        }
        self.stages_file.write_text(yaml.safe_dump(document, sort_keys=False))
