"""Finds an initialised root's records, here and in the team's store, and checks that they are safe to add to."""

from functools import partial

from tfstages.hcl import module
from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import write_private
from tfstages.model.errors import Refused
from tfstages.model.secrets import RECORDS_KEY
from tfstages.records.blobs import keyring
from tfstages.records.deployments import KnownState
from tfstages.records.snapshots import short_digest
from tfstages.runner.job.context import Context
from tfstages.runner.root.workdir import Workdir


def require_key_if_encrypted(workdir: Workdir) -> None:
    """Raises Refused if the records would hold in plain text what OpenTofu encrypts."""
    if keyring.passphrase() is None and _has_encryption(workdir):
        raise Refused(
            f"OpenTofu encrypts the state in `{workdir.shown_as}`, and tfstages keeps copies of the state and of the "
            f"configuration. Set {RECORDS_KEY} to encrypt those too, earlier ones included. "
            f"{keyring.HOW_TO_MAKE_ONE} Nothing was changed."
        )


def _has_encryption(workdir: Workdir) -> bool:
    if workdir.engine.settings.binary.name != "OpenTofu":
        return False
    for file in module.configuration_files(workdir.directory, as_read_by="OpenTofu"):
        try:
            if any(block.nested("encryption") for block in module.read(file, file.name).nested("terraform")):
                return True
        except Unreadable:
            if "encryption" in module.text_of(file):
                return True
    return bool(workdir.variables.get("TF_ENCRYPTION", "").strip())


def join(context: Context, label: str, workdir: Workdir) -> None:
    """Brings a root's records up to date. With shared ones, a job that changes things takes its lease first."""
    if context.stages.records:
        connect = partial(context.sharing.connect, workdir.backend, workdir.variables, workdir.directory)
        context.sharing.join(workdir.key, connect, partial(settle, context, label, workdir))
    else:
        settle(context, label, workdir)


def settle(context: Context, label: str, workdir: Workdir) -> None:
    """Moves the root's records to its key, if they have had another, and makes its history the stages file's."""
    store, key, backend = context.store.unselected(), workdir.key, workdir.backend
    if (root := context.stages.roots[label]).deployment:
        store.learn({key: root})
        return
    has_service = key != workdir.key_on([])

    def is_same_state(known: KnownState | None) -> bool:
        return not (has_service and known and known.lineage) or known.lineage == workdir.engine.pull().lineage

    # This was the key in format 2. It still tells whether the folder of a local state has moved.
    setting = short_digest(
        workdir.shown_as, backend.type, backend.location(workdir.variables), workdir.engine.settings.workspace
    )
    file = store.local.last_key(setting)
    last = file.read_text() if file.exists() else setting
    if last != key:
        from tfstages.store import new_key  # needed once, and slow to import

        new_key.move_local(store, last if workdir.has_relative_state else setting, key, is_same_state)
        write_private(file, key.encode())
    if has_service and (team := context.sharing.team) and not team.has_records(key):
        from tfstages.store.shared.new_key import move

        move(team, workdir.key_on([]), key, is_same_state)
    store.learn({key: root})
