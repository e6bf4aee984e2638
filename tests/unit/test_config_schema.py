"""The JSON Schema and the reader agree."""

import json
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft7Validator

from tfstages.config import nodes
from tfstages.config.keys import FILE_KEYS, RETRY_KEYS, ROOT_KEYS, STAGE_KEYS, WATCH_KEYS, json_schema, read_file
from tfstages.config.nodes import Mistake

REPOSITORY = Path(__file__).parents[2]
VALIDATOR = Draft7Validator(json_schema())
STAGE = {"name": "s", "targets": "rest", "dir": "."}
WATCH = {"command": "x", "for": "5m"}
SCALARS = [None, True, 0, 1, -1, 2.5, 10**6, "", " ", "1", "word", "5m", "2GB", "stop", "a.b", "a.*", "-target=a.b"]
VALUES = [
    *SCALARS,
    *([value] for value in ("", "word", "a.b", ["a.b"], {"command": "x"})),
    [],
    {},
    {"a": "b"},
    {"a": None},
    {"a": ["b"]},
    {"command": "x", "timeout": "5m"},
    {"command": "x", "timeout": 0},
    {"command": "x", "interval": 1},
    {"timeout": "5m"},
]
PLACES = {
    **{key: lambda value, key=key: {"stages": [STAGE], key: value} for key in FILE_KEYS},
    **{f"stage.{key}": lambda value, key=key: {"stages": [STAGE | {key: value}]} for key in STAGE_KEYS},
    **{f"retry.{key}": lambda value, key=key: {"stages": [STAGE | {"retry": {key: value}}]} for key in RETRY_KEYS},
    **{
        f"watch.{key}": lambda value, key=key: {"stages": [STAGE | {"watch": WATCH | {key: value}}]}
        for key in WATCH_KEYS
    },
}


def is_read(document):
    try:
        read_file(nodes.compose(yaml.safe_dump(document).replace(" null", "").encode()))
    except Mistake:
        return False
    return True


def test_it_is_a_schema():
    assert Draft7Validator(Draft7Validator.META_SCHEMA).is_valid(json.loads(json.dumps(json_schema())))


@pytest.mark.parametrize("place", PLACES)
def test_both_take_and_refuse_the_same_values(place):
    documents = map(PLACES[place], VALUES)
    assert [document for document in documents if VALIDATOR.is_valid(document) != is_read(document)] == []


@pytest.mark.parametrize("document", [{}, {"stages": [STAGE], "x": 1}, {"stages": [STAGE | {"x": 1}]}])
def test_both_refuse_missing_and_unknown_keys(document):
    assert not VALIDATOR.is_valid(document)
    assert not is_read(document)


def test_a_stage_has_root_settings_only_with_its_own_dir():
    stage = {"name": "s", "targets": "rest", "workspace": "prod"}
    assert not VALIDATOR.is_valid({"stages": [stage]})
    assert VALIDATOR.is_valid({"stages": [stage | {"dir": "."}]})


@pytest.mark.parametrize("name", ["stages.yaml", "examples/kubernetes/stages.yaml", "tui/tfstages/demo/stages.yaml"])
def test_the_bundled_files_are_valid(name):
    assert list(VALIDATOR.iter_errors(yaml.safe_load((REPOSITORY / name).read_bytes()))) == []


def test_the_reference_has_every_key():
    reference = (REPOSITORY / "docs" / "reference" / "stages-file.md").read_text(encoding="utf-8")
    assert [
        key for key in FILE_KEYS | ROOT_KEYS | STAGE_KEYS | RETRY_KEYS | WATCH_KEYS if f"`{key}`" not in reference
    ] == []
