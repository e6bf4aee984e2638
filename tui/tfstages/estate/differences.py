"""Tells how a root differs from its last completed apply, without opening it."""

import contextlib
import os
from collections.abc import Iterator, Mapping

from tfstages.estate import digests
from tfstages.estate.records import Estate
from tfstages.local.digests import Digests
from tfstages.model.stages import Root
from tfstages.model.text import listing
from tfstages.records.root_status import AppliedFrom
from tfstages.records.snapshots import NEVER_CONFIGURATION, short_digest
from tfstages.terraform.lock_file import LOCK_FILE

_UNSETTLED = {
    "failed": "it failed",
    "rolled back": "it was rolled back",
    "partly rolled back": "it was rolled back",
    "destroyed": "it was destroyed",
    "held back": "changes are held back in it",
}


class Differences:
    """Compares the roots of an estate with their records. A file that several of them use is read once."""

    def __init__(self, estate: Estate) -> None:
        self._estate = estate
        self._files = Digests()

    def edits(self, label: str) -> list[str]:
        """Returns the files and variables that have been edited since a root's last completed apply, if it has one."""
        stages, status = self._estate.stages, self._estate.status(label)
        if status is None or (then := status.applied_from) is None:
            return []
        root = stages.roots[label]
        found = sorted(self._edited_files(root, then))
        found += _variables(then.written, digests.of_written(root, then.variables))
        if then.providers and digests.of_providers(root) not in ("", then.providers):
            found.append(LOCK_FILE)
        if digests.of_settings(stages, root) != then.settings:
            found.append(os.path.basename(stages.path))
        return found

    def _edited_files(self, root: Root, then: AppliedFrom) -> Iterator[str]:
        for name, digest in then.files.items():
            if self._files.of(os.path.normpath(f"{root.folder}/{name}"))[: len(digest)] != digest:
                yield name
        known = {*then.files, *then.folders, *then.skipped, LOCK_FILE}
        for folder in then.folders:
            with contextlib.suppress(OSError):  # Its files are then missing too.
                for name in os.listdir(f"{root.folder}/{folder}"):
                    path = os.path.relpath(f"{root.folder}/{folder}/{name}", root.folder)
                    if path not in known and name != ".git" and not NEVER_CONFIGURATION.fullmatch(name):
                        yield path

    def reason(self, label: str) -> str:
        """Returns why a root needs a plan, or nothing if only drift could make it."""
        stages, status = self._estate.stages, self._estate.status(label)
        if status is None:
            return "it has no record"
        if not status.is_settled or (then := status.applied_from) is None:
            outcomes = (_UNSETTLED.get(stage.outcome) for stage in status.stages.values())
            return next(filter(None, outcomes), "no apply of all of it has completed since it last changed")
        root = stages.roots[label]
        if edited := [
            *self.edits(label),
            *_variables(then.given, digests.of_given(root, then.variables, stages.cli_variables)),
        ]:
            return f"{listing(edited, 3)} changed"
        if root.unit and stages.cli_variables:
            return "it is given values with --var"
        if any(stage.before for stage in stages.stages_of(label)):
            return "its `before` commands could change anything"
        if then.providers and not digests.of_providers(root):
            return "no lock file fixes the versions of its providers"
        if then.modules and digests.of_modules(root) != then.modules:
            return "the versions of its modules may differ"
        return then.doubt or self._from_other_roots(label, then)

    def outdated_inputs(self, label: str) -> list[str]:
        """Returns the variables whose outputs are not known to be what a root was last applied with."""
        stages, status = self._estate.stages, self._estate.status(label)
        applied = status.applied_from.inputs if status and status.applied_from else {}
        sources = ((one, self._estate.status(stages.stage(one.stage).root)) for one in stages.inputs_of(label))
        return [
            one.variable
            for one, source in sources
            if one.variable in applied and applied[one.variable] != (source and source.outputs.get(one.output, ""))
        ]

    def _from_other_roots(self, label: str, then: AppliedFrom) -> str:
        if outdated := self.outdated_inputs(label):
            return f"the input {listing(outdated, 3)} changed"
        for source in self.remote_states(label):
            if outputs_digest(self._estate, source) != then.remote_states[self._estate.place(source).name]:
                return f"the outputs of {source or 'the root'}, whose state it reads, changed"
        if renewals_digest(self._estate, label) != then.renewals:
            return "something that it may live in was destroyed"
        return ""

    def remote_states(self, label: str) -> list[str]:
        """Returns the roots whose states a root may read with `terraform_remote_state`."""
        status = self._estate.status(label)
        read = status.applied_from.remote_states if status and status.applied_from else {}
        return [other for other, place in self._estate.places.items() if place.name in read] if read else []


def _variables(then: Mapping[str, str], now: Mapping[str, str]) -> list[str]:
    names = sorted(name for name in then.keys() | now.keys() if then.get(name) != now.get(name))
    return [f"var.{name}" if name else "a variable file" for name in names]


def outputs_digest(estate: Estate, label: str) -> str:
    """Returns the digest of all of a root's outputs, as they are on record."""
    status = estate.status(label)
    return short_digest(status.outputs if status else None)


def renewals_digest(estate: Estate, label: str) -> str:
    """Returns what changes whenever a container is destroyed in a root that this one needs."""
    estate.read_ahead(earlier := estate.stages.roots_before(label))
    steps = sorted(status.renewed_by for status in map(estate.status, earlier) if status and status.renewed_by)
    return short_digest(steps) if steps else ""
