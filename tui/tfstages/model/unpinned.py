"""What an approved file cannot approve, since it hides a secret there and has no digest of it."""

from collections.abc import Iterator

from tfstages.model import pinning, values
from tfstages.model.approved import ApprovedChange, ApprovedFile, ApprovedStage
from tfstages.model.secrets import MASK, RECORDS_KEY
from tfstages.model.text import labelled, listing

_NO_IDENTITY = (None, "", "-", "none")  # `id`s that every object of a type has, such as a `random_password`


def in_change(change: ApprovedChange) -> Iterator[str]:
    """Returns a line for each way in which the file cannot tell what a change writes, or to which object.

    A hidden old value does no harm if the `id` says which object it is in. A move writes to no object.
    """
    if change.action == "move":
        return
    if paths := list(pinning.unpinned(change.after)):
        yield f"{_named('new value', paths)} is secret, and not pinned"
    elif secret := [name for name, digest in change.made_from.items() if digest == MASK]:
        yield f"it depends on {listing(secret, 3)}, which is secret, and not pinned"
    if list(pinning.unpinned(change.id)):
        yield "its id is secret, and not pinned"
    elif change.id in _NO_IDENTITY and (paths := list(pinning.unpinned(change.before))):
        yield f"no id tells which object it is, and {_named('old value', paths)} is secret, and not pinned"


def _named(what: str, paths: list[values.ValuePath]) -> str:
    return f"the {what} of {listing(map(values.path_text, paths), 3)}" if all(paths) else f"its {what}"


def hides_a_command(stage: ApprovedStage) -> bool:
    """Whether some of a stage's commands is masked."""
    return any(MASK in text for text in (*stage.before, *stage.after, *stage.wait, *stage.watch, *stage.backup))


def in_file(file: ApprovedFile, stages: set[str] | None = None) -> list[str]:
    """Returns a line for each such thing in the file, or for each that applying these stages would come to."""
    asked = [stage for stage in file.stages if stages is None or stage.name in stages]
    last_stages = {stage.root: stage for stage in file.stages}
    closed = {stage.root for stage in asked if stage is last_stages[stage.root]}
    names, roots = {stage.name for stage in asked}, {stage.root for stage in asked}
    lines = [
        labelled(label, "the place of its state is secret, and not pinned")
        for label, root in file.roots.items()
        if label in roots and list(pinning.unpinned(root.location))
    ]
    lines += [
        f"stage {stage.name}: a part of its commands is secret, and not pinned"
        for stage in asked
        if hides_a_command(stage) and not (stage.commands_hmac or stage.not_approved)
    ]
    lines += [
        f"{labelled(change.root, change.address)}: {line}"
        for change in (*file.changes, *file.outputs)
        if (change.stage in names if change.stage else change.root in closed)
        for line in in_change(change)
    ]
    return list(dict.fromkeys(lines))


def advice(file: ApprovedFile) -> str:
    """Returns what to do for a file that pins everything, if that takes more than writing it again."""
    return "" if file.salt else f"To pin secrets, set {RECORDS_KEY} for both `plan` and `apply`."
