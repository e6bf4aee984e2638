"""What can be told without parsing a stages file, such as the one automatic stage of a root that has none."""

import os
from collections.abc import Sequence
from pathlib import Path

from tfstages.model.errors import BadInput
from tfstages.model.rounds import WHOLE
from tfstages.model.stages import Root, Stage, StagesFile
from tfstages.model.text import listing

DEFAULT_FILE = "stages.yaml"
CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")


def is_bare_root(shown_as: str) -> bool:
    """Whether this stages file is missing, and would be in a root module or in a folder of Terragrunt units."""
    folder = os.path.dirname(os.path.abspath(shown_as))
    if os.path.lexists(shown_as) or not os.path.isdir(folder):
        return False
    return _has_configuration(folder) or _is_terragrunts(folder)


def _has_configuration(folder: str) -> bool:
    return any(name.endswith(CONFIGURATION) for name in os.listdir(folder))


def _is_terragrunts(folder: str) -> bool:
    """Whether a folder is a unit, or has units below it and no configuration of its own."""
    if _has_configuration(folder):
        return any(
            name.startswith("terragrunt.") and name.endswith((".hcl", ".hcl.json")) for name in os.listdir(folder)
        )
    from tfstages.terragrunt.discovery import has_units  # slow to import

    return has_units(folder)


def implied(shown_as: str) -> StagesFile:
    """Returns the stages of a bare root. They keep their records under the file's name, so saving one loses none."""
    folder, name = Path(os.path.abspath(shown_as)).parent.resolve(), os.path.basename(shown_as)
    if _is_terragrunts(str(folder)):
        from tfstages.config.units import stages_of_units

        return StagesFile(str(folder / name), shown_as, *stages_of_units(str(folder), {}), terragrunt=str(folder))
    stage = Stage(WHOLE, (), description="Everything in this folder", auto=WHOLE)
    binary = "tofu" if _is_opentofus(folder) else None
    return StagesFile(str(folder / name), shown_as, {"": Root("", str(folder))}, (stage,), binary, is_implied=True)


def _is_opentofus(folder: Path) -> bool:
    """Whether OpenTofu has been used here. Terraform would rewrite the providers in its lock file and its state."""
    lock = folder / ".terraform.lock.hcl"
    locked = lock.read_bytes() if lock.is_file() else b""
    is_locked = b'"registry.opentofu.org/' in locked and b'"registry.terraform.io/' not in locked
    return is_locked or any(name.endswith((".tofu", ".tofu.json")) for name in os.listdir(folder))


def refuse_beside_other_files() -> None:
    """Raises BadInput if a stages file of another name is here, whose workspace or `protect` would be missed."""
    for file in sorted((*Path().glob("*.yaml"), *Path().glob("*.yml"))):
        # A GitLab pipeline has `stages` too, but no `targets`.
        if file.is_file() and b"stages:" in (content := file.read_bytes()) and b"targets:" in content:
            without = ", or go without one with --auto-stages" if is_bare_root(DEFAULT_FILE) else ""
            raise BadInput(
                f"There is no {DEFAULT_FILE}, but {file} looks like a stages file. Use it with -f {file}{without}."
            )


def check_selection(shown_as: str, selected: Sequence[str], environments: Sequence[str] = ()) -> None:
    """Raises BadInput unless all that `--env` names are among a file's environments."""
    for name in (name for name in selected if name not in environments):
        if not environments:
            raise BadInput(f"--env {name}: {shown_as} has no `environments`.")
        hint = " Repeat --env for several." if "," in name else ""  # A guess could send a destroy to the wrong one.
        raise BadInput(f"--env {name}: the environments are {listing(environments, 20)}.{hint}")


def may_share(shown_as: str) -> bool:
    """Whether a stages file might have `records`, which can be told without the slow import of YAML."""
    try:
        with open(shown_as, "rb") as file:
            return b"records" in file.read(2**21).replace(b"\0", b"")  # UTF-16 too
    except OSError:
        return False
