"""Writes a command's `-json` stream, and passes each line through the real parser."""

import json

from tfstages.terraform import stream

_WORDS = {
    "create": ("Creating...", "Creation"),
    "update": ("Modifying...", "Modifications"),
    "delete": ("Destroying...", "Destruction"),
}
_PROVISIONING = {
    "provision_start": "Provisioning with 'local-exec'...",
    "provision_complete": "(local-exec) Provisioning complete",
    "provision_errored": "(local-exec) Provisioning errored",
}


class Reporter:
    """The output of one command. `sink` is an open file that gets the raw lines."""

    def __init__(self, listener, sink=None):
        self.transcript = stream.Transcript()
        self._listener = listener
        self._sink = sink

    def line(self, text):
        if self._sink:
            self._sink.write(f"{text}\n".encode())
            self._sink.flush()
        self.transcript.note(message := stream.parse(text))
        self._listener(message)

    def record(self, kind, text, level="info", **members):
        record = {"@level": level, "@message": text, "@module": "terraform.ui", **members, "type": kind}
        self.line(json.dumps(record, separators=(",", ":")))

    def hook(self, kind, key, action=None, identity=None):
        hook = {"resource": {"addr": key.address}}
        if action:
            starting, noun = _WORDS[action]
            text = starting if kind == "apply_start" else f"{noun} {kind.removeprefix('apply_')} after 0s"
            hook["action"] = action
        else:
            text = _PROVISIONING[kind]
        if identity:
            text += f" [id={identity}]"
            hook |= {"id_key": "id", "id_value": identity}
        self.record(kind, f"{key.address}: {text}", hook=hook)

    def summary(self, operation, actions, plan):
        imports = sum(bool(change.importing) for change in plan.changes.values())
        add, change, remove = map(actions.count, ("create", "update", "delete"))
        text = f"Apply complete! Resources: {add} added, {change} changed, {remove} destroyed."
        if operation == "plan":
            text = f"Plan: {add} to add, {change} to change, {remove} to destroy."
        counts = {"add": add, "change": change, "import": imports, "remove": remove, "operation": operation}
        self.record("change_summary", text, changes=counts)

    def end(self, problems=()):
        """Reports the command's errors, and returns its transcript."""
        for problem in problems:
            diagnostic = {"severity": "error", "summary": problem.summary, "detail": problem.detail}
            if problem.address:
                diagnostic["address"] = problem.address
            if problem.place:
                diagnostic["range"] = {"filename": problem.place.file, "start": {"line": problem.place.line}}
            self.record("diagnostic", f"Error: {problem.summary}", "error", diagnostic=diagnostic)
        self.transcript.code = 1 if problems else 0
        return self.transcript
