"""Random configurations of terraform_data, random changes to them, and random cuts into stages."""

import copy
import json
from dataclasses import dataclass, field

from support.stack import data, fails_while, lifecycle, run_on_create, run_on_destroy

STAGES = ("one", "two", "three")
# How one block uses another: in `input`, in `triggers_replace`, through a data source, or by a meta-argument.
USES = ("id", "value", "replacing id", "replacing value", "data", "depends_on", "triggered", "triggered by input")
ALWAYS_DIFFERENT = ("timestamp", "uuid", "plantimestamp")


@dataclass
class Block:
    """A resource, or a call of a module that holds a resource `x` and a resource `y` that uses it."""

    name: str
    stage: int
    label: str = ""  # what its provisioners call it; unlike the name, it survives a move
    value: int = 0
    trigger: int = 0
    instances: list | int | None = None  # for_each keys, or a count
    inner_use: str | None = None  # for a module: how `y` uses `x`
    create_first: bool = False
    always_different: str | None = None
    fails: bool = False
    uses: dict = field(default_factory=dict)
    is_sized_late: bool = False  # its count or keys pass through a resource, which changes with what it uses

    @property
    def address(self):
        return f"module.{self.name}" if self.inner_use else f"terraform_data.{self.name}"

    def read(self, attribute):
        path = {"id": "id", "value": "value" if self.inner_use else "output.value"}[attribute]
        return f"{self.address}.{path}" if self.instances is None else f"[for one in {self.address} : one.{path}]"


@dataclass
class Configuration:
    blocks: dict = field(default_factory=dict)
    statements: list = field(default_factory=list)  # moved, removed and import blocks
    outputs: dict = field(default_factory=dict)  # name to (block name or a constant, is sensitive)

    def reaches(self, name, other):
        return name == other or any(self.reaches(used, other) for used in self.blocks[name].uses)

    def drop(self, name):
        del self.blocks[name]
        for block in self.blocks.values():
            block.uses.pop(name, None)
        self.outputs = {key: output for key, output in self.outputs.items() if output[0] != name}


def _resource(name, label, block, inputs, triggers, triggered_by=(), **arguments):
    settings = ["create_before_destroy = true"] * block.create_first
    settings += [f"replace_triggered_by = [{', '.join(triggered_by)}]"] * bool(triggered_by)
    own_label = '${try(self.input.label, "imported")}'
    return data(
        name,
        *[fails_while("broken")] * block.fails,
        run_on_create(f"echo +{own_label} >> $SIGNALS/trace"),
        run_on_destroy(f"echo -{own_label} >> $SIGNALS/trace"),
        lifecycle("\n    ".join(settings)),
        input=f'{{ label = "{label}", value = {block.value}, uses = [{", ".join(inputs)}] }}',
        triggers_replace=f"[{', '.join([str(block.trigger), *triggers])}]",
        **arguments,
    )


def _expressions(block, blocks):
    """Returns what goes in `input`, `triggers_replace`, `replace_triggered_by`, `depends_on`, and data sources."""
    inputs, triggers, triggered_by, depends_on, sources = [], [], [], [], []
    for name, use in block.uses.items():
        other = blocks[name]
        if use.startswith("triggered") and not (block.inner_use or other.inner_use):
            triggered_by.append(other.address + ".input" * (use != "triggered" and other.instances is None))
        elif use.startswith("replacing"):
            triggers.append(other.read(use.split()[1]))
        elif use == "data":
            source = f"{block.label}_{other.label}"
            sources.append(
                f'data "terraform_remote_state" "{source}" {{\n  backend = "local"\n'
                f'  config = {{ path = "empty.json" }}\n  defaults = {{ read = {other.read("value")} }}\n}}\n'
            )
            inputs.append(f"data.terraform_remote_state.{source}.outputs.read")
        elif use in ("id", "value"):
            inputs.append(other.read(use))
        else:
            depends_on.append(other.address)
    if block.always_different:
        (inputs if block.always_different == "uuid" else triggers).append(f"{block.always_different}()")
    return inputs, triggers, triggered_by, depends_on, sources


def _module(block):
    use, plain = block.inner_use, Block("y", 0)
    read = "terraform_data.x." + ("id" if use.endswith("id") else "output.value")
    return "\n".join(
        [
            *(f'variable "{name}" {{}}' for name in ("label", "inputs", "triggers")),
            _resource("x", "${var.label}.x", block, ["var.inputs"], ["var.triggers"]),
            _resource(
                "y",
                "${var.label}.y",
                plain,
                [read] * (use in ("id", "value")),
                [read] * use.startswith("replacing"),
                ["terraform_data.x"] * use.startswith("triggered"),
                depends_on="[terraform_data.x]",
            ),
            'output "id" { value = terraform_data.y.id }',
            'output "value" { value = terraform_data.x.output.value }',
        ]
    )


def write(stack, configuration, late_sizes=False):
    """Without `late_sizes`, counts and keys are literal, so that one plain apply can do it. The graph is the same."""
    parts = list(configuration.statements)
    for block in configuration.blocks.values():
        inputs, triggers, triggered_by, depends_on, sources = _expressions(block, configuration.blocks)
        size = json.dumps(block.instances)
        if block.is_sized_late:
            parts.append(
                data(
                    f"size_{block.label}",
                    input=f"{{ size = {size}, value = {block.value}, uses = [{', '.join(inputs)}] }}",
                )
            )
            depends_on.append(f"terraform_data.size_{block.label}")
            size = f"{depends_on[-1]}.output.size" if late_sizes else size
        label, arguments = block.label, {"depends_on": f"[{', '.join(depends_on)}]"}
        if isinstance(block.instances, int):
            label, arguments["count"] = f"{label}/${{count.index}}", size
        elif block.instances is not None:
            label, arguments["for_each"] = f"{label}/${{each.key}}", f"toset({size})"
        if block.inner_use:
            stack.write(f"{block.label}/main.tf", _module(block))
            arguments |= {"source": f'"./{block.label}"', "label": f'"{label}"'}
            arguments |= {"inputs": f"[{', '.join(inputs)}]", "triggers": f"[{', '.join(triggers)}]"}
            parts.append(f'module "{block.name}" {{\n' + "".join(f"  {k} = {v}\n" for k, v in arguments.items()) + "}")
        else:
            parts.append(_resource(block.name, label, block, inputs, triggers, triggered_by, **arguments))
        parts += sources
    for name, (source, sensitive) in configuration.outputs.items():
        value = configuration.blocks[source].read("id") if source in configuration.blocks else source
        parts.append(f'output "{name}" {{\n  value = {value}\n  sensitive = {json.dumps(sensitive)}\n}}')
    stack.configure(*parts)
    stack.write("empty.json", '{"version": 4, "serial": 1, "lineage": "none", "outputs": {}, "resources": []}')


def _add_block(rng, configuration, name, stage):
    earlier = [other.name for other in configuration.blocks.values() if other.stage <= stage]
    block = configuration.blocks[name] = Block(
        name,
        stage,
        label=name,
        instances=rng.choice([None, None, None, None, 2, ["a", "b"]]),
        inner_use=rng.choice(USES) if rng.random() < 0.25 else None,
        create_first=rng.random() < 0.15,
        always_different=rng.choice(ALWAYS_DIFFERENT) if rng.random() < 0.12 else None,
        uses={other: rng.choice(USES) for other in rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2])))},
    )
    return block


def generate(rng):
    configuration = Configuration()
    for number, stage in enumerate(sorted(rng.randrange(3) for _ in range(rng.randint(3, 6)))):
        _add_block(rng, configuration, f"r{number}", stage)
    for number in range(rng.randint(0, 2)):
        configuration.outputs[f"o{number}"] = (rng.choice([*configuration.blocks, "1"]), False)
    return configuration


def _may_use(configuration, block, other):
    return other.stage <= block.stage and not configuration.reaches(other.name, block.name)


def _edit(rng, configuration, old, number):
    block, other = (rng.choice(list(configuration.blocks.values())) for _ in range(2))
    is_settled = block.name in old.blocks and block.address not in "".join(configuration.statements)
    kinds = ["update"] * 3 + ["replace"] * 3 + ["create", "delete", "resize", "resize", "use", "create_first"]
    match rng.choice([*kinds, "output", "moved", "removed", "import"]):
        case "replace":
            block.trigger += 1
        case "create":
            made = _add_block(rng, configuration, f"new{number}", rng.randrange(3))
            if _may_use(configuration, block, made):
                block.uses[made.name] = rng.choice(USES)
        case "delete" if is_settled and len(configuration.blocks) > 1:
            configuration.drop(block.name)
        case "resize" if isinstance(block.instances, int):
            block.instances = rng.choice([1, 3])
        case "resize" if block.instances:
            block.instances = rng.choice([["a"], ["a", "b", "c"], ["a", "c"]])
        case "use" if other.name in block.uses:
            del block.uses[other.name]
        case "use" if _may_use(configuration, block, other):
            block.uses[other.name] = rng.choice(["depends_on", *USES])
        case "create_first":
            block.create_first = not block.create_first
        case "output":
            configuration.outputs[f"o{rng.randrange(3)}"] = (rng.choice([block.name, "[]", "1"]), rng.random() < 0.5)
        case "moved" if is_settled:
            was, name, block.name = block.address, block.name, f"{block.name}_moved"
            configuration.blocks[block.name] = configuration.blocks.pop(name)
            for user in configuration.blocks.values():
                user.uses = {block.name if used == name else used: use for used, use in user.uses.items()}
            configuration.outputs = {key: out for key, out in configuration.outputs.items() if out[0] != name}
            configuration.statements.append(f"moved {{\n  from = {was}\n  to = {block.address}\n}}")
        case "removed" if is_settled and len(configuration.blocks) > 1:
            configuration.drop(block.name)
            configuration.statements.append(f"removed {{\n  from = {block.address}\n{lifecycle('destroy = false')}\n}}")
        case "import":
            made = _add_block(rng, configuration, f"adopted{number}", rng.randrange(3))
            made.instances = made.inner_use = None
            configuration.statements.append(f'import {{\n  to = {made.address}\n  id = "{made.name}"\n}}')
        case _:
            block.value += 1


def changed(rng, old):
    configuration = copy.deepcopy(old)
    for number in range(rng.randint(1, 4)):
        _edit(rng, configuration, old, number)
    return configuration


def cut_into_stages(rng, old, new):
    """Returns each stage's keys. A block that has left the configuration may be in any stage."""
    labels = {block.label for block in new.blocks.values()}
    gone = [block for block in old.blocks.values() if block.label not in labels]
    has_rest = rng.random() < 0.5
    targets = {number: [] for number in range(3)}
    for block in new.blocks.values():
        is_used = any(block.name in other.uses for other in new.blocks.values())
        if isinstance(block.instances, list) and block.stage < 2 and not is_used and rng.random() < 0.6:
            targets[block.stage].append(f'{block.address}["a"]')
            targets[2].append(block.address)
        elif not (has_rest and rng.random() < 0.2):
            targets[block.stage].append(block.address)
    for block in gone:
        targets[rng.randrange(3)].append(block.address)
    if has_rest:
        targets[2] = ["rest"]
    return {
        STAGES[number]: {"targets": " ".join(names)} | ({"wait": "true"} if rng.random() < 0.2 else {})
        for number, names in targets.items()
        if names
    }


def size_late(rng, old, new):
    """Makes most counts and keys wait for an apply, some of them only from the new configuration on."""
    before = {block.label: block for block in old.blocks.values()}
    for block in new.blocks.values():
        if block.instances is not None and rng.random() < 0.85:
            block.is_sized_late = True
            if block.label in before and rng.random() < 0.5:
                before[block.label].is_sized_late = True
    # An unknown value makes one apply replace its reader even if it turns out the same, which a later round has no
    # cause to do. An id is unknown only when it really changes, so what waits reads ids.
    late = {block.label for block in new.blocks.values() if block.is_sized_late}
    waiting = {b.label for b in new.blocks.values() if any(new.reaches(b.name, o.name) for o in _labelled(new, late))}
    by_id = {"value": "id", "data": "id", "replacing value": "replacing id"}
    for block in (*_labelled(old, waiting), *_labelled(new, waiting)):
        block.uses = {name: by_id.get(use, use) for name, use in block.uses.items()}


def _labelled(configuration, labels):
    return [block for block in configuration.blocks.values() if block.label in labels]
