"""Writes plans and states as `show -json` prints them."""

from support.fake_engine import values
from support.fake_engine.addresses import Key
from support.fake_engine.configuration import arguments_set, provisioners, references
from support.fake_engine.expressions import constant
from support.fake_engine.planning import Change
from support.fake_engine.providers import TYPES
from support.fake_engine.state import VERSION, typed
from tfstages.hcl.syntax import Call, For, Literal, Name
from tfstages.terraform.state import quoted

_OF_A_CALL = ("source", "depends_on")


def plan_document(plan):
    changes = {key: plan.changes[key] for key in sorted(plan.changes, key=Key.order)}
    stored = {key: plan.state.objects[key].attributes for key in plan.previous.keys() - plan.drift if plan.refresh_only}
    drift = {
        key: Change(("no-op",), attributes, attributes)
        for key, attributes in sorted(stored.items(), key=lambda item: item[0].order())
    } | plan.drift
    return {
        "format_version": "1.2",
        "terraform_version": VERSION,
        "variables": {name: {"value": value} for name, value in plan.variables.items()},
        "resource_drift": [_resource_change(key, change, plan) for key, change in drift.items()],
        "resource_changes": [_resource_change(key, change, plan) for key, change in changes.items()],
        "output_changes": {name: _output(plan.state.outputs.get(name), new) for name, new in plan.outputs.items()},
        "prior_state": state_document(plan.state),
        "configuration": _configuration(plan.configuration),
        "errored": plan.errored,
    }


def state_document(state):
    resources = [
        _identity(key)
        | {"values": values.known_part(item.attributes), "sensitive_values": values.secret_flags(item.attributes)}
        | _given(depends_on=list(item.dependencies), tainted=item.tainted, deposed_key=key.deposed)
        for key, item in state.objects.items()
    ]
    outputs = {
        name: typed(value) | {"sensitive": isinstance(value, values.Secret)} for name, value in state.outputs.items()
    }
    return {"format_version": "1.0", "values": {"outputs": outputs, "root_module": {"resources": resources}}}


def _given(**members):
    return {name: value for name, value in members.items() if value}


def _identity(key):
    found = {"address": key.address, "mode": "managed", "type": key.type, "name": key.name}
    found |= {"provider_name": TYPES[key.type].provider} | _given(module_address=key.module)
    return found | ({} if key.index is None else {"index": key.index})


def _change(actions, before, after):
    return {
        "actions": list(actions),
        "before": values.known_part(before),
        "after": values.known_part(after),
        "after_unknown": values.unknown_flags(after),
        "before_sensitive": values.secret_flags(before),
        "after_sensitive": values.secret_flags(after),
    }


def _resource_change(key, change, plan):
    record = _change(change.actions, change.before, change.after) | _given(replace_paths=list(change.replace_paths))
    record |= _given(importing=change.importing and {"id": change.importing})
    if change.actions == ("no-op",) or change.after is None:
        record["after_unknown"] = {}
    previous = plan.previous[key].address if key in plan.previous else None
    extras = _given(previous_address=previous, deposed=key.deposed, action_reason=change.reason)
    return _identity(key) | {"change": record} | extras


def _output(old, new):
    is_same = values.same(old, new) and isinstance(old, values.Secret) == isinstance(new, values.Secret)
    action = "no-op" if is_same else "create" if old is None else "delete" if new is None else "update"
    is_secret = isinstance(old, values.Secret) or isinstance(new, values.Secret)
    return _change([action], old, new) | {"before_sensitive": is_secret, "after_sensitive": is_secret}


def _configuration(configuration):
    providers = {TYPES[block.labels[0]].provider for block in configuration.resources.values()}
    named = {full.rpartition("/")[2]: full for full in sorted(providers)}
    return {
        "provider_config": {name: {"name": name, "full_name": full} for name, full in named.items()},
        "root_module": _module(configuration, ""),
    }


def _module(configuration, prefix):
    variables = {
        block.labels[0]: _given(sensitive=block.literal("sensitive"))
        | ({"default": constant(block.expression("default"))} if "default" in block.attributes else {})
        for block in configuration.in_module(prefix, "variable").values()
    }
    outputs = {
        block.labels[0]: {"expression": _expression(block.expression("value"))}
        | _given(sensitive=block.literal("sensitive"))
        for block in configuration.in_module(prefix, "output").values()
    }
    calls = {
        call.labels[0]: {"source": call.literal("source"), "module": _module(configuration, f"{name}.")}
        | _given(
            expressions={key: _expression(call.expression(key)) for key in call.attributes if key not in _OF_A_CALL},
            depends_on=list(references(call.expression("depends_on"))),
        )
        for name, call in configuration.in_module(prefix, "module").items()
    }
    resources = list(map(_resource, configuration.in_module(prefix, "resource").values()))
    return _given(resources=resources, variables=variables, outputs=outputs, module_calls=calls)


def _resource(block):
    kind, name = block.labels
    found = {"address": f"{kind}.{name}", "mode": "managed", "type": kind, "name": name}
    found |= {"provider_config_key": TYPES[kind].provider.rpartition("/")[2], "schema_version": 0}
    for argument in ("count", "for_each"):
        found |= _given(**{f"{argument}_expression": _expression(block.expression(argument))})
    return found | _given(
        expressions={key: _expression(block.expression(key)) for key in arguments_set(block)},
        depends_on=list(references(block.expression("depends_on"))),
        provisioners=[
            {"type": "local-exec", "expressions": {"command": _expression(inner.expression("command"))}}
            for inner in provisioners(block)
        ],
    )


def _expression(expression):
    if _is_constant(expression):
        return {"constant_value": constant(expression)}
    return _given(references=list(_traversals(expression)))


def _is_constant(expression):
    if isinstance(expression, Call) and expression.function in ("[]", "{}", '""'):
        return all(map(_is_constant, expression.arguments))
    return isinstance(expression, Literal)


def _traversals(expression, bound=()):
    """Yields each reference, followed by every shorter form of it, as the engine lists them."""
    if forms := _forms(expression):
        yield from () if forms[-1] in bound else forms[:-1]
    elif isinstance(expression, Call):
        for argument in expression.arguments:
            yield from _traversals(argument, bound)
    elif isinstance(expression, For):
        yield from _traversals(expression.collection, bound)
        yield from _traversals(expression.value, (*bound, *expression.names))


def _forms(expression):
    match expression:
        case Name(name):
            return [name]
        case Call(".", (subject, Literal(name))) if forms := _forms(subject):
            return [f"{forms[0]}.{name}", *forms]
        case Call(".[]", (subject, Literal(key))) if forms := _forms(subject):
            return [f"{forms[0]}[{quoted(key) if isinstance(key, str) else key}]", *forms]
    return []
