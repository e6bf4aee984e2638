"""The details of the selected resource or stage: a short form beside the list, and a full one for its own page."""

from collections import Counter
from collections.abc import Callable, Iterator

from textual.geometry import Size

from tfstages.model.events import Problem
from tfstages.model.findings import Findings
from tfstages.model.review import Attribute, Change
from tfstages.model.text import labelled
from tfstages.render import present
from tfstages.render.board import Board, Row
from tfstages.render.outline import Item
from tfstages.render.present import Line, Parts
from tfstages.render.summary import destinations, where
from tfstages.ui.spans import Spans, paragraph, toned, wrap
from tfstages.ui.widgets.pane import WIDE, Pane, is_roomy
from tfstages.ui.widgets.resource_list import NO_STAGE, ResourceList

_MOST_LETTERS_IN_BRIEF = 2000


def title_of(item: Item) -> str:
    """Return the title of a resource, module or stage."""
    return labelled(item.root, item.address) or (f"Stage {item.stage}" if item.stage else NO_STAGE.capitalize())


def problems_of(board: Board, item: Item | None) -> list[Problem]:
    """Return the item's errors, newest first. If it has none, return those that belong to no stage or resource."""
    if item is None:
        own = []
    elif item.kind == "stage":
        own = [problem for problem in board.problems if problem.stage is not None and problem.stage == item.stage]
    else:
        inside = (problem for problem in board.problems if f"{problem.address}.".startswith(f"{item.address}."))
        own = [problem for problem in inside if problem.root == item.root]
    loose = [problem for problem in board.problems if problem.stage is None and problem.address is None]
    if board.is_graph:
        root = board.graph.root_of(item.stage) if item else None
        loose = [problem for problem in loose if problem.root == root or problem.root not in board.graph.stages_in]
    found = own or loose
    return list({(problem.address, problem.summary, problem.where): problem for problem in reversed(found)}.values())


def drift_of(board: Board, row: Row) -> Change | None:
    """Return how a resource was changed outside Terraform, if the latest job found that it was."""
    changes = (change for review in board.previews for change in review.changes) if row.drifted else ()
    return next((change for change in changes if (change.root, change.address) == (row.root, row.address)), None)


def _state_of(resources: ResourceList, board: Board, item: Item) -> Iterator[Line]:
    if row := resources.row(item):
        words = [f"{row.action or ''} {row.status}".strip(), *(["tainted"] if row.tainted else [])]
        words += ["not in the state"] if not row.in_state and row.status not in ("planned", "queued", "running") else []
        yield Line(", ".join(words) + (f", in stage {row.stage}" if row.stage else f", {NO_STAGE}"), "heading")
        yield from ([_note_of(row)] if row.note else [])
        return
    if item.kind == "stage" and (stage := board.stages.get(item.stage or "")):
        reason = resources.graph_status.reason(stage.name)
        yield Line(f"{board.shown_status(stage)} {stage.note}".strip() + (f", {reason}" if reason else ""), "heading")
        yield from ([Line(stage.description)] if stage.description else [])
        yield from _place_in_graph(resources, board, stage.name) if board.is_graph else ()
    statuses = Counter(row.status for row in resources.outline.under(item))
    yield Line(", ".join(f"{number} {status}" for status, number in statuses.items()) or "No resources yet.", "quiet")


def _place_in_graph(resources: ResourceList, board: Board, stage: str) -> Iterator[Line]:
    graph = board.graph
    if info := graph.infos.get(stage):
        yield from [Line(where(board.connections[info.root]), "quiet")] if info.root in board.connections else ()
        for title, names in (("Needs", graph.needs[stage]), ("Needed by", graph.needed_by[stage][::-1])):
            listed = ", ".join(f"{name} ({resources.graph_status.status(name)})" for name in names)
            yield Line(f"{title}: {listed or 'nothing'}")
        yield from (Line(f"Input {variable}: {source}") for variable, source in info.inputs.items())
    yield from (Line(f"Its plan rests on {text}", "warning") for text in board.rests_on.get(stage, ()))


def _note_of(row: Row) -> Line:
    return Line(f"{row.status}: {row.note}", "error" if row.status == "not restored" else "plain")


def details(resources: ResourceList, board: Board, item: Item, findings: Findings | Line | None) -> Iterator[Parts]:
    """Yield the lines of the details page. `findings` is what the state holds, or a line on why that is missing."""
    yield from ([Line(fault.text, "error")] for fault in board.faults)
    yield from ([line] for line in _state_of(resources, board, item))
    for problem in problems_of(board, item):
        yield from ([line] for line in (Line(""), *present.problem_lines(problem)))
    if (row := resources.row(item)) and (drift := drift_of(board, row)):
        yield from ([Line("")], *present.drift_parts(drift))
    if isinstance(findings, Line):
        yield from ([Line("")], [findings])
    elif findings:
        yield from _findings(findings)
    if row and row.change:
        yield from ([Line("")], [Line("As last planned", "heading")], *present.change_parts(row.change))
    if item.kind == "stage" and (found := destinations(board, board.graph.root_of(item.stage))):
        yield from ([Line("")], [Line("Connected to", "heading")], *([Line(f"  {one}")] for one in found))
    if item.kind == "stage" and board.end:
        yield from ([Line("")], [Line(board.end.message, "quiet")])


def _findings(findings: Findings) -> Iterator[Parts]:
    for title, blocks in (("Depends on", findings.dependencies), ("Needed by", findings.dependents)):
        if blocks is not None:
            yield from ([Line("")], [Line(title, "heading")])
            yield from [[Line(f"  {block}")] for block in blocks] or [[Line("  nothing", "quiet")]]
    yield from ([Line("")], [Line("Attributes", "heading")]) if findings.values else ()
    yield from value_parts(findings, "  ")


def value_parts(findings: Findings, indent: str = "") -> Iterator[Parts]:
    """Yield the lines for attributes or outputs read from the state, then any errors from reading them."""
    for value in findings.values:
        yield from _value(value, indent)
    for problem in (event for event in findings.events if isinstance(event, Problem)):
        yield from ([line] for line in (Line(""), *present.problem_lines(problem)))


def _value(value: Attribute, indent: str) -> Iterator[Parts]:
    text = value.after or "null"
    if "\n" in text:
        yield [Line(f"{indent}{value.path} =")]
        yield from ([Line(f"{indent}    {line}", "good")] for line in text.splitlines())
    else:
        yield [Line(f"{indent}{value.path} = "), Line(text, "quiet" if text.startswith("(") else "good")]


def _brief(problem: Problem, width: int, height: int) -> list[Spans]:
    """Return an error cut to fit. The middle of its detail goes, so that the source line and advice stay visible."""
    head = paragraph([Line(f"Error: {problem.summary}", "error")], width)
    foot = paragraph((Line(line.text.strip(), line.tone) for line in present.problem_footer(problem)), width)
    text, half = problem.detail, _MOST_LETTERS_IN_BRIEF // 2
    text = text if len(text) <= 2 * half else f"{text[:half]}\n{text[-half:]}"
    detail = paragraph((Line(line) for line in text.splitlines() if line.strip()), width, hang=0)
    if len(detail) > (room := max(1, height - len(head) - len(foot))):
        kept = (room + 1) // 2
        detail = [*detail[: kept - 1], [*detail[kept - 1], (" …", "dim")], *detail[len(detail) - (room - kept) :]]
    return head + detail + foot


class DetailPane(Pane):
    """The short details. Always shown on a wide terminal; on a narrow one, only when something is wrong."""

    def __init__(self, resources: ResourceList, board: Callable[[], Board]) -> None:
        super().__init__("detail")
        self._resources, self._board = resources, board
        self._height = 0

    def _alarm(self, width: int, height: int) -> list[Spans]:
        board, item = self._board(), self._resources.selection
        if board.faults:
            return paragraph((Line(fault.text, "error") for fault in board.faults), width)
        if (row := self._resources.row(item)) and row.note and not row.drifted:
            return paragraph([_note_of(row)], width)
        return _brief(problems[0], width, height) if (problems := problems_of(board, item)) else []

    def _wanted_height(self) -> int:
        size = self.app.size
        frame = 2 if is_roomy(size) else 1
        most = size.height * 3 // 8 - frame
        rows = self._alarm(size.width - 2 * frame, most)
        return min(len(rows), most) + frame if rows else 0

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Return the height that the error or state fault needs, which is 0 if there is none."""
        self._height = self._wanted_height()
        return self._height

    def redraw(self) -> None:
        """Draw again, and ask for a new layout if the height needed has changed."""
        super().redraw()
        if self.display and self.app.size.width < WIDE and self._wanted_height() != self._height:
            self.refresh(layout=True)

    def heading(self) -> Spans:
        """Return the title: a state fault, the failed resource, or the selection."""
        board, item = self._board(), self._resources.selection
        if board.faults:
            return [("Needs recovery", "bold red")]
        problems = problems_of(board, item)
        if problems and problems[0].address:
            return [(labelled(problems[0].root, problems[0].address), "bold red")]
        return [(title_of(item) if item else "Details", "bold red" if problems else "")]

    def remark(self) -> Spans:
        """Return a reminder that Enter shows more."""
        problems = problems_of(self._board(), self._resources.selection)
        return [(f"Enter: {f'all {len(problems)} errors' if len(problems) > 1 else 'more'}", "dim")]

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return what is wrong, or else on a wide terminal the selection's status and planned change."""
        item, row = self._resources.selection, self._resources.row(self._resources.selection)
        alarm = self._alarm(width, height)
        if item is None or self.app.size.width < WIDE or (alarm and not (row and row.note)):
            return alarm
        rows = paragraph(_state_of(self._resources, self._board(), item), width)
        for parts in present.change_parts(row.change) if row and row.change else ():
            if len(rows) >= height:
                break
            rows += wrap([(text[: width * height], style) for text, style in toned(parts)], width)
        return rows
