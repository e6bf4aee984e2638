"""The approved file: what `plan --out` showed, as `apply --approved` reads it on any machine."""

import hashlib
import hmac
import json
from functools import cache
from typing import Any, Literal

import msgspec
from msgspec import Struct

from tfstages.model.destinations import Destination
from tfstages.model.errors import BadInput, Refused
from tfstages.model.resources import Action
from tfstages.model.secrets import RECORDS_KEY

_FORMAT = 2
NOT_PLANNED = "was not part of the reviewed plan"


class _Part(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Whatever it does not know is an error, since that could be a condition of the approval."""


class ApprovedRoot(_Part, frozen=True):
    """The deployment that a root was planned on."""

    dir: str  # from the stages file
    backend: str
    location: dict[str, Any]
    workspace: str
    lineage: str = ""  # of its state, unless that was empty
    destinations: dict[str, Destination] = {}  # what each provider configuration was connected to


class ApprovedStage(_Part, frozen=True):
    """A stage of the stages file, with all that it does besides applying plans."""

    name: str
    root: str = ""
    before: list[str] = []
    after: list[str] = []
    wait: list[str] = []
    rollback_on_failure: bool = False
    needs: list[str] | None = None  # in a graph
    commands_hmac: str = ""  # of its commands, if they are masked and there is a key
    not_approved: str = ""  # why, if it is not
    waiting: list[str] = []  # in an automatic stage: what could not be planned, and so is not approved
    backup: list[str] = []  # the stages file's, which can run in any stage
    watch: list[str] = []  # its command, and then its terms

    @property
    def was_planned(self) -> bool:
        """Whether the plan took it, even if it had to wait."""
        return self.not_approved != NOT_PLANNED


class ApprovedChange(_Part, frozen=True):
    """A change to a resource or an output. `model/pinning.py` writes and compares its values."""

    address: str
    action: Action
    root: str = ""
    stage: str | None = None  # the one that owns it
    id: Any = None  # of the object that is there now
    previous: str | None = None
    deposed: str | None = None
    imports: bool = False
    create_first: bool = False
    forgets_old: bool = False
    sensitive: bool = False  # for an output
    triggered_by: list[tuple[str, str]] = []
    before: Any = None
    after: Any = None
    made_from: dict[str, str] = {}  # digests of the code, variables and files behind what the plan does not show


class ApprovedFile(_Part, frozen=True):
    """Everything that was reviewed."""

    tfstages_approved: Literal[2]  # its format
    roots: dict[str, ApprovedRoot]
    stages: list[ApprovedStage]
    changes: list[ApprovedChange]
    outputs: list[ApprovedChange] = []
    replaced_later: list[tuple[str, str]] = []  # root and address
    concerns: list[str] = []
    reapplies: list[tuple[str, str, str]] = []  # root, address and ID of each rollback whose hold the review showed
    selection: dict[Literal["stage", "start", "until"], str | tuple[str, ...]] = {}
    with_needs: bool = False
    changed: bool = False  # the plan took only the roots that had changed, and so the apply takes only those
    environments: list[str] = []  # those that were selected
    exclude: list[str] = []  # what the plan held back, which the apply holds back too
    not_pinned: list[str] = []  # for a reader: what it does not approve, as `model/unpinned.py` finds that
    salt: str = ""  # of the key, if it was written with one
    seal: str = ""


@cache
def key_from(passphrase: bytes, salt: str) -> bytes:
    """Returns the key of one file. It is slow on purpose, since the file lets anyone try out passphrases."""
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    derivation = Scrypt(f"tfstages approved file {salt}".encode(), length=32, n=2**17, r=8, p=1)
    return derivation.derive(passphrase)


def digest(key: bytes | None, *parts: Any) -> str:
    """Returns an HMAC of some JSON values or, without a key, a checksum."""
    text = json.dumps(parts, sort_keys=True).encode()
    return hmac.new(key, text, "sha256").hexdigest() if key else hashlib.sha256(text).hexdigest()


def _seal(file: ApprovedFile, key: bytes | None) -> str:
    content = msgspec.to_builtins(msgspec.structs.replace(file, seal=""))
    return f"{'hmac-sha256' if key else 'sha256'}:{digest(key, 'file', content)}"


def encode(file: ApprovedFile, key: bytes | None) -> bytes:
    """Returns the file's text, sealed."""
    sealed = msgspec.to_builtins(msgspec.structs.replace(file, seal=_seal(file, key)))
    return f"{json.dumps(sealed, indent=2, ensure_ascii=False)}\n".encode()


def decode(content: bytes, name: str) -> ApprovedFile:
    """Returns the approved file in some bytes, in any of JSON's encodings. Raises BadInput if they hold none."""
    again = "Write one with `tfstages plan --out`."
    try:
        document = json.loads(content, parse_constant=_no_constant)
        version = document.get("tfstages_approved") if isinstance(document, dict) else None
        if version is None:
            raise BadInput(f"{name} is not an approved file. {again}")
        if type(version) is int and version != _FORMAT:
            raise BadInput(f"{name} was written by {'a later' if version > _FORMAT else 'an earlier'} release. {again}")
        # By way of text, which is how it gets to the runner.
        return msgspec.json.decode(msgspec.json.encode(document), type=ApprovedFile)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        cause = "it is not text" if isinstance(error, UnicodeError) else error
        raise BadInput(f"{name} is damaged, or is not an approved file ({cause}). {again}") from None


def _no_constant(word: str) -> None:
    raise ValueError(f"{word} is not JSON")


def verify(file: ApprovedFile, name: str, passphrase: bytes | None) -> None:
    """Raises Refused unless the file is as `plan --out` wrote it."""
    if file.salt and not passphrase:
        raise Refused(f"{name} was written with {RECORDS_KEY}, which is not set here. Nothing was changed.")
    if passphrase and not file.salt:  # Anyone can make such a file out of one that had a key.
        raise Refused(f"{name} was written without {RECORDS_KEY}, which is set here. Plan again with it.")
    key = key_from(passphrase, file.salt) if passphrase else None
    if not hmac.compare_digest(file.seal.encode(), _seal(file, key).encode()):
        cause = f", or was written with another {RECORDS_KEY}" if key else ""
        raise Refused(f"{name} has been edited{cause}, so it approves nothing.")
