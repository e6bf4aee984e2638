"""Writes a random graph as configuration files and a stages file."""

import itertools
import json
import re
import shutil

from support.estates import output, variable
from support.random_graphs import is_secret
from support.stack import data, fails_while, lifecycle, run_on_destroy


def address(label, block, suffix=None):
    kind = {"module": "module", "file": "local_file"}.get(block.kind, "terraform_data")
    return f"{kind}.{label}{''.join(block.moves[-1:]) if suffix is None else suffix}"


def name_of(root, address):
    """Returns a name for an object that outlasts any move, such as `n0.r1["a"]`, or `n0.r2.x` in a module."""
    return f"{root}." + re.sub(r"module\.|terraform_data\.|local_file\.|_m\d+|\[0]", "", address)


def constants(graph):
    """Yields each resource's name, with the value, text and trigger that the files give it."""
    for name, root in graph.items():
        for label, block in root.blocks.items():
            own = {"import": (None, None, None), "file": (block.value, None, None)}
            found = own.get(block.kind, (block.value, block.text, block.trigger))
            yield f"{name}.{label}{'.x' * (block.kind == 'module')}", found
            yield from [(f"{name}.{label}.y", (0, "", 0))] * (block.kind == "module")


def _block(header, *lines, **arguments):
    return data("", *lines, **arguments).replace('resource "terraform_data" ""', header)


def _moved(old, new):
    return _block("moved", **{"from": old, "to": new})


def _object(members):
    return "{ " + ", ".join(f"{key} = {value}" for key, value in members.items()) + " }"


def _read(root, name, form="{}", attribute="id"):
    """Returns an expression for an input, or for an attribute of each of a block's instances, put into `form`."""
    if name in root.takes:
        return "data.terraform_remote_state.{}.outputs.{}".format(*root.takes[name]) if root.by_state else f"var.{name}"
    block = root.blocks[name]
    if block.instances is None or block.kind == "module":
        return form.replace("{}", f"{address(name, block)}.{attribute}")
    return f"[for one in {address(name, block)} : {form.replace('{}', f'one.{attribute}')}]"


def _repetition(instances):
    if isinstance(instances, list):
        return {"for_each": f"toset({json.dumps(instances)})"}
    return {} if instances is None else {"count": instances}


def _resource(name, label, block, reads, triggers, *nested, **arguments):
    own = {"own": block.value, "text": f'"{block.text}"', "reads": reads}
    return data(
        name,
        *[lifecycle("create_before_destroy = true")] * block.create_first,
        fails_while("broken" if block.fails else f"no-{label}"),
        *nested,
        input=_object(own | ({"stamp": "uuid()"} if block.is_unsteady else {})),
        triggers_replace=_object({"own": block.trigger, "reads": triggers}),
        **arguments,
    )


def _module(label, block):
    reads = _object({"own": 0, "text": '""', "reads": "{ x = terraform_data.x.id }"})
    return (
        'variable "reads" {}',
        'variable "triggers" {}',
        _resource("x", label, block, "var.reads", "var.triggers"),
        data("y", input=reads, triggers_replace="{ own = 0, reads = {} }", **_repetition(block.instances)),
        output("id", "terraform_data.x.id"),
        output("input", "{ own = terraform_data.x.input.own }"),
    )


def _text(estate, name, root, label):
    block = root.blocks[label]
    kind, own_name = address(label, block).split(".")
    if block.kind == "import":
        return data(own_name) + _block("import", to=address(label, block), id=f'"{block.text}"')
    by = {
        how: [read for read in block.reads if block.reads[read] == how] for how in ("id", "value", "trigger", "order")
    }
    order = {"depends_on": f"[{', '.join(address(read, root.blocks[read]) for read in by['order'])}]"}
    if block.kind == "file":
        folder = estate.stack.signals / "world" / "_".join(block.box or ("loose",))
        content = f"{block.value}" + "".join(f"/${{{_read(root, read)}}}/" for read in by["id"])
        header = f'resource "{kind}" "{own_name}"'
        return _block(header, filename=f'"{folder}/{name}_{label}"', content=f'"{content}"', **order)
    reads = {read: _read(root, read) for read in by["id"]}
    reads = _object(reads | {read: _read(root, read, attribute="input.own") for read in by["value"]})
    triggers = _object({read: _read(root, read) for read in by["trigger"]})
    if block.kind == "module":
        estate.stack.write(estate.folder(name) / "modules" / label / "main.tf", *_module(label, block))
        return _block(f'module "{own_name}"', source=f'"./modules/{label}"', reads=reads, triggers=triggers, **order)
    nested = [run_on_destroy(f"rm -rf $SIGNALS/world/{name}_{label}")] * (block.kind == "box")
    return _resource(own_name, label, block, reads, triggers, *nested, **order, **_repetition(block.instances))


def _output_value(root, one):
    if one.kind == "constant":
        return str(170 + one.value)
    if one.kind == "list":
        return f"[{', '.join(_read(root, source) for source in one.sources)}, {one.value}]"
    forms = {"embedded": f'"arn-{one.value}/${{{{}}}}/"', "secret": f'"password-{one.value}/${{{{}}}}/"'}
    form = (forms | {"hash": "sha1({})"}).get(one.kind, "{}")
    return _read(root, one.sources[0], form, "input.own" if one.kind == "value" else "id")


def _own_moves(root):
    for label, block in root.blocks.items():
        yield from itertools.pairwise(address(label, block, suffix) for suffix in ("", *block.moves))


def _moves_back(name, root, stored):
    """Returns the moves that an operator would write, from where the state has each block to where these files do."""
    places = {".".join(place.partition("[")[0].split(".")[:2]) for place in stored}
    by_name = {name_of(name, place): place for place in sorted(places)}
    pairs = ((by_name.get(f"{name}.{label}"), address(label, block)) for label, block in root.blocks.items())
    return [(now, then) for now, then in pairs if now not in (None, then)]


def write_roots(estate, graph, *, reversing_moves=False):
    for name, root in graph.items():
        shutil.rmtree(estate.folder(name) / "modules", ignore_errors=True)
        if root.by_state:
            head = list(map(estate.reader_of, sorted({source for source, _ in root.takes.values()})))
        else:
            head = [variable(key, sensitive=is_secret(graph, *source)) for key, source in root.takes.items()]
        moves = _moves_back(name, root, estate.addresses(name)) if reversing_moves else _own_moves(root)
        estate.configure(
            name,
            *head,
            *(_text(estate, name, root, label) for label in root.blocks),
            *itertools.starmap(_moved, moves),
            *(output(k, _output_value(root, v), sensitive=is_secret(graph, name, k)) for k, v in root.outputs.items()),
        )


def _targets(estate, name, root):
    """Returns the targets of each of a root's stages, by the stage's name."""
    if root.layout != "staged":
        return {name or "all": root.layout}
    stored = {place.partition("[")[0] for place in estate.addresses(name)}
    dropped = {label: block for label, block in root.dropped.items() if address(label, block) in stored}
    named = {
        f"{name or 'stage'}-{stage}": [
            address(*pair) for pair in (root.blocks | dropped).items() if pair[1].stage == stage
        ]
        for stage in range(2)
    }
    return {stage: " ".join(targets) for stage, targets in named.items() if targets} | {name or "last": "rest"}


def write(estate, graph, **top):
    write_roots(estate, graph)
    if "" in graph:
        estate.stack.stages(top, **_targets(estate, "", graph[""]))
        return
    stages = {}
    for name, root in graph.items():
        needs = {block.box[0] for block in root.blocks.values() if block.box} - {name}
        wiring = {"needs": sorted(needs | {source for source, _ in root.takes.values()})}
        if root.takes and not root.by_state:
            wiring = {"needs": sorted(needs), "inputs": {key: ".".join(one) for key, one in root.takes.items()}}
        for stage, targets in _targets(estate, name, root).items():
            stages[stage] = {"dir": name, "targets": targets} | wiring
            wiring = {"needs": [stage]}
    estate.stages(top, **stages)
