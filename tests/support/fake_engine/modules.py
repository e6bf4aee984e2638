"""The list of installed modules. They are all local, so nothing is copied."""

import json

from support.fake_engine.errors import Problem

_MANIFEST = "modules/modules.json"


def _entries(configuration):
    return [{"Key": ".".join(name.split(".")[1::2]), "Dir": folder} for name, folder in configuration.folders.items()]


def install(configuration, home):
    if entries := _entries(configuration):
        (home / _MANIFEST).parent.mkdir(parents=True, exist_ok=True)
        (home / _MANIFEST).write_text(json.dumps({"Modules": [{"Key": "", "Dir": "."}, *entries]}))


def check_installed(configuration, data_dir):
    file = data_dir / _MANIFEST
    # Like the engines, it takes a list that an `init` has just emptied, and is about to write, for one with no modules.
    text = file.read_text() if file.exists() else ""
    installed = json.loads(text)["Modules"] if text else []
    for entry in _entries(configuration):
        if entry not in installed:
            detail = 'This module is not yet installed. Run "terraform init" to install all modules required.'
            raise Problem("Module not installed", detail)
