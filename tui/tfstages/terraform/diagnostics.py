"""Tells the engine's errors apart by their wording, which is all that it gives. Only `advice` matches it too."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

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
_PREVENTED = ("Instance cannot be destroyed", "Resource instance cannot be destroyed")
UNKNOWN_KIND = r"API did not recognize GroupVersionKind|no matches for kind"
RELEASE_EXISTS = r"cannot re-?use a name that is still in use"
EXISTS = rf"(?i)already ?exists|AlreadyOwnedByYou|{RELEASE_EXISTS}"
FAILED_RELEASE = "Helm release error"
# The engine has one summary for every failure to lock, and can print "Lock Info" when nobody holds the lock.
# So this goes by each backend's own words for a lock that is taken.
HELD_LOCK = (
    r"^Error acquiring the state lock(?:(?!Lock Info:).)*?(?:"
    r"(?:message:|\*)\s+resource\s+temporarily\s+unavailable"  # local
    r"|[Aa]lready\s+locked"  # http, pg, azurerm, kubernetes, HCP Terraform
    r"|PreconditionFailed|ConditionalRequestConflict|ConditionalCheckFailed"  # s3: lock file, and DynamoDB
    r"|conditionNotMet|LeaseAlreadyPresent|OTSConditionCheckFail|IfNoneMatchFailed"  # gcs, azurerm, oss, oci
    r"|lock\s+file\s+\S+\s+exists|message:\s+Lock Info:)"  # cos, consul
)
# OpenTofu has the second wording for a variable that its backend, a module's source or its encryption needs.
_NO_VALUE = (
    r'(?:No value for required variable: (?:on (?:(?!Error:).)*? )?The root module input variable "'
    r"|Failed to request input from user for variable var\.)([\w-]+)"
)
_MISTAKES = (
    "Unsupported argument", "Unsupported block", "Missing required argument", "Reference to undeclared",
    "Invalid reference", "Call to unknown function", "No value for required variable", "Invalid value for", *_PREVENTED,
)  # fmt: skip


class Diagnostic(NamedTuple):
    """One error, as the engine reported it."""

    summary: str
    detail: str = ""
    address: str | None = None
    file: str = ""
    line: int = 0
    source: str = ""


class Holder(NamedTuple):
    """Who holds a state lock. Without an ID, it cannot be forced."""

    id: str | None
    description: str


def _mention(errors: Iterable[Diagnostic], pattern: str) -> bool:
    """Whether any error matches. Plain output is wrapped, so any run of white space counts as one space."""
    return any(re.search(pattern, " ".join(f"{error.summary}: {error.detail}".split())) for error in errors)


def _fit_to_show(text: str) -> str:
    text = re.sub(r"(?m)^[│╷╵] ?", "", re.sub(r"\x1b\[[\d;]*m", "", text))
    # The engine quotes the offending line, which in a variable or backend file may hold a secret.
    return re.sub(r"(?m)^(\s+on (?!\S+\.(?:tf|tofu) ).*? line \d+.*:\n)(?:\s+\d+:.*\n?)+", r"\1", text)


def plain_warnings(text: str) -> list[str]:
    """Returns each warning in the output of a command that prints no JSON."""
    end = r"(?=^(?:Warning: |Error: |(?:Terraform|OpenTofu|HCP Terraform|Cloud backend) has been |Initializing )|\Z)"
    return [found.strip() for found in re.findall(rf"(?ms)^Warning: .*?{end}", _fit_to_show(text))]


def plain_error(text: str, code: int) -> Diagnostic:
    """Returns the error in the output of a command that prints no JSON."""
    text = _fit_to_show(text)
    if match := re.search(r"(?m)^(?:Error: |(?=Error |Failed to ))(.+)", text):
        return Diagnostic(match[1].strip(), text[match.end() :].strip())
    ending = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
    return Diagnostic(f"The engine {ending}", text.strip()[-2000:])


def _with_summary(errors: Iterable[Diagnostic], *phrases: str) -> Diagnostic | None:
    return next((error for error in errors if any(phrase in error.summary for phrase in phrases)), None)


def lock_failure(errors: list[Diagnostic]) -> Diagnostic | None:
    """Returns the error of a command that did not get the state lock, for whatever reason."""
    return _with_summary(errors, "Error acquiring the state lock")


def lock_holder(errors: list[Diagnostic], backend: str) -> Holder | None:
    """Returns who kept a command from getting the state lock. None if it got it, or failed for another reason."""
    error = lock_failure(errors)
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
    """Returns the cause and the way out, if the state may be whole but this engine, as it is set up, cannot read it."""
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


def wants_migration(errors: list[Diagnostic]) -> bool:
    """Whether `init` stopped because it would have to move a state."""
    return bool(_with_summary(errors, "migration"))


def backend_changed(errors: list[Diagnostic]) -> bool:
    """Whether `init` stopped because the state is not where the backend now points."""
    return wants_migration(errors) or bool(_with_summary(errors, "Backend configuration changed"))


def lacks_provider(errors: list[Diagnostic]) -> bool:
    """Whether `init` could not install a provider."""
    return bool(_with_summary(errors, "provider"))


def lacks_workspace(errors: list[Diagnostic]) -> bool:
    """Whether HCP Terraform knows no such workspace."""
    return _mention(errors, r"failed to find workspace|workspace \S+ not found")


def runs_remotely(errors: list[Diagnostic]) -> bool:
    """Whether a plan stopped at one of the checks that come before a remote run, and only before that."""
    return bool(
        _with_summary(
            errors,
            "Custom parallelism values are currently not supported",
            "Saving a generated plan is currently not supported",
            "Saved plans not allowed for workspaces with a VCS connection",
            "Insufficient rights to generate a plan",
        )
    )


def is_targeting_notice(summary: str) -> bool:
    """Whether this is one of the warnings that every targeted plan and apply prints."""
    return summary in ("Resource targeting is in effect", "Applied changes may be incomplete")


def is_about_a_checkout(warning: str) -> bool:
    """Whether a warning comes of planning an old configuration, which is given today's variables besides its own."""
    return warning.startswith(("Warning: Value for undeclared variable", "Warning: Values for undeclared variables"))


def announces_command(hook: dict[str, Any]) -> bool:
    """Whether a provisioner's line only announces its command, and is not that command's output."""
    output = str(hook.get("output", ""))
    return hook.get("provisioner") == "local-exec" and output.startswith(("Executing: ", "local-exec: Executing: "))


def is_state_dump(message: str) -> bool:
    """Whether a log record holds a state that could be written neither to the backend nor to a file."""
    return message.startswith("Emergency state dump")


def plan_is_stale(errors: list[Diagnostic]) -> bool:
    """Whether an apply refused its saved plan because the state or the variables have changed since."""
    phrases = (
        "Saved plan is stale",
        "Saved plan does not match",
        "Can't change variable",
        "Mismatch between input and plan",
    )
    return bool(_with_summary(errors, *phrases))


def excluded_moves(errors: list[Diagnostic]) -> list[str]:
    """Returns both addresses of each pending move that a targeted plan failed for leaving out."""
    error = _with_summary(errors, "Moved resource instances excluded by targeting")
    quoted = re.findall(r'(?m)^\s*-target="(.*)"$', error.detail) if error else []
    return [re.sub(r"\\(.)", r"\1", address) for address in quoted]


def prevents_destroy(errors: list[Diagnostic], address: str | None = None) -> bool:
    """Whether `prevent_destroy` failed the plan, for this instance if one is given."""
    return any(
        error.summary in _PREVENTED and (address is None or f" {address} " in " ".join(error.detail.split()))
        for error in errors
    )


def trigger_is_not_in_plan(errors: list[Diagnostic]) -> bool:
    """Whether a plan failed because `replace_triggered_by` names a resource that has no instance in it."""
    return bool(_with_summary(errors, "no change found for"))


def is_about_what_is_left(errors: list[Diagnostic]) -> bool:
    """Whether a plan failed on objects in the state that its configuration does not have."""
    return _with_summary(errors, "Provider configuration not present", "Missing required provider") is not None


def has_cycle(errors: list[Diagnostic]) -> bool:
    """Whether the engine found no order for a plan's changes."""
    return any(error.summary.startswith("Cycle:") for error in errors)


def is_about_instances(error: Diagnostic) -> bool:
    """Whether the engine could not work out a block's `count` or `for_each`."""
    return error.summary in ("Invalid count argument", "Invalid for_each argument")


def is_not_known_yet(error: Diagnostic) -> bool:
    """Whether a plan needs a value that only an apply gives. The same summaries also report nulls and wrong types."""
    pattern = r"^Invalid (?:count|for_each|enabled|import \w+) argument: .*(?:until (?:the )?apply|only after apply)"
    return _mention([error], pattern)


def missing_file(error: Diagnostic) -> str | None:
    """Returns the path of the file that a function or a data source did not find."""
    found = re.search(r'no file exists at "(.+?)";|\bopen (.+?): no such file or directory', error.detail)
    return found[1] or found[2] if found else None


def lacks_definition(error: Diagnostic) -> bool:
    """Whether a cluster does not know a custom resource's kind, as before its CRD is installed."""
    return _mention([error], UNKNOWN_KIND)


def hazard_kind(error: Diagnostic) -> str:
    """Returns the word that `check` has for an error that an earlier apply would mend."""
    if is_not_known_yet(error):
        return error.summary.split()[1]
    return "file" if missing_file(error) else "crd" if lacks_definition(error) else "data"


def missing_variables(errors: Iterable[Diagnostic]) -> list[str]:
    """Returns the required root variables that have no value."""
    text = " ".join(" ".join(f"{error.file} {error.summary}: {error.detail}".split()) for error in errors)
    if re.search(r"\.tfvars(?:\.json)? ", text):  # A value that cannot be read is reported as missing too.
        return []
    return sorted(set(re.findall(_NO_VALUE, text)))


def already_exists(summary: str, detail: str) -> bool:
    """Whether a creation failed because the object is there already."""
    return not summary.endswith("provisioner error") and bool(re.search(EXISTS, f"{summary}: {detail}"))


def left_failed_release(summary: str) -> bool:
    """Whether a helm install failed after it had made its release, which stays in the cluster but not in the state."""
    return summary == FAILED_RELEASE


def is_mistake_in_configuration(errors: list[Diagnostic]) -> bool:
    """Whether a plan failed for a reason that applying an earlier stage cannot mend."""
    return any(error.summary.startswith(_MISTAKES) for error in errors)


def subject_of(detail: str) -> str | None:
    """Returns the resource that an error about a provider's result names only in its text."""
    found = re.match(r'When applying changes to (.+?), provider "', detail)
    return found[1] if found else None


def is_inconsistent_result(error: Diagnostic) -> bool:
    """Whether a provider made a change, and then gave the engine other values than it had planned."""
    return error.summary.startswith("Provider produced inconsistent result after apply")
