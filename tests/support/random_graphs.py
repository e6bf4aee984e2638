"""Random graphs of roots, and random edits to them. A graph is its roots by name, upstream first."""

import copy
from dataclasses import dataclass, field

KINDS = ("plain",) * 7 + ("box", "box", "file", "file", "module", "module")
READS = ("id", "id", "id", "trigger", "value", "order")
OUTPUTS = ("id", "id", "id", "value", "list", "embedded", "hash", "secret", "constant", "passed on")
EDITS = ("update", "replace", "delete", "create") * 2 + ("resize", "move", "import", "swap", "read", "wire", "output")
RARE_EDITS = ("count", "create first")


@dataclass
class Block:
    """A resource or a module. Its label, by which its root knows it, outlasts a move.

    A `box` has a folder, which goes when it is destroyed. A `file` lies in a box, if there is one. An `import` has no
    arguments. A `module` holds the resource `x`, and `y`, which reads it.
    """

    kind: str
    stage: int
    value: int = 0
    trigger: int = 0
    text: str = ""  # a constant that looks like an ID. For an import, its ID
    instances: list | int | None = None  # keys, or a count
    is_recounted: bool = False  # it has gained or lost `count`, which moves it only if no `moved` block names it
    create_first: bool = False
    is_unsteady: bool = False  # one of its values differs in every plan
    fails: bool = False
    moves: list = field(default_factory=list)  # the suffix that each move gave its name
    reads: dict = field(default_factory=dict)  # how it reads each block or input
    box: tuple | None = None  # a file's, as a root and a label


@dataclass
class Output:
    kind: str
    sources: list  # blocks, or the input that is passed on
    value: int = 0


@dataclass
class Root:
    layout: str  # "rest", "auto" or "staged"
    by_state: bool  # it reads by `terraform_remote_state`, and the stages file has only `needs`
    takes: dict = field(default_factory=dict)  # each input's root and output
    blocks: dict = field(default_factory=dict)
    outputs: dict = field(default_factory=dict)
    dropped: dict = field(default_factory=dict)  # blocks that have left the files, and that a stage still names

    def readable(self, stage=2):
        return [label for label, block in self.blocks.items() if block.stage <= stage and block.kind != "file"]

    def reaches(self, label, other):
        reads = self.blocks[label].reads if label in self.blocks else ()
        return label == other or any(self.reaches(read, other) for read in reads)


def is_secret(graph, root, name):
    one = graph[root].outputs[name]
    return one.kind == "secret" or (one.kind == "passed on" and is_secret(graph, *graph[root].takes[one.sources[0]]))


def _upstream(graph, name):
    return list(graph)[: list(graph).index(name)]


def _offered(graph, name):
    """Returns the outputs that a root could take. A state does not pass on that a value is sensitive."""
    found = [(root, one) for root in _upstream(graph, name) for one in graph[root].outputs]
    return [one for one in found if not (graph[name].by_state and is_secret(graph, *one))]


class Generator:
    """Makes a graph, and edited copies of it. `lookalikes` are texts that objects are likely to have as IDs."""

    def __init__(self, rng, lookalikes):
        self._rng = rng
        self._lookalikes = lookalikes
        self._edits = 0

    def single_root(self):
        graph = {"": Root(self._rng.choice(["staged", "staged", "staged", "rest", "auto"]), False)}
        self._fill(graph, "", self._rng.randint(3, 6))
        return graph

    def graph(self, most_roots):
        rng, graph = self._rng, {}
        for number in range(rng.randint(2, most_roots)):
            root = graph[f"n{number}"] = Root(rng.choice(["rest", "rest", "auto", "staged"]), rng.random() < 0.2)
            offered = _offered(graph, f"n{number}")
            taken = rng.sample(offered, min(len(offered), rng.choice([0, 1, 1, 2, 2, 3]) or int(number == 1)))
            root.takes = {f"in{position}": one for position, one in enumerate(taken)}
            self._fill(graph, f"n{number}", rng.randint(1, 3))
        return graph

    def _fill(self, graph, name, size):
        root = graph[name]
        for number, stage in enumerate(sorted(self._rng.randrange(3) for _ in range(size))):
            root.blocks[f"r{number}"] = self._block(graph, name, stage)
        root.outputs = {f"o{number}": self._output(root) for number in range(self._rng.randint(1, 3))}

    def _block(self, graph, name, stage, kind=None):
        rng, root = self._rng, graph[name]
        block = Block(kind or rng.choice(KINDS), stage)
        if block.kind == "file" and not root.readable():
            block.kind = "box"
        if block.kind == "file":
            places = [(name, label) for label in root.readable(stage)]
            places += [(other, label) for other in _upstream(graph, name) for label in graph[other].blocks]
            block.box = rng.choice([one for one in places if graph[one[0]].blocks[one[1]].kind == "box"] or [None])
            if block.box and block.box[0] == name:
                block.reads[block.box[1]] = rng.choice(["order", "order", "id"])
            return block
        names = root.readable(stage) + [*root.takes] * 2
        for read in rng.sample(names, min(len(names), rng.choice([0, 1, 1, 2, 2]))):
            block.reads[read] = self._how(root, read)
        block.text = rng.choice(self._lookalikes)
        block.instances = None if block.kind == "box" else rng.choice([None] * 6 + [["a", "b"], ["a", "ab"], 2])
        block.create_first, block.is_unsteady = rng.random() < 0.1, rng.random() < 0.1
        return block

    def _how(self, root, read):
        is_opaque = read in root.takes or root.blocks[read].kind == "import"
        return self._rng.choice(READS[:4] if is_opaque else READS)

    def _output(self, root):
        kind = self._rng.choice(OUTPUTS)
        if kind == "passed on" and root.takes:
            return Output(kind, [self._rng.choice(list(root.takes))])
        labels = [label for label in root.readable() if root.blocks[label].kind != "import"]
        if kind == "constant" or not labels:
            return Output("constant", [])
        sources = self._rng.sample(labels, min(len(labels), 2 if kind == "list" else 1))
        return Output("id" if kind == "passed on" else kind, sources)

    def edited(self, old, failing):
        """Returns a copy with 1 to 4 edits. With the chance `failing`, it also gets a block that cannot be made."""
        rng, graph = self._rng, copy.deepcopy(old)
        for root in graph.values():
            root.blocks = {label: block for label, block in root.blocks.items() if not block.fails}
        for _ in range(rng.randint(1, 4)):
            self._edits += 1
            self._edit(graph, rng.choice([*graph, *list(graph)[:-1]]), rng.choice(EDITS * 2 + RARE_EDITS))
        if rng.random() < failing:
            name = rng.choice(list(graph))
            bad = graph[name].blocks[f"bad{self._edits}"] = self._block(graph, name, rng.randrange(3), "plain")
            bad.fails = True
        return graph

    def _edit(self, graph, name, kind):
        rng, root = self._rng, graph[name]
        label = rng.choice([label for label, block in root.blocks.items() if block.kind != "import"])
        block = root.blocks[label]
        others = [other for other in root.readable() if other != label and root.blocks[other].kind != "import"]
        if kind == "replace" and block.kind != "file":
            block.trigger += 1
        elif kind in ("delete", "swap") and others:
            stand_in = rng.choice(others)
            for one in root.outputs.values() if kind == "swap" else ():
                one.sources = [stand_in if source == label else source for source in one.sources]
            root.dropped |= {label: block} if rng.random() < 0.5 else {}
            _forget(graph, name, label)
        elif kind in ("create", "import"):
            self._add(graph, name, label, kind)
        elif kind == "resize" and block.instances:
            block.instances = rng.choice(
                [1, 3] if isinstance(block.instances, int) else [["a"], ["a", "b", "c"], ["c"]]
            )
        elif kind == "count" and block.kind == "plain" and not (block.moves or isinstance(block.instances, list)):
            block.instances, block.is_recounted = None if block.instances else 2, True
        elif kind == "create first" and block.kind != "file":
            block.create_first = not block.create_first
        elif kind == "move" and not block.is_recounted:
            block.moves.append(f"_m{self._edits}")
        elif kind == "read" and others and block.kind != "file":
            if not block.reads.pop(other := rng.choice(others), None):
                self._let_read(root, label, other)
        elif kind == "wire" and _offered(graph, name) and block.kind != "file":
            self._wire(graph, name, block)
        elif kind == "output":
            self._edit_output(root)
        else:
            block.value += 1

    def _let_read(self, root, label, other):
        reader, source = root.blocks[label], root.blocks[other]
        if "file" not in (reader.kind, source.kind) and reader.stage >= source.stage and not root.reaches(other, label):
            reader.reads[other] = self._how(root, other)

    def _add(self, graph, name, reader, kind):
        rng, root, label = self._rng, graph[name], f"new{self._edits}"
        if kind == "import":
            root.blocks[label] = Block(kind, rng.randrange(3), text=f"1700{self._edits}")
        else:
            root.blocks[label] = self._block(graph, name, rng.randrange(3))
        if rng.random() < 0.7:
            self._let_read(root, reader, label)
        kinds = ("constant", "passed on", *["value"] * (kind == "import"))
        for one in root.outputs.values() if root.blocks[label].kind != "file" else ():
            if one.kind not in kinds and rng.random() < 0.4:
                one.sources = [label, *one.sources[1:]]

    def _wire(self, graph, name, block):
        rng, root, offered = self._rng, graph[name], _offered(graph, name)
        if root.takes and rng.random() < 0.5:
            taken = rng.choice(list(root.takes))
            alike = [one for one in offered if is_secret(graph, *one) == is_secret(graph, *root.takes[taken])]
            root.takes[taken] = rng.choice(alike)
        else:
            root.takes[f"in_{self._edits}"] = rng.choice(offered)
            block.reads[f"in_{self._edits}"] = "id"

    def _edit_output(self, root):
        if root.outputs and self._rng.random() < 0.6:
            self._rng.choice(list(root.outputs.values())).value += 1
        else:
            root.outputs[f"o_{self._edits}"] = self._output(root)


def _forget(graph, name, gone):
    """Takes a block or an input out of a root, with every output that comes from it and all that takes those."""
    root = graph[name]
    root.blocks.pop(gone, None)
    root.takes.pop(gone, None)
    for block in root.blocks.values():
        block.reads.pop(gone, None)
    for block in (block for other in graph.values() for block in other.blocks.values() if block.box == (name, gone)):
        block.box = None
    for lost in [key for key, one in root.outputs.items() if gone in one.sources]:
        del root.outputs[lost]
        for other in graph:
            for taken in [key for key, source in graph[other].takes.items() if source == (name, lost)]:
                _forget(graph, other, taken)
