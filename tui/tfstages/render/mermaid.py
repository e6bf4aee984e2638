"""The stages as a Mermaid flowchart."""

from collections.abc import Sequence

from tfstages.model.events import StageInfo
from tfstages.render.graph import StageGraph


def _text(text: str) -> str:
    """Returns text with all that Mermaid, Markdown or HTML could act on written as character codes."""

    def is_plain(at: int) -> bool:
        if text[at] == "_":  # Only at the edge of a word can it be emphasis.
            return 0 < at < len(text) - 1 and text[at - 1].isalnum() and text[at + 1].isalnum()
        return text[at].isalnum() or (at > 0 and text[at] in "-./")

    return "".join(letter if is_plain(at) else f"#{ord(letter)};" for at, letter in enumerate(text))


def _input(variable: str, output: str) -> str:
    return _text(variable) if variable == output else f"{_text(variable)} = {_text(output)}"


def flowchart(stages: Sequence[StageInfo]) -> list[str]:
    """Returns a node for each stage, and an edge from each direct need that is labelled with its inputs.

    A dotted edge leads from one wave to the next.
    """
    needs = StageGraph(stages).needs
    # A name could be one of Mermaid's keywords, so none is used as an ID.
    ids = {name: f"s{number}" for number, name in enumerate(needs, 1)}
    lines = ["flowchart LR", *(f'    {ids[name]}["{_text(name)}"]' for name in needs)]
    for stage in stages:
        carried: dict[str, list[str]] = {}
        for variable, source in stage.inputs.items():
            needed, _, output = source.rpartition(".")
            carried.setdefault(needed, []).append(_input(variable, output))
        for needed in needs[stage.name]:
            label = f'|"{", ".join(carried[needed])}"|' if needed in carried else ""
            lines.append(f"    {ids[needed]} -->{label} {ids[stage.name]}")
        lines += [f"    {ids[earlier]} -.-> {ids[stage.name]}" for earlier in stage.waits_for]
    return lines
