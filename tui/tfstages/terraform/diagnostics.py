"""Tells the engine's errors apart by their wording, which is all that it gives."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tfstages.model.explain import HELD_LOCK
from tfstages.terraform.stream import Diagnostic, Transcript

KEY_MISSING = (
    "the state's encryption key is missing or wrong. Give OpenTofu the key that it was written with: "
    "check the `encryption` block, TF_ENCRYPTION and the variable that holds the passphrase."
)
NEWER_FORMAT = "the state is in a format that this engine does not know. Use the newer engine that wrote it."
_NEEDS_OPENTOFU = (
    "the state may be encrypted, and then only OpenTofu can read it, given its key. "
    "If so, set `binary: tofu` in the stages file."
)
_UNNAMED = "a holder that the engine does not name"


class Holder(NamedTuple):
    """Who holds a state lock. Without an ID, it cannot be forced."""

    id: str | None
    description: str


def _mention(errors: Iterable[Diagnostic], pattern: str) -> bool:
    """Plain output is wrapped, so any run of white space counts as one space."""
    return any(re.search(pattern, " ".join(f"{error.summary}: {error.detail}".split())) for error in errors)


def lock_failure(transcript: Transcript) -> Diagnostic | None:
    """The error of a command that did not get the state lock, for whatever reason."""
    return transcript.says("Error acquiring the state lock")


def lock_holder(transcript: Transcript, backend: str) -> Holder | None:
    """Who kept a command from getting the state lock. None if it got it, or failed for another reason."""
    error = lock_failure(transcript)
    if error is None or not re.search(HELD_LOCK, f"{error.summary}: {error.detail}", re.DOTALL):
        return None
    # "Lock Info" describes the caller on pg and HCP Terraform, and on http with an old engine or an odd answer.
    if backend == "pg":
        return Holder(None, "a database session that pg does not name; the lock goes when that session ends")
    fields = dict(re.findall(r"(?m)^\s*(ID|Operation|Who|Created): +(\S.*)$", error.detail))
    lock = fields.get("ID")
    if backend in ("http", "cloud", "remote"):
        match = re.search(r'(?:locked: ID=|lock ID: ")([^\s"]+)', error.detail)
        lock = match[1] if match else None
    if lock is None:
        return Holder(None, _UNNAMED)
    if lock != fields.get("ID"):
        return Holder(lock, f"{_UNNAMED}, lock {lock}")
    operation = fields.get("Operation", "").removeprefix("OperationType").lower()
    since = fields.get("Created", "?").partition(".")[0]
    return Holder(lock, f"{fields.get('Who', '?')} ({operation}) since {since} UTC, lock {lock}")


def state_is_not_json(errors: list[Diagnostic]) -> bool:
    """Whether what the engine read as the state is not even JSON. An encrypted or newer state is JSON."""
    return _mention(errors, r"state file could not be parsed as JSON|invalid data format for decryption")


def why_unreadable(errors: list[Diagnostic]) -> str | None:
    """The cause and the way out, if the state may be whole but this engine, as it is set up, cannot read it."""
    if state_is_not_json(errors):
        return None
    if _mention(errors, r'does not have a "version" attribute|Blocks of type "encryption" are not expected'):
        return _NEEDS_OPENTOFU
    if _mention(errors, r"state file is encrypted|decryption failed|encryption key data|encryption\.key_provider"):
        return KEY_MISSING
    return NEWER_FORMAT if _mention(errors, r"state file uses format version") else None


def asks_for_init(errors: list[Diagnostic]) -> bool:
    """Whether running `init` is what these errors call for."""
    return _mention(errors, r"(?i)(terraform|tofu) init|initialization required|plugins are not installed")


def wants_migration(transcript: Transcript) -> bool:
    """Whether `init` stopped because it would have to move a state."""
    return bool(transcript.says("migration"))


def backend_changed(transcript: Transcript) -> bool:
    """Whether `init` stopped because the state is not where the backend now points."""
    return wants_migration(transcript) or bool(transcript.says("Backend configuration changed"))


def lacks_provider(transcript: Transcript) -> bool:
    """Whether `init` could not install a provider."""
    return bool(transcript.says("provider"))


def lacks_workspace(transcript: Transcript) -> bool:
    """Whether HCP Terraform knows no such workspace."""
    return not transcript.ok and _mention(transcript.failures(), r"failed to find workspace|workspace \S+ not found")


def runs_remotely(transcript: Transcript) -> bool:
    """Whether a plan stopped at one of the checks that come before a remote run, and only before that."""
    return bool(
        transcript.says(
            "Custom parallelism values are currently not supported",
            "Saving a generated plan is currently not supported",
            "Saved plans not allowed for workspaces with a VCS connection",
            "Insufficient rights to generate a plan",
        )
    )
