"""Every key of the stages file, defined once for both the validator and the JSON Schema."""

from yaml import MappingNode, Node, SequenceNode

from tfstages.config import nodes
from tfstages.config.kinds import (
    ADDRESS,
    DURATION,
    ENVIRONMENT,
    NAME,
    NOT_A_SWITCH,
    PAIRS,
    POSITIVE,
    SCALAR,
    SIZE,
    TEXT,
    Key,
    Kind,
    Schema,
    Section,
    choice,
    one_or_more,
    read_backend_config,
    read_inputs,
    read_lease_timeout,
    read_pairs,
    read_records,
    read_regex,
    read_section,
    read_size,
    read_targets,
    read_timeout,
    read_waves,
    section_schema,
)
from tfstages.config.nodes import Mistake
from tfstages.model.stages import Retry, ShellCommand, Watch

_TIMEOUT = Kind(read_timeout, {**DURATION.schema, "exclusiveMinimum": 0})


def _commands(default_timeout: float, text: Kind = TEXT, **more: Key) -> Kind:
    keys = {
        "command": Key(text, "A shell command, run in the root module's folder.", required=True),
        "timeout": Key(
            _TIMEOUT,
            f"How long to allow before it counts as failed. Default: {default_timeout / 60:g}m.",
        ),
        **more,
    }

    def read(node: Node, what: str) -> ShellCommand:
        if isinstance(node, MappingNode):
            values = read_section(node, what, keys).values
            return ShellCommand(timeout=values.pop("timeout", default_timeout), **values)
        return ShellCommand(text.read(node, what), default_timeout)

    return one_or_more(Kind(read, {"anyOf": [text.schema, section_schema(keys)]}))


def _watch_time(node: Node, what: str) -> float:
    if not (seconds := DURATION.read(node, what)):
        raise Mistake(node, "a watch for no time would check only once. For that, use `wait`.")
    return float(seconds)


WATCH_KEYS = {
    "command": Key(TEXT, "A shell command that exits 0 while all is well.", required=True),
    "for": Key(_TIMEOUT._replace(read=_watch_time), "How long it must keep passing.", required=True),
    "interval": Key(DURATION, "The pause between checks. Default: 10s."),
    "failures": Key(POSITIVE, "How many failed checks in a row fail the stage. Default: 1."),
    "timeout": Key(_TIMEOUT, "How long to allow one check before it counts as failed. Default: 1m."),
}


def _watch(node: Node, what: str) -> Watch:
    if not isinstance(node, MappingNode):
        raise Mistake(node, f"{what} needs a command and a time, as in {{command: ./healthy.sh, for: 10m}}.")
    values = read_section(node, what, WATCH_KEYS).values
    check = ShellCommand(values["command"], values.get("timeout", 60.0), values.get("interval", 10.0))
    return Watch(check, values["for"], values.get("failures", 1))


_ENVIRONMENT: Schema = {"type": SCALAR, "pattern": f"^{ENVIRONMENT}$", "minimum": 0}
_WAVE: Schema = {"anyOf": [_ENVIRONMENT, {"type": "array", "minItems": 1, "items": _ENVIRONMENT}]}

RETRY_KEYS = {
    "attempts": Key(POSITIVE, "The total number of attempts, including the first. Default: 3."),
    "delay": Key(DURATION, "The pause before the second attempt; it doubles each time, up to 10m. Default: 10s."),
    "when": Key(
        one_or_more(Kind(read_regex, TEXT.schema)),
        "Regular expressions; an attempt is repeated only if an error matches one. Default: any error.",
    ),
}

ROOT_KEYS = {
    "dir": Key(TEXT, "The root module, relative to this file. Default: this file's folder."),
    "workspace": Key(NAME, "An existing workspace. Default: TF_WORKSPACE, else the selected one."),
    "var_files": Key(one_or_more(TEXT), "Variable files, relative to the root module."),
    "vars": Key(
        Kind(
            lambda node, what: {name: nodes.data(value, what) for name, value in nodes.mapping(node, what).items()},
            {"type": "object"},
            may_be_blank=True,
        ),
        "Variable values. They override var_files.",
    ),
    "env": Key(
        Kind(read_pairs, PAIRS, may_be_blank=True),
        "Environment variables for the engine and for commands. $NAME is not expanded.",
    ),
    "backend_config": Key(
        one_or_more(Kind(nodes.text, {"anyOf": [TEXT.schema, PAIRS]}))._replace(read=read_backend_config),
        "Backend files, relative to the root module, or key=value settings. [] uses the backend block alone.",
    ),
}

STAGE_KEYS = {
    "name": Key(NAME, "The stage's name, unique in this file.", required=True),
    "description": Key(
        Kind(lambda node, what: nodes.text(node, what, may_be_empty=True), {"type": SCALAR}, may_be_blank=True),
        "Text shown beside the stage's name.",
    ),
    "targets": Key(
        Kind(read_targets, {**one_or_more(ADDRESS).schema, "minItems": 1}),
        "The resource or module addresses and * patterns to apply; `rest` for everything else; "
        "or `auto` for everything else in as many rounds as it needs.",
        required=True,
    ),
    "needs": Key(
        one_or_more(NAME)._replace(may_be_blank=False),  # A blank could mean nothing, or the stage before.
        "The stages that must be done first. Default: the one before. [] needs nothing.",
    ),
    "inputs": Key(
        Kind(read_inputs, {"type": "object", "additionalProperties": {"type": "string", "pattern": r".\.."}}, True),
        "Variables that take their values from other stages' outputs, as `variable: STAGE.OUTPUT`.",
    ),
    "on_failure": Key(
        choice("stop", "rollback"), "What to do when the stage fails: `stop`, or `rollback`. Default: stop."
    ),
    "before": Key(_commands(1800), "Commands run before the stage is planned."),
    "after": Key(_commands(1800), "Commands run after the stage has changed something."),
    "wait": Key(
        _commands(300, interval=Key(DURATION, "The pause between tries. Default: 2s.")),
        "Commands repeated until they exit 0. No stage that needs this one starts before they do.",
    ),
    "watch": Key(
        Kind(_watch, section_schema(WATCH_KEYS)),
        "A command that must keep passing for some time after the gates, if the stage has changed something.",
    ),
    "retry": Key(
        Kind(
            lambda node, what: Retry(**read_section(node, what, RETRY_KEYS).values),
            section_schema(RETRY_KEYS),
            may_be_blank=True,
        ),
        "Plan and apply again after a failed plan or apply. {} takes the defaults.",
    ),
    **ROOT_KEYS,
}
_STAGE_SCHEMA = section_schema(STAGE_KEYS) | {"dependencies": {key: ["dir"] for key in ROOT_KEYS if key != "dir"}}


def _stages(node: Node, what: str) -> list[Section]:
    if not isinstance(node, SequenceNode) or not nodes.items(node):
        raise Mistake(node, "stages must be a list with at least one entry, each starting with `- name:`.")
    return [read_section(item, "a stage", STAGE_KEYS) for item in nodes.items(node)]


FILE_KEYS = {
    "version": Key(choice(1), "The version of this file's format, which is 1."),
    "environments": Key(
        Kind(read_waves, {"anyOf": [_ENVIRONMENT, {"type": "array", "minItems": 1, "items": _WAVE}]}),
        "The environments that every stage is applied in, in order. An inner list is one wave.",
    ),
    **ROOT_KEYS,
    "binary": Key(
        TEXT, "The name or path of the engine, Terraform or OpenTofu. Default: terraform on PATH, else tofu."
    ),
    "parallelism": Key(POSITIVE, "How many resources the engine works on at once. Default: the engine's own."),
    "max_parallel": Key(POSITIVE, "How many roots are worked on at once, where `needs` allows it. Default: 4."),
    "protect": Key(one_or_more(ADDRESS), "Addresses or * patterns that nothing may delete or replace."),
    "holds_data": Key(
        one_or_more(ADDRESS), "Addresses or * patterns that hold data, besides the types that are known to."
    ),
    "backup": Key(
        _commands(3600, NOT_A_SWITCH),
        "Commands run for each object that holds data, just before it is deleted or replaced. "
        "If one fails, the step is not applied.",
    ),
    "review_timeout": Key(DURATION, "How long a review waits for an answer. Default: 1h."),
    "lock_timeout": Key(DURATION, "How long to wait for someone else's state lock. Default: 30s."),
    "plan_max_age": Key(DURATION, "A plan that is older than this when approved is made again. Default: 5m."),
    "checkpoint_exclude": Key(
        one_or_more(TEXT), "Globs for files and folders to leave out of the snapshots that a rollback plans from."
    ),
    "checkpoint_limit": Key(
        Kind(read_size, {"type": "string", "pattern": f"^{SIZE}$"}),
        "The size limit of a configuration snapshot. A larger one is not saved. Default: 200MB.",
    ),
    "records": Key(
        Kind(read_records, TEXT.schema),
        "Where the team's records are: s3://, gs:// or az://bucket/prefix, or a folder.",
    ),
    "keep_runs": Key(
        POSITIVE, "How many runs of a deployment are kept. Default: every log, and the last 50 runs for a rollback."
    ),
    "lease_timeout": Key(
        Kind(read_lease_timeout, {**DURATION.schema, "minimum": 1}),
        "How long a run's heartbeat must be silent before `recover` takes its lease over. Default: 30s.",
    ),
    "policy": Key(_commands(300), "Commands run on every plan before its review. A non-zero exit refuses the plan."),
    "stages": Key(
        Kind(_stages, {"type": "array", "minItems": 1, "items": _STAGE_SCHEMA}),
        "The stages, in the order they are applied. Required, unless `terragrunt` is set.",
    ),
    "terragrunt": Key(TEXT, "In place of stages: a folder of Terragrunt units, relative to this file."),
}


def read_file(document: Node) -> Section:
    """Validate the top level of a stages file, and return its values."""
    top = read_section(document, "the file", FILE_KEYS)
    if "stages" not in top.values and "terragrunt" not in top.values:
        raise Mistake(document, "the file needs `stages`.")
    if "stages" in top.values and "terragrunt" in top.values:
        raise Mistake(top.nodes["terragrunt"], "terragrunt takes the place of stages. Remove one of the two.")
    return top


def json_schema() -> Schema:
    """Return the JSON Schema of the whole stages file, as `tfstages schema` prints it."""
    either = {"oneOf": [{"required": ["stages"]}, {"required": ["terragrunt"]}]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "tfstages",
        **section_schema(FILE_KEYS),
        **either,
    }
